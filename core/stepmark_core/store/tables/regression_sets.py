"""Remembering which tasks were exported to be run again."""

from collections.abc import Sequence

from msgspec.structs import asdict

from stepmark_core.model.regression_set import RegressionSet
from stepmark_core.store import Store
from stepmark_core.store.queries.regression_sets import recorded


def save_sets(store: Store, sets: Sequence[RegressionSet]) -> None:
    with store.transaction():
        known = recorded(store)
        store.insert("regression_sets", [asdict(one) for one in sets if one not in known])
