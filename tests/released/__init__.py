"""What has been released, and must keep working: the API, the commands, and a workspace of each schema version.

`PYTHONPATH=tests python -m released` records today's, for a release. It never rewrites a workspace.
"""

import inspect
from pathlib import Path

import typer.main

import stepmark
import stepmark.formats
from stepmark.cli import app
from stepmark_core.store import Store

HERE = Path(__file__).parent


def interface():
    """Each public name, method and command, with its parameters in order."""
    names = {
        f"{module.__name__}.{name}": [] for module in (stepmark, stepmark.formats) for name in module.__all__
    }
    methods = {
        f"Workspace.{name}": [
            _parameter(one) for one in list(inspect.signature(method).parameters.values())[1:]
        ]
        for name, method in inspect.getmembers(stepmark.Workspace, inspect.isfunction)
        if not name.startswith("_") or name == "__init__"
    }
    return names | methods | dict(_commands("stepmark", typer.main.get_command(app)))


def rows(workspace):
    """A hash of each column of each table."""
    store, hashes = Store(workspace.path), {}
    for table in store.column("SELECT table_name FROM duckdb_tables() WHERE table_name <> 'migrations'"):
        (row,) = store.rows(
            f"SELECT md5(string_agg(COLUMNS(*)::TEXT, '|' ORDER BY rowid)) AS '\\0' FROM {table}"
        )
        hashes[table] = {column: value for column, value in row.items() if value is not None}
    return hashes


def _parameter(one):
    keyword = "*" if one.kind is one.KEYWORD_ONLY else ""
    return keyword + one.name + ("" if one.default is one.empty else f"={one.default!r}")


def _commands(name, command):
    flags = (
        f"*{flag}{'' if one.required else '=…'}" if flag[0] == "-" else flag + ("" if one.required else "=…")
        for one in command.params
        for flag in one.opts
    )
    yield name, list(flags)
    for below, subcommand in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {below}", subcommand)
