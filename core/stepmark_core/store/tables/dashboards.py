"""Which process serves the dashboard."""

from stepmark_core.store import Store


def save_dashboard(store: Store, host: str, pid: int, started: float, *, alive: list[int]) -> None:
    with store.transaction(forgets=False):
        store.execute(
            "DELETE FROM dashboards WHERE pid = $pid OR NOT list_contains($alive, pid)", pid=pid, alive=alive
        )
        sql = "INSERT INTO dashboards VALUES ($path, $host, $pid, $started)"
        store.execute(sql, path=str(store.path.resolve()), host=host, pid=pid, started=started)
