"""Comparing runs, and racing agents."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import stepmark_services as services
from stepmark.api import notebook
from stepmark.api.base import Base, listed
from stepmark_core.errors import UsageError
from stepmark_core.model.basis import Kind
from stepmark_core.model.selection import Where
from stepmark_core.store.queries import bases
from stepmark_services import files
from stepmark_services.files import PathLike

if TYPE_CHECKING:
    from stepmark_analysis.run_comparison import Comparison
    from stepmark_analysis.trends import By, Trend
    from stepmark_services.racing.result import RaceResult


class Comparing(Base):
    def compare(
        self,
        run_a: str,
        run_b: str,
        *,
        where: Where = None,
        basis: Kind | None = None,
        criterion: str | None = None,
        grader: str | None = None,
        out: PathLike | None = None,
        as_is: bool = False,
    ) -> "Comparison":
        """Two runs on the tasks that both hold. `basis`, `criterion` and `grader` choose what says that one passed.

        `out` is an .html or .md file to write. With `as_is`, tasks are never taken to have been chosen for failing.
        """
        from stepmark_analysis.run_comparison import both, compare
        from stepmark_reports.comparison import render

        selection = self._select(None, where)
        pair = both(self._store, run_a, run_b, selection)
        chosen = bases.choose(self._store, pair, basis, criterion=criterion, grader=grader)
        found = compare(self._store, run_a, run_b, chosen, selection, as_is=as_is)[0]
        if (
            (basis or criterion or grader)
            and found.tasks
            and not (found.a.scored_tasks and found.b.scored_tasks)
        ):
            raise UsageError(found.finding)
        if out is not None:
            files.write(out, render(self._store, found, selection, files.suffix(out)))
        return notebook.displayed(found, lambda: render(self._store, found, selection, ".html"))

    def trend(
        self,
        *,
        run: str | None = None,
        where: Where = None,
        by: "By | None" = None,
        basis: Kind | None = None,
        criterion: str | None = None,
        grader: str | None = None,
        out: PathLike | None = None,
    ) -> "Trend":
        """Figures for each run in order of time, or `by` day or week. `out` is an .html or .md file to write."""
        from stepmark_analysis.trends import with_ends
        from stepmark_services.trending import trend

        selection = self._select(run, where)
        chosen = bases.choose(self._store, selection, basis, criterion=criterion, grader=grader)
        found = trend(self._store, selection, chosen, by=by, grader=grader)
        found = with_ends(self._store, found, selection)
        if out is not None:
            from stepmark_reports.trend import render

            files.write(out, render(self._store, found, selection, files.suffix(out)))
        return found

    def race(
        self,
        repo: PathLike,
        prompt_file: PathLike,
        *,
        agents: Mapping[str, str],
        checks: str | Sequence[str],
        protect: PathLike | Sequence[PathLike] = (),
        revise: int = 0,
        rubric: PathLike | None = None,
        grader: str | None = None,
        max_cost: float | None = None,
        timeout_seconds: float = 1800,
        check_timeout_seconds: float = 600,
        name: str | None = None,
        on_notice: Callable[[str], None] | None = None,
        confirm: Callable[[int, float | None], bool] | None = None,
    ) -> "RaceResult":
        """Run each agent's shell command in its own worktree, and let the checks decide. It is no sandbox.

        `grader` answers `rubric` and breaks ties, for at most `max_cost` USD. The runs are named `name/agent`.
        `confirm` is told the requests and USD that the race's grading is about to reach, and may decline them.
        """
        from stepmark_services.racing.judging import RaceGraders
        from stepmark_services.racing.race import Plan, Race

        plan = Plan(
            repo=Path(repo).expanduser().absolute(),
            prompt_file=Path(prompt_file),
            agents=agents,
            checks=listed(checks),
            protect=[str(path) for path in listed(protect)],
            revise=revise,
            timeout_seconds=timeout_seconds,
            check_timeout_seconds=check_timeout_seconds,
            name=name,
        )
        graders = listed(grader.strip() if grader else None)
        found, options = services.grading.from_file(
            self._store, rubric or "pairwise", graders=graders, max_cost=max_cost
        )
        return Race(
            self._store,
            plan,
            RaceGraders(self._store, found if rubric else None, options, confirm),
            on_notice,
        ).run()
