"""Saving verdicts, and the prompts behind them."""

from collections.abc import Sequence

from msgspec.structs import asdict

from stepmark_core.model.verdict import Scored, Unscored, Verdict
from stepmark_core.store import Row, Store
from stepmark_core.store.queries.verdicts import QUOTED_AGENTS
from stepmark_core.text import digest, dumps


def save_verdicts(store: Store, verdicts: Sequence[Verdict]) -> None:
    """A grading run waits on this after every reply, so it makes as few round trips as it can."""
    if not verdicts:
        return
    parts: dict[tuple[str, str], Row] = {}
    rows = [_row(verdict) | {"prompt_id": _chain(verdict, parts)} for verdict in verdicts]
    with store.transaction():
        sql = """
        WITH ids AS (SELECT unnest(string_split($ids, ' ')) AS transcript_id)
        SELECT (SELECT coalesce(max(seq), 0) + 1 FROM verdicts) AS seq,
            (SELECT string_agg(transcript_id || content_hash, ' ') FROM transcripts NATURAL JOIN ids) AS contents,
            (SELECT string_agg(transcript_id || prompt_id, ' ') FROM prompt_parts NATURAL JOIN ids) AS parts
        """
        (known,) = store.rows(sql, ids=" ".join({verdict.item.transcript_id for verdict in verdicts}))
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


def restore_verdicts(store: Store, seqs: Sequence[int]) -> None:
    """Put earlier verdicts back in force, by appending them again."""
    if seqs:
        sql = """
        INSERT INTO verdicts
        SELECT * REPLACE ((SELECT max(seq) FROM verdicts) + row_number() OVER () AS seq, false AS stale)
        FROM verdicts WHERE seq IN (SELECT unnest($seqs::BIGINT[]))
        """
        store.execute(sql, seqs=seqs)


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
    details = verdict.details
    match verdict.answer:
        case Scored() as scored:
            answer = asdict(scored) | {"quotes": [asdict(q) for q in scored.quotes], "unscored": None}
            if any(agents := [quote.agent for quote in scored.quotes]):
                details = details | {QUOTED_AGENTS: agents}
        case Unscored(reason, detail):
            answer = asdict(Scored("", detail)) | {"verdict": None, "unscored": reason}
    plain = ("criterion", "criterion_version", "grader", "mode", "shown_order", "repeat", "model", "cost_usd")
    return {
        **asdict(verdict.item),
        **answer,
        **asdict(verdict.usage),
        **{name: getattr(verdict, name) for name in (*plain, "reply", "key", "judged_by")},
        "details": dumps(details),
    }
