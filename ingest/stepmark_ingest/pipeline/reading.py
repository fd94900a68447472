"""Files to batches of rows. Nothing here touches the workspace, so any process can do it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import chain
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core import prices
from stepmark_core.errors import InputError
from stepmark_core.model.feedback import Feedback
from stepmark_core.model.harness import OwnFigure, ResultSet
from stepmark_core.model.transcript import Transcript
from stepmark_core.remedies import remedy
from stepmark_core.store.engine.transcript_rows import Packed, pack
from stepmark_core.store.tables.spans import StoredSpan
from stepmark_core.text import parsed
from stepmark_ingest import formats
from stepmark_ingest.files.records import Records, UnreadKind
from stepmark_ingest.files.sources import Opener, Source
from stepmark_ingest.files.splitting import NotATranscript, RawRecord, raw_records
from stepmark_ingest.files.trial_folders import Trial
from stepmark_ingest.formats import harbor, swe_bench, tau2
from stepmark_ingest.pipeline import trial_reading
from stepmark_ingest.pipeline.hollow_readings import why_hollow
from stepmark_ingest.pipeline.trace_assembly import to_store
from stepmark_ingest.spans.span import Span
from stepmark_ingest.values import objects

BATCH_STEPS = 10_000
BATCH_CHARS = 24 * 2**20
JUDGED_STEPS = 200
"""How far a reader gets before its result is judged."""
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj")


class Task(Struct, frozen=True, kw_only=True):
    """A file to read, or a slice of a long one."""

    index: int
    """The file's place among those being ingested."""
    source: Source
    size: int = 0
    """In bytes, once decompressed."""
    format: str | None = None
    run: str | None = None
    """Overrides any other name."""
    run_if_many: str = ""
    run_if_one: str = ""
    """The names for transcripts whose source names no run, by how many the file holds."""
    renamed: Mapping[str, str] = {}
    """Today's names of the runs that the file went into before, by their first names."""
    trial: Trial | None = None
    """The folder that the file stands for."""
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
    warnings: list[str] = []
    unread: dict[str, UnreadKind] = {}
    doubt: str | None = None
    """Why the result looks hollow, where the user chose the format."""
    neighbours: dict[str, str | None] = {}
    problem: str | None = None
    foreign: bool = False
    """The problem is only that the file holds no transcripts."""
    is_cut: bool = False
    stands_beside: Literal["results", "part"] | None = None
    """What it is, if it belongs with transcripts and holds none."""
    results: ResultSet | None = None
    figures: list[OwnFigure] = []


class Batch(Struct, frozen=True):
    packed: Packed
    files: list[int]
    """The index of each transcript's file."""
    spans: dict[int, list[StoredSpan]]
    """By the index of their file."""
    finished: list[Piece]
    """The tasks whose last transcripts are in this batch."""
    feedback: list[tuple[int, Feedback]] = []
    """Each with its transcript's place in the batch."""


def read_all(tasks: Sequence[Task], own_prices: Mapping[str, prices.Price]) -> list[Batch]:
    return list(stream(tasks, own_prices))


def stream(tasks: Iterable[Task], own_prices: Mapping[str, prices.Price]) -> Iterator[Batch]:
    held: list[Transcript] = []
    batch = Batch(pack([]), [], {}, [])
    steps = chars = 0
    with Opener() as opener:
        for task in tasks:
            piece = Piece(task.index, task.share, task.last, is_cut=task.source.cut_at is not None)
            for found in _guarded(task, piece, opener):
                if isinstance(found, Transcript):
                    batch.feedback.extend((len(held), one) for one in found.feedback)
                    held.append(prices.priced(found, own_prices))
                    batch.files.append(task.index)
                    steps, chars = steps + len(found.steps), chars + found.chars()
                else:
                    batch.spans.setdefault(task.index, []).append(found)
                    steps, chars = steps + 1, chars + len(found.span)
                if steps >= BATCH_STEPS or chars >= BATCH_CHARS:
                    full, held = replace(batch, packed=pack(held)), []
                    yield full
                    batch, steps, chars = Batch(batch.packed, [], {}, []), 0, 0
            batch.finished.append(piece)
    yield replace(batch, packed=pack(held))


def transcripts_in(source: Source) -> list[Transcript]:
    """Those of one file by itself. There are none if it cannot be read."""
    with Opener() as opener:
        found = _guarded(Task(index=0, source=source), Piece(0, 1, last=True), opener, keep_spans=False)
        return [one for one in found if isinstance(one, Transcript)]


def results_in(sources: Iterable[Source]) -> Iterator[ResultSet]:
    """SWE-bench's, from those of these files that hold any."""
    with Opener() as opener:
        for source in sources:
            with suppress(InputError, OSError, UnicodeError), opener.open(source) as file:
                if found := swe_bench.results(Records(source, raw_records(file), opener)):
                    yield found


def format_of(records: Records) -> str:
    if name := next(formats.recognising(records.head), None):
        return name
    if not records.head and records.warnings and records.source.path.suffix.lower() in JSON_SUFFIXES:
        raise InputError(records.warnings[0])
    # Such as what pandas writes for a NumPy array, or a cell that a spreadsheet has cut short.
    if any(isinstance(parsed(cell), str) and cell.startswith("[{") for cell in _message_cells(records)):
        raise InputError("its `messages` are not valid JSON. Write them with `json.dumps`, or use Parquet")
    raise NotATranscript(
        f"it is in none of the formats looked for: {formats.titles()}; nor is it a table with a `messages` column"
    )


def _message_cells(records: Records) -> list[str]:
    return [cell for record in objects(records.head) if isinstance(cell := record.get("messages"), str)]


