"""The report with the data behind it, and the check that the one follows from the other."""

import io
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import jinja2
import msgspec
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.errors import InputError, UsageError
from stepmark_core.masking import mask_json
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.selection import Selection
from stepmark_core.parallel import batched
from stepmark_core.store import Store
from stepmark_core.store.catalog import BUNDLED
from stepmark_core.store.queries import report_data
from stepmark_core.store.standing import settle
from stepmark_core.text import excerpt
from stepmark_reports.calibration.report import SUFFIXES, Report, build_report, render

MAX_UNPACKED_BYTES = 4 * 2**30
TOLERANCE = 1e-9
_ABSENT = "absent"
FREE_TEXT = ("explanation", "fix", "quotes", "note")
ADVICE = ("sentence", "next_step", "conclusion", "why_uncorrected", "labels_needed")

README = """This is a stepmark calibration report, with the data behind it.

report.html, report.md, report.json   The same figures three ways.
data/verdicts.jsonl                   Each grader's answers. For one item, grader and wording, the highest seq counts.
data/labels.jsonl                     Each label, superseded ones included. For one item and reviewer, likewise.
data/rubrics.jsonl, criteria.jsonl    Each wording that was used, and the targets.
data/audits.jsonl                     Each random sample: the first `size` of `population`.
data/transcripts.jsonl, runs.jsonl    Each transcript's run, task, recorded result and length, without its text.

To recompute every figure from data/, with no workspace:

    stepmark report --verify THIS_FILE.zip
"""


class Verification(Struct, frozen=True):
    verified: bool
    numbers: int
    """How many numbers were recomputed."""
    differences: list[str]
    warnings: list[str] = []


def export(store: Store, suffix: str, selection: Selection) -> bytes:
    """The report in the format that a file's ending names."""
    if suffix != ".zip":
        return render(build_report(store, selection), suffix)
    out = io.BytesIO()
    # One transaction, so that a label saved meanwhile cannot be in the data and missing from the figures.
    with store.reading(), store.transaction(), zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        report = build_report(store, selection)
        archive.writestr("README.txt", README)
        for ending in SUFFIXES:
            archive.writestr(f"report{ending}", render(report, ending))
        for table in BUNDLED:
            with archive.open(f"data/{table.name}.jsonl", "w", force_zip64=True) as file:
                for rows in report_data.extract(store, table, selection):
                    masked = [
                        row | {name: mask_json(row[name]) for name in row.keys() & FREE_TEXT} for row in rows
                    ]
                    file.write(msgspec.json.Encoder().encode_lines(masked))
    return out.getvalue()


def verify(name: str, data: bytes) -> Verification:
    """It shows that the figures follow from the data, not that the data is true."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{name} unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB.")
            # Unzip tools differ on which copy they show, so the one that is read may not be the one checked.
            if len(set(archive.namelist())) < len(archive.namelist()):
                raise ValueError("it holds two files of one name.")
            documents = {ending: archive.read(f"report{ending}") for ending in SUFFIXES}
            stated = msgspec.json.decode(documents[".json"], type=Report)
            recomputed = _recompute(stated, archive)
        pages = {ending: render(stated, ending) for ending in (".html", ".md")}
    except (
        *(zipfile.BadZipFile, zlib.error, RuntimeError, LookupError, ValueError, UsageError),
        *(msgspec.MsgspecError, pa.ArrowException, duckdb.Error, jinja2.TemplateError),
    ) as error:
        raise InputError(
            f"{name} is not a report that `stepmark report --out FILE.zip` wrote: {excerpt(str(error))}"
        ) from error
    made_by, warnings = stated.context.stepmark_version, []
    # An older version masked less.
    written = mask_json(msgspec.json.decode(documents[".json"]))
    found = msgspec.json.decode(render(recomputed, ".json"))
    if made_by != version("stepmark"):
        written, found, pages = _figures(written), _figures(found), {}
        warnings.append(
            f"Stepmark {made_by} made this report, and worded it differently. Only the figures in report.json were "
            "checked. Use that version to check its sentences, report.html and report.md too."
        )
    # An older version's report lacks the fields that have been added since.
    pairs = [leaf for leaf in _leaves("", written, found) if pages or leaf[1] is not _ABSENT]
    differences = [
        f"{path} is {excerpt(repr(said), 80)} in the report, but the data gives {excerpt(repr(found), 80)}."
        for path, said, found in pairs
        if not _same(said, found)
    ]
    differences += [
        f"report{ending} is not what report.json gives."
        for ending, page in pages.items()
        if page != documents[ending]
    ]
    return Verification(
        not differences, sum(type(said) in (int, float) for _, said, _ in pairs), differences, warnings
    )


def _figures(value: Any) -> Any:
    """A report without what versions differ in: its sentences and its order of runs and graders."""
    if isinstance(value, list):
        return list(map(_figures, value))
    if not isinstance(value, dict):
        return value
    kept = {key: _figures(one) for key, one in value.items() if key not in ADVICE}
    if kept.get("criterion", SUCCESS_CRITERION) != SUCCESS_CRITERION:
        # Versions before 0.3 held the recorded score against every criterion.
        for run in kept.get("runs", []):
            run.pop("passes_score_fails", None)
    kept.get("runs", []).sort(key=lambda run: run["run"] if isinstance(run, dict) else run)
    kept.get("calibrations", []).sort(key=lambda one: (one["criterion"], one["grader"]))
    return kept


def _recompute(stated: Report, archive: zipfile.ZipFile) -> Report:
    selection = replace(
        Selection.of(stated.context.run, stated.context.conditions),
        is_extracted=bool(stated.context.conditions),
    )
    with TemporaryDirectory() as folder, closing(Store(Path(folder, "verify.duckdb"))) as store:
        decoder = msgspec.json.Decoder(dict[str, Any])
        for table in BUNDLED:
            with archive.open(f"data/{table.name}.jsonl") as file:
                for lines in batched(file, report_data.BATCH_ROWS):
                    rows = decoder.decode_lines(b"".join(lines))
                    store.insert(table.name, [_restored(table.name, row) | table.unbundled for row in rows])
        settle(store)
        return build_report(store, selection, context=stated.context)


def _restored(table: str, row: dict[str, Any]) -> dict[str, Any]:
    if table == "transcripts" and "passed" not in row:
        # A report from before version 0.3 took exactly 1 for a pass, and its figures rest on that.
        row["passed"] = None if row["score"] is None else row["score"] == 1
    return row | {name: msgspec.convert(row[name], datetime | None) for name in row if name.endswith("_at")}


def _leaves(path: str, said: Any, found: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(said, dict) and isinstance(found, dict):
        if "criterion" in said and "grader" in said:
            path = f"{said['criterion']} by {said['grader']}"
        for key in said | found:
            yield from _leaves(f"{path}.{key}".removeprefix("."), said.get(key, _ABSENT), found.get(key))
    elif isinstance(said, list) and isinstance(found, list) and len(said) == len(found):
        for place, pair in enumerate(zip(said, found, strict=True)):
            yield from _leaves(f"{path}[{place}]", *pair)
    else:
        yield path, said, found


def _same(said: Any, found: Any) -> bool:
    if isinstance(said, float) and isinstance(found, float):
        return math.isclose(said, found, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return bool(said == found)
