"""Audits: seeded random draws from a stated set of transcripts."""

from msgspec.structs import replace

from stepmark_core.errors import UsageError
from stepmark_core.model.label import Audit
from stepmark_core.store import Store
from stepmark_core.store.queries import labels, transcripts
from stepmark_core.text import digest


def draw_audit(store: Store, size: int, *, run: str | None = None, seed: int = 0) -> Audit:
    """Draw `size` of a run's transcripts, or of all. Drawing again with a larger size extends the audit."""
    if size < 1 or not 0 <= seed < 2**63:
        raise UsageError("An audit needs a size of 1 or more, and a seed of 0 or more.")
    with store.transaction():
        # Ordering by a hash gives the same draw on any machine and in any version of Python.
        population = tuple(sorted(transcripts.ids(store, run=run), key=lambda id_: digest(seed, id_)))
        if not population:
            raise UsageError("There are no transcripts to draw from. Ingest some first.")
        audit = Audit(
            audit_id=f"audit-{digest(population)[:6]}", population=population, size=0, run=run, seed=seed
        )
        audit = next((stored for stored in labels.audits(store) if stored.audit_id == audit.audit_id), audit)
        audit = replace(audit, size=max(audit.size, min(size, len(population))))
        labels.save_audit(store, audit)
    return audit
