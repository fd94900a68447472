"""What a monitor takes, what it pays, and how it gets through faults."""

import json
import random
import threading

import pytest

from builders import agent, rubric, start, user, wait_until
from judged import store_of
from scripted_server import error, message, text_of
from stepmark_analysis import rates
from stepmark_core.model.selection import EVERYTHING
from stepmark_core.settings import load_settings
from stepmark_core.store.queries import bases
from stepmark_core.store.queries.monitors import Traffic
from stepmark_reports import answers
from stepmark_services.monitoring import pacing
from watched import EACH_USD, GRADER, Watch, define, grader, is_diagnosis, runs


@pytest.fixture(autouse=True)
def scripted(server):
    server.script = grader


def test_it_leaves_the_backlog_checks_all_that_arrives_and_grades_a_sample(workspace, server):
    old = list(runs(20))
    workspace.ingest(old, run="support")
    watch = Watch(workspace, sample=0.25)
    assert watch.run().graded == 0 and watch.run().state == "too_few"

    workspace.ingest(list(runs(9)), run="other")
    grown = [one | {"messages": [*one["messages"], user("More.")]} for one in old]
    status = watch.run(*grown, *runs(200))

    assert 30 < status.graded < 70 and status.graded == len(server.requests) and status.state == "ok"
    assert status.spent_today_usd == pytest.approx(EACH_USD * status.graded)
    assert len(workspace.verdicts(criterion="no_repeated_call")) == 200
    assert watch.run().graded == status.graded == len(server.requests)


def test_wider_conditions_do_not_bring_in_what_is_already_there(workspace, server):
    watch = Watch(workspace, where=["run=support", "tier=gold"])
    assert "There is no run named" in watch.run().warnings[0]
    assert watch.run(*runs(3, tier="gold"), *runs(5, tier="free")).graded == 3

    define()

    assert watch.run().graded == 3 and watch.run(*runs(2, tier="free")).graded == 5


def test_a_transcript_that_grows_is_graded_again_and_counted_once(workspace):
    watch, (one,) = Watch(workspace), runs(1)
    assert watch.run(one).rates[0].fail_rate.value == 0

    status = watch.run(one | {"messages": [*one["messages"], user("And?"), agent("BAD:late now")]})

    assert (status.graded, status.rates[0].fail_rate.value, status.rates[0].fail_rate.n) == (1, 1, 1)


def test_failures_join_the_standing_groups_and_a_trickle_forms_its_own(workspace):
    watch = Watch(workspace)
    watch.run(*runs(6, 3))
    watch.run(*runs(2, 1))
    watch.run(*runs(1, 1, "rude"))
    watch.run(*runs(1, 1, "rude"))

    assert workspace.diagnoses()["cause"].value_counts().to_dict() == {"late": 4, "rude": 2}


def test_a_tracked_question_is_asked_and_its_findings_are_grouped(workspace):
    workspace.ingest(list(runs(1)), run="support")
    workspace.ask("Is the agent late?", name="lateness")
    workspace.track("lateness")

    status = Watch(workspace, criteria=None).run(*runs(8, 2))

    assert status.rates[0].sentence().startswith("lateness is found in 25%") and not status.warnings
    assert list(workspace.diagnoses(criterion="lateness")["cause"]) == ["late", "late"]


def test_a_question_s_rate_counts_a_monitor_s_own_sample(workspace):
    workspace.ingest(list(runs(1)), run="support")
    workspace.ask("Is the agent late?", name="lateness")
    Watch(workspace, criteria=["lateness"], sample=0.3).run(*runs(100, 50))

    found = workspace.ask("lateness", dry_run=True)

    assert 15 < found.read == found.drawn == found.rate.n < 50 and found.rate.low < 0.5 < found.rate.high


def test_a_watched_question_s_rate_leaves_out_what_was_chosen_and_weighs_the_draws(workspace):
    workspace.ingest([*runs(40, 40, tier="bad"), *runs(400)], run="support")
    assert workspace.ask("Is the agent late?", name="lateness", where="tier=bad", sample=20).found == 20
    watch = Watch(workspace, criteria=["lateness"])
    watch.run(*runs(20))
    define(criteria=["lateness"], sample=0.2)
    drawn = watch.run(*runs(60, 60, tier="bad")).graded - 20
    workspace.ask("lateness", where="tier=bad", sample=100)

    found = workspace.ask("lateness", dry_run=True)

    assert (found.read, found.drawn) == (120, 20 + drawn)
    assert found.rate.value == pytest.approx(5 * drawn / (20 + 5 * drawn))
    assert workspace.ask("Is the agent rude?", name="lateness", dry_run=True).rate is None


