import json
import re

import pytest

from builders import add, agent, rubric, settings, used, user
from scripted_server import answer, error, message, text_of

CONTEXT_BYTES = 4096 * 3


@pytest.fixture(autouse=True)
def small_model():
    settings('[graders.small]\nmodel = "anthropic/claude-sonnet-5-6"\ncontext_tokens = 4096')


def long_run(steps=60, chars=600):
    calls = (m for n in range(2, steps + 2) for m in used("run", [n], f"RESULT{n} " + "é" * (chars // 2)))
    return {"messages": [user("THETASK"), *calls, agent("Done.")]}


def shown(request):
    return [int(number) for number in re.findall(r'<step n="(\d+)"', text_of(request))]


def details(workspace):
    return [json.loads(text) for text in workspace.verdicts()["details"]]


def test_a_huge_result_is_shortened_first_and_the_cut_is_marked(workspace, server):
    add(
        workspace,
        {"messages": [user("Go"), *used("cat", {}, "FIRST" + "x" * 10**6 + "LAST"), agent("Done.")]},
    )

    workspace.grade(rubric(), graders="small")

    (request,) = server.requests
    assert re.search(r'FIRSTx+<cut chars="\d{6}"/>x+LAST', text_of(request))
    assert 0 < details(workspace)[0]["seen"] < 0.01


def test_an_outcome_is_judged_from_windows_quoted_findings(workspace, server):
    add(workspace, long_run())

    def script(request):
        quotes = [{"step": 30, "text": "RESULT30"}, {"step": 31, "text": "INVENTED"}]
        return message(answer("fail" if "<finding" in text_of(request) else "unknown", quotes=quotes))

    server.script = script
    result = workspace.grade(rubric(), graders="small")

    *windows, last = server.requests
    assert all(
        "THETASK" in text_of(request) and len(text_of(request).encode()) < CONTEXT_BYTES
        for request in server.requests
    )
    assert [n for request in windows for n in shown(request) if n > 1] == list(range(2, 63))
    assert text_of(last).count('<quote step="30">RESULT30</quote>') == 1 and "INVENTED" not in text_of(last)
    assert list(workspace.verdicts()["verdict"]) == ["fail"]
    assert (details(workspace)[0]["windows"], details(workspace)[0]["seen"]) == (len(windows), 1)
    assert workspace.verdicts()["cost_usd"][0] == pytest.approx(result.cost_usd)


def test_an_unread_window_leaves_it_unscored_and_only_that_is_paid_for_again(workspace, server):
    add(workspace, long_run())
    server.script = lambda request: message(
        stop_reason="refusal" if "window 3 of" in text_of(request) else "end_turn"
    )
    first = workspace.grade(rubric(), graders="small")
    server.script = lambda request: message()

    second = workspace.grade(rubric(), graders="small")

    assert (first.unscored, second.scored, second.requests) == (1, 1, 2)


def test_windows_go_through_batches_in_rounds(workspace, server):
    add(workspace, long_run())

    result = workspace.grade(rubric(), graders="small", batch=True)

    assert (result.scored, [len(batch) for batch in server.batches]) == (1, [1, result.requests - 2, 1])


def test_a_late_step_keeps_the_task_and_its_number_and_has_no_hindsight(workspace, server):
    add(workspace, long_run())

    assert workspace.grade(rubric({"level": "step"}), graders="small").scored == 61

    for step, request in enumerate(server.requests, 2):
        assert (shown(request)[0], shown(request)[-2:]) == (1, [step - 1, step])
        assert len(text_of(request).encode()) < CONTEXT_BYTES
    assert '<steps_not_shown first="2"' in text_of(server.requests[-1])


def test_a_server_with_less_context_than_expected_is_still_served(workspace, server):
    add(workspace, long_run())
    server.script = lambda r: error(400, text="prompt is too long") if len(text_of(r)) > 4000 else message()

    assert workspace.grade(rubric()).scored == 1


def test_one_enormous_step_is_graded(workspace, server):
    calls = [{"id": str(n), "function": {"name": "f", "arguments": "x" * 500}} for n in range(400)]
    add(workspace, {"messages": [user("y" * 10**5), agent("z" * 10**5, tool_calls=calls)]})

    assert workspace.grade(rubric({}, {"id": "step", "level": "step"}), graders="small").scored == 2
    assert max(len(text_of(request)) for request in server.requests) < CONTEXT_BYTES


def sweep(request, skip=None):
    steps = map(int, re.search(r"these steps: ([\d, ]+)", text_of(request))[1].split(","))
    entries = [
        json.loads(answer("fail" if step == 7 else "pass", step=step)) for step in steps if step != skip
    ]
    return message(json.dumps({"steps": entries}))


def test_a_sweep_scores_many_steps_at_once_and_is_marked(workspace, server):
    add(workspace, long_run(44, chars=10))
    server.script = lambda request: sweep(request, skip=45)
    first = workspace.grade(rubric({"level": "step", "sweep": True}))
    server.script = sweep

    second = workspace.grade(rubric({"level": "step", "sweep": True}))

    verdicts = workspace.verdicts()
    assert [(r.requests, r.scored, r.unscored) for r in (first, second)] == [(3, 40, 5), (1, 5, 0)]
    assert set(verdicts["mode"]) == {"sweep"} and list(verdicts[verdicts["verdict"] == "fail"]["step"]) == [7]
    assert verdicts["cost_usd"].sum() == pytest.approx(3 * 0.003)


def test_a_sweep_s_whole_cost_is_shown_when_a_cascade_sends_up_one_step(workspace, server):
    add(workspace, long_run(9, chars=10))
    settings('[graders.ladder]\ncascade = ["anthropic/claude-sonnet-5-6", "anthropic/claude-opus-5-6"]')

    def script(request):
        entries = [json.loads(answer("unknown" if n == 7 else "pass", step=n)) for n in range(2, 12)]
        return message(json.dumps({"steps": entries}))

    server.script = script
    result = workspace.grade(rubric({"level": "step", "sweep": True}), graders="ladder")

    assert [(s.asked, round(s.cost_usd, 6)) for s in result.stages[:2]] == [(10, 0.003), (1, 0.006)]


def test_windows_whose_findings_do_not_fit_count_as_unseen(workspace, server):
    add(workspace, long_run(300))
    server.script = lambda request: message(answer(explanation="word " * 100))

    workspace.grade(rubric(), graders="small")

    heard = text_of(server.requests[-1]).count("<finding window=")
    (stored,) = details(workspace)
    assert heard < stored["windows"] / 2
    assert stored["seen"] == pytest.approx(heard / stored["windows"], abs=0.05)
