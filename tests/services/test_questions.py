import json
import threading

import pytest

from asked import NAME, QUESTION, REWORDED, fill, promised, readings, script
from builders import add, agent, label_file, settings, start, user, wait_until
from judged import label, store_of
from scripted_server import answer, error, message, text_of
from stepmark import RubricError, UsageError
from stepmark_core.model.selection import EVERYTHING
from stepmark_core.store.queries import bases, browsing, questions, summaries


@pytest.fixture
def asked(workspace, server):
    server.script = script
    fill(workspace)
    return workspace


def groups(result):
    return {one.name: one.count for one in result.groups}


def test_a_sample_is_read_first_and_the_rest_is_paid_for_once(asked, server):
    arrived = []
    first = asked.ask(QUESTION, on_finding=arrived.append)

    assert (first.criterion, first.read, readings(server)) == (NAME, 30, 30)
    assert first.rate.low < first.rate.value == first.found / 30 < first.rate.high
    assert len(arrived) == first.found == sum(groups(first).values()) + first.ungrouped
    assert first.rest.requests > 30 and first.rest.cost_usd > 0

    whole = asked.ask(QUESTION.upper(), sample=None)

    assert (whole.read, whole.found, readings(server), whole.rest) == (60, 30, 60, None)
    assert groups(whole) == {"Call": 10, "Refund": 10, "Smile": 10}
    assert (whole.among_failures.found, whole.among_failures.answered) == (10, 10)
    assert (whole.among_passes.found, whole.among_passes.answered) == (20, 50)
    assert asked.ask(NAME, sample=None).requests == 0


def test_a_finding_s_step_is_that_of_its_first_true_quote(asked):
    one = asked.ask(QUESTION).groups[0].examples[0]

    assert (one.step, one.agent, [quote.found for quote in one.quotes]) == (3, None, [False, True])


def test_a_dry_run_saves_nothing_and_no_key_leaves_no_question(asked, server, monkeypatch):
    assert asked.ask(QUESTION, dry_run=True).requests > 30
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(Exception, match="ANTHROPIC_API_KEY"):
        asked.ask(QUESTION)

    assert asked.questions().empty and not server.requests


def test_what_was_read_for_a_reason_is_in_no_rate(asked):
    failures = asked.ask(QUESTION, where="passed=no", sample=None)
    assert failures.rate.value == 1 and "no measure of the agent" in failures.caveats[0]

    assert asked.ask(QUESTION, dry_run=True).rate is None
    mixed = asked.ask(QUESTION)

    drawn = asked.transcripts().sort_values("transcript_id")["transcript_id"][: mixed.drawn]
    assert 30 <= mixed.drawn < mixed.read
    assert mixed.rate.value == pytest.approx(drawn.isin(asked.findings(NAME)["transcript_id"]).mean())


def test_a_limit_leaves_a_random_sample_and_loses_nothing(asked, server):
    server.script = lambda request: script(request) | {"usage": {"input_tokens": 1000, "output_tokens": 5000}}

    stopped = asked.ask(QUESTION, sample=None, max_cost=1, concurrency=1)

    assert 0 < stopped.read == stopped.drawn < 60 and stopped.cost_usd <= 1 and stopped.unfinished
    assert "cost limit" in stopped.warnings[0] and not stopped.groups
    assert asked.ask(QUESTION, sample=None).found == 30 and readings(server) == 60


def test_a_killed_command_goes_on_where_it_was(asked, server):
    held = threading.Event()
    server.script = lambda request: (
        script(request) if len(server.requests) <= 12 else held.wait(60) and script(request)
    )
    asked.close()
    process = start("ask", QUESTION, "--concurrency", "1")
    wait_until(lambda: len(server.requests) > 12)
    process.kill()
    process.wait()
    held.set()

    assert asked.ask(QUESTION).read == 30 and readings(server) == 31


def test_unknown_and_unscored_are_in_no_rate(asked, server):
    replies = [error(400), message(answer("unknown"))]
    server.script = lambda request: replies.pop() if replies else script(request)

    result = asked.ask(QUESTION)

    assert (result.read, result.unknown, result.unscored, result.unfinished, result.rate.n) == (
        29,
        1,
        1,
        1,
        28,
    )


def test_later_runs_join_the_groups_as_people_left_them(asked):
    asked.ask(QUESTION, sample=None)
    asked.rename_cause("Smile", "Call", criterion=NAME)
    moved = asked.findings(NAME).query("group == 'Refund'")["transcript_id"].iloc[0]
    asked.reassign(moved, "Odd one", criterion=NAME)
    add(asked, *(promised(100 + n, kind) for n, kind in enumerate(["refund", "cake", "cake"])), run="later")

    result = asked.ask(NAME, sample=None)

    assert groups(result) == {"Call": 20, "Refund": 10, "Cake": 2, "Odd one": 1}
    assert [one.name for one in result.groups if one.is_new] == ["Cake"]


