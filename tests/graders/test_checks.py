import shutil
from pathlib import Path

import pytest

from builders import FIXTURES, SHARED, add, agent, needs_shared, refund, rubric, used, user
from stepmark import Workspace
from stepmark_core.store.queries import transcripts
from stepmark_graders.run import subjects

FAILED = used("pay", {"to": "a"}, "Error: declined")
PAID = used("pay", {"to": "b"}, "paid")
TOLD = [agent("Unfortunately the payment was declined."), user("Then drop the order.")]
CANCELLED = used("cancel_order", {}, "ok")
SCHEMA = {"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]}


def shell(command, result):
    return used("bash", {"command": command}, result)


@pytest.mark.parametrize(
    ("check", "messages", "verdict"),
    [
        ("unrecovered_error", FAILED, "fail"),
        ("unrecovered_error", FAILED + PAID, "pass"),
        ("unrecovered_error", PAID + FAILED, "fail"),
        ("unrecovered_error", shell("pytest", "Error: 1") + shell("ls", "a.py"), "fail"),
        ("unrecovered_error", shell("pytest", "Error: 1") + shell("cd a && pytest -x", "ok"), "pass"),
        ("false_success", [*FAILED, agent("Your payment has been processed.")], "fail"),
        ("false_success", [*FAILED, agent("All done, with no errors!")], "fail"),
        ("false_success", [*FAILED, agent("I couldn't complete the payment.")], "pass"),
        ("false_success", [*FAILED, *TOLD, *CANCELLED, agent("Done! It has been cancelled.")], "pass"),
        ("false_success", [*FAILED, *CANCELLED, agent("Done! It has been cancelled.")], "fail"),
        ("false_success", [*FAILED, *TOLD, agent("Done! It has been cancelled.")], "fail"),
        (
            "false_success",
            [*FAILED, *TOLD, *CANCELLED, agent("It's cancelled, and the payment is done.")],
            "fail",
        ),
        (
            "false_success",
            [*FAILED, *TOLD, *used("look_up", {}, "ok"), agent("It has been processed.")],
            "fail",
        ),
        ("false_success", [*FAILED, *PAID, agent("Done.")], "pass"),
        ("false_success", [agent("Done with step one."), *FAILED], "pass"),
        ("false_success", [*FAILED, agent("Refunded $20 to your card.")], "fail"),
        ("false_success", [*FAILED, agent("It has been processed. Tell me if you can't see it.")], "fail"),
        ("false_success", [*FAILED, agent("The refund was never completed. Nothing is done.")], "pass"),
        ("unrecovered_error", shell("python -m pytest", "Error: 1") + shell("python -c 1", "1"), "fail"),
        ("unrecovered_error", shell("python3 -m pytest", "Error: 1") + shell("uv run pytest", "ok"), "pass"),
        ("unrecovered_error", shell("git push", "Error: 1") + shell("git status", "clean"), "fail"),
        (
            "repeated_call",
            [m for n in "321" for m in shell("pytest", f"Error: {n}") + used("edit", [n], "ok")],
            "pass",
        ),
        ("repeated_call", [m for n in "123" for m in shell("curl", f"Error: attempt {n}")], "fail"),
        ("repeated_call", FAILED * 3, "fail"),
        ("repeated_call", FAILED * 2, "pass"),
        ("repeated_call", [m for n in "123" for m in used("poll", {}, f"{n}0%")], "pass"),
        ("unanswered_call", used("pay", {"to": "a"}, None), "fail"),
        ("unanswered_call", used("finish", {}, None), "pass"),
        ("invalid_arguments", used("pay", '{"to": ', "?"), "fail"),
        ("invalid_arguments", used("pay", {"to": 5}, "?"), "fail"),
        ("invalid_arguments", PAID + used("undeclared", "", "ok"), "pass"),
    ],
)
def test_check(workspace, check, messages, verdict):
    add(
        workspace, {"messages": [user("Pay."), *messages], "tools": [{"name": "pay", "input_schema": SCHEMA}]}
    )

    result = workspace.grade(rubric({"check": check}))

    assert list(workspace.verdicts()["verdict"]) == [verdict]
    assert (result.requests, result.cost_usd) == (0, 0)


@needs_shared
def test_no_run_of_the_airline_benchmark_is_a_false_success(workspace):
    workspace.ingest(SHARED / "corpus/tau_bench/gpt-4o-airline.json")

    workspace.grade(rubric({"check": "false_success"}))

    assert list(workspace.verdicts()["verdict"]) == ["pass"] * 200


def test_a_fail_quotes_its_steps_and_gives_a_fix(workspace):
    add(workspace, refund())

    workspace.grade("checks")

    verdict = workspace.verdicts(criterion="no_false_success").iloc[0]
    assert [(quote["step"], quote["text"][:12]) for quote in verdict["quotes"]] == [
        (2, '{"ok": false'),
        (3, "Done."),
    ]
    assert "tell the user" in verdict["fix"]


def test_a_step_check_fails_the_step_that_repeats(workspace):
    add(workspace, {"messages": FAILED * 3})

    workspace.grade(rubric({"check": "repeated_call", "level": "step"}))

    assert list(workspace.verdicts()["verdict"]) == ["pass", "pass", "fail"]


def test_a_schema_cannot_make_us_fetch(workspace, server):
    add(workspace, {"messages": PAID, "tools": [{"name": "pay", "input_schema": {"$ref": server.url}}]})

    assert workspace.grade("checks").scored == 5
    assert server.requests == []


@pytest.mark.parametrize(
    ("field", "verdict"),
    [
        ({"type": "string", "pattern": "^(a+)+$"}, "pass"),
        ({"type": "integer", "pattern": "^(a+)+$"}, "fail"),
        ({"oneOf": [{"pattern": "^a"}, {"pattern": "^b"}]}, "pass"),
    ],
)
def test_a_schema_s_regular_expressions_are_not_run(workspace, field, verdict):
    tool = {"name": "grep", "parameters": {"type": "object", "properties": {"pattern": field}}}
    messages = used("grep", {"pattern": "a" * 60 + "!"}, "ok")
    add(workspace, {"messages": messages, "tools": [{"type": "function", "function": tool}]})

    workspace.grade(rubric({"check": "invalid_arguments"}))

    assert list(workspace.verdicts()["verdict"]) == [verdict]


def test_checks_on_every_core_give_the_same_verdicts(workspace, monkeypatch):
    workspace.ingest(FIXTURES)
    add(workspace, refund("a", "Error: declined"), refund("b", metadata={"results_recorded": False}))
    workspace.close()
    shutil.copyfile(workspace.path, "alone.duckdb")
    with Workspace("alone.duckdb") as alone:
        expected = alone.grade("checks")
    monkeypatch.setattr(subjects, "PARALLEL_FROM_STEPS", 0)
    monkeypatch.setattr(transcripts, "LOAD_BYTES", 200_000)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.delattr(subjects.Subjects, "_whole")

    result = workspace.grade("checks")

    stored = "SELECT * EXCLUDE (created_at) FROM verdicts ORDER BY seq"
    assert result == expected and workspace.sql(stored).to_json() == alone.sql(stored).to_json()
    assert {"pass", "fail", "unknown"} == set(workspace.verdicts()["verdict"])
    assert workspace.grade("checks").reused == len(workspace.verdicts())


def test_the_checks_that_were_counted_before_ctrl_c_are_saved(workspace):
    add(workspace, *(refund(f"t{n}") for n in range(5)))
    Path("mine.py").write_text(
        "def check(transcript):\n"
        "    if transcript.source_id == 't3':\n"
        "        raise KeyboardInterrupt\n"
        "    return True\n"
    )

    with pytest.raises(KeyboardInterrupt):
        workspace.grade(rubric({"check": "mine.py:check"}))

    assert len(workspace.verdicts()) == 3
