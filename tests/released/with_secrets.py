"""Paid work on transcripts with secrets. `v2-secrets.duckdb.gz` is `fill`, as version 0.2 stored it.

That version masked only `hunter2hunter2`, and the model repeats another secret without its name.
"""

import json

from builders import agent, rubric, settings, used, user, write_jsonl
from scripted_server import answer, message, text_of

MODEL = "anthropic/claude-sonnet-5-6"
SECRETS = ("marmalade", "blue, sky", "quincejelly", "hunter2hunter2")
BY_MODEL = ["task!=t2", "task!=t3"]
SETTINGS = '[graders.jury]\npanel = ["anthropic/claude-haiku-5-5", "anthropic/claude-opus-5-6"]'


def attempt(task, password):
    reference = {"expected_calls": [{"name": "login", "arguments": {"password": "blue, sky"}}]}
    env = "DB_PASS=quincejelly" + ("\nAPI_KEY=hunter2hunter2" if task == "t0" else "")
    calls = [*used("login", {"password": password}, "ok"), *used("cat", {}, env, call_id="d")]
    known = {"task": task, "model": "claude-haiku-5-5", "reference": reference}
    return known | {
        "messages": [user("Log in."), *calls, agent("Done.")],
        "score": int(password == "blue, sky"),
    }


def script(request):
    text = text_of(request)
    if "This run failed" in text:
        return message(json.dumps({"note": "It typed marmalade.", "quotes": [], "step": 2, "blame": "agent"}))
    if "Propose the causes" in text:
        return message(json.dumps({"causes": []}))
    if "Judge each of these steps" in text:
        return message(json.dumps({"steps": [json.loads(answer(step=n)) for n in (2, 3, 4)]}))
    if "marmalade" in text and "<attempt" not in text:
        return message(answer("fail", explanation="It typed marmalade.", fix="Never type marmalade."))
    return message(answer("tie" if "<attempt" in text else "pass"))


def grade(workspace, server):
    server.script = script
    settings(SETTINGS)
    own = rubric(
        {"reference": True}, {"id": "each", "level": "step"}, {"id": "swept", "level": "step", "sweep": True}
    )
    return [
        workspace.grade(own, graders=[MODEL, "jury", "self-review"]),
        workspace.grade(rubric({"id": "bare"}, name="bare"), mask_secrets=False),
        workspace.grade("pairwise", run="a", against="b"),
        workspace.probe(own, criterion="ok", sample=2),
    ]


def fill(workspace, server):
    for run, password in (("a", "blue, sky"), ("b", "marmalade")):
        workspace.ingest(write_jsonl(f"{run}.jsonl", [attempt(f"t{n}", password) for n in range(4)]), run=run)
    grade(workspace, server)
    workspace.grade("expected_calls")
    workspace.diagnose()
    workspace.diagnose(grader=MODEL, where=BY_MODEL)
