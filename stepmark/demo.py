"""Loading the sample data."""

from importlib.resources import files
from pathlib import Path

import msgspec

from stepmark_core.errors import InputError
from stepmark_core.store import Store
from stepmark_core.store.queries import rubrics, transcripts
from stepmark_graders.rubrics.loading import load_rubric
from stepmark_graders.run.grading import Options, grade
from stepmark_graders.run.recorded import Recording, replay
from stepmark_ingest.files import sources
from stepmark_ingest.pipeline import ingestion
from stepmark_services.label_files import import_labels

SAMPLES = Path(str(files("stepmark_samples")))
RUNS = ("careful", "hasty")


def load_samples(store: Store) -> None:
    errors = ingestion.ingest(store, list(sources.find(SAMPLES / run for run in RUNS))).errors
    rubrics.offer(store, load_rubric("default"))
    for run in RUNS:
        grade(store, load_rubric("checks"), Options(run=run))
    ids = [id_ for run in RUNS for id_ in transcripts.ids(store, run=run)]
    recordings = msgspec.json.Decoder(Recording).decode_lines((SAMPLES / "recorded.jsonl").read_bytes())
    replay(store, load_rubric("default"), {t.source_id: t for t in transcripts.load(store, ids)}, recordings)
    errors += import_labels(store, "labels.csv", (SAMPLES / "labels.csv").read_bytes(), audit=True).errors
    if errors:
        raise InputError(f"The samples do not fit this workspace: {errors[0]} Use another --db.")
