"""Open questions, and their findings."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import stepmark_services as services
from stepmark.api import notebook
from stepmark.api.base import Base, Progress, listed
from stepmark_core.model.finding import SAMPLE, Finding
from stepmark_core.model.selection import Where
from stepmark_core.store import Frame
from stepmark_core.store.queries import questions

if TYPE_CHECKING:
    from stepmark_services.asking import AskResult


class Asking(Base):
    def ask(
        self,
        question: str,
        *,
        name: str | None = None,
        sample: int | None = SAMPLE,
        reasoning: bool = False,
        grader: str | None = None,
        run: str | None = None,
        where: Where = None,
        concurrency: int = 8,
        max_cost: float | None = None,
        dry_run: bool = False,
        batch: bool = False,
        mask_secrets: bool = True,
        on_finding: Callable[[Finding], None] | None = None,
        on_progress: Progress | None = None,
        on_notice: Callable[[str], None] | None = None,
    ) -> "AskResult":
        """Put a question to a random `sample` of the transcripts, or with None to all, and group the findings.

        The `question` is a sentence, or the id of one that is ready-made or was asked before. New words under the
        `name` of an earlier question reword it. With `reasoning`, the grader sees the agent's reasoning.
        """
        from stepmark_graders.run.options import Options
        from stepmark_reports.answers import render

        options = Options(
            selection=self._select(run, where),
            sample=sample,
            graders=listed(grader),
            concurrency=concurrency,
            max_cost=max_cost,
            dry_run=dry_run,
            batch=batch,
            mask=mask_secrets,
            on_progress=on_progress,
            on_notice=on_notice,
        )
        asked = services.asking.question_for(self._store, question, name=name, reasoning=reasoning)
        result = services.asking.ask(self._store, asked, options, on_finding=on_finding)
        if not dry_run and result.read < result.transcripts:
            result.rest = services.asking.price_of_rest(self._store, asked, options)
        return notebook.displayed(result, lambda: render(result, ".html"))

    def questions(self) -> Frame:
        """The `criterion` and `question` of each that was asked, and whether it `is_tracked`. The latest come first."""
        return self._store.frame("SELECT criterion, question, is_tracked FROM questions ORDER BY seq DESC")

    def findings(
        self, name: str, *, grader: str | None = None, run: str | None = None, where: Where = None
    ) -> Frame:
        """A row for each finding of a question, with its `sentence`, `step`, `quotes`, `group` and `label`."""
        import msgspec
        import pandas as pd

        asked, grader = (
            services.asking.named(self._store, name),
            grader or questions.reader(self._store, name),
        )
        found = questions.findings(self._store, asked, grader, self._select(run, where))
        rows = pd.DataFrame(msgspec.to_builtins(found), columns=list(Finding.__struct_fields__))
        return rows.astype({"step": "Int64"})

    def mark(
        self, name: str, transcript_id: str, *, right: bool | None, reviewer: str, reason: str = ""
    ) -> None:
        """Say whether a question's finding is right. It is a label that is not blind, and None takes it back."""
        services.asking.mark(self._store, name, transcript_id, right=right, reviewer=reviewer, reason=reason)

    def track(self, name: str, tracked: bool = True) -> None:
        """Show a question on the Overview and on Compare, or stop."""
        services.asking.track(self._store, name, is_tracked=tracked)
