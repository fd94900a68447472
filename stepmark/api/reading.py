"""Reading and searching transcripts as text, and serving them to a coding agent."""

from typing import TYPE_CHECKING

from stepmark.api.base import Base
from stepmark_core.errors import UsageError
from stepmark_core.model.selection import Where

if TYPE_CHECKING:
    from stepmark_reports.search_hits import Hits
    from stepmark_reports.transcript_text import Shown


class Reading(Base):
    def show(
        self, transcript: str, *, run: str | None = None, steps: str | None = None, mask_secrets: bool = True
    ) -> "Shown":
        """A transcript, or `steps` such as "10-20", with its diagnoses, findings, labels and notes.

        `transcript` is its id or the start of that, its source's id, or its task.
        """
        from stepmark_reports.transcript_text import read

        self._select(run, None)
        return read(self._store, transcript, run=run, steps=steps, mask=mask_secrets)

    def search(
        self,
        words: str,
        *,
        run: str | None = None,
        where: Where = None,
        limit: int | None = None,
        offset: int = 0,
        mask_secrets: bool = True,
    ) -> "Hits":
        """The steps that have this phrase, in any letter case. Each transcript comes once before any comes twice."""
        from stepmark_reports.search_hits import search

        selection = self._select(run, where)
        return search(self._store, selection, words, limit=limit, offset=offset, mask=mask_secrets)

    def serve_mcp(self, *, max_cost: float | None = None) -> None:
        """Serve MCP on standard input and output until the client leaves. In all it spends at most `max_cost` USD."""
        try:
            from stepmark.mcp.server import serve
        except ModuleNotFoundError as error:
            if (error.name or "").partition(".")[0] != "mcp":
                raise
            raise UsageError("The MCP server needs the extra `mcp`: pip install 'stepmark[mcp]'") from error
        serve(self._store, max_cost)