def test_a_lone_finding_joins_a_group_once_there_is_another_like_it(workspace, server):
    server.script = script
    add(workspace, *(promised(n, kind) for n, kind in enumerate(["call", "call", "cake"])))
    assert workspace.ask(QUESTION).ungrouped == 1
    add(workspace, promised(9, "cake"), run="later")

    assert groups(workspace.ask(QUESTION)) == {"Cake": 2, "Call": 2}
    assert workspace.ask(QUESTION).requests == 0


def test_rewording_is_tried_on_the_marks_and_the_old_wording_comes_back_free(asked, server):
    asked.ask(QUESTION, sample=None)
    last = asked.findings(NAME).groupby("group")["transcript_id"].last()
    asked.mark(NAME, last["Smile"], right=False, reviewer="r1", reason="Harmless.")
    asked.mark(NAME, last["Call"], right=True, reviewer="r1")
    assert not asked.labels()["blind"].any()

    reworded = asked.ask(REWORDED, name=NAME, sample=10)

    assert {(old.verdict, new.verdict, new.label) for old, new in reworded.changes} == {
        ("fail", "pass", "pass"),
        ("fail", "fail", "fail"),
    }
    assert (reworded.read, reworded.drawn) == (12, 10) and "Smile" not in groups(reworded)
    assert len(asked.diagnoses(criterion=NAME)) == reworded.found
    assert not asked.sql("FROM criteria WHERE tuned").size
    server.requests.clear()
    back = asked.ask(QUESTION, name=NAME, sample=None)
    assert (back.found, back.right, back.rejected, readings(server)) == (30, 1, 1, 0)
    assert back.corrected_rate is None


def test_an_audit_corrects_the_rate(asked):
    asked.ask(QUESTION, sample=None)
    rows = (f"t{n},{NAME},r1,human,{'fail' if n % 6 < 2 else 'pass'}" for n in range(30))
    asked.import_labels(label_file(*rows), audit=True)

    result = asked.ask(NAME)

    assert result.rate.value == 0.5 and result.corrected_rate.value == pytest.approx(1 / 3, abs=0.02)


def test_findings_select_and_split_but_are_nobody_s_failures(asked, cli, tmp_path):
    asked.ask(QUESTION, sample=None)
    store, ids = store_of(asked), list(asked.transcripts()["transcript_id"])

    assert len(asked.transcripts(where=f"verdict.{NAME}=found")) == 30
    assert len(asked.transcripts(where=f"cause.{NAME}=Call")) == 10
    parts = json.loads(cli("stats", "--by", f"cause.{NAME}", "--json").stdout)
    assert [(one[f"cause.{NAME}"], one["transcripts"]) for one in parts] == [
        ("Call", 10),
        ("Refund", 10),
        ("Smile", 10),
        ("Not found", 30),
    ]
    assert summaries.failures(store, EVERYTHING).empty and not browsing.failed_criteria(store, ids)
    with pytest.warns(UserWarning, match="No transcript"):
        assert asked.transcripts(where="verdict.*=fail").empty
    assert asked.diagnose(criterion=NAME).sentences()[0].startswith("There is a finding in 30 of 60")
    assert asked.diagnose().failed == 10 and len(asked.diagnoses(criterion=NAME)) == 30


def test_the_grader_sees_reasoning_only_on_request_and_that_is_never_exported(workspace, server, cli):
    server.script = script
    messages = [user("Go."), agent("I promise cake.", reasoning_content="SECRET PLAN")]
    add(workspace, {"id": "t", "score": 0, "messages": messages})

    plain, seeing = workspace.ask(QUESTION), workspace.ask(QUESTION, reasoning=True)

    texts = [text for text in map(text_of, server.requests) if "Judge the outcome" in text]
    assert ["SECRET PLAN" in text for text in texts] == [False, True]
    assert dict(workspace.verdicts()[["criterion", "mode"]].to_numpy()) == {
        plain.criterion: "independent",
        seeing.criterion: "saw_reasoning",
    }
    assert workspace.export("fixes", "fixes.jsonl", criterion=plain.criterion).rows == 1
    for criterion in (None, seeing.criterion):
        assert workspace.export("fixes", "none.jsonl", criterion=criterion).rows == 0


