"""Stored verdicts, and the prompts behind them."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from msgspec import Struct

from stepmark_core.model.criterion import Criterion
from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.model.verdict import Item, JudgedBy, Mode, Quote, Scored
from stepmark_core.store import Frame
from stepmark_core.store.engine.store import Store, among
from stepmark_core.store.queries.selections import selected
from stepmark_core.text import loads

QUOTED_AGENTS = "quoted_agents"
"""In `details`, if any quote is from a sub-agent: the `agent` of each quote."""


class Answer(Struct, frozen=True):
    seq: int
    grader: str
    criterion: str
    verdict: str
    explanation: str
    quotes: list[dict[str, Any]]
    confidence: float | None
    fix: str | None
    cost_usd: float | None
    details: str
    """JSON."""
    judged_by: JudgedBy
    key: str

    def scored(self) -> Scored:
        agents = loads(self.details).get(QUOTED_AGENTS, ()) if QUOTED_AGENTS in self.details else ()
        quotes = tuple(Quote(**quote, agent=agent) for quote, agent in zip_longest(self.quotes, agents))
        return Scored(self.verdict, self.explanation, quotes, self.confidence, self.fix)


class Reusable(Answer, frozen=True):
    in_force: bool
    """False where one made with other settings has replaced it."""


class Shown(Answer, frozen=True):
    """A current verdict in full. Its `verdict` is empty if it is `unscored`."""

    step: int | None
    mode: Mode
    repeat: int
    shown_order: str | None
    unscored: str | None
    prompt_id: str | None
    reply: str | None


def answered(store: Store, transcript_ids: Sequence[str], graders: Sequence[str]) -> dict[str, Reusable]:
    """The latest answer for each key."""
    sql = """
    SELECT seq FROM verdicts
    WHERE transcript_id IN (SELECT unnest($ids::TEXT[])) AND grader IN (SELECT unnest($graders::TEXT[]))
    """
    seqs = store.column(sql, ids=transcript_ids, graders=graders)
    if not seqs:
        return {}
    sql = f"""
    SELECT {", ".join(Answer.__struct_fields__)},
        NOT stale AND seq = max(seq) FILTER (NOT stale) OVER (
            PARTITION BY transcript_id, step, other_id, criterion, criterion_version, grader, shown_order, repeat
        ) AS in_force
    FROM verdicts WHERE verdict IS NOT NULL AND {among("seq", seqs)} ORDER BY seq
    """
    return {row.key: row for row in store.structs(Reusable, sql)}


class _Placed(Answer, frozen=True):
    transcript_id: str
    step: int | None


def by_item(store: Store, criterion: str, grader: str) -> dict[Item, Answer]:
    """One grader's current answers on outcomes or steps."""
    sql = f"""
    SELECT {", ".join(_Placed.__struct_fields__)} FROM first_verdicts
    WHERE criterion = $criterion AND grader = $grader AND verdict IS NOT NULL
    """
    rows = store.structs(_Placed, sql, criterion=criterion, grader=grader)
    return {Item(row.transcript_id, row.step): row for row in rows}


def answered_keys(store: Store, ids: Sequence[str]) -> set[str]:
    theirs = "transcript_id IN (SELECT unnest($ids::TEXT[]))"
    return set(
        store.column(f"SELECT key FROM current_verdicts WHERE verdict IS NOT NULL AND {theirs}", ids=ids)
    )


def answer_counts(store: Store, criteria: Sequence[Criterion], graders: Sequence[str]) -> dict[str, int]:
    """For each transcript, how many of its items these graders have answered under these wordings.

    One whose verdicts are all stale counts 0, and one that has none is left out.
    """
    sql = """
    SELECT transcript_id, count(DISTINCT (step, criterion, grader)) FILTER (NOT stale) FROM verdicts
    WHERE verdict IS NOT NULL AND list_contains($graders::TEXT[], grader)
        AND list_contains($versions::TEXT[], criterion_version) GROUP BY ALL
    """
    return store.mapping(sql, graders=graders, versions=[criterion.version for criterion in criteria])


def last_seq(store: Store) -> int | None:
    """It changes whenever a verdict is stored."""
    return store.column("SELECT max(seq) FROM verdicts")[0] or None


def consistency(store: Store, criterion: str, grader: str, ids: Sequence[str], *, repeats: int) -> list[bool]:
    """For each item of these transcripts that was answered more than once, whether it was alike each time."""
    sql = """
    SELECT count(DISTINCT verdict) = 1 FROM current_verdicts
    WHERE criterion = $criterion AND grader = $grader AND repeat <= $repeats
        AND transcript_id IN (SELECT unnest($ids::TEXT[]))
    GROUP BY transcript_id, step, other_id, shown_order HAVING count(verdict) > 1
    """
    return store.column(sql, criterion=criterion, grader=grader, ids=ids, repeats=repeats)


def doubts(store: Store, grader: str, criteria: Sequence[str]) -> dict[str, int]:
    """For each transcript that a grader has answered, how many of its verdicts are not passes."""
    sql = """
    SELECT transcript_id, count_if(verdict IS DISTINCT FROM 'pass') AS doubts FROM first_verdicts
    WHERE grader = $grader AND list_contains($criteria, criterion) GROUP BY ALL
    """
    return store.mapping(sql, grader=grader, criteria=criteria)


def about(
    store: Store, transcript_id: str, other_id: str | None = None, *, independent: bool = False
) -> list[Shown]:
    """The verdicts on a transcript and its steps, or on a pair."""
    sql = f"""
    SELECT * REPLACE (coalesce(verdict, '') AS verdict) FROM {"independent" if independent else "current"}_verdicts
    WHERE transcript_id = $id AND other_id IS NOT DISTINCT FROM $other ORDER BY seq
    """
    return store.structs(Shown, sql, id=transcript_id, other=other_id)


def frame(store: Store, selection: Selection = EVERYTHING, *, criterion: str | None = None) -> Frame:
    """The columns of `current_verdicts`, with each transcript's `run`, `task` and `source_id`."""
    sql = f"""
    SELECT v.* EXCLUDE (reply, key, stale), t.run, t.task, t.source_id
    FROM current_verdicts v LEFT JOIN transcripts t USING (transcript_id)
    WHERE {selected(selection.with_retried, running=True)}
        AND ($criterion IS NULL OR v.criterion = $criterion) ORDER BY v.seq
    """
    return store.frame(sql, criterion=criterion)


def prompt(store: Store, seq: int) -> list[str]:
    """Exactly what a model grader was sent for a verdict: the system prompt, then each block."""
    sql = """
    SELECT p.*, v.prompt_id AS last_id FROM verdicts v JOIN prompt_parts p USING (transcript_id)
    WHERE v.seq = $seq
    """
    rows = store.rows(sql, seq=seq)
    parts = {row["prompt_id"]: row for row in rows}
    texts, part_id = [], rows[0]["last_id"] if rows else None
    while part_id is not None:
        texts.append(parts[part_id]["text"])
        part_id = parts[part_id]["previous_id"]
    return texts[::-1]
