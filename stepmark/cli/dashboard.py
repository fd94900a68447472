"""Commands that listen: the dashboard, and the receiver of traces."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import stepmark
from stepmark.api import OTLP_PORT, QUIET_SECONDS
from stepmark.cli.diagnosing import show_causes
from stepmark.cli.options import Db, PassAt
from stepmark.cli.output import note, problems, progress, say, show
from stepmark.cli.transcripts import show_ingested
from stepmark_core.errors import NeedsThreshold

app = Typer()

Port = Annotated[
    int | None,
    Option(
        min=0,
        max=65535,
        metavar="N",
        help="0 lets the system choose. Default: the first free port from 8501.",
    ),
]
NoBrowser = Annotated[bool, Option("--no-browser", help="Do not open a browser.")]
Host = Annotated[
    str, Option(metavar="ADDRESS", help="Where to listen. Beyond loopback, a token is required.")
]
AllowHost = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="A host name that a proxy serves it under. May be repeated."),
]
QuietSeconds = Annotated[
    float,
    Option(metavar="N", help="A trace whose root span never arrives is finished after this long a silence."),
]


@app.command()
def demo(
    db: Annotated[
        Path | None,
        Option(metavar="PATH", help="The workspace. Default: $STEPMARK_DB, else ./stepmark-demo.duckdb."),
    ] = None,
    port: Port = None,
    no_browser: NoBrowser = False,
) -> None:
    """Load the sample transcripts and open the dashboard. Needs no key."""
    # Its own file by default, so that synthetic runs never mix with a user's real ones.
    workspace = stepmark.Workspace(db or os.environ.get("STEPMARK_DB") or "stepmark-demo.duckdb")
    note(f"Loading the samples into {workspace.path}")
    workspace.load_samples()
    workspace.leads()
    workspace.serve(port=port, browser=not no_browser)


@app.command("open")
def open_files(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Files, folders, globs and archives.")],
    run: Annotated[
        str | None, Option(metavar="NAME", help="Default: named by the source, file or folder.")
    ] = None,
    pass_at: PassAt = None,
    db: Db = None,
    port: Port = None,
    no_browser: NoBrowser = False,
) -> None:
    """Ingest transcripts, run the free checks and the free diagnosis, and open the dashboard. Needs no key."""
    from stepmark_reports import leads

    workspace = stepmark.Workspace(db)
    with progress("Reading files", counted=False) as on_progress:
        read = workspace.ingest(paths, run=run, pass_at=pass_at, on_progress=on_progress)
    show_ingested(read, json=False)
    if not read.runs():
        raise Exit(1)
    with progress("Checking") as on_progress:
        workspace.grade("checks", on_progress=on_progress)
    with progress("Checking the coding agents' work") as on_progress:
        found = workspace.leads(on_progress=on_progress)
    if found.checked:
        say(f"\n{leads.sentence(found)} {leads.CAVEAT if leads.clauses(found) else ''}".rstrip())
    try:
        problems("Warning", (causes := workspace.diagnose()).warnings)
        if sessions := workspace.sessions():
            say("")
            show(sessions)
        else:
            show_causes(causes, examples=0)
    except NeedsThreshold:
        say("The failures are not diagnosed yet. The Overview asks which scores pass.")
    workspace.serve(port=port, browser=not no_browser)


@app.command()
def serve(
    db: Db = None,
    port: Port = None,
    no_browser: NoBrowser = False,
    host: Host = "127.0.0.1",
    allow_host: AllowHost = None,
    reviewer_header: Annotated[
        str | None,
        Option(metavar="NAME", help="Take reviewers' names from this header, which a trusted proxy sets."),
    ] = None,
    quiet_seconds: QuietSeconds = QUIET_SECONDS,
) -> None:
    """Open the dashboard on a workspace. It also receives traces, at /v1/traces, and runs the monitors."""
    stepmark.Workspace(db).serve(
        host=host,
        port=port,
        browser=not no_browser,
        allow_hosts=allow_host or (),
        reviewer_header=reviewer_header,
        quiet_seconds=quiet_seconds,
    )


@app.command()
def receive(
    db: Db = None,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 lets the system choose.")] = OTLP_PORT,
    host: Host = "127.0.0.1",
    allow_host: AllowHost = None,
    quiet_seconds: QuietSeconds = QUIET_SECONDS,
) -> None:
    """Receive OpenTelemetry traces over OTLP/HTTP and run the monitors, with no dashboard."""
    with suppress(KeyboardInterrupt):
        stepmark.Workspace(db).receive(
            host=host, port=port, allow_hosts=allow_host or (), quiet_seconds=quiet_seconds
        )
