"""When a monitor raises an alarm, what it says, and how it is sent."""

import json
from statistics import median

import pytest

from benchmarks import alarms as simulation
from builders import rubric
from judged import store_of
from scripted_server import ScriptedServer
from stepmark_calibration.review import queues
from stepmark_core.model.label import Label
from stepmark_core.model.selection import EVERYTHING
from stepmark_core.model.verdict import Item
from stepmark_core.stats.rises import Count, Detector, part_of
from stepmark_core.store.queries import monitor_results, monitors
from stepmark_core.store.tables.labels import save_labels
from stepmark_services import rubrics
from stepmark_services.monitoring import webhooks
from watched import Watch, define, grader, runs


@pytest.fixture(autouse=True)
def scripted(server, monkeypatch):
    server.script = grader
    monkeypatch.setattr(webhooks, "PAUSES_SECONDS", (0, 0))


@pytest.fixture
def hook():
    with ScriptedServer() as hook:
        hook.script = lambda request: "ok"
        yield hook


def test_half_of_300_against_a_limit_alarms_at_once_and_is_sent_once(workspace, hook, cli):
    define(max_fail_rate=0.1, webhook=f"{hook.url}/hook", dashboard_url="http://127.0.0.1:1/board")
    cli("monitor", "--once")
    mixed = zip(runs(150, 130, tier="gold"), runs(150, 20, "rude", tier="free"), strict=True)
    workspace.ingest([one for pair in mixed for one in pair], run="support")

    (status,) = json.loads(cli("monitor", "--once", "--json", code=1).stdout)
    again = cli("monitor", "--once", code=1).stdout

    assert (status["name"], status["graded"], status["state"]) == ("support", 300, "alarm")
    (sent,) = hook.requests
    assert "task_success fails in 50% of 300 graded" in sent["text"] and "limit of 10%" in sent["text"]
    assert "Where tier is “gold”, the rate is 87%, against 13% elsewhere." in sent["text"]
    assert sent["alarm"]["cause"] == {"name": "late", "failures": 130, "of_failures": 150}
    assert sent["alarm"]["link"].startswith("http://127.0.0.1:1/board/transcripts?where=run%3Dsupport")
    assert "support: Alarm" in again and "fails in 50%" in again


def test_a_rise_above_its_own_history_alarms_ends_and_can_alarm_again(workspace, hook):
    watch = Watch(workspace, webhook=hook.url)
    assert [watch.run(*runs(40, 2, version="1"), days=1).state for _ in range(5)] == ["ok"] * 5

    status = watch.run(*runs(40, 30, "rude", version="2"), days=1)

    assert status.state == "alarm" and "75% of 40 graded" in (said := status.alarms[0].message)
    assert "up from 5%" in said and "version is “2”" in said and "“rude”" in said
    assert watch.run(*runs(20, 14, "rude"), days=1).state == "alarm"
    assert watch.run(*runs(40, 2), days=1).state == watch.run(*runs(40, 2), days=1).state == "ok"
    assert len(hook.requests) == 1
    assert "up from 5%" in watch.run(*runs(40, 30), days=1).alarms[0].message and len(hook.requests) == 2


def test_a_new_wording_or_grader_starts_the_baseline_again(workspace):
    workspace.ingest(list(runs(1)), run="support")
    workspace.grade(rubric())
    watch = Watch(workspace, criteria=["ok"], max_fail_rate=0.1)
    assert watch.run(*runs(20, 20)).state == "alarm"

    workspace.grade(rubric({"question": "Is it right?"}), sample=1)
    status = watch.run(*runs(3))

    assert status.state == "too_few" and status.rates[0].fail_rate.n == 3 and status.alarms[0].ended_at
    define(criteria=["ok"], max_fail_rate=0.1, grader="anthropic/claude-haiku-4-5")
    assert watch.run().rates[0].fail_rate is None


def test_a_new_group_and_a_returning_one_each_alarm_once(workspace, hook):
    watch = Watch(workspace, max_fail_rate=0.5, webhook=hook.url, silent_hours=1000)
    assert watch.run(*runs(100, 4)).state == "ok"

    status = watch.run(*runs(10, 5, "rude"), days=1)
    assert status.alarms[0].kind == "new_group" and "“rude”, in 5 of 9 graded" in status.alarms[0].message
    watch.run(*runs(2, 1, "rude"), hours=1)
    assert watch.run(*runs(40), days=2).state == "ok" and len(hook.requests) == 1

    status = watch.run(*runs(10, 5), days=6)
    assert [one["alarm"]["kind"] for one in hook.requests] == ["new_group", "returning_group"]
    assert "is back on task_success: “late”" in status.alarms[0].message


def test_silence_alarms_once_and_ends_with_the_next_arrival(workspace, hook):
    watch = Watch(workspace, webhook=hook.url)
    watch.run(*runs(1))
    watch.run(*runs(1), hours=20)
    assert watch.run(hours=39).state == "too_few"

    assert watch.run(hours=2).state == watch.run(hours=5).state == "silent"

    assert ["No transcript has arrived for 41.0 h" in one["text"] for one in hook.requests] == [True]
    assert watch.run(*runs(1), hours=1).state == "too_few"
    define(silent_hours=1)
    assert watch.run(hours=2).state == "silent"


