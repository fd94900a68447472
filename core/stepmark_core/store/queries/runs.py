"""Runs: their order, and what each holds."""

from msgspec import Struct

from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.store import Store
from stepmark_core.store.engine.remembering import remembered
from stepmark_core.store.queries.selections import selected
from stepmark_core.store.queries.terms import natural
from stepmark_core.text import dollars, plural


class Run(Struct, frozen=True):
    run: str
    transcripts: int
    models: list[str]
    verdicts: int
    labels: int
    """A label on a pair counts for both runs, since deleting either deletes it."""
    created: str
    notes: int
    pass_at: float | None


def places(selection: Selection = EVERYTHING.with_retried) -> str:
    """A query for each `run` and its `place`: by its first recorded time, and then naturally by name."""
    return f"""
    SELECT run, row_number() OVER (ORDER BY min(started_at), {natural("run")}) AS place
    FROM runs LEFT JOIN transcripts USING (run) WHERE {selected(selection, running=True)} GROUP BY run
    """


@remembered
def names(store: Store, selection: Selection = EVERYTHING.with_retried) -> list[str]:
    return store.column(f"{places(selection)} ORDER BY place")


def listing(store: Store) -> list[Run]:
    sql = f"""
    SELECT run, count(t.transcript_id) FILTER (parent_id IS NULL) AS transcripts,
        coalesce(list(DISTINCT model ORDER BY model) FILTER (model IS NOT NULL), []) AS models,
        coalesce(sum(v.n), 0)::BIGINT AS verdicts, coalesce(any_value(l.n), 0) AS labels,
        strftime(created_at, '%Y-%m-%d %H:%M') AS created, coalesce(any_value(w.n), 0) AS notes, pass_at
    FROM runs JOIN ({places()}) USING (run) LEFT JOIN transcripts t USING (run)
    LEFT JOIN (SELECT transcript_id, count(*) AS n FROM current_verdicts GROUP BY ALL) v USING (transcript_id)
    LEFT JOIN (
        SELECT run, count(DISTINCT seq) AS n
        FROM (SELECT seq, unnest([transcript_id, other_id]) AS transcript_id FROM current_labels WHERE NOT deferred)
        JOIN transcripts USING (transcript_id) GROUP BY run
    ) l USING (run)
    LEFT JOIN (SELECT run, count(*) AS n FROM notes JOIN transcripts USING (transcript_id) GROUP BY run) w USING (run)
    GROUP BY run, created_at, pass_at, place ORDER BY place
    """
    return store.structs(Run, sql)


class Paid(Struct, frozen=True):
    verdicts: int
    cost_usd: float
    """Of those whose price is known."""

    def words(self) -> str:
        cost = f", which cost {dollars(self.cost_usd)}" if self.cost_usd else ""
        return f"{plural(self.verdicts, 'verdict')} from a model{cost}"


def paid(store: Store, run: str) -> Paid:
    """The answers about a run that a model was asked for here, under any wording. Panels and cascades ask none."""
    theirs = selected(Selection(run), "transcript_id", "other_id", running=True)
    sql = f"""
    SELECT count(verdict) AS verdicts, coalesce(sum(cost_usd), 0) AS cost_usd FROM (
        SELECT DISTINCT key, verdict, cost_usd FROM verdicts
        WHERE prompt_id IS NOT NULL AND mode <> 'recorded' AND {theirs}
    )
    """
    return store.structs(Paid, sql)[0]


def thresholds(store: Store) -> dict[str | None, float]:
    return store.mapping("SELECT run, pass_at FROM runs WHERE pass_at NOT NULL")
