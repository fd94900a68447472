import json

import pytest

from builders import add, agent, refund, used, user
from stepmark import UsageError

KEY = "Zq81xT0pLm44vB"


def test_show_gives_the_steps_with_all_that_was_said_of_them(workspace, cli):
    (one,) = add(workspace, refund(task="seven", score=0, reference="A refund of $5."))
    workspace.grade("checks")
    workspace.diagnose()
    workspace.add_note(one.transcript_id, "The card had expired.", reviewer="Ann", step=2)

    text = cli("show", "seven").stdout
    part = json.loads(cli("show", one.transcript_id[:8], "--steps", "2-9", "--json").stdout)

    assert text.startswith(f"{one.transcript_id} · run · task seven · 3 steps · failed")
    for line in (
        "Diagnosis on task_success, by rules: Unexplained",
        "Finding on no_false_success",
        "Note at step 2, by Ann\n    The card had expired.",
        "Reference\n    A refund of $5.",
        '[2] agent\n  call refund: {"order": 7}\n  result (inferred error): {"ok": false',
    ):
        assert line in text
    assert [step["step"] for step in part["steps"]] == [2, 3]
    assert "A refund of $5." in cli("show", "seven", "--steps", "2-3").stdout


def test_following_show_s_advice_reads_all_of_a_long_step(workspace, cli):
    lines = [f"line {n}" for n in range(3000)]
    add(
        workspace,
        {"id": "big", "messages": [user("Go."), *used("cat", {}, "\n".join(lines)), agent("Done.")]},
    )

    text, read = cli("show", "big", "--max-chars", 5000).stdout, ""
    assert "characters cut" in text
    while "--steps" in text:
        text = cli("show", "big", "--max-chars", 5000, *text[text.rindex("--steps") :].split()).stdout
        body = text.split("\n\n")[1]
        assert len(body) <= 5000
        read += body.removeprefix("    …")

    assert [one.strip() for one in read.splitlines() if "line" in one] == lines


@pytest.mark.parametrize(
    ("name", "steps", "said"),
    [
        ("t", None, "2 transcripts go by 't'. Name one by its id"),
        ("nothing", None, "No transcript has the id or the task"),
        ("a", "9", "This transcript has steps 1 to 3"),
        ("a", "3-2", "There are no steps 3-2"),
        ("a", "0-2", "There are no steps 0-2"),
        ("a", "1,2", "is no range of steps"),
    ],
)
def test_show_says_what_to_give_it(workspace, name, steps, said):
    add(workspace, refund("a", task="t", trial=0), refund("b", "ok", task="t", trial=1))

    with pytest.raises(UsageError, match=said):
        workspace.show(name, steps=steps)


def test_search_gives_each_step_once_and_each_transcript_before_any_repeats(workspace, cli):
    a, b, _ = add(
        workspace,
        refund("a", score=0),
        refund("b", "ok", score=1, reference="No REFUND is due."),
        {"id": "c", "messages": [user("Hello."), agent("Hello.")]},
    )

    hits = json.loads(cli("search", "REFUND", "--json").stdout)
    failed = json.loads(cli("search", "card", "expired", "--where", "passed=no", "--json").stdout)
    text = cli("search", "refund", "--limit", 2).stdout

    pairs = [(one.transcript_id, step) for step in (1, 2, 3) for one in (a, b)]
    assert [(one["transcript_id"], one["step"]) for one in hits] == [*pairs, (b.transcript_id, None)]
    assert hits[-1]["place"] == "reference"
    assert [(one["step"], "card expired" in one["excerpt"]) for one in failed] == [(2, True)]
    assert text.endswith("7 hits in 2 transcripts. These are 1 to 2. Next: --offset 2\n")
    assert "Nothing has these words" in cli("search", ".*").stdout


def test_a_secret_is_masked_before_its_text_is_cut_and_where_it_has_no_name(workspace, cli):
    messages = [user(f"API_KEY={KEY} {'x' * 65} needle"), agent(f"I will log in with {KEY}.")]
    add(workspace, {"id": "a", "messages": messages})

    for command in (("show", "a"), ("show", "a", "--json"), ("search", "needle"), ("search", "log in")):
        assert KEY[-6:] not in (text := cli(*command).stdout) and "secret]" in text
    assert KEY in cli("show", "a", "--no-mask").stdout
