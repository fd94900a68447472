"""The steps that have some words, each with an excerpt."""

from msgspec import Struct

from stepmark_core.errors import UsageError
from stepmark_core.masking import SECRET, secrets_of
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import reading, transcripts
from stepmark_core.text import excerpt, plural, well_formed, without_escapes
from stepmark_reports.plain_text import INDENT, cleaner, result_of

BEFORE_CHARS, AFTER_CHARS = 80, 160
MAX_WORDS_CHARS = 500


class Hit(Struct, frozen=True):
    transcript_id: str
    step: int | None
    """None if it is in no step."""
    place: str
    """Whose step it is, or else what holds the words, such as the reference."""
    excerpt: str
    run: str | None
    task: str
    passed: bool | None

    def text(self) -> str:
        where = f"step {self.step} ({self.place})" if self.step else self.place
        about = excerpt(f"{self.run} · task {self.task}", 120)
        return f"{self.transcript_id} {where} · {about} · {result_of(self.passed)}\n{INDENT}{self.excerpt}"


class Hits(Struct, frozen=True):
    hits: list[Hit]
    total: int
    transcripts: int

    def sentence(self) -> str:
        if not self.total:
            return "Nothing has these words. They are matched as one phrase, in any letter case: try fewer."
        return f"{plural(self.total, 'hit')} in {plural(self.transcripts, 'transcript')}."


def search(
    store: Store, selection: Selection, words: str, *, limit: int | None, offset: int = 0, mask: bool = True
) -> Hits:
    if not 0 < len(words := well_formed(words).strip()) <= MAX_WORDS_CHARS or "\0" in words:
        raise UsageError(f"Give some words to search for, of up to {MAX_WORDS_CHARS} characters.")
    if offset < 0 or (limit is not None and limit < 1):
        raise UsageError("The limit is 1 or more, and the offset 0 or more.")
    spots, hits = reading.spots(store, selection, words), []
    for some in transcripts.in_loads(store, spots[offset:][:limit], lambda spot: [spot.transcript_id]):
        with store.snapshot():
            texts = reading.texts_at(store, some, words)
            loaded = transcripts.load(store, list({one.transcript_id for one in some}))
        own = {
            one.transcript_id: (one, cleaner(secrets_of(one, whole=True) if mask else None)) for one in loaded
        }
        for spot in filter(texts.__contains__, some):
            (one, clean), (text, match) = own[spot.transcript_id], texts[spot]
            hits.append(
                Hit(
                    spot.transcript_id,
                    spot.step or None,
                    (spot.place or "").lower() or one.steps[spot.step - 1].role,
                    _around(clean(text), without_escapes(match)),
                    one.run,
                    clean(one.task_key()),
                    one.passed,
                )
            )
    return Hits(hits, len(spots), len({one.transcript_id for one in spots}))


def _around(text: str, match: str) -> str:
    """Words that are no longer there were part of a secret."""
    at = max(text.find(match if match in text else SECRET), 0)
    start, end = max(at - BEFORE_CHARS, 0), at + len(match) + AFTER_CHARS
    shown = " ".join(text[start:end].replace('\\"', '"').replace("\\n", " ").split())
    return f"{'…' if start else ''}{shown}{'…' if end < len(text) else ''}"
