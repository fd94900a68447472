"""Tools that say how the agent did, why it fails, and whether a change helped."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

from msgspec.structs import replace
from pydantic import Field

import stepmark_services as services
from stepmark.mcp.replies import (
    INTERVALS,
    PAGE_ITEMS,
    Reply,
    cited,
    lines_of,
    page_of,
    require_offset,
    rows_of,
)
from stepmark.mcp.session import Offset, Run, Session, Where
from stepmark_analysis import rates, run_comparison
from stepmark_analysis.causes import ranking
from stepmark_core.errors import NeedsThreshold, UsageError
from stepmark_core.model.basis import Basis
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.selection import Condition, Selection
from stepmark_core.store.queries import bases, diagnoses, faults, reading, rubrics, runs, selections, splits
from stepmark_core.store.queries.results import UNEXPLAINED, UNGROUPED
from stepmark_core.text import dollars, excerpt, plural, some_named
from stepmark_graders.run.options import Options
from stepmark_reports import causes as cause_pages
from stepmark_reports import comparison, examples, leads, page
from stepmark_reports.plain_text import indented, result_of
from stepmark_reports.transcript_text import quoted

RUNS_SHOWN = 10
CAUSES_WITH_EXAMPLES = 5
MOST_PREPARED = 5000
"""The free checks and the free diagnosis are run unasked on no more transcripts than this."""

Criterion = Annotated[
    str | None, Field(description="Go by this criterion or question. Default: task success.")
]


class Explaining(Session):
    def overview(self, offset: Offset = 0) -> Reply:
        """Start here: the runs, how often each passes, what has been graded, and the fields that `where` takes."""
        self.catch_up()
        require_offset(offset, len(listed := runs.listing(self.store)[::-1]))
        shown, more = page_of(map(self._run, listed[offset:][:RUNS_SHOWN]), offset, len(listed))
        return Reply(
            [
                f"{plural(len(listed), 'run')}.",
                *shown,
                f"Graded on: {some_named([*bases.graders_by_criterion(self.store)] or ['nothing'], 30)}.",
                excerpt(f"Fields: {some_named(selections.fields(self.store), 40)}.", 1000),
                self.link(""),
            ],
            [
                more,
                INTERVALS,
                "Next: `causes` for why a run fails, or `findings` for what checks and questions found. "
                "Both work on a run that is not graded yet.",
                f"`ask` may spend {dollars(self.left_usd)} more."
                if self.budget.limit_usd
                else "`ask` can only say what a question would cost, since this server was started with no --max-cost.",
            ],
        )

    def _run(self, run: runs.Run) -> str:
        selection = Selection(run.run)
        found = rates.rate(self.store, selection, basis := bases.choose(self.store, selection))
        result = "Nothing says which passed."
        if found.pass_rate:
            counts = (
                "" if basis.is_estimate or found.is_weighed else f", {found.passes:,} of {found.decided:,}"
            )
            result = f"Passes {found.pass_rate.percent()}{counts}, by {basis}."
        elif found.mean_score:
            result = f"Mean score {found.mean_score.score()}."
        checked = services.coding.leads(self.store, selection)
        said = [
            " ".join([result, *basis.caveats(), *page.synthetic(self.store, selection)]),
            *(
                f"Of those that passed, {words} ({one.check})."
                if checked.passes
                else f"{words} ({one.check})."
                for one, words in leads.clauses(checked)
            ),
        ]
        models = f", with the model recorded as {some_named(run.models)}" if run.models else ""
        formats = some_named([*splits.sizes(self.store, splits.Split("format"), selection)] or ["unknown"])
        head = excerpt(f"{run.run}: {plural(run.transcripts, 'transcript')} ({formats} format){models}", 400)
        return "\n".join([head, *indented("\n".join(said).replace(" of them ", " "))])

    def causes(
        self,
        run: Run = None,
        where: Where = None,
        cause: Annotated[
            str | None, Field(description="List this cause's failures, each with its step.")
        ] = None,
        criterion: Criterion = None,
        offset: Offset = 0,
    ) -> Reply:
        """Why the agent fails: the causes, largest first. The largest have examples that cite a transcript and a step.

        It is free. Rules diagnose a run that has no diagnosis yet.
        """
        selection = self.select(run, where)
        fault = cause and faults.of_cause(self.store, cause, criterion)
        named = criterion or (fault.criterion if fault and fault.criterion != SUCCESS_CRITERION else None)
        basis = bases.choose(self.store, selection, criterion=named)
        if basis.needs_threshold:
            raise NeedsThreshold(" ".join(basis.caveats()))
        self._diagnose(selection, basis)
        if cause:
            return self._failures(selection, basis, cause, offset)
        found = ranking.rank(self.store, selection, basis)
        require_offset(offset, len(found.causes))
        items = (self._cause(one, n < CAUSES_WITH_EXAMPLES) for n, one in enumerate(found.causes))
        shown, more = page_of(islice(items, offset, None), offset, len(found.causes))
        if offset:
            return Reply(shown, [more, INTERVALS])
        name = UNGROUPED if basis.is_question else UNEXPLAINED
        rest = f"{name}, with no cause found: {found.unexplained:,} of the {found.failed:,}."
        beside = [
            line
            for section in cause_pages.beside(found)
            for line in (*section.text, *(rows_of(section.table) if section.table else ()))
        ]
        pooled = len(runs.names(self.store, selection)) > 1
        return Reply(
            [
                *found.sentences(),
                *shown,
                rest if found.unexplained else "",
                *beside,
                self.link("causes", selection, criterion=named),
            ],
            [
                more,
                INTERVALS,
                "Causes whose intervals overlap could be in either order." if len(shown) > 1 else "",
                "These are several runs together. Pass `run` for one." if pooled else "",
                "Next: pass `cause` for all its failures, and read a few with `show`." if shown else "",
            ],
        )

    def _cause(self, cause: ranking.RankedCause, in_full: bool) -> str:
        share = f", {cause.share.percent()} of all failures" if cause.share else ""
        blame = f", blaming: {ranking.blame_text(cause.blame)}" if cause.blame else ""
        head = f"{excerpt(cause.name)}: {plural(cause.count, 'failure')}{share}{blame}"
        lines = [cause.description, *self._examples(cause.examples[:2])] if in_full else []
        return "\n".join([head, *indented("\n".join(lines))])

    def _examples(self, found: list[ranking.Example]) -> Iterator[str]:
        ids = [one.transcript_id for one in found]
        clean, attempts = self.cleaner(ids), reading.attempts(self.store, ids)
        for one in found:
            yield cited(one.transcript_id, one.step, clean(attempts[one.transcript_id]), clean(one.note))

    def _failures(self, selection: Selection, basis: Basis, name: str, offset: int) -> Reply:
        known = [*diagnoses.causes(self.store, basis.criterion)]
        spelt = {one.lower(): one for one in known} | dict.fromkeys(map(str.lower, (UNEXPLAINED, UNGROUPED)))
        if name.lower() not in spelt:
            raise UsageError(
                f"There is no cause named {name!r}. There are: {some_named(known or ['none'], 30)}."
            )
        ids = diagnoses.under(self.store, selection, basis, cause := spelt[name.lower()])
        require_offset(offset, len(ids))
        found = ranking.examples(self.store, basis.criterion, some := ids[offset:][:PAGE_ITEMS])
        shown, more = page_of(self._examples([found[id_] for id_ in some]), offset, len(ids))
        link = self.link("causes", selection, criterion=basis.criterion, cause=cause)
        return Reply(
            [f"{plural(len(ids), 'failure')}. Each task comes once before any comes twice.", *shown, link],
            [more],
        )

    def _diagnose(self, selection: Selection, basis: Basis) -> None:
        """Only a run with no diagnosis at all, so that none is replaced."""
        with self.working:
            for run in reading.undiagnosed_runs(self.store, selection, basis, most=MOST_PREPARED):
                services.diagnosing.diagnose(self.store, basis=basis, selection=Selection(run))

    def findings(
        self,
        criterion: Annotated[
            str | None, Field(description="A check, criterion or question. Without one, all are counted.")
        ] = None,
        run: Run = None,
        where: Where = None,
        grader: Annotated[str | None, Field(description="Default: the one that answered most.")] = None,
        offset: Offset = 0,
    ) -> Reply:
        """What graders found: the transcripts that fail a criterion, each with its step, explanation and quote.

        It is free. For passes that may not be earned, use where=["passed=yes"]. A coding run that is not
        checked yet gets the free checks, such as tests_untouched.
        """
        selection = self.select(run, where)
        with self.working:
            for name in reading.small_runs(self.store, selection, most=MOST_PREPARED):
                if not services.coding.leads(self.store, Selection(name)).checked:
                    services.coding.check(self.store, Options(selection=Selection(name)))
        known = [*bases.graders_by_criterion(self.store)]
        if criterion is None:
            counts = [one for name in known for one in reading.graded(self.store, selection, name)]
            require_offset(offset, len(counts))
            counts.sort(key=lambda one: -one.failed)
            shown, more = page_of(
                (self._count(selection, one) for one in counts[offset:]), offset, len(counts)
            )
            how = (
                "Next: pass `criterion` for its transcripts."
                if shown
                else "Use `ask`, or run `stepmark grade`."
            )
            return Reply(shown or ["Nothing is graded here."], [more, INTERVALS if shown else "", how])
        if criterion not in known:
            raise UsageError(
                f"Nothing is graded on {criterion!r}. Choose from: {', '.join(known) or 'none'}."
            )
        counts = reading.graded(self.store, selection, criterion)
        if not (own := next((one for one in counts if grader in (None, one.grader)), None)):
            others = f" These have: {', '.join(one.grader for one in counts)}." if counts else ""
            raise UsageError(f"In {selection}, {grader or 'a grader'} has not answered {criterion}.{others}")
        require_offset(offset, len(found := reading.failed(self.store, selection, criterion, own.grader)))
        shown, more = page_of(self._findings(found[offset:][:PAGE_ITEMS]), offset, len(found))
        link = self.link("transcripts", selection.with_part([Condition(f"verdict.{criterion}", "=", "fail")]))
        caveat = leads.CAVEAT if criterion in leads.DEEDS and shown else ""
        return Reply([self._count(selection, own), *shown, link], [more, INTERVALS, caveat])

    def _count(self, selection: Selection, one: reading.Graded) -> str:
        worded = rubrics.criteria(self.store).get(one.criterion)
        passes = f" The recorded score passes {one.failed_passes:,} of those." if one.failed_passes else ""
        verb = "is found in" if worded and worded.ask else "fails in"
        count = f"{one.failed:,} of {plural(one.answered, 'transcript')}"
        found = rates.rate(self.store, selection, Basis("grader", one.criterion, one.grader))
        share = f", or {found.pass_rate.opposite().percent()}" if found.pass_rate else ""
        head = f"{one.criterion} {verb} {count}{share}, by {one.grader}.{passes}"
        if unread := found.attempts - one.answered:
            head += f" It gave no answer on {unread:,} more."
        return "\n".join([head, *indented(excerpt(worded.question) if worded and one.failed else "")])

    def _findings(self, found: list[reading.Failed]) -> Iterator[str]:
        clean = self.cleaner(one.transcript_id for one in found)
        for one in found:
            quotes = quoted(one.quotes, clean)
            yield cited(
                one.transcript_id,
                one.step or next((quote.step for quote in quotes if not quote.subagent), None),
                f"{one.run} · task {one.task} · {result_of(one.passed)}",
                clean(one.explanation),
                *(quote.line() for quote in quotes[:1]),
            )

    def compare(
        self,
        run_a: Annotated[str, Field(description="The baseline.")],
        run_b: Annotated[str, Field(description="The run after the change.")],
        where: Where = None,
        criterion: Criterion = None,
    ) -> Reply:
        """Whether a change helped, on the tasks that both runs hold, and which causes shrank or grew.

        It allows for tasks that were chosen for failing, and says when the baseline must be run again.
        """
        selection = self.select(None, where)
        pair = run_comparison.both(self.store, run_a, run_b, selection)
        basis = bases.choose(self.store, pair, criterion=criterion)
        if not basis.needs_threshold:
            self._diagnose(pair, basis)
        found = run_comparison.compare(self.store, run_a, run_b, basis, selection)[0]
        laid_out = comparison.layout(
            found, examples.broken(self.store, found, selection) if found.difference else ()
        )
        link = self.link("compare", replace(selection, run=None), a=run_a, b=run_b, criterion=criterion)
        return Reply([*lines_of(laid_out), link], [INTERVALS])
