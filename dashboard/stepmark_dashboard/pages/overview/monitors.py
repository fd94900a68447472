"""How each monitor stands. It is about what the monitor watches, whatever the page has selected."""

from collections.abc import Set
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

import streamlit as st

from stepmark_core.model.monitor import Alarm
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import monitor_results, monitors
from stepmark_dashboard.widgets import navigation, selection_bar
from stepmark_dashboard.widgets.escaping import plain
from stepmark_reports.monitors import STATES, MonitorStatus, moment

COLOURS = {"ok": "green", "alarm": "red", "too_few": "gray", "silent": "red"}
REFRESH_SECONDS = 30
LATE = timedelta(hours=2)


def draw(store: Store, defined: Set[str]) -> None:
    if defined or monitors.monitors(store):
        st.fragment(_draw_all, run_every=REFRESH_SECONDS)(store, defined)


def _draw_all(store: Store, defined: Set[str]) -> None:
    """One that these settings lack is shown while another process runs it."""
    from stepmark_services.monitoring.statuses import status

    now, stored = datetime.now(UTC), monitors.monitors(store)
    shown = (one for name, one in stored.items() if name in defined or now - one.checked_at < LATE)
    for one in sorted(
        (status(store, one, now) for one in shown), key=lambda one: COLOURS[one.state] != "red"
    ):
        with st.container(border=True, gap="xsmall"):
            _draw_one(store, one, now)
    for name in sorted(defined - stored.keys()):
        st.warning(f"The monitor {plain(name)} has not run yet. If this stays, the server's log says why.")


def _draw_one(store: Store, one: MonitorStatus, now: datetime) -> None:
    selection = Selection.of(None, one.where)
    row = st.container(horizontal=True, vertical_alignment="center")
    badge = f":{COLOURS[one.state]}-badge[{STATES[one.state]}]"
    row.markdown(f"**Monitor {plain(one.name)}** {badge} :small[{plain(one.spending())}]", width="stretch")
    with row:
        if monitor_results.has_times(store, one.name, now - monitors.DAY):
            where = [*selection.conditions, selection_bar.LAST_DAY]
            navigation.link("overview", "Its last 24 hours", run=selection.run, where=where)
        elif one.graded:
            navigation.link("overview", "Its transcripts", run=selection.run, where=[*selection.conditions])
    for alarm in one.alarms:
        if not alarm.ended_at:
            st.error(plain(alarm.message))
            _link(alarm)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown("  \n".join(plain(rate.sentence()) for rate in one.rates), width="stretch")
        for rate in one.rates:
            if rate.audit:
                about = {"criterion": rate.criterion, "queue": rate.audit, "where": []}
                navigation.link("review", f"Label {rate.to_label} on {plain(rate.criterion)}", **about)
    if one.is_thinned:
        st.caption("Rates and shares allow for the thinning. Counts are of what was graded.")
    late = [f"It last ran at {moment(one.checked_at)}."] if now - one.checked_at > LATE else []
    for warning in (*late, *one.cautions()):
        st.warning(plain(warning))
    if ended := [alarm for alarm in one.alarms if alarm.ended_at]:
        with st.expander("Earlier alarms"):
            for alarm in ended:
                times = " to ".join(map(moment, filter(None, (alarm.raised_at, alarm.ended_at))))
                st.markdown(f"**{times}** {plain(alarm.message)}")


def _link(alarm: Alarm) -> None:
    if query := parse_qs(urlsplit(alarm.facts["path"]).query):
        navigation.link("transcripts", "Read these transcripts", **query)
