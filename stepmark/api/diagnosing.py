"""Why runs fail: causes, diagnoses and notes."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import stepmark_services as services
from stepmark.api import notebook
from stepmark.api.base import Base, Progress, listed
from stepmark_core.model.basis import Kind
from stepmark_core.model.selection import Where
from stepmark_core.store import Frame
from stepmark_core.store.queries import diagnoses
from stepmark_services import files
from stepmark_services.files import PathLike

if TYPE_CHECKING:
    from stepmark_core.model.criterion import Criterion
    from stepmark_services.diagnosing import DiagnoseResult


class Diagnosing(Base):
    def diagnose(
        self,
        *,
        run: str | None = None,
        where: Where = None,
        basis: Kind | None = None,
        criterion: str | None = None,
        grader: str | None = None,
        tools: str | Sequence[str] = (),
        again: bool = False,
        out: PathLike | None = None,
        concurrency: int = 8,
        max_cost: float | None = None,
        dry_run: bool = False,
        batch: bool = False,
        mask_secrets: bool = True,
        on_progress: Progress | None = None,
        on_notice: Callable[[str], None] | None = None,
    ) -> "DiagnoseResult":
        """Explain each failure, and rank the causes. Without a `grader`, nothing is sent and nothing is paid.

        `tools` are those whose calls are compared with the reference's. `out` is an .html or .md file to write.
        With `again`, the model replaces the diagnoses that an earlier version of stepmark had it make.
        """
        from stepmark_reports.causes import render
        from stepmark_reports.page import require_format

        selection = self._select(run, where)
        if out is not None:
            require_format(files.suffix(out))
        result = services.diagnosing.diagnose(
            self._store,
            basis=basis,
            criterion=criterion,
            tools=listed(tools),
            again=again,
            selection=selection,
            graders=listed(grader),
            concurrency=concurrency,
            max_cost=max_cost,
            dry_run=dry_run,
            batch=batch,
            mask=mask_secrets,
            on_progress=on_progress,
            on_notice=on_notice,
        )
        if out is not None and not dry_run:
            files.write(out, render(self._store, result, selection, files.suffix(out)))
        return notebook.displayed(result, lambda: render(self._store, result, selection, ".html"))

    def diagnoses(
        self, *, run: str | None = None, where: Where = None, criterion: str | None = None
    ) -> Frame:
        """A row for each diagnosed transcript and `criterion`, with its `step`, `cause`, `note` and `blame`."""
        return diagnoses.frame(self._store, self._select(run, where), criterion=criterion)

    def rename_cause(self, name: str, new_name: str, *, criterion: str | None = None) -> None:
        """Giving it another cause's name merges the two. Later diagnoses keep to it."""
        services.diagnosing.rename(self._store, name, new_name, criterion, merge=True)

    def reassign(self, transcript_id: str, cause: str | None, *, criterion: str | None = None) -> None:
        """Put a failure under another cause, new or not, or under none. Later diagnoses leave it there."""
        services.diagnosing.reassign(self._store, transcript_id, cause, criterion)

    def draft_criterion(self, cause: str, *, criterion: str | None = None) -> "Criterion":
        """Add a criterion for a cause to the workspace's rubric `causes`."""
        return services.diagnosing.draft_criterion(self._store, cause, criterion)

    def add_note(
        self,
        transcript_id: str,
        note: str,
        *,
        reviewer: str,
        step: int | None = None,
        tags: str | Sequence[str] = (),
    ) -> None:
        """Write a note on a transcript, or on one of its steps. It needs no criterion."""
        services.notes.add(self._store, transcript_id, note, reviewer=reviewer, step=step, tags=listed(tags))

    def notes(
        self, *, run: str | None = None, where: Where = None, search: str = "", out: PathLike | None = None
    ) -> Frame:
        """Reviewers' notes and tags, those on labels included. `out` is a .csv or .jsonl file to write."""
        found = diagnoses.notes(self._store, self._select(run, where), words=search)
        if out is not None:
            files.write(out, services.notes.as_file(found, files.suffix(out)))
        return found[services.notes.COLUMNS].assign(tags=found["tags"].map(list))
