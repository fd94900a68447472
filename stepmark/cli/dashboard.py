"""Commands that open the dashboard."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

import stepmark
from stepmark.cli.options import Db
from stepmark.cli.output import note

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
    workspace.serve(port=port, browser=not no_browser)


@app.command()
def serve(
    db: Db = None,
    port: Port = None,
    no_browser: NoBrowser = False,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. Beyond loopback, a token is required.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A host name that a proxy serves it under. May be repeated."),
    ] = None,
    reviewer_header: Annotated[
        str | None,
        Option(metavar="NAME", help="Take reviewers' names from this header, which a trusted proxy sets."),
    ] = None,
) -> None:
    """Open the dashboard on a workspace."""
    stepmark.Workspace(db).serve(
        host=host,
        port=port,
        browser=not no_browser,
        allow_hosts=allow_host or (),
        reviewer_header=reviewer_header,
    )
