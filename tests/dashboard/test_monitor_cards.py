"""Monitors on the Overview."""

from datetime import UTC, datetime, timedelta

import pytest
from apptest import metrics, opened, text_of

from builders import settings
from watched import define, grader, runs


def test_the_overview_shows_a_monitor_s_state_rate_spending_and_alarm(workspace, server):
    server.script = grader
    workspace.ingest(list(runs(1)), run="support")
    define(max_fail_rate=0.1, daily_usd=5)
    assert "has not run yet" in text_of(opened("overview.page"))
    workspace.monitor_once()
    assert "Too few graded" in text_of(opened("overview.page"))
    workspace.ingest(list(runs(30, 24)), run="support")
    workspace.monitor_once()

    app = opened("overview.page")

    assert ":red-badge[Alarm]" in (said := text_of(app)) and "$0.17 of $5.00 spent today" in said
    assert "task_success fails in 80% (63% to 90%) of 30 graded in the last 24 hours" in said
    assert "above the limit of 10" in app.error[0].value


def test_a_monitor_links_to_its_last_24_hours_only_if_its_transcripts_have_times(workspace):
    define(criteria=["no_repeated_call"])
    workspace.monitor_once()

    for fields, label in (
        ({}, "Its transcripts"),
        ({"started_at": datetime.now(UTC).isoformat()}, "Its last 24 hours"),
    ):
        workspace.ingest(list(runs(3 if fields else 2, **fields)), run="support")
        workspace.monitor_once()

        assert label in [one.proto.label for one in opened("overview.page").get("page_link")]


def test_the_last_24_hours_are_one_click(workspace):
    def add(total, **ago):
        workspace.ingest(
            list(runs(total, started_at=(datetime.now(UTC) - timedelta(**ago)).isoformat())), run="r"
        )

    add(3, days=2)
    assert "Last 24 hours" not in [one.label for one in opened("overview.page").button]
    add(2, hours=1)
    app = opened("overview.page", where="time>2020-01-01")
    assert metrics(app)["Transcripts"] == "5"

    next(one for one in app.button if one.label == "Last 24 hours").click().run()

    assert metrics(app)["Transcripts"] == "2"


@pytest.mark.parametrize("typo", ["[monitors.support]\nsampel = 1", "[monitors.support"])
def test_a_typo_in_the_settings_leaves_the_rest_of_the_overview(workspace, typo):
    workspace.ingest(list(runs(3)), run="support")
    settings(typo)

    app = opened("overview.page")

    assert ["stepmark" in one.value for one in app.error] == [True] and metrics(app)["Transcripts"] == "3"
