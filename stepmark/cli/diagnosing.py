"""Commands that say why runs fail."""

import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Exit, Option, Typer

import stepmark
from stepmark.cli.grading import Batch, Concurrency, DryRun, MaxCost, NoMask
from stepmark.cli.options import Basis, Db, Json, Run, Where, passed_on
from stepmark.cli.output import print_json, records, say, show, table
from stepmark.cli.spending import Yes, attended, confirm_cost

if TYPE_CHECKING:
    from stepmark_services.diagnosing import DiagnoseResult

app = Typer()


@app.command()
def diagnose(
    context: Context,
    basis: Basis = None,
    criterion: Annotated[
        str | None,
        Option(metavar="ID", help="Whose labels and verdicts say what failed. Default: task_success."),
    ] = None,
    grader: Annotated[
        str | None, Option(metavar="PROVIDER/MODEL", help="Ask this model. Without one, nothing is sent.")
    ] = None,
    tool: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Compare this tool's calls with the reference's. Default: learnt from the passes.",
        ),
    ] = None,
    again: Annotated[
        bool,
        Option("--again", help="Pay to replace the diagnoses that an earlier version had this model make."),
    ] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the causes as .html or .md.")] = None,
    run: Run = None,
    where: Where = None,
    concurrency: Concurrency = 8,
    max_cost: MaxCost = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    batch: Batch = False,
    no_mask: NoMask = False,
    db: Db = None,
    json: Json = False,
) -> None:
    """Find the step at which each failed transcript went wrong, and rank the causes."""
    diagnose = partial(
        stepmark.Workspace(db).diagnose,
        **passed_on(context, "tool", "no_mask"),
        tools=tool or (),
        mask_secrets=not no_mask,
    )
    if grader:
        confirm_cost(context, partial(diagnose, dry_run=True))
    result = attended("Diagnosing", diagnose, saved="The replies so far are saved")
    if json:
        print_json(result)
    elif dry_run:
        say(result.spending())
    else:
        show_causes(result)
        if result.failed:
            say(f"To select a cause's failures in another command: --where {shlex.quote(result.condition())}")
        if grader:
            say(result.spending())
        if out:
            say(f"Wrote {out}.")
    raise Exit(1 if result.unfinished and not dry_run else 0)


def show_causes(result: "DiagnoseResult", *, examples: int = 3) -> None:
    from stepmark_reports.causes import brief

    show(brief(result, examples=examples))


@app.command()
def notes(
    search: Annotated[str, Option(metavar="WORDS", help="Only notes, tags or names with these words.")] = "",
    out: Annotated[Path | None, Option(metavar="FILE", help="Write them as .csv or .jsonl.")] = None,
    run: Run = None,
    where: Where = None,
    db: Db = None,
    json: Json = False,
) -> None:
    """List, search or export reviewers' notes and tags."""
    rows = records(stepmark.Workspace(db).notes(run=run, where=where, search=search, out=out))
    if json:
        print_json(rows)
    elif out or not rows:
        say(
            f"Wrote {len(rows):,} to {out}."
            if out
            else "No note was found. Add one in the dashboard's viewer."
        )
    else:
        columns = ["run", "name", "step", "reviewer", "note"]
        table(
            [*columns, "tags"], ([*(row[name] for name in columns), ", ".join(row["tags"])] for row in rows)
        )
