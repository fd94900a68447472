"""What has been charged to each stored budget, by every process that shares it."""

import secrets

from stepmark_core.store import Store


def charged_usd(store: Store, budget: str) -> float:
    return float(
        store.column("SELECT coalesce(sum(usd), 0) FROM charges WHERE budget = $name", name=budget)[0]
    )


def charge(store: Store, budget: str, usd: float, *, limit_usd: float | None = None) -> str | None:
    """Returns the charge's id, or None if it would pass the limit."""
    with store.transaction():
        if limit_usd is not None and charged_usd(store, budget) + usd > limit_usd:
            return None
        charge_id = secrets.token_hex(8)
        store.execute(
            "INSERT INTO charges VALUES ($id, $name, $usd, now())", id=charge_id, name=budget, usd=usd
        )
    return charge_id


def correct(store: Store, charge_id: str, usd: float) -> None:
    store.execute("UPDATE charges SET usd = $usd WHERE charge_id = $id", id=charge_id, usd=usd)
