"""Running the monitors with no server."""

from contextlib import suppress
from typing import Annotated

from typer import Exit, Option, Typer

import stepmark
from stepmark.cli.options import Db, Json
from stepmark.cli.output import note, print_json, say
from stepmark_core.errors import UsageError

app = Typer()


@app.command()
def monitor(
    once: Annotated[
        bool, Option("--once", help="Do what is waiting and stop. It exits with 1 during an alarm.")
    ] = False,
    db: Db = None,
    json: Json = False,
) -> None:
    """Grade a sample of the arriving transcripts within a daily budget, and raise alarms, as stepmark.toml says."""
    workspace = stepmark.Workspace(db)
    if not once:
        if json:
            raise UsageError("--json goes with --once.")
        with suppress(KeyboardInterrupt):
            workspace.monitor()
        return
    statuses = workspace.monitor_once()
    if json:
        print_json(statuses)
    else:
        say("\n".join(line for one in statuses for line in one.lines()))
    for one in statuses:
        for warning in one.cautions():
            note(f"Warning: {one.name}: {warning}")
    if any(one.state in ("alarm", "silent") or one.problem for one in statuses):
        raise Exit(1)