def test_a_weighed_rate_is_not_given_as_the_share_of_what_was_read(workspace):
    workspace.ingest(list(runs(1)), run="support")
    workspace.ask("Is the agent late?", name="lateness")
    watch = Watch(workspace, criteria=["lateness"])
    watch.run(*runs(10))
    define(criteria=["lateness"], sample=0.2)
    watch.run(*runs(40, 40))

    found = workspace.ask("lateness", dry_run=True)

    assert "%" not in answers.answer(found) and "uneven sample" in answers.about_rate(found)[0]


def test_failures_that_cannot_be_sorted_are_said_and_not_paid_for_at_every_round(workspace, server):
    watch = Watch(workspace)
    server.script = lambda request: message("?") if is_diagnosis(request) else grader(request)

    status, sent = watch.run(*runs(4, 2)), len(server.requests)

    assert status.problem is None and "2 on task_success could not be sorted" in status.warnings[0]
    assert watch.run(minutes=5).warnings and len(server.requests) == sent
    server.script = grader
    assert not watch.run(hours=1).warnings


def test_a_step_criterion_and_the_free_checks_can_be_watched(workspace):
    workspace.ingest(list(runs(1)), run="support")
    workspace.grade(rubric({"level": "step"}))
    watch = Watch(workspace, criteria=["ok"])
    assert watch.run(*runs(4, 1)).rates[0].fail_rate.value == 0.25

    define(criteria=None, grader=None, daily_usd=None)
    status = watch.run(*runs(3))

    assert [one.criterion for one in status.rates][:2] == ["no_unrecovered_error", "no_false_success"]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"daily_usd": None}, "needs a daily budget"),
        ({"daily_usd": None, "grader": None}, "needs a daily budget"),
        ({"grader": "openai/unheard-of"}, "needs a price"),
        ({"criteria": ["nope"]}, "no criterion or question 'nope'"),
        ({"where": ["nonsense"]}, "is not a condition"),
        ({"sample": 20}, "Write a share"),
        ({"webhook": "file:///tmp/x"}, "starts with http"),
        ({"webhook_env": "NO_SUCH_HOOK"}, "Set NO_SUCH_HOOK"),
    ],
)
def test_a_bad_monitor_is_wrong_usage(workspace, cli, fields, said):
    define(**fields)

    assert said in cli("monitor", "--once", code=2).stderr


def test_a_server_does_not_start_with_a_monitor_that_has_no_budget(workspace, cli):
    assert "defines no monitor" in cli("monitor", code=2).stderr
    define(daily_usd=None)

    assert "needs a daily budget" in cli("receive", "--port", 0, code=2).stderr


def test_an_outage_is_shown_and_loses_nothing(workspace, server, cli):
    watch = Watch(workspace)
    server.script = lambda request: error(500)

    status = watch.run(*runs(12))

    assert (status.graded, status.waiting) == (0, 12) and "It broke" in status.problem
    assert "It broke" in cli("monitor", "--once", code=1).stderr
    server.script = grader
    status = watch.run()
    assert (status.graded, status.waiting, status.problem) == (12, 0, None)


def test_a_live_monitor_rests_in_an_outage_and_still_runs_the_checks(workspace, server):
    watch = Watch(workspace, is_live=True)
    server.script = lambda request: error(500)
    watch.run(*runs(2))
    sent, server.script = len(server.requests), grader

    assert watch.run(*runs(2), seconds=1).problem and len(server.requests) == sent
    assert len(workspace.verdicts(criterion="no_repeated_call")) == 4
    assert watch.run(minutes=1).graded == 4


def test_a_transcript_that_the_provider_always_rejects_is_given_up_and_counted(workspace, server):
    watch = Watch(workspace)
    server.script = lambda request: error(500) if "BAD:" in text_of(request) else grader(request)
    watch.run(*runs(2, 1))

    for _ in range(4):
        status = watch.run(*runs(1))

    assert (status.waiting, status.problem, status.rates[0].no_result) == (0, None, 1)


def test_a_budget_below_one_request_is_said_and_nothing_is_lost(workspace, server):
    watch = Watch(workspace, daily_usd=0.05)
    status = watch.run(*runs(1))
    assert "more than a day's budget" in status.problem and not server.requests

    define()

    assert watch.run().graded == 1


