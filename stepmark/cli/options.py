"""Options that many commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Context, Option

Db = Annotated[
    Path | None,
    Option("--db", metavar="PATH", help="The workspace. Default: $STEPMARK_DB, else ./stepmark.duckdb."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON value.")]
Run = Annotated[str | None, Option("--run", metavar="NAME", help="Only this run.")]
Where = Annotated[
    list[str] | None,
    Option(
        "--where",
        metavar="FIELD=VALUE",
        help="Only transcripts that fit; also !=, <, >, <= and >=. Fields: run, model, task, score, time, format, "
        "any in the metadata, and results: passed, verdict.CRITERION, label.CRITERION, cause, tag, tool, text, steps, "
        "tool_errors, tokens, cost, runtime and ended. May be repeated.",
    ),
]
Basis = Annotated[
    Literal["score", "labels", "grader", "corrected"] | None,
    Option("--basis", help="What says whether an attempt passed. Default: the best that there is."),
]
AsIs = Annotated[
    bool,
    Option("--as-is", help="The tasks were not chosen for failing in the baseline, though they seem so."),
]
PassAt = Annotated[
    float | None,
    Option("--pass-at", metavar="SCORE", help="The lowest recorded score that passes, such as 7."),
]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Do the work on this Dask cluster.")
]


def passed_on(context: Context, *others: str) -> dict[str, Any]:
    """A command's options that its `Workspace` method takes under the same names: all but these `others`."""
    return {
        name: value for name, value in context.params.items() if name not in ("db", "json", "yes", *others)
    }
