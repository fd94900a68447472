"""Tools that read transcripts: list, search, show and SQL."""

import re
from typing import Annotated

import pandas as pd
from pydantic import Field

import stepmark_services as services
from stepmark.mcp.replies import PAGE_CHARS, PAGE_ITEMS, REPLY_CHARS, Reply, cited, page_of, require_offset
from stepmark.mcp.session import Offset, Run, Session, Where
from stepmark_core.errors import WorkspaceError
from stepmark_core.store.engine.brief_query import brief_query
from stepmark_core.store.engine.masked_views import Masking
from stepmark_core.store.queries import browsing
from stepmark_core.text import excerpt, plural
from stepmark_reports import search_hits, transcript_text
from stepmark_reports.plain_text import cleaner, cut, result_of

SQL_ROWS = 100
SECRETS_SECONDS = 20
"""How long one query may spend on finding the secrets of the transcripts whose text it reads."""

Transcript = Annotated[
    str | int, Field(description="Its id. With `run`, a task that has one attempt will do.")
]

_CLEAN = cleaner(())
_SET_ADVICE = re.compile(r" Use SET \w+.*")
"""DuckDB may advise a setting, which cannot be changed here."""


class Reading(Session):
    def transcripts(self, run: Run = None, where: Where = None, offset: Offset = 0) -> Reply:
        """Count and list the transcripts that fit, each with its task, result and failed criteria."""
        selection = self.select(run, where)
        require_offset(offset, total := browsing.count(self.store, selection))
        rows = browsing.listing(self.store, selection, limit=2 * PAGE_ITEMS, offset=offset)
        failed, items = browsing.failed_criteria(self.store, list(rows["transcript_id"])), []
        for row in rows.astype(object).where(pd.notna(rows), None).to_dict("records"):
            facts = (
                row["run"],
                row["task"] is not None and f"task {row['task']}",
                row["trial"] is not None and f"trial {row['trial']:.0f}",
                "still running" if row["running"] else result_of(row["passed"]),
                plural(row["steps"], "step"),
                row["transcript_id"] in failed and f"fails {failed[row['transcript_id']]}",
            )
            items.append(cited(row["transcript_id"], None, " · ".join(one for one in facts if one)))
        shown, more = page_of(items, offset, total)
        return Reply([f"{plural(total, 'transcript')}.", *shown, self.link("transcripts", selection)], [more])

    def search(
        self,
        words: Annotated[str, Field(description="One phrase, matched in any letter case. It is no pattern.")],
        run: Run = None,
        where: Where = None,
        offset: Offset = 0,
    ) -> Reply:
        """Find the steps whose messages, reasoning, calls or results have a phrase.

        Each hit has its transcript, step and excerpt. Each transcript comes once before any comes twice.
        """
        selection = self.select(run, where)
        found = search_hits.search(self.store, selection, words, limit=PAGE_ITEMS, offset=offset)
        require_offset(offset, found.total)
        shown, more = page_of((one.text() for one in found.hits), offset, found.total)
        link = self.link("transcripts", selection.narrowed("text", words)) if shown else ""
        return Reply([found.sentence(), *shown, link], [more])

    def show(
        self,
        transcript: Transcript,
        steps: Annotated[
            str | int | None,
            Field(description="A range such as 10-20 or 10-, or one step, which is shown whole."),
        ] = None,
        run: Run = None,
        offset: Offset = 0,
    ) -> Reply:
        """Read a transcript as numbered steps, with its result, diagnosis, findings and reference.

        To check a citation, ask for the few steps that lead up to it.
        """
        self.select(run, None)
        found = transcript_text.read(
            self.store, str(transcript), run=run, steps=None if steps is None else str(steps)
        )
        text, rest = found.text(
            REPLY_CHARS,
            offset=offset,
            call=lambda steps, at: f'steps="{steps}"' + (f", offset={at}" if at else ""),
        )
        step = found.steps[0].step if steps and found.steps else None
        return Reply([text, self.link("transcripts", transcript=found.transcript_id, step=step)], rest)

    def sql(
        self, query: Annotated[str, Field(description="One SELECT, in DuckDB's SQL.")], offset: Offset = 0
    ) -> Reply:
        """Run a read-only query, and get tab-separated rows. `SHOW TABLES` and `DESCRIBE name` tell more.

        These join on transcript_id: transcripts (run, task, trial, passed, reference, metadata), steps (step, role,
        text), tool_calls (step, tool, arguments, result, error), changed_files (path, is_test, is_new),
        independent_verdicts (criterion, verdict, explanation), current_diagnoses (criterion, cause, step, note).
        """
        self.catch_up()
        services.deriving.derive_for(self.store, query)
        names, rows = self._masked_rows(query, offset)
        most = max(PAGE_CHARS // max(len(names) * min(len(rows), 10), 1), 40)
        lines = ("\t".join(_cell(cell, most) for cell in row) for row in rows[:SQL_ROWS])
        shown, more = page_of(lines, offset, None)
        if not more and len(rows) > SQL_ROWS:
            more = f"For more rows, call again with offset={offset + SQL_ROWS}."
        was_cut = any(len(cell or "") > most + 40 for row in rows[: len(shown)] for cell in row)
        return Reply(
            ["\t".join(excerpt(_CLEAN(name), 60) for name in names), *(shown or ["(no rows)"])],
            [
                more,
                "Long values are cut. Select fewer rows or columns to see more of each." if was_cut else "",
            ],
        )

    def _masked_rows(self, query: str, offset: int) -> tuple[list[str], list[tuple[str | None, ...]]]:
        """Only running a query tells whose text it reads. It is run again if any of those turns out to have secrets.

        They are found between runs, since that is slow and a query holds the file.
        """
        known: dict[str, set[str]] = {}
        while True:
            masking, failure = Masking({id_: cleaner(own) for id_, own in known.items()}), None
            try:
                page = brief_query(self.store, query, masking, limit=SQL_ROWS + 1, offset=offset)
            except WorkspaceError as error:
                # DuckDB quotes a value that it cannot convert.
                failure = WorkspaceError(_SET_ADVICE.sub("", str(error)))
            if not (found := self.secrets(masking.read, seconds=SECRETS_SECONDS)).items() <= known.items():
                known |= found
            elif failure:
                raise failure
            else:
                return page


def _cell(value: str | None, most: int) -> str:
    if value is None:
        return "NULL"
    return "\\n".join(cut(_CLEAN(value), most).replace("\t", "\\t").splitlines()) or '""'
