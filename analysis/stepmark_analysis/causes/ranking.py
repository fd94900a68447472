"""Causes in order of their share of the failures."""

import dataclasses
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from stepmark_analysis.causes import habits, kinds
from stepmark_analysis.causes.habits import Habits
from stepmark_analysis.rates import WEIGHED
from stepmark_core.figure_tables import Table, percent
from stepmark_core.masking import mask_secrets
from stepmark_core.model.basis import Basis, Kind
from stepmark_core.model.diagnosis import RULES
from stepmark_core.model.selection import Selection
from stepmark_core.stats.intervals import Figure, clustered_rate, proportion
from stepmark_core.store import Store, remembered
from stepmark_core.store.queries import bases, browsing, diagnoses, outcomes, transcripts
from stepmark_core.store.queries.results import UNEXPLAINED, of_cause
from stepmark_core.text import excerpt, plural

EXAMPLES = 3
TITLE_CHARS = 90
BLAMED = {
    "agent": "the agent",
    "user": "the user",
    "environment": "the environment",
    "check": "the task’s own check",
}


class Example(Struct, frozen=True):
    transcript_id: str
    name: str
    run: str
    step: int | None
    note: str
    blame: str | None
    origin: int | None
    title: str
    """What happened, in a model's words. Without those, it is what the user had asked for."""

    def steps(self) -> str:
        return (
            f"steps {self.origin} to {self.step}"
            if self.origin not in (None, self.step)
            else f"step {self.step}"
            if self.step
            else ""
        )

    def said_under(self, description: str) -> str:
        """Its note and whom it blames. A rule's note is often its cause's description, which is not said twice."""
        said = [
            self.note if self.note != description else "",
            self.blame and f"It blames {BLAMED[self.blame]}.",
        ]
        return " ".join(filter(None, said))


class RankedCause(Struct, frozen=True, kw_only=True):
    name: str
    description: str
    count: int
    share: Figure | None
    """Of all the failures. Its interval resamples whole tasks."""
    blame: dict[str, int]
    is_new: bool
    examples: list[Example]
    """Each is of another task."""

    def title(self) -> str:
        return f"{self.name} (new)" if self.is_new else self.name


class KindOfFailure(Struct, frozen=True):
    name: str
    count: int
    share: Figure | None
    """Of all the failures."""


@dataclass(kw_only=True)
class Causes:
    failed: int
    transcripts: int
    criterion: str
    basis: Kind
    passes_by: Basis
    no_result: int
    """Transcripts that are not known to have passed or failed."""
    basis_notes: list[str]
    unexplained: int
    """Failures with no cause, those that are `undiagnosed` included."""
    unexplained_share: Figure | None
    undiagnosed: int
    unsorted: int
    """Failures that a model has explained but not yet put under a cause of its own."""
    diagnosed_by: dict[str, int]
    causes: list[RankedCause]
    more_causes: int
    """How many smaller ones were left out."""
    step_agreement: Figure | None
    """How often the decisive step is the first that reviewers marked as bad."""
    kinds: list[KindOfFailure]
    """What failed, as the harness recorded it, whoever diagnosed the failures."""
    habits: Habits | None
    """None if no coding transcript failed."""

    def sentences(self) -> list[str]:
        every = plural(self.transcripts, "transcript")
        counted = (
            f"{self.failed:,} of {every} failed"
            if self.failed
            else f"None of the {every} is known to have failed"
        )
        if self.passes_by.is_question:
            counted = f"There is a finding in {self.failed:,} of {every}"
        said = [f"{counted}, by {self.passes_by}."]
        if self.no_result:
            said.append(f"With no result: {self.no_result:,}.")
        said += self.basis_notes
        if self.diagnosed_by:
            who = (
                f"{n:,} by {'rules, with no model' if name == RULES else name}"
                for name, n in self.diagnosed_by.items()
            )
            said.append(f"Diagnosed: {'; '.join(who)}.")
        if stated := sum(one.count for one in self.kinds):
            said.append(
                f"The harness recorded what failed, though not why, in {stated:,} of the {self.failed:,}."
            )
        if self.unsorted:
            said.append(
                f"Not sorted by the model yet, and counted under their earlier causes: {self.unsorted:,}."
            )
        if self.undiagnosed:
            said.append(f"Not diagnosed yet, and counted as unexplained: {self.undiagnosed:,}.")
        if agreement := self.step_agreement:
            marked = plural(agreement.n, "failure")
            said.append(
                f"Labels mark a first bad step in {marked}. The diagnosis names it in {agreement.percent()}."
            )
        return said

    def condition(self) -> str:
        """The one that selects the largest cause's failures."""
        return str(of_cause(self.criterion, self.causes[0].name if self.causes else UNEXPLAINED))

    def table(self) -> Table:
        rows = [
            [one.title(), blame_text(one.blame), f"{one.count:,}", percent(one.share)] for one in self.causes
        ]
        last = [UNEXPLAINED, "", f"{self.unexplained:,}", percent(self.unexplained_share)]
        return Table(["Cause", "Blame", "Failures", "Share"], [*rows, last], words=2)

    def kinds_table(self) -> Table | None:
        """None if it would only repeat the causes, as it does where the rules found nothing more."""
        if {(one.name, one.count) for one in self.kinds} <= {(one.name, one.count) for one in self.causes}:
            return None
        rows = [[one.name, f"{one.count:,}", percent(one.share)] for one in self.kinds]
        return Table(["What failed", "Failures", "Share"], rows, bars=[one.share for one in self.kinds])


