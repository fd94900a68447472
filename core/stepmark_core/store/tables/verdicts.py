"""Saving verdicts, and the prompts behind them."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict

from stepmark_core.model.verdict import Scored, Unscored, Verdict
from stepmark_core.store import Row, Store
from stepmark_core.store.engine.store import among
from stepmark_core.store.queries.verdicts import QUOTED_AGENTS
from stepmark_core.store.standing import settle
from stepmark_core.text import digest, dumps

_AMONG = "transcript_id IN (SELECT unnest($ids::TEXT[]))"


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
            (SELECT string_agg(transcript_id || prompt_id, ' ') FROM prompt_parts NATURAL JOIN ids) AS parts,
            EXISTS (FROM verdicts NATURAL JOIN ids WHERE list_contains($criteria, criterion)) AS has_rivals,
            (SELECT list(criterion_version) FROM current_criteria) AS versions
        """
        ids = {verdict.item.transcript_id for verdict in verdicts}
        (known,) = store.rows(sql, ids=" ".join(ids), criteria=[*{verdict.criterion for verdict in verdicts}])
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
        # An imported verdict's item may be a name with a space in it.
        if (
            known["has_rivals"]
            or any(" " in id_ for id_ in ids)
            or any(row["stale"] for row in rows)
            or not _are_plain(verdicts, known["versions"])
        ):
            settle(store, _AMONG, ids=[*ids])


def _are_plain(verdicts: Sequence[Verdict], current_versions: Sequence[str] | None) -> bool:
    """Whether each is under a current wording, and no two answer the same thing. All of those stand."""
    asked = {(one.item, one.criterion, one.grader, one.shown_order, one.repeat) for one in verdicts}
    return len(asked) == len(verdicts) and {one.criterion_version for one in verdicts} <= {
        None,
        *(current_versions or ()),
    }


def retire(store: Store, condition: str, **params: Any) -> None:
    """Make these verdicts stale. In the condition, `v` is a row of `verdicts`."""
    with store.transaction():
        fitting = f"verdicts v WHERE NOT stale AND ({condition})"
        if ids := store.column(f"SELECT DISTINCT transcript_id FROM {fitting}", **params):
            store.execute(f"UPDATE verdicts v SET stale = true WHERE NOT stale AND ({condition})", **params)
            settle(store, _AMONG, ids=ids)


def restore_verdicts(store: Store, seqs: Sequence[int]) -> None:
    """Put earlier verdicts back in force, by appending them again."""
    if seqs:
        sql = """
        INSERT INTO verdicts
        SELECT * REPLACE ((SELECT max(seq) FROM verdicts) + row_number() OVER () AS seq, false AS stale)
        FROM verdicts WHERE seq IN (SELECT unnest($seqs::BIGINT[]))
        """
        with store.transaction():
            store.execute(sql, seqs=seqs)
            settle(store, f"transcript_id IN (SELECT transcript_id FROM verdicts WHERE {among('seq', seqs)})")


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
