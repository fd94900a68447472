"""A small audit that is always waiting, drawn from what a monitor has graded since the one before."""

from datetime import datetime

from msgspec.structs import replace

from stepmark_core.model.label import ROLLING, Audit
from stepmark_core.model.monitor import Baseline, Monitor
from stepmark_core.store import Store
from stepmark_core.store.queries import labels, monitor_results
from stepmark_core.store.queries.labels import AuditProgress
from stepmark_core.store.queries.monitors import DAY
from stepmark_core.text import digest
from stepmark_services import audits

SIZE = 10
CURRENT = 28 * DAY
"""How long a label speaks for the grader."""


def keep_waiting(store: Store, monitor: Monitor, baseline: Baseline, now: datetime) -> None:
    """At most once a day. One that nobody has begun is drawn afresh, so that they neither age nor pile up."""
    earlier = _own(store, monitor, baseline)
    if earlier:
        last, age = earlier[-1], now - labels.drawn_at(store, earlier[-1].audit_id)
        if age < (7 * DAY if 0 < last.labelled < last.size else DAY):
            return
        earlier = earlier if last.labelled else earlier[:-1]
    ids = [one.audit_id for one in earlier]
    failed = monitor_results.unaudited(store, monitor.name, baseline, ids, now - CURRENT)
    if len(failed) < SIZE:
        return
    selection, said = monitor.selection, {id_: "fail" if one else "pass" for id_, one in failed.items()}
    new = Audit(
        audit_id="", population=(), size=0, run=selection.run, conditions=tuple(selection.conditions), seed=0
    )
    # A reviewer is shown the end of an id.
    audit_id = (
        f"{_prefix(monitor, baseline)}{len(earlier):05}-{digest(monitor.name, baseline, len(earlier))[:6]}"
    )
    audits.extend(store, replace(audits.uneven(new, said, baseline.basis, 0), audit_id=audit_id), SIZE)


def waiting(store: Store, monitor: Monitor, baseline: Baseline) -> AuditProgress | None:
    return next((one for one in _own(store, monitor, baseline)[-1:] if one.labelled < one.size), None)


def _own(store: Store, monitor: Monitor, baseline: Baseline) -> list[AuditProgress]:
    """Oldest first. Only labels on its own criterion count towards one."""
    found = labels.audit_progress(store, criterion=baseline.criterion)
    return [one for one in found if one.audit_id.startswith(_prefix(monitor, baseline))]


def _prefix(monitor: Monitor, baseline: Baseline) -> str:
    return f"{ROLLING}{digest(monitor.name, baseline.key)[:8]}-"