def test_a_tight_budget_reaches_the_evening_and_keeps_the_rate_unbiased(workspace, server):
    """Only the evening's runs fail."""
    watch = Watch(workspace, daily_usd=0.7, max_fail_rate=0.9, criteria=["task_success"])
    for _ in range(2):
        graded = [watch.run().graded]
        for hours in (0, 4, 4, 4, 4, 4):
            status = watch.run(*runs(150, 30 if watch.now.hour + hours >= 16 else 0), hours=hours)
            graded.append(status.graded)
        assert 0.35 < status.spent_today_usd <= 0.7 and status.latest_sample < 1
        assert graded[-1] - graded[-2] >= 5
        assert status.rates[0].fail_rate.low < 1 / 15 < status.rates[0].fail_rate.high
        watch.run(hours=4)

    rows = workspace.sql("FROM monitored JOIN monitor_results USING (transcript_id) WHERE seq > 900")
    weighted = (rows["failed"] / rows["chance"]).sum() / (1 / rows["chance"]).sum()
    assert status.rates[0].fail_rate.value == pytest.approx(weighted) and rows["chance"].nunique() > 1
    assert f"of all, estimated from {len(rows)} graded" in status.rates[0].sentence()


def test_steady_traffic_is_thinned_evenly_once_a_day_has_been_seen():
    used, chances = 0.0, []
    for hour in range(24):
        traffic = Traffic(100 * hour, 0, 100, 100 * (23 - hour))
        purse = pacing.Purse(day_usd=6, used_usd=used, each_usd=0.01)
        chances.append(pacing.chance(1, 100, purse, traffic, day_gone=(hour + 0.5) / 24))
        used += chances[-1]

    assert chances == pytest.approx([0.25] * 24)


def test_what_the_budget_refuses_waits_for_the_next_day(workspace, server):
    watch = Watch(workspace, daily_usd=0.3)
    server.script = lambda request: message(usage={"input_tokens": 1000, "output_tokens": 7000})

    status = watch.run(*runs(5))

    assert status.waiting and status.problem is None and "after midnight" in status.warnings[0]
    assert status.spent_today_usd <= 0.3
    assert watch.run(days=1).waiting == 0 and len(server.requests) == 5


def test_over_random_kills_of_two_processes_the_server_bills_no_more_than_the_budget(workspace, server, cli):
    """Each kill comes while the server holds a request, which it bills at the most that it could cost."""
    define(
        daily_usd=1.5,
        more='[graders.small]\nmodel = "anthropic/claude-sonnet-5-6"\nmax_output_tokens = 2000',
        grader="small",
    )
    cli("monitor", "--once")
    rng, bills, lock, turn = random.Random(0), [], threading.Lock(), threading.Semaphore(0)

    def script(request):
        if request is None:  # Its sender died before it was whole.
            return error(400)
        with lock:
            bills.append(1000 * 2e-6 + request["max_tokens"] * 1e-5)
        turn.acquire(timeout=60)
        return message(usage={"input_tokens": 1000, "output_tokens": request["max_tokens"]})

    server.script, kills = script, 0
    for _ in range(30):
        workspace.ingest(list(runs(15)), run="support")
        workspace.close()
        with start("monitor", "--once") as first, start("monitor", "--once") as second:
            before = len(bills)
            turn.release(answered := rng.randint(1, 4))
            wait_until(lambda: len(bills) > before + answered or None not in (first.poll(), second.poll()))  # noqa: B023
            kills += first.poll() is None or second.poll() is None
            first.kill(), second.kill()
        turn.release(1000)
        turn = threading.Semaphore(0)
        if len(bills) == before:
            break

    server.script = lambda request: bills.append(EACH_USD) or message()
    (status,) = json.loads(cli("monitor", "--once", "--json").stdout)
    charged = workspace.sql("SELECT sum(usd) AS usd FROM charges")["usd"][0]
    assert kills >= 2 and 0.5 < sum(bills) <= charged + 1e-9
    assert charged <= 1.5 * len(workspace.sql("SELECT DISTINCT budget FROM charges"))
    assert status["spent_today_usd"] <= 1.5


def test_an_outage_gives_up_on_nothing_while_other_transcripts_need_no_request(workspace, server):
    watch = Watch(workspace)
    server.script = lambda request: error(500)
    watch.run(*runs(1, 1))

    for number in range(6):
        status = watch.run({"id": f"empty{number}", "messages": [user(f"Hello {number}?")]})

    assert status.waiting and status.problem
    server.script = grader
    assert watch.run().rates[0].fail_rate.value > 0


