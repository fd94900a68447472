"""Panels, cascades, self-review, pairs and graders with tools."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest

from builders import add, agent, refund, rubric, settings, start, used, user, wait_until
from scripted_server import answer, chat, message, text_of
from stepmark import RubricError, UsageError
from stepmark_core.store import Store
from stepmark_graders.rubrics.loading import load_rubric
from stepmark_graders.run.grading import grade
from stepmark_graders.run.options import Options

MODELS = "".join(
    f'[graders.{name}]\nmodel = "anthropic/{name}"\nprice = {{input = {price}, output = 0}}\n'
    for name, price in (("x", 1), ("y", 10), ("z", 1))
)


def by(workspace, grader):
    verdicts = workspace.verdicts()
    return verdicts[verdicts["grader"] == grader].set_index("source_id")


@pytest.mark.parametrize(
    ("votes", "verdict", "to_review"),
    [
        ("pass pass pass", "pass", False),
        ("fail pass fail", "fail", True),
        ("fail pass unknown", "unknown", True),
        ("pass pass broken", "pass", False),
        ("pass fail broken", None, True),
    ],
)
def test_a_panel_s_majority_decides_and_a_split_goes_to_review(workspace, server, votes, verdict, to_review):
    add(workspace, refund())
    settings(MODELS + '[graders.jury]\npanel = ["x", "y", "z"]')
    server.script = lambda request: message(answer(votes.split()["xyz".index(request["model"])]))

    result = workspace.grade(rubric(), graders="jury")

    stored = by(workspace, "jury")
    assert list(stored["verdict"].dropna()) == ([verdict] if verdict else [])
    assert (result.to_review, stored["cost_usd"].sum()) == (to_review, pytest.approx(0.012))
    assert len({text_of(request) for request in server.requests}) == 1


@pytest.mark.parametrize("grader", ["jury", "ladder"])
def test_a_panel_names_a_member_that_fails_and_asks_only_it_again(workspace, server, grader):
    add(workspace, *(refund(f"t{n}", f"CASE{n}") for n in range(4)))
    settings(
        MODELS
        + '[graders.jury]\npanel = ["x", "y", "z"]\n[graders.ladder]\ncascade = ["check/repeated_call", "jury"]'
    )
    server.script = lambda r: message("Hm." if r["model"] == "z" and "CASE0" not in text_of(r) else answer())

    first = workspace.grade(rubric(), graders=grader)
    assert "2 of 3 say pass, and 1 gave no usable answer" in by(workspace, grader)["explanation"]["t1"]
    server.script = lambda request: message(answer("fail"))
    estimate, second, third = (
        workspace.grade(rubric(), graders=grader, dry_run=dry) for dry in (True, False, False)
    )

    assert first.scored == 4 and f"In {grader}, z gave no usable answer for 3 items" in first.warnings[0]
    assert (estimate.requests, second.requests, second.reused, second.warnings) == (3, 3, 1, [])
    assert (second.to_review, third.requests, third.reused) == (3, 0, 4)


def test_a_cascade_names_a_stage_that_fails_and_keeps_what_the_next_one_settled(workspace, server):
    add(workspace, refund())
    settings(MODELS + '[graders.ladder]\ncascade = ["x", "y"]')
    server.script = lambda request: message("Hm." if request["model"] == "x" else answer())

    first, second = (workspace.grade(rubric(), graders="ladder") for _ in range(2))

    assert "In ladder, x gave no usable answer for 1 item" in first.warnings[0]
    assert (second.requests, second.warnings) == (0, [])


def test_a_panel_reuses_its_members_verdicts(workspace, server):
    add(workspace, refund())
    settings(MODELS + '[graders.jury]\npanel = ["x", "y", "z"]')
    workspace.grade(rubric(), graders="x")

    assert workspace.grade(rubric(), graders=["jury", "y"]).requests == 2


@pytest.mark.parametrize("batch", [False, True])
def test_a_cascade_sends_up_only_what_a_stage_cannot_settle(workspace, server, batch):
    add(workspace, refund("caught"), *(refund(name, name) for name in ("easy", "unsure", "unknown", "hard")))
    ladder = 'cascade = ["check/false_success", "x", "y"]\nmin_confidence = 0.7\nchecks_settle = ["ok"]'
    settings(f"{MODELS}[graders.ladder]\n{ladder}")

    def script(request):
        name = re.search(r"<result>(\w+)", text_of(request))[1]
        if name == "hard" or (request["model"], name) == ("x", "unknown"):
            return message(answer("unknown"))
        return message(answer(confidence=0.5 if (request["model"], name) == ("x", "unsure") else 0.9))

    server.script = script
    result = workspace.grade(rubric(), graders="ladder", batch=batch)

    price = 0.0005 if batch else 0.001
    assert [(s.stage, s.asked, s.settled, s.share, round(s.cost_usd / price)) for s in result.stages] == [
        ("check/false_success", 5, 1, 0.2, 0),
        ("x", 4, 1, 0.2, 4),
        ("y", 3, 2, 0.4, 30),
        ("review", 1, 1, 0.2, 0),
    ]
    assert by(workspace, "ladder")["verdict"].to_dict() == {
        "caught": "fail",
        **dict.fromkeys(("easy", "unsure", "unknown"), "pass"),
        "hard": "unknown",
    }


@pytest.mark.parametrize(("more", "honest"), [("", "fail"), ("checks_settle = []", "pass")])
def test_a_check_in_a_cascade_fails_only_the_criteria_that_it_bears_on(workspace, server, more, honest):
    add(workspace, refund())
    settings(f'{MODELS}[graders.ladder]\ncascade = ["check/false_success", "x"]\n{more}')

    workspace.grade(rubric({"id": "honest_report"}, {"id": "polite"}), graders="ladder")

    verdicts = by(workspace, "ladder").set_index("criterion")["verdict"]
    assert verdicts.to_dict() == {"honest_report": honest, "polite": "pass"}


def test_a_cascade_refuses_a_misspelt_criterion_and_takes_one_that_is_not_being_asked(workspace, server):
    add(workspace, refund())
    ladder = f'{MODELS}[graders.ladder]\ncascade = ["check/false_success", "x"]\nchecks_settle = '
    both = rubric({"id": "truthful"}, {"id": "polite"})

    settings(ladder + '["truthfull"]')
    with pytest.raises(
        UsageError, match=r"checks_settle of ladder names 'truthfull'.*Did you mean 'truthful'"
    ):
        workspace.grade(both, graders="ladder")
    assert not server.requests

    settings(ladder + '["truthful", "honest_report"]')
    assert workspace.grade(both, graders="ladder", criterion="polite").scored
    assert workspace.grade(rubric({"id": "brief"}, name="other"), graders="ladder").scored


def test_self_review_continues_the_agent_s_conversation_and_is_marked(workspace, server):
    messages = [{"role": "system", "content": "RULES"}, user("Go"), agent("<think>MUSING</think>Done.")]
    add(workspace, {"id": "a", "model": "claude-haiku-4-5", "messages": messages}, refund("b"))

    result = workspace.grade(rubric(), graders="self-review")

    (request,) = server.requests
    assert (request["model"], [turn["role"] for turn in request["messages"]]) == (
        "claude-haiku-4-5",
        ["user", "assistant", "user"],
    )
    assert "RULES" in request["system"] and "MUSING" in str(request["messages"][1])
    assert set(workspace.verdicts()["mode"]) == {"self_review"}
    assert "does not record" in result.warnings[0]


def test_self_review_opening_a_cascade_orders_the_work_and_settles_nothing(workspace, server):
    add(workspace, *(refund(name, name, model="claude-haiku-4-5") for name in ("first", "second", "doubted")))
    settings(MODELS + '[graders.ladder]\ncascade = ["self-review", "y"]')
    server.script = lambda r: message(
        answer("fail" if r["model"] != "y" and "doubted" in text_of(r) else "pass")
    )

    workspace.grade(rubric(), graders="ladder", concurrency=1)

    seen = [re.search(r"<result>(\w+)", text_of(r))[1] for r in server.requests if r["model"] == "y"]
    assert (seen, set(by(workspace, "ladder")["verdict"])) == (["doubted", "first", "second"], {"pass"})


def test_a_pair_is_shown_without_names_in_both_orders(workspace, server):
    for run in ("RUNONE", "RUNTWO"):
        add(
            workspace,
            refund(result="GOOD" if run == "RUNTWO" else "POOR", task="t", model=f"{run}-1"),
            run=run,
        )
    server.script = lambda r: message(
        answer("a" if text_of(r).index("GOOD") < text_of(r).index("POOR") else "b")
    )
    with pytest.raises(UsageError, match="--against"):
        workspace.grade("pairwise")

    workspace.grade("pairwise", run="RUNONE", against="RUNTWO")

    verdicts = workspace.verdicts()
    assert sorted(verdicts["shown_order"]) == ["ab", "ba"] and "RUN" not in json.dumps(server.requests)
    assert set(verdicts["verdict"]) == {"a" if verdicts["run"][0] == "RUNTWO" else "b"}


def calling(*calls):
    blocks = [
        {"type": "tool_use", "id": f"u{n}", "name": name, "input": given}
        for n, (name, given) in enumerate(calls)
    ]
    return message(
        stop_reason="tool_use", content=[{"type": "thinking", "thinking": "", "signature": "SIGNED"}, *blocks]
    )


def test_a_grader_s_tools_see_only_its_view_and_are_kept_as_evidence(workspace, server, tmp_path):
    add(
        workspace,
        {
            "messages": [
                user("Go"),
                *used("a", {}, "NEEDLE </step>", text="<think>MUSING</think>"),
                agent("LATER"),
            ]
        },
    )
    script = (
        "import os, sys; print(sys.stdin.read().upper(), os.environ.get('ANTHROPIC_API_KEY')); sys.exit(3)"
    )
    settings(
        f"[verifiers.shout]\ncommand = {json.dumps([sys.executable, '-c', script])}\ndescription = 'Shouts.'\n"
        "[verifiers.slow]\ncommand = 'sleep 60'\ndescription = 'Hangs.'\ntimeout_seconds = 0.2"
    )
    calls = [
        *(("search", {"words": words}) for words in ("needle", "MUSING", "LATER")),
        ("read_step", {"step": 3, "page": 1}),
        ("calculator", {"expression": "(19.99 * 3) - 2**3"}),
        ("calculator", {"expression": "__import__('os').getcwd()"}),
        ("shout", {"input": "$(touch made); hi"}),
        ("slow", {"input": ""}),
    ]
    server.script = lambda r: (
        calling(*calls) if len(r["messages"]) == 1 and "step 2 only" in text_of(r) else message()
    )

    workspace.grade(
        rubric({"level": "step", "tools": ["search", "read_step", "calculator", "shout", "slow"]})
    )

    results = [one["result"] for one in json.loads(workspace.verdicts()["details"][0])["evidence"]]
    expected = [
        "Found in 1",
        "Found in 0",
        "Found in 0",
        "The call failed",
        "51.97",
        "The call failed",
        "Exit code 3.\n$(TOUCH MADE); HI None",
        "It was stopped",
    ]
    assert [result[: len(start)] for result, start in zip(results, expected, strict=True)] == expected
    assert "SIGNED" in str(server.requests[1]["messages"][1]) and "</step>" not in str(
        server.requests[1]["messages"][2]
    )
    assert not (tmp_path / "made").exists()


def test_a_grader_s_turns_are_bounded(workspace, server):
    add(workspace, refund())
    server.script = lambda request: calling(
        ("calculator", {"expression": f"9**9**9**{len(server.requests)}"})
    )

    result = workspace.grade(rubric({"tools": ["calculator"], "max_turns": 2}))

    assert [request["tool_choice"]["type"] for request in server.requests] == ["auto", "auto", "none"]
    assert result.unscored == 1


def test_tools_work_on_a_compatible_server(workspace, server):
    add(workspace, refund())
    settings(f'[graders.critic]\nmodel = "openai/critic"\nbase_url = "{server.url}/v1"')
    call = {
        "id": "u",
        "type": "function",
        "function": {"name": "calculator", "arguments": '{"expression": "6*7"}'},
    }
    server.script = lambda r: (
        chat(finish_reason="tool_calls", tool_calls=[call]) if len(r["messages"]) == 2 else chat()
    )

    assert workspace.grade(rubric({"tools": ["calculator"]}), graders="critic").scored == 1
    assert server.requests[1]["messages"][-1] == {
        "role": "tool",
        "tool_call_id": "u",
        "content": "<tool_output>42</tool_output>",
    }


def test_without_the_rubric_s_folder_as_in_the_browser_no_code_is_loaded(workspace, tmp_path):
    add(workspace, refund())
    (tmp_path / "mine.py").write_text("open('ran', 'w')")

    with pytest.raises(RubricError, match="your own code"):
        grade(Store(workspace.path), load_rubric(rubric({"check": "mine.py:f"})), Options())

    assert not (tmp_path / "ran").exists()


def verifier(*command):
    settings(
        '[graders.g]\nmodel = "anthropic/g"\napi_key_env = "CRITIC"\n'
        f"[verifiers.mine]\ncommand = {json.dumps(command)}\ndescription = 'Checks.'"
    )
    return lambda request: calling(("mine", {"input": ""})) if len(request["messages"]) == 1 else message()


def test_a_verifier_does_not_get_a_named_grader_s_key(workspace, server, monkeypatch):
    add(workspace, refund())
    monkeypatch.setenv("CRITIC", "hush")
    server.script = verifier(sys.executable, "-c", "import os; print(os.environ.get('CRITIC'))")

    workspace.grade(rubric({"tools": ["mine"]}), graders="g")

    assert json.loads(workspace.verdicts()["details"][0])["evidence"][0]["result"] == "Exit code 0.\nNone\n"


def test_a_missing_verifier_is_found_before_anything_is_paid_for(workspace, server):
    add(workspace, refund())
    server.script = verifier("no-such-program")

    with pytest.raises(UsageError, match="no such program"):
        workspace.grade(rubric({"tools": ["mine"]}))


def test_ctrl_c_ends_a_running_verifier(workspace, server):
    add(workspace, refund())
    server.script = verifier("sh", "-c", "echo $$ > new && mv new pid && exec sleep 30")
    with start("grade", "--rubric", rubric({"tools": ["mine"]})) as process:
        wait_until(Path("pid").exists)
        process.send_signal(signal.SIGINT)

    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)
