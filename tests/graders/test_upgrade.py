"""An upgrade never makes a user pay again."""

import gzip
import importlib.util
import shutil
from pathlib import Path

import released
from released.graded import grade_everything
from stepmark_graders.prompting import prompt


def test_grading_a_workspace_of_the_first_release_sends_no_request(workspace, server):
    workspace.path.write_bytes(gzip.decompress((released.HERE / "v1-graded.duckdb.gz").read_bytes()))

    results = grade_everything(workspace, server)

    assert server.requests == [] and all(result.reused and not result.scored for result in results)
    judged_by = (
        workspace.verdicts()
        .query("grader == 'ladder' and criterion == 'task_success'")
        .groupby("run")["judged_by"]
    )
    assert judged_by.unique().map(list).to_dict() == {"a": ["model"], "b": ["code"]}


def test_a_new_prompt_file_does_not_change_the_version_in_verdicts_keys():
    folder = shutil.copytree(Path(prompt.__file__).parent, Path("prompting"))
    (folder / "prompts" / "another_job.md").write_text("Explain the failure.")
    spec = importlib.util.spec_from_file_location("copy_of_prompt", folder / "prompt.py")
    spec.loader.exec_module(copy := importlib.util.module_from_spec(spec))

    assert copy.VERSION == prompt.VERSION == "0cb4af4553aeef1b"


def test_the_figures_of_a_report_of_the_first_release_still_verify(workspace):
    result = workspace.verify_report(released.HERE / "v1-report.zip")

    assert result.differences == [] and result.numbers > 100 and "Only the figures" in result.warnings[0]
