"""Choosing an export's rows, and streaming them to a file that appears only once it is whole."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import get_args

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct

from stepmark_core.errors import UsageError
from stepmark_core.masking import mask_json, secrets_of, unmistakable
from stepmark_core.model.criterion import Level
from stepmark_core.model.selection import Selection
from stepmark_core.model.transcript import Transcript
from stepmark_core.model.verdict import JudgedBy
from stepmark_core.parallel import batched
from stepmark_core.store import Store
from stepmark_core.store.catalog import EXPORTED
from stepmark_core.store.queries import exports, feedback, runs, transcripts
from stepmark_core.store.queries.exports import Format, Judged, Judges
from stepmark_core.text import dumps
from stepmark_services import files
from stepmark_services.deriving import derive
from stepmark_services.exporting import native, tasks, training
from stepmark_services.exporting.native import Json

JUDGED_BATCH = 5000

Example = tuple[Json, Sequence[Transcript]]
"""A row for training, and the transcripts that it is made from."""

_SCHEMAS = {
    "transcripts": native.SCHEMA,
    "steps": training.STEPS,
    "pairs": training.PAIRS,
    "fixes": training.FIXES,
    "tasks": tasks.SCHEMA,
}
_NEEDS = {
    "steps": "a pass or a fail on a step. Grade or label a `step` criterion",
    "pairs": "a winner that holds in both orders, or a pair label. Grade or label with the `pairwise` rubric",
    "fixes": "a failed criterion. Grade or label first",
}


class Exported(Struct, frozen=True):
    rows: int
    files: dict[str, int]
    """Each file's rows."""
    warnings: list[str] = []
    summary: str = ""
    """What the rows are, where their count does not say it."""


def export(
    store: Store,
    what: str,
    out: files.PathLike,
    selection: Selection,
    judges: Judges,
    *,
    format: str | None,
    mask: bool = True,
) -> Exported:
    if what not in ("tables", *_SCHEMAS):
        raise UsageError(f"{what!r} cannot be exported. Choose from: tables, {', '.join(_SCHEMAS)}.")
    if judges.judged_by not in (None, *get_args(JudgedBy)):
        raise UsageError(f"A judge is a person, model or code, not {judges.judged_by!r}.")
    if what not in _NEEDS and judges != Judges():
        raise UsageError(f"--criterion, --grader and --judged-by go with steps, pairs and fixes, not {what}.")
    store.require()
    for column in ("criterion", "grader"):
        if (name := getattr(judges, column)) and name not in (known := exports.choices(store, column)):
            raise UsageError(
                f"There is no {column} {name!r} to export. Choose from: {', '.join(known) or 'none'}."
            )
    path = Path(out).expanduser().absolute()
    if what == "tables":
        return _tables(store, path, format, selection)
    files.require_apart(out, workspace=store.path)
    if what == "tasks":
        return _tasks(store, path, format, selection)
    if what == "transcripts":
        rows = _transcripts(store, selection)
    else:
        rows = (
            _masked(row, of) if mask else row for row, of in _for_training(store, what, selection, judges)
        )
    count = _write(path, format, rows, _SCHEMAS[what])
    warnings = [f"There are no rows. Each needs {_NEEDS[what]}."] if not count and what in _NEEDS else []
    return Exported(count, {str(path): count}, warnings)


def _write(path: Path, format: str | None, rows: Iterable[Json], schema: pa.Schema) -> int:
    chosen = _format(format or files.suffix(path).removeprefix("."))
    with files.replacing(path) as partial:
        return _jsonl(partial, rows) if chosen == "jsonl" else _parquet(partial, rows, schema)


def _tasks(store: Store, path: Path, format: str | None, selection: Selection) -> Exported:
    found = tasks.choose(store, selection)
    if format is None and files.suffix(path) == ".txt":
        files.write(path, found.ids().encode())
    else:
        _write(path, format, map(msgspec.structs.asdict, found.tasks), tasks.SCHEMA)
    tasks.remember(store, found)
    return Exported(len(found.tasks), {str(path): len(found.tasks)}, found.warnings, found.summary())


def _format(name: str) -> Format:
    if name not in get_args(Format):
        raise UsageError("An export is Parquet or JSONL. End the file's name with .parquet or .jsonl.")
    return "parquet" if name == "parquet" else "jsonl"