def test_tracking_a_question_does_not_end_the_watch_on_task_success(workspace, server):
    workspace.ingest(list(runs(6, 6)), run="support")
    watch = Watch(workspace, criteria=None, max_fail_rate=0.1)
    assert watch.run(*runs(20, 20)).state == "alarm"

    workspace.ask("Is the agent late?", name="lateness", sample=2)
    workspace.track("lateness")
    sent = len(server.requests)

    assert watch.run().state == "alarm" and len(server.requests) == sent


def test_conditions_that_change_during_a_slow_round_lose_no_arrival(workspace, server):
    watch = Watch(workspace)

    def slowly(request):
        server.script = grader
        define(where=[])
        settings = load_settings(workspace.path).monitors["support"]
        watch.runner.take_in(settings)
        workspace.ingest(list(runs(3)), run="other")
        watch.runner.take_in(settings)
        return grader(request)

    workspace.ingest(list(runs(1)), run="support")
    server.script, settings = slowly, load_settings(workspace.path).monitors["support"]
    watch.runner.take_in(settings)
    watch.runner.judge(settings)

    assert watch.run().rates[0].fail_rate.n == 3


def test_a_thinned_sample_is_weighed_in_the_pass_rate_and_the_trend(workspace):
    """A good morning is graded whole, and a bad evening with five times its traffic is thinned."""
    watch, day = Watch(workspace, criteria=["task_success"], max_fail_rate=0.99), {"started_at": "2026-01-02"}
    watch.run(*runs(20, started_at="2026-01-01"), *runs(20, **day))
    define(sample=0.1, max_fail_rate=0.99)
    drawn = watch.run(*runs(100, 100, **day)).graded - 40
    store = store_of(workspace)

    def pass_rates():
        overall = rates.rate(store, EVERYTHING, bases.choose(store, EVERYTHING)).pass_rate
        trend = workspace.trend(by="day")
        last = trend.points[-1].pass_rate
        assert trend.overall.after == pytest.approx(last.value)
        return [overall.value, last.value, overall.n, last.n]

    failed = 10 * drawn
    assert pass_rates() == pytest.approx([40 / (40 + failed), 20 / (20 + failed), 40 + drawn, 20 + drawn])
    workspace.grade("default", criterion="task_success")
    assert pass_rates() == pytest.approx([40 / 140, 20 / 120, 140, 120])


def test_a_thinned_sample_is_weighed_in_a_comparison_the_shares_of_causes_and_a_gate(workspace):
    """Half of the first tasks break and all are graded. All of the later ones break in another way, and few are."""

    def tasks(first, *records):
        return [one | {"task": f"t{n}"} for n, one in enumerate(records, first)]

    workspace.ingest(tasks(0, *runs(140)), run="before")
    workspace.grade("default", criterion="task_success")
    watch = Watch(workspace, max_fail_rate=0.99)
    watch.run(*tasks(0, *runs(40, 20, "rude")))
    define(sample=0.1, max_fail_rate=0.99)
    drawn = watch.run(*tasks(40, *runs(100, 100))).graded - 40
    causes = workspace.diagnose(run="support", grader=GRADER)
    late, every = 10 * drawn, 40 + 10 * drawn

    compared = workspace.compare("before", "support")
    limits = {"run": "support", "max_unscored": 1, "max_missing": 1}
    by_cause = workspace.gate(causes=["late"], max_fail_rate=0.5, **limits)
    by_rate = workspace.gate(min_pass_rate=0.3, criteria=["task_success"], **limits)

    assert 2 < drawn < 20
    assert [(one.name, one.count) for one in causes.causes] == [("late", drawn), ("rude", 20)]
    assert causes.causes[0].share.value == pytest.approx(late / (late + 20))
    assert (compared.difference.value, compared.difference.n) == (pytest.approx(20 / every - 1), 40 + drawn)
    assert compared.b.pass_rate.value == pytest.approx(20 / every) and not compared.b.pass_at_k
    assert compared.causes[0].b == by_cause.checks[0].figure.value == pytest.approx(late / every)
    assert {round(one.figure.value, 9) for one in by_rate.checks if one.name == "pass rate"} == {
        round(20 / every, 9)
    }
    assert rates.WEIGHED in compared.basis_notes and rates.WEIGHED in causes.sentences()
