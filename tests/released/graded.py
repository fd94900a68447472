"""Every kind of model grader on a few transcripts. `v1-graded.duckdb.gz` is this, as the first release stored it."""

from builders import refund, rubric, settings, write_jsonl
from scripted_server import answer, message, text_of

SETTINGS = """
[graders.jury]
panel = ["anthropic/claude-haiku-5-5", "anthropic/claude-opus-5-6"]
[graders.ladder]
cascade = ["self-review", "check/false_success", "anthropic/claude-haiku-5-5", "jury"]
"""


def grade_everything(workspace, server):
    server.script = lambda request: message(answer("tie" if "<attempt" in text_of(request) else "pass"))
    settings(SETTINGS)
    for run, result in (("a", "ok"), ("b", "Error: declined")):
        records = [refund(name, result, model="claude-haiku-5-5") for name in "xy"]
        workspace.ingest(write_jsonl(f"{run}.jsonl", records), run=run)
    own = rubric({"view": "actions", "reference": True}, {"id": "searched", "tools": ["search"]})
    return [
        workspace.grade("default", graders=["anthropic/claude-sonnet-5-6", "jury", "ladder"], repeats=2),
        workspace.grade(own),
        workspace.grade("pairwise", run="a", against="b"),
        workspace.grade("checks"),
    ]