def describe(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _guarded(
    task: Task, piece: Piece, opener: Opener, *, keep_spans: bool = True
) -> Iterator[Transcript | StoredSpan]:
    try:
        if task.trial:
            yield from _read_trial(task, task.trial, piece, opener)
        else:
            yield from _read(task, piece, opener, keep_spans=keep_spans)
    except (InputError, OSError, UnicodeError) as error:
        piece.problem, piece.foreign = describe(error), isinstance(error, NotATranscript)
        if piece.is_cut:
            piece.problem, piece.foreign = f"it is cut short, and in what is left {piece.problem}", False
    except formats.READER_BUGS as error:
        piece.problem = (
            f"the {formats.title(str(piece.format))} reader failed on it ({type(error).__name__}: {error})"
        )


def _read(task: Task, piece: Piece, opener: Opener, *, keep_spans: bool) -> Iterator[Transcript | StoredSpan]:
    """A reader whose result is hollow gives way to the next that recognises the file."""
    causes: dict[str, str] = {}
    while True:
        with ExitStack() as stack:
            found = task.raws
            raws = (
                raw_records(stack.enter_context(opener.open(task.source)), size=task.size)
                if found is None
                else found
            )
            records = Records(task.source, raws, opener, first_number=task.first_number)
            if task.raws is None and _stands_beside(records, piece):
                return
            piece.figures = records.figures
            piece.warnings, piece.unread, piece.neighbours = (
                records.warnings,
                records.unread,
                records.neighbours,
            )
            name = (
                next((name for name in formats.recognising(records.head) if name not in causes), None)
                if causes
                else task.format or format_of(records)
            )
            if name is None:
                break
            piece.format, records.bookkeeping = name, formats.bookkeeping(name)
            if keep_spans and (spans := getattr(formats.available()[name], "spans", None)):
                yield from _spans(task, name, spans(records))
                return
            transcripts = accounted(name, records)
            try:
                opening, many = peek(transcripts)
            except InputError:
                if causes:
                    causes[name] = ""
                    continue
                raise
            cause = None if hasattr(formats.available()[name], "spans") else why_hollow(opening, records)
            has_content = any(not step.is_empty() for one in opening for step in one.steps)
            if task.format and has_content:
                piece.doubt = cause if task.raws is None else None
            elif cause or (causes and not has_content):
                causes[name] = cause or ""
                if task.format:
                    break
                continue
            facts = {"format": name, "source": task.source.name, "reader_version": formats.version(name)}
            for one in chain(opening, transcripts):
                yield replace(one, run=_run(task, one.run, many=many), **facts)
            return
    piece.format, cause = next(iter(causes.items()))
    forcing = remedy(command=f" To store it as it is, add --format {piece.format}.", page="")
    raise InputError(
        f"it looks like {formats.title(piece.format)}, but {cause}{'' if task.format else forcing}".removesuffix(
            "."
        )
    )


def _stands_beside(records: Records, piece: Piece) -> bool:
    piece.results = swe_bench.results(records)
    figures = harbor.job_figures(records.head, records.source.folder)
    if piece.results or figures is not None:
        piece.stands_beside, piece.figures, piece.warnings = (
            "results",
            figures or [],
            records.warnings if records.head else [],
        )
    elif tau2.is_index(records.head):
        piece.stands_beside = "part"
    return piece.stands_beside is not None


def _read_trial(task: Task, trial: Trial, piece: Piece, opener: Opener) -> Iterator[Transcript]:
    def read(source: Source, warns: bool) -> list[Transcript]:
        own = Piece(task.index, 1, last=True)
        found = [*_guarded(Task(index=task.index, source=source), own, opener, keep_spans=False)]
        if warns:
            problems = [*own.warnings, *filter(None, [None if own.foreign else own.problem])]
            piece.warnings += [f"({source.path.name}) {problem}" for problem in problems]
            piece.unread |= own.unread
        return [one for one in found if isinstance(one, Transcript)]

    name = piece.format = trial_reading.FORMAT
    facts = {"format": name, "source": task.source.name, "reader_version": formats.version(name)}
    for one in trial_reading.transcripts(trial, read, opener):
        yield replace(one, run=task.run or task.run_if_one, **facts)


def accounted(name: str, records: Records) -> Iterator[Transcript]:
    """A format's transcripts, with what it passed over noted in `records`."""
    for transcript in formats.available()[name].read(records):
        records.account(stored=True)
        for unread in transcript.unread:
            records.note(unread)
        yield transcript


def _run(task: Task, own: str | None, *, many: bool) -> str:
    name = own or (task.run_if_many if many or task.raws is not None else task.run_if_one)
    return task.run or task.renamed.get(name, name)


def peek(transcripts: Iterator[Transcript]) -> tuple[list[Transcript], bool]:
    """The opening transcripts, and whether there is more than one, sub-agents aside."""
    opening, roots, steps, chars = [], 0, 0, 0
    for transcript in transcripts:
        opening.append(transcript)
        roots, steps = roots + (transcript.parent_source_id is None), steps + len(transcript.steps)
        if roots > 1 and (steps >= JUDGED_STEPS or (chars := chars + transcript.chars()) >= BATCH_CHARS):
            break
    return opening, roots > 1


def _spans(task: Task, format: str, spans: Iterator[Span]) -> Iterator[StoredSpan]:
    opening, agents = [], set[str]()
    for span in spans:
        opening.append(span)
        if span.kind != "other" and len(agents := agents | {span.trace_id}) > 1:
            break
    run = _run(task, None, many=len(agents) > 1)
    return (to_store(span, run=run, format=format, source=task.source.name) for span in chain(opening, spans))