def test_a_webhook_is_tried_until_it_is_accepted_and_its_address_is_never_shown(workspace, hook, monkeypatch):
    monkeypatch.setenv("HOOK", f"{hook.url}/s3cret-path")
    watch = Watch(workspace, is_live=True, silent_hours=1, webhook_env="HOOK")
    hook.script = lambda request: (307, "", {"location": f"{hook.url}/elsewhere"})

    status = watch.run(hours=2)

    assert status.warnings[0] == "An alarm is not sent yet. The webhook answered 307."
    assert "s3cret" not in repr(status) and len(hook.requests) == 3
    hook.script = lambda request: "ok"
    watch.run(seconds=1)
    assert len(hook.requests) == 3
    assert watch.run(minutes=1).alarms[0].sent_at and watch.run(hours=1) and len(hook.requests) == 4


def test_an_alarm_is_masked_and_its_text_stays_text(workspace, hook):
    key = "sk-ant-api03-" + "Ab1" * 20
    watch = Watch(workspace, max_fail_rate=0.05, webhook=hook.url)
    bad = runs(30, 30, tier=f"<!channel> *a* {key}")

    watch.run(*(one for pair in zip(bad, runs(30, tier="free"), strict=True) for one in pair))

    (sent,) = hook.requests
    assert "&lt;!channel&gt; *a*" in sent["text"] and "<" not in sent["text"] and sent["mrkdwn"] is False
    assert key not in json.dumps(sent) + workspace.sql("FROM alarms").to_csv()


def label_audit(watch, verdict):
    """Label the monitor's audit through the queue that the Review page offers."""
    store, rate = store_of(watch.workspace), watch.run().rates[0]
    criteria = [one for one in rubrics.named(store, "default").criteria if one.id == "task_success"]
    queue = queues.offered(store, EVERYTHING, criteria)[rate.audit]()
    graded = watch.workspace.verdicts(criterion="task_success").set_index("transcript_id")["verdict"]
    about = {"criterion": "task_success", "reviewer": "r", "picked": "audit", "audit_id": queue.audit_id}
    save_labels(store, [Label(item=Item(id_), verdict=verdict or graded[id_], **about) for id_ in queue.asks])
    return set(queue.asks)


def test_a_rolling_audit_waits_corrects_the_rate_and_shows_a_grader_that_is_fooled(workspace):
    watch = Watch(workspace, max_fail_rate=0.9, where=["tier=gold"])
    watch.run(*runs(20, 4, tier="gold"))
    assert watch.run(*runs(20, 4, tier="gold"), days=2).rates[0].to_label == 10
    assert list(workspace.sql("SELECT len(population) AS n FROM audits")["n"]) == [40]

    first = label_audit(watch, None)
    status = watch.run(*runs(20, 4, tier="gold"), days=2)
    assert status.rates[0].corrected_fail_rate.value == pytest.approx(0.2) and not status.warnings

    assert label_audit(watch, "fail").isdisjoint(first)
    status = watch.run()
    assert status.rates[0].corrected_fail_rate.value > 0.4 and status.rates[0].to_label == 0
    assert "The labels agree with only" in status.warnings[0]


def test_a_day_is_cut_into_the_parts_that_the_simulation_uses(workspace):
    Watch(workspace, criteria=["no_repeated_call"]).run(*runs(200))
    store = store_of(workspace)

    parts = monitor_results.parts(store, "support", monitors.monitors(store)["support"].baselines[0])

    assert [n for n, one in enumerate(parts) for _ in range(one.counted.runs)] == [*map(part_of, range(200))]


def test_a_rise_in_the_middle_of_a_busy_day_is_not_drowned_by_the_morning():
    detector = Detector.start(0.1)
    morning, since = Count(500, 5000, 5000, 5000), Count(80, 100, 100, 100)

    assert detector.is_alarming([morning, since]) and not detector.is_alarming([Count.of([morning, since])])


@pytest.mark.parametrize("correlation", [0, simulation.DAY_EFFECTS])
def test_simulated_years_seldom_alarm_and_a_tripling_is_seen_in_four_days(correlation):
    """`python -m benchmarks alarms` runs far more."""
    assert simulation.false_alarms(20, correlation=correlation) <= 1
    assert median(simulation.delays(60, 0.3, history=7, correlation=correlation)) <= 4


def test_a_new_limit_is_held_against_the_runs_that_raised_the_alarm(workspace, hook):
    watch = Watch(workspace, max_fail_rate=0.15, webhook=hook.url)
    assert watch.run(*runs(60, 45)).state == "alarm"

    for limit, state in ((0.1, "alarm"), (0.9, "ok"), (0.15, "alarm")):
        define(max_fail_rate=limit, webhook=hook.url)
        assert watch.run(minutes=1).state == state

    assert [one["alarm"]["limit"] for one in hook.requests] == [0.15, 0.1, 0.15]
    assert len({one["alarm"]["id"] for one in hook.requests}) == 3


def test_a_group_that_appears_while_a_rate_alarm_lasts_is_told(workspace, hook):
    watch = Watch(workspace, max_fail_rate=0.05, webhook=hook.url)
    watch.run(*runs(80, 40))

    watch.run(*runs(10, 6, "rude"), days=1)

    assert [one["alarm"]["kind"] for one in hook.requests] == ["above_limit", "new_group"]


def test_a_rate_over_the_limit_is_said_before_it_is_an_alarm(workspace):
    watch = Watch(workspace, max_fail_rate=0.15)
    assert not watch.run(*runs(30, 6)).warnings

    status = watch.run(*runs(60, 22))

    assert status.state == "ok" and "task_success is above the limit" in status.warnings[0]


def test_an_alarm_that_will_never_be_sent_is_not_said_to_be_waiting(workspace, hook):
    hook.script = lambda request: (500, "", {})
    watch = Watch(workspace, silent_hours=30, webhook=hook.url)
    watch.run(hours=31)
    assert "not sent yet" in watch.run(*runs(1)).warnings[0]

    assert not watch.run(hours=25).warnings