def blame_text(counts: dict[str, int]) -> str:
    return ", ".join(name if len(counts) == 1 else f"{name} {count:,}" for name, count in counts.items())


def shares(store: Store, selection: Selection, basis: Basis, *, most: int | None) -> Causes:
    """Just the counts: no examples, habits or notes."""
    return _largest(_counts(store, selection, basis)[0], most)


def noted(store: Store, selection: Selection, basis: Basis, *, most: int | None) -> Causes:
    """The counts, with all that their sentences say."""
    found = shares(store, selection, basis, most=most)
    marked = diagnoses.beside_first_bad_steps(store, selection, basis)
    return dataclasses.replace(
        found,
        basis_notes=[
            *selection.caveats(),
            *basis.caveats(),
            *found.basis_notes,
            *(bases.set_aside(store, selection, basis) if found.no_result else ()),
        ],
        step_agreement=proportion(marked["agrees"], marked["cluster"]),
    )


def rank(store: Store, selection: Selection, basis: Basis, *, most: int | None = None) -> Causes:
    found, chosen = noted(store, selection, basis, most=most), _counts(store, selection, basis)[1]
    shown = examples(store, basis.criterion, [id_ for one in found.causes for id_ in chosen[one.name]])
    return dataclasses.replace(
        found,
        causes=[
            replace(one, examples=[shown[id_] for id_ in chosen[one.name] if id_ in shown])
            for one in found.causes
        ],
        habits=habits.compare(store, selection, basis),
    )


def _largest(found: Causes, most: int | None) -> Causes:
    kept = found.causes[:most]
    return dataclasses.replace(found, causes=kept, more_causes=len(found.causes) - len(kept))


@remembered
def _counts(store: Store, selection: Selection, basis: Basis) -> tuple[Causes, dict[str, list[str]]]:
    """What takes a pass over every failure, with the ids of each cause's examples. Other labels leave it alone."""
    rows, totals = (
        diagnoses.of_failures(store, selection, basis),
        outcomes.counts(store, selection, basis),
    )
    tasks = pd.factorize(rows["cluster"])[0]
    trials, weights = np.bincount(tasks), rows["weight"].to_numpy(dtype=float)
    is_weighed = rows["weight"].nunique() > 1

    def share(places: np.ndarray) -> Figure | None:
        if is_weighed:
            return proportion(np.bincount(places, minlength=len(rows)), tasks, weights)
        return clustered_rate(np.column_stack([np.bincount(tasks[places], minlength=len(trials)), trials]))

    def grouped(names: "pd.Series[str]") -> list[tuple[str, np.ndarray]]:
        found = [(str(name), np.asarray(places)) for name, places in rows.groupby(names).indices.items()]
        return sorted(found, key=lambda pair: (-weights[pair[1]].sum(), pair[0]))

    groups = grouped(rows["cause"])
    stated = {id_: one.kind.cause for id_, one in kinds.stated(store, selection, basis).items()}
    chosen = {
        name: list(
            rows["transcript_id"].iloc[at[np.sort(np.unique(tasks[at], return_index=True)[1])[:EXAMPLES]]]
        )
        for name, at in groups
    }
    known, new = diagnoses.causes(store, basis.criterion), set(diagnoses.new_causes(store, basis.criterion))
    found = Causes(
        failed=len(rows),
        transcripts=sum(totals.values()),
        criterion=basis.criterion,
        basis=basis.kind,
        passes_by=basis,
        no_result=totals.get(None, 0),
        basis_notes=[WEIGHED] if is_weighed else [],
        unexplained=int(rows["cause"].isna().sum()),
        unexplained_share=share(np.flatnonzero(rows["cause"].isna())),
        undiagnosed=int(rows["diagnosed_by"].isna().sum()),
        unsorted=int(rows["is_sorted"].eq(False).sum()),
        diagnosed_by=_counted(rows["diagnosed_by"]),
        causes=[
            RankedCause(
                name=name,
                description=known[name].description,
                count=len(places),
                share=share(places),
                blame=_counted(rows["blame"].iloc[places]),
                is_new=name in new,
                examples=[],
            )
            for name, places in groups
        ],
        more_causes=0,
        step_agreement=None,
        kinds=[
            KindOfFailure(name, len(at), share(at))
            for name, at in grouped(rows["transcript_id"].map(stated.get))
        ],
        habits=None,
    )
    return found, chosen


@remembered
def examples(store: Store, criterion: str, ids: list[str]) -> dict[str, Example]:
    """Their notes are masked, since one that was stored under earlier rules may hold a secret."""
    rows = diagnoses.frame(store, ids=ids, criterion=criterion)[list(Example.__struct_fields__)]
    asked = browsing.glimpse(store, ids, limit=len(ids)).set_index("transcript_id")["opening"].dropna()
    found = (Example(*row) for row in rows.astype(object).where(rows.notna(), None).itertuples(index=False))
    known = transcripts.secrets(store, ids)

    def worded(one: Example) -> Example:
        mask = partial(mask_secrets, known=known[one.transcript_id])
        request = (
            f"“{excerpt(mask(asked[one.transcript_id]), TITLE_CHARS)}”"
            if asked.get(one.transcript_id)
            else one.name
        )
        return replace(one, note=mask(one.note), title=mask(one.title) if one.title else request)

    return {one.transcript_id: worded(one) for one in found}


def _counted(values: "pd.Series[str]") -> dict[str, int]:
    return {str(name): int(count) for name, count in values.value_counts().items()}
