"""How each monitor stands, from what it has stored. Nothing is graded or sent."""

from datetime import UTC, datetime

from stepmark_calibration.measure import drift
from stepmark_calibration.review import queues
from stepmark_core.errors import UsageError
from stepmark_core.model.monitor import RATE_KINDS, Baseline, Monitor, budget_name
from stepmark_core.store import Store
from stepmark_core.store.queries import monitor_results as results
from stepmark_core.store.queries import monitors, selections
from stepmark_core.store.queries.monitors import DAY
from stepmark_core.store.tables import budgets
from stepmark_core.text import plural
from stepmark_reports.monitors import MonitorStatus, State, WatchedRate
from stepmark_services.monitoring import rolling_audit
from stepmark_services.monitoring.pacing import is_spent

FEWEST = 20
"""With fewer results in a week, no alarm is no sign that all is well."""
ENDED_SHOWN = 10


def status(store: Store, monitor: Monitor, now: datetime | None = None) -> MonitorStatus:
    name, now = monitor.name, now or datetime.now(UTC)
    alarms, waiting = monitors.alarms(store, name), len(monitors.to_grade(store, name))
    lasting = [one for one in alarms if not one.ended_at]
    found = [_rate(store, monitor, one, now) for one in monitor.baselines]
    warnings = [warning for _, own in found for warning in own]
    alarmed = {one.criterion for one in lasting if one.kind in RATE_KINDS}
    warnings += [
        f"{rate.criterion} is above the limit. One bad day can do that, so an alarm waits for more evidence."
        for rate, _ in found
        if rate.fail_rate
        and rate.fail_rate.low > (monitor.max_fail_rate or 1)
        and rate.criterion not in alarmed
    ]
    warnings += dict.fromkeys(
        f"An alarm is not sent yet. {one.send_error}"
        for one in alarms
        if one.send_error and one.is_unsent(now)
    )
    if waiting and is_spent(store, monitor, now):
        warnings.append(
            f"Today's budget is spent. {plural(waiting, 'transcript')} will be graded after midnight UTC."
        )
    if not monitors.last_seq(store, name):
        try:
            selections.select(store, None, monitor.conditions)
        except UsageError as error:
            warnings.append(f"Nothing fits its conditions yet. {error}")
    state: State = "ok"
    if lasting:
        state = "silent" if all(one.kind == "silence" for one in lasting) else "alarm"
    elif any(results.count(store, name, one, now - 7 * DAY).runs < FEWEST for one in monitor.baselines):
        state = "too_few"
    return MonitorStatus(
        name=name,
        state=state,
        where=list(monitor.conditions),
        graded=results.graded(store, name),
        waiting=waiting,
        spent_today_usd=budgets.charged_usd(store, budget_name(name, now)),
        daily_usd=monitor.daily_usd,
        sample=monitor.sample,
        latest_sample=results.latest_chance(store, name),
        max_fail_rate=monitor.max_fail_rate,
        rates=[rate for rate, _ in found],
        alarms=[*lasting, *[one for one in alarms if one.ended_at][:ENDED_SHOWN]],
        checked_at=monitor.checked_at,
        problem=monitor.problem,
        warnings=warnings,
    )


def _rate(store: Store, monitor: Monitor, baseline: Baseline, now: datetime) -> tuple[WatchedRate, list[str]]:
    name, about = monitor.name, f"{baseline.grader} on {baseline.criterion}"
    counted = results.count(store, name, baseline, now - DAY)
    figure = counted.figure()
    labels = results.audit_labels(store, name, baseline, now - rolling_audit.CURRENT)
    audit = rolling_audit.waiting(store, monitor, baseline)
    warnings = [f"Check {about}. {fall}" for fall in drift.falls(labels)]
    unsorted, why = results.unsorted(store, name, baseline, now - DAY)
    if unsorted:
        warnings.append(f"{unsorted:,} on {baseline.criterion} could not be sorted into groups. {why}")
    rate = WatchedRate(
        criterion=baseline.criterion,
        grader=baseline.grader,
        is_question=baseline.is_question,
        fail_rate=figure,
        is_weighed=counted.is_uneven,
        no_result=results.undecided(store, name, baseline, now - DAY),
        corrected_fail_rate=drift.corrected_fail_rate(figure, labels) if figure else None,
        is_model_labelled=bool(labels["by_model"][labels["is_recent"]].any()),
        to_label=audit.size - audit.labelled if audit else 0,
        audit=queues.name_of(audit) if audit else None,
    )
    return rate, warnings
