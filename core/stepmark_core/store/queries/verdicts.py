"""Saving verdicts and the prompts behind them, and reading them back."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from stepmark_core.model.verdict import Quote, Scored, Unscored, Verdict
from stepmark_core.store.engine.store import Row, Store, among
from stepmark_core.text import digest, dumps

if TYPE_CHECKING:
    import pandas as pd


def save(store: Store, verdicts: Sequence[Verdict]) -> None:
    """A grading run waits on this after every reply, so it makes as few round trips as it can."""
    if not verdicts:
        return
    parts: dict[tuple[str, str], Row] = {}
    rows = [_row(verdict) | {"prompt_id": _chain(verdict, parts)} for verdict in verdicts]
    with store.transaction():
        (known,) = store.rows(
            """
            WITH ids AS (SELECT unnest(string_split($ids, ' ')) AS transcript_id)
            SELECT (SELECT coalesce(max(seq), 0) + 1 FROM verdicts) AS seq,
                (SELECT string_agg(transcript_id || content_hash, ' ') FROM transcripts NATURAL JOIN ids) AS contents,
                (SELECT string_agg(transcript_id || prompt_id, ' ') FROM prompt_parts NATURAL JOIN ids) AS parts
            """,
            ids=" ".join({verdict.item.transcript_id for verdict in verdicts}),
        )
        contents, stored = (set((known[name] or "").split()) for name in ("contents", "parts"))
        for seq, (row, verdict) in enumerate(zip(rows, verdicts, strict=True), known["seq"]):
            # A transcript may have grown while it was being graded.
            stale = (
                verdict.content_hash is not None
                and verdict.item.transcript_id + verdict.content_hash not in contents
            )
            row |= {"seq": seq, "stale": stale}
        store.insert("verdicts", rows)
        store.insert("prompt_parts", [part for key, part in parts.items() if "".join(key) not in stored])


def answered(store: Store, transcript_ids: Sequence[str], graders: Sequence[str]) -> dict[str, Row]:
    """The latest answer for each key. `in_force` is false where one made with other settings has replaced it."""
    seqs = store.column(
        """
        SELECT seq FROM verdicts
        WHERE transcript_id IN (SELECT unnest($ids::TEXT[])) AND grader IN (SELECT unnest($graders::TEXT[]))
        """,
        ids=transcript_ids,
        graders=graders,
    )
    if not seqs:
        return {}
    rows = store.rows(
        f"""
        SELECT key, seq, grader, criterion, verdict, explanation, quotes, confidence, fix, cost_usd, details,
            NOT stale AND seq = max(seq) FILTER (NOT stale) OVER (
                PARTITION BY transcript_id, step, other_id, criterion, criterion_version, grader, shown_order, repeat
            ) AS in_force
        FROM verdicts WHERE verdict IS NOT NULL AND {among("seq", seqs)} ORDER BY seq
        """
    )
    return {row["key"]: row for row in rows}


def answered_keys(store: Store, transcript_ids: Sequence[str]) -> set[str]:
    return set(
        store.column(
            """
            SELECT key FROM current_verdicts
            WHERE verdict IS NOT NULL AND transcript_id IN (SELECT unnest($ids::TEXT[]))
            """,
            ids=transcript_ids,
        )
    )


def answer_of(row: Row) -> Scored:
    quotes = tuple(Quote(**quote) for quote in row["quotes"])
    return Scored(row["verdict"], row["explanation"], quotes, row["confidence"], row["fix"])


def restore(store: Store, seqs: Sequence[int]) -> None:
    """Put earlier verdicts back in force, by appending them again."""
    if seqs:
        store.execute(
            """
            INSERT INTO verdicts
            SELECT * REPLACE ((SELECT max(seq) FROM verdicts) + row_number() OVER () AS seq, false AS stale)
            FROM verdicts WHERE seq IN (SELECT unnest($seqs::BIGINT[]))
            """,
            seqs=seqs,
        )


def consistency(
    store: Store, criteria: Sequence[str], graders: Sequence[str], *, run: str | None, repeats: int
) -> list[Row]:
    """For each criterion and grader, how many items were answered more than once, and how many alike each time."""
    return store.rows(
        """
        SELECT criterion, grader, count(*) AS items, count(*) FILTER (answers = 1) AS alike FROM (
            SELECT criterion, grader, count(DISTINCT verdict) AS answers
            FROM current_verdicts JOIN transcripts USING (transcript_id)
            WHERE list_contains($criteria, criterion) AND list_contains($graders, grader)
                AND ($run IS NULL OR run = $run) AND repeat <= $repeats
            GROUP BY criterion, grader, transcript_id, step, other_id, shown_order HAVING count(verdict) > 1
        ) GROUP BY ALL ORDER BY ALL
        """,
        criteria=criteria,
        graders=graders,
        run=run,
        repeats=repeats,
    )


def tally(store: Store, grader: str, criteria: Sequence[str]) -> list[Row]:
    """For each transcript and criterion, how many of a grader's verdicts are passes, and how many are not."""
    return store.rows(
        """
        SELECT transcript_id, criterion, count(*) FILTER (verdict = 'pass') AS passes,
            count(*) FILTER (verdict IS DISTINCT FROM 'pass') AS others
        FROM current_verdicts WHERE grader = $grader AND repeat = 1 AND list_contains($criteria, criterion)
        GROUP BY ALL ORDER BY ALL
        """,
        grader=grader,
        criteria=criteria,
    )


