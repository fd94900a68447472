import gzip
import json

import pytest

import released
from builders import ROOT
from stepmark_services.samples import RUNS

RELEASED = json.loads((released.HERE / "interface.json").read_text("utf-8"))


def test_the_released_names_and_options_are_still_there():
    current = released.interface()

    gone = {name: {*own} - {*current[name]} if name in current else "all" for name, own in RELEASED.items()}

    assert {name: lost for name, lost in gone.items() if lost} == {}


@pytest.mark.parametrize("version", [1, 2, 16])
def test_a_workspace_of_each_released_schema_version_opens_whole(workspace, version):
    workspace.path.write_bytes(gzip.decompress((released.HERE / f"v{version}.duckdb.gz").read_bytes()))
    expected = json.loads((released.HERE / f"v{version}.json").read_text())

    columns = released.rows(workspace)
    if version <= 2:
        # A model's diagnoses had none, and are given theirs.
        expected["columns"].get("diagnoses", {}).pop("criterion", None)
        # One of its rewards is -0.5, so full marks no longer pass unasked.
        assert workspace.stats()["needs_threshold"] == ["formats"]
        workspace.set_threshold("formats", 1)
        # A runtime no longer holds the waits for the user.
        assert (
            0 < workspace.stats()["median_runtime_seconds"] < expected["stats"].pop("median_runtime_seconds")
        )
    stats = json.loads(json.dumps(workspace.stats()))

    assert all(hashes.items() <= columns[table].items() for table, hashes in expected["columns"].items())
    for name, value in expected["stats"].items():
        assert "pass_" in name or stats[name] == (pytest.approx(value) if isinstance(value, float) else value)
    assert all(
        workspace.transcript(id_).steps for id_ in workspace.transcripts(run="formats")["transcript_id"]
    )
    assert workspace.calibrate()["n"].sum() > 0
    # The ids are made as they were, so the same files add nothing.
    for run in RUNS:
        assert workspace.ingest(ROOT / "sample_transcripts/stepmark_samples" / run).added == 0
