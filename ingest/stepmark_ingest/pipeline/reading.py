"""Files to batches of rows. Nothing here touches the workspace, so any process can do it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core import prices
from stepmark_core.errors import InputError
from stepmark_core.model.transcript import Transcript
from stepmark_core.store.engine.transcript_rows import Packed, pack
from stepmark_core.text import parsed
from stepmark_ingest import formats
from stepmark_ingest.files.records import Records
from stepmark_ingest.files.sources import Opener, Source
from stepmark_ingest.files.splitting import NotATranscript, RawRecord, raw_records
from stepmark_ingest.values import objects

BATCH_STEPS = 10_000
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj")


class Task(Struct, frozen=True, kw_only=True):
    """A file to read, or a slice of a long one."""

    index: int
    """The file's place among those being ingested."""
    source: Source
    format: str | None = None
    run: str | None = None
    """Overrides any other name."""
    run_if_many: str
    run_if_one: str
    """The names for transcripts whose source names no run, by how many the file holds."""
    raws: Sequence[RawRecord] | None = None
    first_number: int = 1
    share: float = 1.0
    """How much of the file this is."""
    last: bool = True


class Piece(Struct):
    """What came of a task."""

    index: int
    share: float
    last: bool
    format: str | None = None
    runs: dict[str, int] = {}
    warnings: list[str] = []
    problem: str | None = None
    foreign: bool = False
    """The problem is only that the file holds no transcripts."""


class Batch(Struct, frozen=True):
    packed: Packed
    finished: list[Piece]
    """The tasks whose last transcripts are in this batch."""


def read_all(tasks: Sequence[Task], own_prices: Mapping[str, prices.Price]) -> list[Batch]:
    return list(stream(tasks, own_prices))


def stream(tasks: Iterable[Task], own_prices: Mapping[str, prices.Price]) -> Iterator[Batch]:
    held: list[Transcript] = []
    finished: list[Piece] = []
    steps = 0
    with Opener() as opener:
        for task in tasks:
            piece = Piece(task.index, task.share, task.last)
            for transcript in _guarded(task, piece, opener):
                held.append(replace(transcript, cost_usd=prices.of_transcript(transcript, own_prices)))
                if (steps := steps + len(transcript.steps)) >= BATCH_STEPS:
                    yield Batch(pack(held), finished)
                    held, finished, steps = [], [], 0
            finished.append(piece)
    yield Batch(pack(held), finished)


def format_of(records: Records) -> str:
    if name := formats.recognise(records.head):
        return name
    if not records.head and records.warnings and records.source.path.suffix.lower() in JSON_SUFFIXES:
        raise InputError(records.warnings[0])
    # Such as what pandas writes for a NumPy array, or a cell that a spreadsheet has cut short.
    if any(isinstance(parsed(cell), str) and cell.startswith("[{") for cell in _message_cells(records)):
        raise InputError("its `messages` are not valid JSON. Write them with `json.dumps`, or use Parquet")
    raise NotATranscript(
        f"it is in none of the formats looked for: {formats.names()}; nor is it a table with a `messages` column"
    )


def _message_cells(records: Records) -> list[str]:
    return [cell for record in objects(records.head) if isinstance(cell := record.get("messages"), str)]


def describe(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _guarded(task: Task, piece: Piece, opener: Opener) -> Iterator[Transcript]:
    try:
        yield from _read(task, piece, opener)
    except (InputError, OSError, UnicodeError) as error:
        piece.problem, piece.foreign = describe(error), isinstance(error, NotATranscript)
    except (TypeError, LookupError, AttributeError, ValueError, ArithmeticError) as error:
        # A reader's bug, perhaps another package's, must not cost the other files.
        piece.problem = f"the {piece.format} reader failed on it ({type(error).__name__}: {error})"


def _read(task: Task, piece: Piece, opener: Opener) -> Iterator[Transcript]:
    source, name = task.source, task.source.name
    with ExitStack() as stack:
        found = raw_records(stack.enter_context(opener.open(source))) if task.raws is None else task.raws
        records = Records(source, found, first_number=task.first_number)
        piece.warnings = records.warnings
        piece.format = task.format or format_of(records)
        transcripts = formats.available()[piece.format].read(records)
        opening, many = _peek(transcripts)
        fallback = task.run_if_many if many or task.raws is not None else task.run_if_one
        for transcript in chain(opening, transcripts):
            run = task.run or transcript.run or fallback
            piece.runs[run] = piece.runs.get(run, 0) + 1
            yield replace(transcript, run=run, format=piece.format, source=name)


def _peek(transcripts: Iterator[Transcript]) -> tuple[list[Transcript], bool]:
    """The opening transcripts, and whether there is more than one, sub-agents aside."""
    opening, roots = [], 0
    for transcript in transcripts:
        opening.append(transcript)
        if (roots := roots + (transcript.parent_source_id is None)) > 1:
            break
    return opening, roots > 1
