"""The command that passes or fails a CI job."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Exit, Option, Typer

import stepmark
from stepmark.cli.options import AsIs, Basis, Db, Json, Run, Where, passed_on
from stepmark.cli.output import print_json, say, table

app = Typer()


def _share(help: str) -> Any:
    return Option(metavar="SHARE", help=help)


@app.command()
def gate(
    context: Context,
    min_pass_rate: Annotated[
        float | None, _share("The pass rate on the basis, and each grader's raw one.")
    ] = None,
    min_corrected_rate: Annotated[float | None, _share("Each pass rate, corrected by an audit.")] = None,
    min_recorded_rate: Annotated[float | None, _share("The pass rate by recorded score.")] = None,
    max_fail_rate: Annotated[
        float | None,
        _share("Attempts that fail each --criterion, such as a question, or that have each --cause."),
    ] = None,
    cause: Annotated[
        list[str] | None, Option(metavar="NAME", help="A cause to hold under --max-fail-rate. Repeatable.")
    ] = None,
    max_tool_error_rate: Annotated[float | None, _share("Marked and inferred errors per tool call.")] = None,
    min_accuracy: Annotated[float | None, _share("The lower end of each grader's accuracy.")] = None,
    min_kappa: Annotated[float | None, _share("The lower end of each grader's kappa.")] = None,
    min_failures_caught: Annotated[
        float | None, _share("The lower end of each grader's failures caught.")
    ] = None,
    trusted: Annotated[bool, Option("--trusted", help="Each grader must meet its rubric's targets.")] = False,
    max_unscored: Annotated[float | None, _share("Items unscored or never graded. Default: 0.05.")] = None,
    max_unknown: Annotated[float | None, _share("Items answered with unknown. Default: 0.25.")] = None,
    baseline: Annotated[
        str | None,
        Option(metavar="RUN", help="Fail if --run passes less often than this, overall or in a slice."),
    ] = None,
    max_drop: Annotated[
        float | None, _share("The fall from the baseline that is allowed. Default: 0.")
    ] = None,
    max_missing: Annotated[
        float | None, _share("Attempts, and the baseline's tasks, with no result. Default: 0.05.")
    ] = None,
    as_is: AsIs = False,
    cautious: Annotated[
        bool, Option("--cautious", help="Judge each rate by the worse end of its 95% interval.")
    ] = False,
    basis: Basis = None,
    criterion: Annotated[
        list[str] | None, Option(metavar="ID", help="Only this criterion. Repeatable.")
    ] = None,
    grader: Annotated[str | None, Option(metavar="NAME", help="Only this grader.")] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[
        Path | None, Option(metavar="FILE", help="Write a summary with the graders' fixes.")
    ] = None,
    run: Run = None,
    where: Where = None,
    db: Db = None,
    json: Json = False,
) -> None:
    """Exit with 1 if a rate or a grader's agreement misses a threshold, or a run has regressed."""
    result = stepmark.Workspace(db).gate(
        criteria=criterion or (), causes=cause or (), **passed_on(context, "criterion", "cause")
    )
    if json:
        print_json(result)
    else:
        shown = result.table()
        table(shown.columns, shown.rows)
        failed = sum(not check.passed for check in result.checks)
        say(f"The gate failed on {failed} of {len(result.checks)} checks." if failed else "The gate passed.")
    raise Exit(0 if result.passed else 1)
