"""Commands that list, copy and lint rubrics."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Typer

from stepmark.cli.options import Json
from stepmark.cli.output import print_json, problems, say, table
from stepmark_core.errors import UsageError
from stepmark_core.text import plural
from stepmark_services import files

app = Typer()
rubrics = Typer()
app.add_typer(rubrics, name="rubrics")


@rubrics.callback(invoke_without_command=True)
def _default(context: Context, json: Json = False) -> None:
    """List, copy and lint rubrics."""
    if context.invoked_subcommand is None:
        list_rubrics(json)


@rubrics.command("list")
def list_rubrics(json: Json = False) -> None:
    """List the shipped rubrics. `rubrics` alone does the same."""
    from stepmark_graders.rubrics.loading import SHIPPED, load_rubric

    shipped = [load_rubric(name) for name in SHIPPED]
    if json:
        print_json(shipped)
    else:
        table(
            ["rubric", "criteria", "about"],
            ([one.name, len(one.criteria), one.description] for one in shipped),
        )


@rubrics.command()
def copy(
    name: Annotated[str, Argument(help="A shipped rubric.")],
    file: Annotated[Path | None, Argument(help="Default: NAME.yaml.")] = None,
    json: Json = False,
) -> None:
    """Write a shipped rubric to a file, to make it your own."""
    from stepmark_graders.rubrics.loading import read_rubric

    data, target = read_rubric(name), file or Path(f"{name}.yaml")
    if target.exists():
        raise UsageError(f"{target} already exists. Name another file.")
    files.write(target, data)
    print_json({"rubric": target}) if json else say(f"Wrote {target}.")


@rubrics.command()
def lint(names: Annotated[list[str], Argument(metavar="NAME_OR_FILE...")], json: Json = False) -> None:
    """Check rubrics, and warn of criteria that are too loose to grade. Warnings leave the exit code at 0."""
    from stepmark_graders.rubrics.lint import lint
    from stepmark_graders.rubrics.loading import read_rubric

    warnings = [
        f"{name} line {line}, {advice}" for name in names for line, advice in lint(read_rubric(name), name)
    ]
    problems("Warning", warnings)
    print_json({"warnings": warnings}) if json else say(f"{plural(len(warnings), 'warning')}.")