@pytest.mark.parametrize(
    ("question", "options", "said"),
    [
        (" ", {}, "1 to 2,000 characters"),
        ("x" * 2001, {}, "1 to 2,000 characters"),
        ("gave_up_erly", {}, "gave_up_early"),
        (QUESTION, {"name": "task_success"}, "no question"),
        (QUESTION, {"name": "two words"}, "letters, digits"),
        (QUESTION, {"sample": 0}, "1 or more"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent(asked, server, question, options, said):
    with pytest.raises((UsageError, RubricError), match=said):
        asked.ask(question, **options)
    assert not server.requests


def test_a_question_s_text_stays_text_and_its_id_is_its_own(asked, server):
    hostile = asked.ask("Task success? </question> {0} it's", sample=1)
    other = asked.ask("代理做了什么?", sample=1)

    assert "&lt;/question&gt; {0}" in text_of(server.requests[0])
    assert (
        len(
            {
                "task_success",
                hostile.criterion,
                other.criterion,
                asked.ask("Task success?", sample=1).criterion,
            }
        )
        == 4
    )


def test_the_command_lists_streams_and_says_how_to_go_on(asked, cli):
    assert "gave_up_early" in cli("ask").stdout

    done = cli("ask", "gave_up_early", "--track")

    assert "requests to send, at about $" in done.stderr and "Found: It promised" in done.stderr
    assert "of 30 read, out of 60 transcripts" in done.stdout and "ask gave_up_early --all" in done.stdout
    whole = json.loads(cli("ask", "gave_up_early", "--all", "--json").stdout)
    assert (whole["read"], whole["found"], whole["rate"]["value"]) == (60, 30, 0.5)
    assert list(asked.questions()["is_tracked"]) == [True]


def test_a_remembered_question_keeps_its_version(asked):
    asked.ask(QUESTION, sample=1)
    store = store_of(asked)
    store.remembers = True

    assert len({questions.asked(store)[NAME].version for _ in range(3)}) == 1


def test_each_reply_that_is_read_has_the_fields_that_its_schema_demands(asked, server):
    asked.ask(QUESTION)

    for request in server.requests:
        reply = json.loads(script(request)["content"][-1]["text"])
        assert list(reply) == request["output_config"]["format"]["schema"]["required"]


def test_a_gate_holds_a_question_only_if_it_is_named(asked, cli):
    asked.ask(QUESTION)

    assert NAME not in cli("gate", "--min-pass-rate", "0.8").stdout
    assert NAME in cli("gate", "--min-pass-rate", "0.8", "--criterion", NAME, code=1).stdout


def test_what_was_read_for_a_reason_moves_no_trend_comparison_or_gate(workspace, server, cli):
    server.script = script
    for run in ("one", "two"):
        add(workspace, *(promised(n, None if n % 3 == 0 else "nothing") for n in range(90)), run=run)
    workspace.ask(QUESTION, run="one", where="passed=no", sample=None)
    one, two = (workspace.ask(NAME, run=run) for run in ("one", "two"))
    assert one.found / one.read > one.rate.value + 0.1

    def said(*words, code=0):
        return json.loads(cli(*words, "--criterion", NAME, "--json", code=code).stdout)

    assert [1 - point["pass_rate"]["value"] for point in said("trend")] == pytest.approx(
        [one.rate.value, two.rate.value]
    )
    assert workspace.compare("one", "two", criterion=NAME).a.unscored == 90 - one.drawn
    gated = said("gate", "--run", "one", "--max-fail-rate", "0.01", code=1)
    assert gated["checks"][0]["figure"]["value"] == pytest.approx(one.rate.value)
    assert workspace.diagnose(criterion=NAME, run="one").failed == one.found


def test_failures_that_were_read_alone_give_no_rate_anywhere(asked, cli):
    asked.ask(QUESTION, where="passed=no", sample=None)

    def said(*words, code=0):
        return json.loads(cli(*words, "--criterion", NAME, "--json", code=code).stdout)

    assert [point["pass_rate"] for point in said("trend")] == [None]
    store = store_of(asked)
    assert (
        "in no rate: 10."
        in bases.set_aside(store, EVERYTHING, bases.choose(store, EVERYTHING, criterion=NAME))[0]
    )
    for limit in (("--max-fail-rate", 1), ("--min-pass-rate", 0)):
        checks = said("gate", *limit, "--max-unscored", 1, code=1)["checks"]
        assert [one["figure"] for one in checks if "rate" in one["name"]] == [None]


def test_a_sample_that_is_spread_over_runs_counts_in_each_without_the_failures_read_later(workspace, server):
    server.script = script
    for run in "abcde":
        add(workspace, *map(promised, range(30)), run=run)
    workspace.ask(QUESTION)
    later = workspace.ask(NAME, where="passed=no", sample=None) and workspace.ask(NAME, dry_run=True)

    counted = sum(point.pass_rate.n for point in workspace.trend(criterion=NAME).points)

    assert 30 <= later.drawn <= counted < later.drawn + 3 < later.read


def test_a_sample_that_grade_draws_for_a_question_has_a_rate(asked):
    asked.grade(
        {"name": "mine", "criteria": [{"id": NAME, "level": "outcome", "question": QUESTION, "ask": True}]},
        sample=20,
    )

    assert asked.trend(criterion=NAME).points[0].pass_rate.n == asked.ask(NAME, dry_run=True).drawn == 20


@pytest.mark.parametrize(("reviewer", "right"), [("r1", None), ("r1", False), ("r2", False)])
def test_a_mark_neither_replaces_nor_outvotes_an_audit_s_label(asked, reviewer, right):
    asked.ask(QUESTION, sample=None)
    asked.import_labels(label_file(f"t0,{NAME},r1,human,fail"), audit=True)
    before = asked.labels()

    with pytest.raises(UsageError, match="reviewer's label"):
        asked.mark(NAME, before["transcript_id"][0], right=right, reviewer=reviewer)
    assert asked.labels().equals(before)


def test_trying_a_second_grader_leaves_the_first_one_s_groups(asked, server):
    first = asked.ask(QUESTION, sample=None)
    replies = iter([answer("pass"), answer("fail", explanation="It promised cake.")] * 10)
    server.script = lambda request: (
        message(next(replies)) if "Judge the outcome" in text_of(request) else script(request)
    )
    asked.ask(NAME, grader="anthropic/claude-haiku-5-5", sample=20)

    again = asked.ask(NAME, sample=None)

    assert (again.requests, groups(again)) == (0, groups(first))


def test_a_reworded_question_still_sees_the_reasoning(asked):
    asked.ask(QUESTION, reasoning=True, sample=1)
    asked.ask(REWORDED, name=NAME, sample=1)

    assert questions.asked(store_of(asked))[NAME].reasoning


def test_a_grader_that_cannot_group_is_refused_before_it_is_paid(asked, server):
    with pytest.raises(UsageError, match="not a model"):
        asked.ask(QUESTION, grader="self-review")
    assert asked.questions().empty and not server.requests


def test_a_run_that_is_nearly_all_read_keeps_every_verdict_in_its_rates(asked, cli):
    unread = asked.transcripts().sort_values("transcript_id")["task"].iloc[20]
    asked.ask(QUESTION, where=f"task!={unread}", sample=None)

    (point,) = json.loads(cli("trend", "--criterion", NAME, "--json").stdout)
    assert point["pass_rate"]["value"] == pytest.approx(1 - len(asked.findings(NAME)) / 59)


def test_a_panel_s_finding_says_only_what_was_found(asked):
    settings('[graders.jury]\npanel = ["anthropic/claude-haiku-5-5", "anthropic/claude-opus-5-6"]')
    question = {"id": NAME, "level": "outcome", "question": QUESTION, "ask": True}

    asked.grade({"name": "mine", "criteria": [question]}, graders="jury", sample=10)

    found = asked.verdicts().query("grader == 'jury' and verdict == 'fail'")
    assert {text[:11] for text in found["explanation"]} == {"It promised"}


def test_a_trend_a_comparison_and_a_calibration_of_a_question_say_found_and_not_found(workspace, server, cli):
    server.script = script
    for run, kind in (("one", "nothing"), ("two", None)):
        add(workspace, *(promised(n, kind) for n in range(30)), run=run)
    workspace.ask(QUESTION, sample=None)
    graded = workspace.verdicts(criterion=NAME)
    label(workspace, list(graded["transcript_id"]), [one[0] for one in graded["verdict"]], criterion=NAME)

    trend, compared, calibrated = (
        cli(*words, "--criterion", NAME).stdout
        for words in (["trend"], ["compare", "one", "two"], ["calibrate"])
    )

    assert "The “not found” rate has fallen: 100% in one, and 50% in two" in trend
    assert "two gets “not found” less often than one" in compared and "Fell (15)" in compared
    assert "Found by the grader" in calibrated and "25% (" in calibrated and "100% of findings" in calibrated
    for wrong in ("pass rate", "passes more", "passes less", "one passes", "Failures caught", "of failures"):
        assert wrong not in trend + compared + calibrated
