"""The command that exports."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

import stepmark
from stepmark.api import Export
from stepmark.cli.options import Db, Json, Run, Where
from stepmark.cli.output import print_json, problems, say
from stepmark_core.text import plural

app = Typer()


@app.command()
def export(
    what: Annotated[
        Export,
        Argument(
            help="steps, pairs and fixes are judged, and have the columns of Hugging Face TRL. "
            "tasks are those of the selected failures, to run again, and as many that passed."
        ),
    ],
    out: Annotated[
        Path,
        Option(metavar="PATH", help="A .parquet or .jsonl file; for tables, a folder; for tasks, also .txt."),
    ],
    format: Annotated[
        Literal["parquet", "jsonl"] | None, Option(help="Default: by the file's name; for tables, parquet.")
    ] = None,
    run: Run = None,
    where: Where = None,
    criterion: Annotated[str | None, Option(metavar="ID", help="Only this criterion.")] = None,
    grader: Annotated[str | None, Option(metavar="NAME", help="Only this grader's verdicts.")] = None,
    judged_by: Annotated[
        Literal["person", "model", "code"] | None, Option(help="Only this kind of judge.")
    ] = None,
    no_mask: Annotated[
        bool, Option("--no-mask", help="Do not mask keys and passwords in steps, pairs and fixes.")
    ] = False,
    db: Db = None,
    json: Json = False,
) -> None:
    """Write tables, transcripts, training data or the tasks to run again, as Parquet or JSONL."""
    result = stepmark.Workspace(db).export(
        what,
        out,
        format=format,
        run=run,
        where=where,
        criterion=criterion,
        grader=grader,
        judged_by=judged_by,
        mask_secrets=not no_mask,
    )
    problems("Warning", result.warnings)
    if json:
        return print_json(result)
    if result.summary:
        return say(f"Wrote {result.summary} to {out}.")
    tables = f" of {len(result.files)} tables" if what == "tables" else ""
    return say(f"Wrote {plural(result.rows, 'row')}{tables} to {out}.")
