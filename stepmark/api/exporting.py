"""Exporting."""

from typing import TYPE_CHECKING, Literal

from stepmark.api import Export
from stepmark.api.base import Base
from stepmark_core.model.selection import Where
from stepmark_core.store.queries import exports
from stepmark_core.store.queries.selections import select
from stepmark_services.files import PathLike

if TYPE_CHECKING:
    from stepmark_services.exporting.export import Exported


class Exporting(Base):
    def export(
        self,
        what: Export,
        out: PathLike,
        *,
        format: Literal["parquet", "jsonl"] | None = None,
        run: str | None = None,
        where: Where = None,
        criterion: str | None = None,
        grader: str | None = None,
        judged_by: Literal["person", "model", "code"] | None = None,
    ) -> "Exported":
        """Write a .parquet or .jsonl file, or for `tables` a folder of them."""
        from stepmark_services.exporting.export import export

        judges = exports.Judges(criterion, grader, judged_by)
        return export(self._store, what, out, select(self._store, run, where), judges, format=format)
