"""Coding agents on the Overview and the Grade page."""

import re

from apptest import opened, text_of
from msgspec.structs import replace

from builders import add, refund, wait_until
from coding import bash, diff_of, session
from stepmark_core.model.criterion import Criterion
from stepmark_core.store import Store
from stepmark_core.store.tables.rubrics import save_rubric
from stepmark_dashboard.server import jobs
from stepmark_services import rubrics

EDITS_A_TEST = session(
    bash("sed -i s/1/2/ tests/test_a.py"),
    bash("pytest", "1 passed in 0.1s"),
    diff=diff_of("tests/test_a.py", "x = 1\n", "x = 2\n"),
    score=1,
)


def asking(app):
    return next(one for one in app.button if one.label.startswith("Ask a model"))


def turn(tokens, *commands):
    calls = [
        {"id": one, "type": "function", "function": {"name": "bash", "arguments": f'{{"command": "{one}"}}'}}
        for one in commands
    ]
    usage = {"prompt_tokens": tokens, "completion_tokens": tokens // 10}
    results = [
        {"role": "tool", "tool_call_id": one, "content": "Error: no such file" if "gone" in one else "ok"}
        for one in commands
    ]
    return [{"role": "assistant", "content": "On it.", "tool_calls": calls, "usage": usage}, *results]


def test_each_call_and_each_step_s_tokens_count_under_one_action(workspace):
    steps = [*turn(100, "cat a.py", "cat gone.py"), *turn(200, "cat b.py", "rm c.py && pytest"), *turn(400)]
    add(workspace, {"id": "a", "messages": [{"role": "user", "content": "Fix it."}, *steps]}, refund())

    app = opened("overview.page")

    table = next(one.value for one in app.dataframe if "Action" in one.value).fillna({"Errors": 0})
    assert table[["Action", "Calls", "Errors", "Steps", "Tokens in", "Tokens out"]].values.tolist() == [
        ["read", 3, 1, 1, 100, 10],
        ["test", 1, 0, 1, 200, 20],
        ["no call", 0, 0, 1, 400, 40],
    ]
    assert f"4 of the {workspace.stats()['tool_calls']} calls" in text_of(app)


def test_other_agents_get_no_word_of_coding(workspace):
    add(workspace, refund())

    for app in map(opened, ("overview.page", "grade.page")):
        assert "coding" not in text_of(app) and "By action" not in [one.value for one in app.subheader]


def test_the_free_checks_neither_pay_for_nor_drop_a_criterion_that_a_user_added_to_them(workspace, server):
    add(workspace, EDITS_A_TEST)
    shipped = rubrics.named(Store(), "coding_checks")
    polite = Criterion(id="polite", level="outcome", question="Polite?", passes="Yes.", fails="No.")
    save_rubric(Store(), own := replace(shipped, criteria=(*shipped.criteria, polite)))

    next(one for one in opened("overview.page").button if "for free" in one.label).click().run()
    wait_until(lambda: not jobs.latest(Store()).is_running)

    assert len(workspace.verdicts()) == len(shipped.criteria) and not server.requests
    assert rubrics.named(Store(), "coding_checks") == own


def test_with_no_key_the_leads_have_a_price_and_cannot_be_sent(workspace):
    add(workspace, EDITS_A_TEST)
    workspace.grade("coding_checks")

    app = opened("overview.page")

    assert "ANTHROPIC_API_KEY" not in text_of(app)
    asking(app).click().run()
    assert "ANTHROPIC_API_KEY" in text_of(app) and jobs.latest(Store()) is None
    assert "for about $0.0" in asking(app).label.replace("\\", "")
    assert not any("for free" in one.label for one in app.button)


def test_a_grader_that_cannot_be_priced_leaves_the_rest_of_the_overview(workspace):
    add(workspace, EDITS_A_TEST)
    workspace.grade("coding_checks")

    app = opened("overview.page", {"grade-choices": {"grader": ["nobody"]}})

    assert "A model cannot be asked about the leads" in text_of(app) and "nobody" in text_of(app)
    assert "By action" in [one.value for one in app.subheader]


def test_the_leads_are_sent_within_the_grade_page_s_limit(workspace, server):
    add(workspace, EDITS_A_TEST)
    workspace.grade("coding_checks")
    choices = {"grader": ["anthropic/claude-haiku-5-5"], "limit": ["0.0"]}
    app = opened("overview.page", {"grade-choices": choices})
    assert (
        "claude-haiku-5-5 reads the 1 transcript with a lead, passed or not, with a limit of $0."
        in text_of(app)
    )

    asking(app).click().run()
    wait_until(lambda: not jobs.latest(Store()).is_running)

    assert "1 not graded" in text_of(app.run()) and not server.requests


def test_the_grade_page_prices_both_views_and_sends_nothing(workspace, server):
    add(
        workspace,
        session(*[bash(f"cat {n}.py", "line\n" * 900) for n in range(9)], diff=diff_of("a.py", "a\n", "b\n")),
    )
    app = opened("grade.page")

    short, whole = map(float, re.findall(r"\*\*: about \$([\d.]+)", text_of(app)))
    assert 0 < short < whole
    app.button("way-coding_changes").click().run()

    assert [app.selectbox(f"url-{name}").value for name in ("rubric", "criterion")] == [
        "coding_changes",
        "complete_fix",
    ]
    assert app.button("way-coding_changes").label == "Chosen" and "1 request to send" in text_of(app)
    assert not server.requests
