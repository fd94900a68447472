"""Exporting."""

from typing import TYPE_CHECKING, Literal

from stepmark.api.base import Base
from stepmark_services.files import PathLike

if TYPE_CHECKING:
    from stepmark_services.exporting.export import Exported

Export = Literal["tables", "transcripts", "steps", "pairs", "fixes"]


class Exporting(Base):
    def export(
        self,
        what: Export,
        out: PathLike,
        *,
        format: Literal["parquet", "jsonl"] | None = None,
        run: str | None = None,
        criterion: str | None = None,
        grader: str | None = None,
        judged_by: Literal["person", "model", "code"] | None = None,
    ) -> "Exported":
        """Write a .parquet or .jsonl file, or for `tables` a folder of them."""
        from stepmark_services.exporting.export import export
        from stepmark_services.exporting.judgements import Selection

        wanted = Selection(run=run, criterion=criterion, grader=grader, judged_by=judged_by)
        return export(self._store, what, out, format=format, wanted=wanted)
