"""Reviewers' notes, which need no rubric."""

from collections.abc import Sequence

from stepmark_core.errors import UsageError
from stepmark_core.model.diagnosis import Note
from stepmark_core.spreadsheets import to_csv
from stepmark_core.store import Frame, Store
from stepmark_core.store.queries import transcripts
from stepmark_core.store.tables.diagnoses import delete_note, save_note
from stepmark_core.text import dumps, well_formed

MAX_NOTE_CHARS = 10_000
COLUMNS = ["run", "name", "transcript_id", "step", "reviewer", "note", "tags", "criterion", "shown_as"]


def add(
    store: Store,
    transcript_id: str,
    text: str,
    *,
    reviewer: str,
    step: int | None,
    tags: Sequence[str],
    by_model: bool = False,
) -> None:
    steps, text = len(transcripts.get(store, transcript_id).steps), well_formed(text).strip()
    tags = tuple(dict.fromkeys(filter(None, (" ".join(well_formed(tag).split()) for tag in tags))))
    if not reviewer.strip() or not (text or tags) or len(text) > MAX_NOTE_CHARS:
        raise UsageError(
            f"A note needs a reviewer's name, and a tag or up to {MAX_NOTE_CHARS:,} characters of text."
        )
    if step is not None and step not in range(1, steps + 1):
        raise UsageError(f"This transcript has no step {step}; it has {steps}.")
    save_note(
        store,
        Note(
            transcript_id=transcript_id,
            step=step,
            reviewer=reviewer.strip(),
            note=text,
            tags=tags,
            by_model=by_model,
        ),
    )


def remove(store: Store, seq: int, *, reviewer: str) -> None:
    """Only its writer can remove a note."""
    delete_note(store, seq, reviewer)


def as_file(notes: Frame, suffix: str) -> bytes:
    if suffix not in (".csv", ".jsonl"):
        raise UsageError("Notes are exported as .csv or .jsonl. Give the file one of those endings.")
    table = notes[COLUMNS].assign(tags=notes["tags"].map(list))
    rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    lines = (dumps(dict(zip(COLUMNS, row, strict=True))) + "\n" for row in rows)
    return to_csv(COLUMNS, rows) if suffix == ".csv" else "".join(lines).encode()
