"""The command line. Exit codes: 0 done, 1 some input or item failed, 2 wrong usage."""

import atexit
import gc
import io
import signal
import sys
import threading
import warnings

import typer

from stepmark.cli import (
    aligning,
    asking,
    calibration,
    comparing,
    dashboard,
    diagnosing,
    exporting,
    grading,
    monitoring,
    reading,
    rubrics,
    runs,
    transcripts,
)
from stepmark.cli.menu import Menu
from stepmark.cli.output import note
from stepmark_core.errors import OUT_OF_MEMORY, StepmarkError, UsageError

app = typer.Typer(
    cls=Menu,
    help="Grade AI agent transcripts with independent graders, and check the graders against blind labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (
    dashboard,
    transcripts,
    reading,
    runs,
    rubrics,
    grading,
    diagnosing,
    calibration,
    aligning,
    asking,
    comparing,
    exporting,
    monitoring,
):
    app.add_typer(commands.app)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"stepmark {version('stepmark')}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version and exit."
    ),
) -> None:
    warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")


def main() -> None:
    # Looking for cycles among parsed JSON and imported modules is a quarter of an ingest's time, and most of an exit's.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Redirected output on Windows has a code page that lacks most characters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # A CI runner or a container stops a job with SIGTERM, and it must leave the workspace as whole as Ctrl-C does.
    is_main = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGTERM, signal.default_int_handler) if is_main else None
    try:
        app(prog_name="stepmark")
    except StepmarkError as error:
        note(f"Error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except MemoryError:
        note(f"Error: {OUT_OF_MEMORY}")
        sys.exit(1)
    finally:
        if before is not None:
            signal.signal(signal.SIGTERM, before)