def _tables(store: Store, folder: Path, format: str | None, selection: Selection) -> Exported:
    if folder.is_file() or files.suffix(folder) in (".parquet", ".jsonl"):
        raise UsageError("Each table is a file, so --out names a folder, and --format says parquet or jsonl.")
    chosen, written = _format(format or "parquet"), {}
    derive(store, selection)
    for table in EXPORTED:
        with files.replacing(path := folder / f"{table.name}.{chosen}") as partial:
            written[str(path)] = exports.copy(store, table, partial, chosen, selection)
    return Exported(sum(written.values()), written)


def _transcripts(store: Store, selection: Selection) -> Iterator[Json]:
    rated, thresholds = feedback.by_transcript(store), runs.thresholds(store)
    for one in transcripts.each(store, exports.ids(store, selection)):
        yield native.record(one, rated.get(one.transcript_id), thresholds.get(one.run))


def _masked(row: Json, sources: Sequence[Transcript]) -> Json:
    """A model would learn a secret, and could repeat it."""
    known = {secret for one in sources for secret in secrets_of(one, whole=True)}
    return dict(mask_json(row, unmistakable(known)))


def _for_training(store: Store, what: str, selection: Selection, judges: Judges) -> Iterator[Example]:
    if what == "pairs":
        yield from _pairs(store, selection, judges)
        return
    ids = exports.ids(store, selection)
    if what == "steps":
        for judged in _judged(store, ids, ("step",), judges):
            for one in transcripts.each(store, judged):
                yield from ((row, [one]) for row in training.steps(one, judged[one.transcript_id]))
    else:
        for judged in _judged(store, ids, ("outcome", "step"), judges):
            failed = (id_ for id_, own in judged.items() if any(j.verdict == "fail" for j in own))
            for one in transcripts.each(store, failed):
                yield from ((row, [one]) for row in training.fixes(one, judged[one.transcript_id]))


def _pairs(store: Store, selection: Selection, judges: Judges) -> Iterator[Example]:
    """A pair is selected if either of its attempts is."""
    every, chosen = exports.ids(store), set(exports.ids(store, selection))
    for judged in _judged(store, every, ("pair",), judges):
        pairs = (
            (one.transcript_id, str(one.other_id), one)
            for own in judged.values()
            for one in own
            if one.transcript_id in chosen or one.other_id in chosen
        )
        for batch in transcripts.in_loads(store, pairs, lambda pair: pair[:2]):
            # The two sides lie far apart in the file, and one load would scan all that is between them.
            sides = list({a for a, _, _ in batch}), list({b for _, b, _ in batch})
            loaded = {one.transcript_id: one for ids in sides for one in transcripts.load(store, ids)}
            # A run may be deleted while this goes on.
            yield from (
                (training.pair(loaded[a], loaded[b], one), [loaded[a], loaded[b]])
                for a, b, one in batch
                if {a, b} <= loaded.keys()
            )


def _judged(
    store: Store, ids: list[str], levels: Sequence[Level], judges: Judges
) -> Iterator[dict[str, list[Judged]]]:
    """For each batch of `ids`, the judgements of those that have any."""
    for batch in batched(ids, JUDGED_BATCH):
        found: dict[str, list[Judged]] = {id_: [] for id_ in batch}
        for one in exports.judged(store, batch, levels, judges):
            found[one.transcript_id].append(one)
        yield {id_: own for id_, own in found.items() if own}


def _jsonl(path: Path, rows: Iterable[Json]) -> int:
    count, encoder = 0, msgspec.json.Encoder()
    with path.open("wb") as file:
        for row in rows:
            file.write(encoder.encode(row) + b"\n")
            count += 1
    return count


def _row_bytes(row: Json) -> int:
    """A row can hold a whole transcript, so a Parquet row group is sized as a load is."""
    return max(len(msgspec.json.encode(row)), transcripts.LEAST_BYTES)


def _parquet(path: Path, rows: Iterable[Json], schema: pa.Schema) -> int:
    count = 0
    if schema is native.SCHEMA:
        rows = (row | {name: dumps(row[name]) for name in native.NESTED if name in row} for row in rows)
    with path.open("wb") as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for batch in batched(rows, transcripts.LOAD_BYTES, _row_bytes):
            writer.write_table(pa.Table.from_pylist(batch, schema))
            count += len(batch)
    return count
