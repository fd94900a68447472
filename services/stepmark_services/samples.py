"""Loading the sample data."""

from importlib.resources import files
from pathlib import Path

import msgspec

from stepmark_core.errors import InputError
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.selection import Selection
from stepmark_core.settings import GraderSettings, Settings
from stepmark_core.store import Store
from stepmark_core.store.queries import bases, outcomes, transcripts
from stepmark_graders.diagnosing import diagnoser
from stepmark_graders.rubrics.loading import load_rubric
from stepmark_graders.run.options import Options
from stepmark_graders.run.recorded import GRADER, RecordedSender, Recording, replay
from stepmark_graders.sending.models import DEFAULT_GRADER
from stepmark_graders.sending.sender import Sender
from stepmark_services import asking
from stepmark_services.diagnosing import diagnose, group_findings
from stepmark_services.grading import grade
from stepmark_services.ingesting import ingest
from stepmark_services.label_files import import_labels
from stepmark_services.rubrics import offer

SAMPLES = Path(str(files("stepmark_samples")))
RUNS = ("careful", "hasty")
QUESTION = "claimed_work_not_done"


def load_samples(store: Store) -> None:
    errors = ingest(store, [SAMPLES / run for run in RUNS]).errors
    offer(store, "default")
    for run in RUNS:
        grade(store, load_rubric("checks"), Options(selection=Selection(run)))
    ids = [id_ for run in RUNS for id_ in transcripts.ids(store, Selection(run))]
    recordings = msgspec.json.Decoder(Recording).decode_lines((SAMPLES / "recorded.jsonl").read_bytes())
    asking.save(store, question := asking.question_for(store, QUESTION))
    criteria = (*load_rubric("default").criteria, question)
    replay(store, criteria, {t.source_id: t for t in transcripts.load(store, ids)}, recordings)
    errors += import_labels(store, "labels.csv", (SAMPLES / "labels.csv").read_bytes(), audit=True).errors
    if errors:
        raise InputError(f"The samples do not fit this workspace: {errors[0]} Use another --db.")
    replies = msgspec.json.decode((SAMPLES / "recorded_diagnoses.json").read_bytes(), type=dict[str, str])
    explain(store, RecordedSender(replies))


def explain(store: Store, sender: Sender) -> None:
    """Diagnose the failures, and group the question's findings."""
    both = Selection.of(None, {"run": RUNS})
    diagnose(store, selection=both)
    settings = Settings(graders={GRADER: GraderSettings(model=DEFAULT_GRADER)})
    options = Options(graders=[GRADER], selection=both, settings=settings)
    ids = list(outcomes.failures(store, both, bases.choose(store, both)))
    diagnoser.diagnose(store, ids, SUCCESS_CRITERION, options, sender=sender)
    group_findings(store, asking.named(store, QUESTION), GRADER, options, sender=sender)
    asking.track(store, QUESTION)
