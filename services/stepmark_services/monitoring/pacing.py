"""What share of the arriving transcripts a daily budget can pay for, if it is to last until midnight."""

from datetime import datetime

from msgspec import Struct

from stepmark_core.model.monitor import Monitor, budget_name
from stepmark_core.store import Store
from stepmark_core.store.queries.monitors import Traffic
from stepmark_core.store.tables import budgets

HEAD_START = 0.5
"""Unless yesterday's traffic speaks against it, this much of a day's budget may go at once, before any thinning."""
LEAST = 0.1
"""With the money gone, this part of an even day's chance remains, so that every hour is in the rates."""


class Purse(Struct, frozen=True, kw_only=True):
    day_usd: float
    used_usd: float
    """Spent today, or owed for what is drawn and waits."""
    each_usd: float
    """What a drawn transcript costs."""


def chance(sample: float, arrived: int, purse: Purse, traffic: Traffic, *, day_gone: float) -> float:
    """It is fixed before any of the `arrived` is graded, so weighing by it keeps a rate unbiased."""
    if purse.each_usd <= 0:
        return sample
    surge = max(traffic.last_hour + arrived - traffic.same_hour_yesterday, 0)
    to_come = traffic.rest_of_yesterday + surge * 24 * (1 - day_gone)
    even = (purse.day_usd - purse.used_usd) / (arrived + to_come)
    # One file of a thousand transcripts is no sign that another comes every hour.
    kept = max(
        traffic.rest_of_yesterday * sample * purse.each_usd, purse.day_usd * (1 - max(day_gone, HEAD_START))
    )
    spare = (purse.day_usd - purse.used_usd - kept) / arrived
    least = LEAST * purse.day_usd / (traffic.today + arrived + to_come)
    return min(sample, max(even, spare, least) / purse.each_usd)


def is_spent(store: Store, monitor: Monitor, now: datetime) -> bool:
    """Whether what is left of today's budget might not cover a request."""
    spent = budgets.charged_usd(store, budget_name(monitor.name, now))
    return bool(spent and monitor.daily_usd and spent + monitor.reserve_usd > monitor.daily_usd)
