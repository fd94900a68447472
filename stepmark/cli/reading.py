"""Commands that read transcripts as text, for a person or a coding agent."""

from importlib import resources
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import stepmark
from stepmark.cli.options import Db, Json, Run, Where
from stepmark.cli.output import note, print_json, say
from stepmark_services import files

SHOWN_CHARS = 20_000
HITS_SHOWN = 20

NoMask = Annotated[bool, Option("--no-mask", help="Show keys and passwords as they are.")]

app = Typer()


@app.command()
def show(
    transcript: Annotated[
        str, Argument(metavar="TRANSCRIPT", help="Its id or the start of that, its source's id, or its task.")
    ],
    steps: Annotated[
        str | None, Option(metavar="A-B", help="One step, or a range such as 10-20 or 10-.")
    ] = None,
    max_chars: Annotated[
        int,
        Option(min=0, metavar="N", help="Cut the text to this size. 0 cuts nothing, and nor does --json."),
    ] = SHOWN_CHARS,
    offset: Annotated[
        int, Option(min=0, metavar="N", help="Start this many characters into a single step.")
    ] = 0,
    no_mask: NoMask = False,
    run: Run = None,
    db: Db = None,
    json: Json = False,
) -> None:
    """Print a transcript as numbered text, with its result, diagnosis and findings."""
    found = stepmark.Workspace(db).show(transcript, run=run, steps=steps, mask_secrets=not no_mask)
    if json:
        return print_json(found)
    text, rest = found.text(
        max_chars or None,
        offset=offset,
        call=lambda steps, at: f"--steps {steps}" + (f" --offset {at}" if at else ""),
    )
    return say("\n".join([text, *([""] if rest else []), *rest]))


@app.command()
def search(
    words: Annotated[list[str], Argument(metavar="WORDS", help="One phrase, matched in any letter case.")],
    limit: Annotated[
        int | None,
        Option(min=1, metavar="N", help=f"How many hits. Default: {HITS_SHOWN}, or with --json all."),
    ] = None,
    offset: Annotated[int, Option(min=0, metavar="N", help="Pass over this many hits.")] = 0,
    no_mask: NoMask = False,
    run: Run = None,
    where: Where = None,
    db: Db = None,
    json: Json = False,
) -> None:
    """Find the steps that have some words, each with its transcript and an excerpt."""
    limit = limit or (None if json else HITS_SHOWN)
    found = stepmark.Workspace(db).search(
        " ".join(words), run=run, where=where, limit=limit, offset=offset, mask_secrets=not no_mask
    )
    end = offset + len(found.hits)
    rest = f" These are {offset + 1:,} to {end:,}. Next: --offset {end}" if end < found.total else ""
    if json:
        print_json(found.hits)
    elif found.hits:
        say("\n".join([*(one.text() for one in found.hits), ""]))
    if rest or not json:
        (note if json else say)(found.sentence() + rest)


@app.command()
def mcp(
    max_cost: Annotated[
        float | None,
        Option(
            metavar="USD", help="The most that questions may cost in the whole session. Default: nothing."
        ),
    ] = None,
    db: Db = None,
) -> None:
    """Serve the workspace to a coding agent, by MCP on standard input and output."""
    stepmark.Workspace(db).serve_mcp(max_cost=max_cost)


@app.command()
def skill(out: Annotated[Path | None, Option(metavar="FILE", help="Write it here instead.")] = None) -> None:
    """Print a skill file that teaches a coding agent to find a cause, fix it, and prove the fix."""
    text = resources.files("stepmark").joinpath("SKILL.md").read_bytes()
    say(text.decode().rstrip() if out is None else f"Wrote {files.write(out, text)}.")