def of_transcript(store: Store, transcript_id: str) -> list[Row]:
    return store.rows(
        "SELECT * FROM current_verdicts WHERE transcript_id = $id AND other_id IS NULL ORDER BY seq",
        id=transcript_id,
    )


def frame(store: Store, *, run: str | None = None, criterion: str | None = None) -> "pd.DataFrame":
    """Current verdicts, with their transcripts' run and task."""
    return store.frame(
        """
        SELECT v.* EXCLUDE (reply, key, stale), t.run, t.task, t.source_id
        FROM current_verdicts v LEFT JOIN transcripts t USING (transcript_id)
        WHERE ($run IS NULL OR t.run = $run) AND ($criterion IS NULL OR v.criterion = $criterion)
        ORDER BY v.seq
        """,
        run=run,
        criterion=criterion,
    )


def prompt(store: Store, seq: int) -> list[str]:
    """Exactly what a model grader was sent for a verdict: the system prompt, then each block."""
    rows = store.rows(
        """
        SELECT p.*, v.prompt_id AS last_id FROM verdicts v JOIN prompt_parts p USING (transcript_id)
        WHERE v.seq = $seq
        """,
        seq=seq,
    )
    parts = {row["prompt_id"]: row for row in rows}
    texts, part_id = [], rows[0]["last_id"] if rows else None
    while part_id is not None:
        texts.append(parts[part_id]["text"])
        part_id = parts[part_id]["previous_id"]
    return texts[::-1]


def _chain(verdict: Verdict, parts: dict[tuple[str, str], Row]) -> str | None:
    transcript_id, previous = verdict.item.transcript_id, None
    for text in verdict.prompt:
        prompt_id = digest(previous, text)
        parts[transcript_id, prompt_id] = {
            "transcript_id": transcript_id,
            "prompt_id": prompt_id,
            "previous_id": previous,
            "text": text,
        }
        previous = prompt_id
    return previous


def _row(verdict: Verdict) -> Row:
    match verdict.answer:
        case Scored() as scored:
            answer = asdict(scored) | {"quotes": [asdict(q) for q in scored.quotes], "unscored": None}
        case Unscored(reason, detail):
            answer = asdict(Scored("", detail)) | {"verdict": None, "unscored": reason}
    plain = ("criterion", "criterion_version", "grader", "mode", "shown_order", "repeat", "model", "cost_usd")
    return {
        **asdict(verdict.item),
        **answer,
        **asdict(verdict.usage),
        **{name: getattr(verdict, name) for name in (*plain, "reply", "key")},
        "details": dumps(verdict.details),
    }
