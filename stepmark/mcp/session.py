"""What the tools of one server share."""

import math
import threading
import time
from collections.abc import Iterable
from typing import Annotated
from urllib.parse import urlencode

from pydantic import Field

import stepmark_services as services
from stepmark_core.errors import UsageError
from stepmark_core.masking import secrets_of
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import reading, received, transcripts
from stepmark_core.store.queries.selections import hidden_metadata, is_empty, only_retried
from stepmark_graders.run.options import Options
from stepmark_graders.sending.budget import Budget
from stepmark_reports.plain_text import Clean, cleaner
from stepmark_services import dashboards

Run = Annotated[str | None, Field(description="Only this run.")]
Where = Annotated[
    list[str] | str | None,
    Field(
        description="Conditions that must all hold, such as passed=no, cause=NAME, verdict.CRITERION=fail, task=ID, "
        "tool=NAME, tool.failed=NAME, file=GLOB, text=WORDS, steps>50 or a field of the metadata. "
        "Several = on one field are alternatives."
    ),
]
Offset = Annotated[int, Field(ge=0, le=10**12, description="Where to go on from, as the last reply said.")]


class Session:
    def __init__(self, store: Store, max_cost: float | None) -> None:
        self.store = store
        self.budget = Budget(Options(max_cost=max_cost).max_cost or 0.0)
        # A client may call several tools at once. Those that do the same work take turns.
        self.working, self.spending = threading.Lock(), threading.Lock()
        self._secrets: dict[tuple[str, str], set[str]] = {}

    @property
    def left_usd(self) -> float:
        return max((self.budget.limit_usd or 0) - self.budget.used_usd, 0)

    def catch_up(self) -> None:
        if received.is_any_pending(self.store):
            services.receiving.catch_up(self.store)

    def select(self, run: str | None, where: Where) -> Selection:
        self.catch_up()
        selection = services.deriving.select(self.store, run, where)
        if is_empty(self.store, selection):
            why = [f"No transcript is in {selection}.", *hidden_metadata(self.store, selection)]
            raise UsageError(" ".join([*why, only_retried(self.store, selection) or "Try fewer conditions."]))
        return selection

    def cleaner(self, ids: Iterable[str]) -> Clean:
        """It masks these transcripts' secrets wherever they stand, with or without their names."""
        return cleaner({secret for own in self.secrets(ids).values() for secret in own})

    def secrets(self, ids: Iterable[str], *, seconds: float = math.inf) -> dict[str, set[str]]:
        """By id, for those that have any. What was found before the time ran out is kept for the next call."""
        hashes, until = reading.contents(self.store, ids), time.monotonic() + seconds
        unread = [id_ for id_, one in hashes.items() if (id_, one) not in self._secrets]
        for done, one in enumerate(transcripts.each(self.store, unread)):
            if done and time.monotonic() > until:
                raise UsageError(
                    f"The query reads the text of {len(hashes):,} transcripts, and the search for their secrets has "
                    f"{len(unread) - done:,} to go. Filter by transcript_id, use `search`, or call again to go on."
                )
            self._secrets[one.transcript_id, hashes[one.transcript_id]] = secrets_of(one, whole=True)
        return {id_: own for id_, one in hashes.items() if (own := self._secrets.get((id_, one)))}

    def link(self, page: str, selection: Selection | None = None, /, **query: object) -> str:
        """Empty if no dashboard is running."""
        if not (address := dashboards.address(self.store)):
            return ""
        query |= {"run": selection.run, "where": selection.conditions} if selection else {}
        given = urlencode({name: value for name, value in query.items() if value}, doseq=True)
        return f"Dashboard: {address}/{page}{'?' if given else ''}{given}"
