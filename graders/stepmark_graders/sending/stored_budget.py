"""A cost limit that outlives a process."""

from collections import defaultdict
from collections.abc import Callable

from stepmark_core.store import Store
from stepmark_core.store.tables import budgets
from stepmark_graders.sending.budget import Budget


class DailyBudget(Budget):
    """Every job of its name shares it, in any process and after any restart.

    `name` gives the day's, so a job that runs past midnight charges the new day.
    A request that is dearer than a whole day is passed over, or it would hold up all that is behind it for ever.
    """

    def __init__(self, store: Store, name: Callable[[], str], limit_usd: float) -> None:
        super().__init__(limit_usd)
        self._store, self._name, self._day_usd = store, name, limit_usd
        self._charges: dict[float, list[str]] = defaultdict(list)
        self.dearest_usd = self.too_dear_usd = 0.0
        """The most that a request could have cost, of those that fit in a day and of those that do not."""

    def reserve(self, amount: float, *, wait: bool = True) -> bool:
        with self._changed:
            if amount > self._day_usd:
                self.too_dear_usd = max(self.too_dear_usd, amount)
                return False
            self.dearest_usd = max(self.dearest_usd, amount)
        return super().reserve(amount, wait=wait)

    def _take(self, amount: float) -> bool:
        if charge_id := budgets.charge(self._store, self._name(), amount, limit_usd=self._day_usd):
            self._charges[amount].append(charge_id)
        return charge_id is not None

    def _correct(self, reserved: float | None, cost: float) -> None:
        super()._correct(reserved, cost)
        if reserved is None:
            budgets.charge(self._store, self._name(), cost)
        else:
            budgets.correct(self._store, self._charges[reserved].pop(), cost)
