"""Which process serves the dashboard."""

from stepmark_core.store import Store


def save_dashboard(store: Store, address: str, pid: int, started: float, *, alive: list[int]) -> None:
    with store.transaction():
        store.execute(
            "DELETE FROM dashboards WHERE pid = $pid OR NOT list_contains($alive, pid)", pid=pid, alive=alive
        )
        sql = "INSERT INTO dashboards VALUES ($path, $address, $pid, $started)"
        store.execute(sql, path=str(store.path.resolve()), address=address, pid=pid, started=started)
