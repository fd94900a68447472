"""python -m benchmarks [PART...] [--sessions SMALL LARGE] [--scout COMMAND] [--runs PATH] [--folder DIR]"""

import argparse
import os
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

PARTS = (
    *("ingest", "opening", "scale", "million", "reviewing", "receiving", "one_session"),
    *("grading", "long", "causes", "critics", "many_runs", "alarms", "monitoring"),
    *("whole_files", "many_criteria"),
)
OPTIONS = {"ingest": ("sessions", "scout"), "opening": ("runs",)}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("parts", nargs="*", help=f"Any of {', '.join(PARTS)}. Default: all.")
    parser.add_argument(
        "--sessions",
        nargs=2,
        type=Path,
        metavar=("SMALL", "LARGE"),
        help="Folders of Claude Code sessions, for ingest.",
    )
    parser.add_argument("--scout", help="Inspect Scout's `scout` command, to time beside ingest.")
    parser.add_argument("--runs", type=Path, help="A folder or archive of coding agents' runs, for opening.")
    parser.add_argument("--folder", type=Path, help="Keep the generated data here, and reuse it.")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "OPENAI_", "STEPMARK_"))]:
        del os.environ[name]
    print("| measure | result | baseline | target |\n|---|---|---|---|")
    for part in options.parts or PARTS:
        with TemporaryDirectory() as scratch:
            folder = (options.folder or Path(scratch)).absolute()
            folder.mkdir(exist_ok=True)
            more = {name: getattr(options, name) for name in OPTIONS.get(part, ())}
            for row in import_module(f"benchmarks.{part}").run(folder, **more):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
