"""What one call does. What cannot be told is `other`."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.actions import edits, shell, test_results
from stepmark_core.actions.edits import Edit
from stepmark_core.actions.meanings import SHELLS, Kind, Meanings
from stepmark_core.actions.shell import Command
from stepmark_core.actions.shell_edits import edits_of, files_of, is_in_place, output, printed
from stepmark_core.model.transcript import ToolCall, ToolResult
from stepmark_core.text import parsed

LEADING: tuple[Kind, ...] = ("test", "install", "network", "run", "edit", "git", "search", "read", "other")
"""A call that does several things is named after the first of these."""

CALLS_REMEMBERED = 2**14
"""Ingest, the stored actions and each rubric of checks all read a shell call. A benchmark's run has about this many."""
MOST_CHARS_REMEMBERED = 4000

Scripts = Callable[[str], str | None]
"""Gives the text that the agent last wrote to a file as a whole, if it did."""

_NO_ACTION = ("cd", "echo", "printf", "export", "set", "source", ".", "true", "sleep", "pwd", "[")
_INTERPRETERS = ("python", "node", "ruby", "perl", *SHELLS)
_INLINE = ("-c", "-e")
_PLAIN_PATH = re.compile(r"[^$`*?{\n]+")
_NO_SUBCOMMAND = re.compile(r"run|\d+|\+.*")
_ASKS_ONLY = ("--version", "--help", "--collect-only")


class Action(Struct, frozen=True):
    kind: Kind
    program: str
    """The tool's name, or in a shell, the program and perhaps its subcommand."""
    paths: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = ()
    words: tuple[str, ...] = ()
    """A shell command's."""
    passed: bool | None = None
    """Of a test, where that is known."""
    is_own_code: bool = False
    """It runs code that the agent typed in, or wrote to a file."""
    has_unknown_files: bool = False
    """It edits files that a pattern, a variable or a pipe names."""


def leading(actions: Sequence[Action]) -> Action:
    return min(actions, key=lambda one: LEADING.index(one.kind))


def actions_of(call: ToolCall, meanings: Meanings, earlier: Scripts = lambda _: None) -> list[Action]:
    """At least one."""
    kind = meanings.of_tool(call.tool)
    if kind == "other":
        return [Action("other", call.tool)]
    found = _of_shell(call, meanings, earlier) if kind == "shell" else [_of_tool(call, kind)]
    if call.result:
        found = _with_results(found, call.result)
    if call.result and call.result.excuse in ("declined", "cancelled"):
        found = [replace(one, edits=(), passed=None) for one in found]
    return found or [Action("other", call.tool)]


def _of_tool(call: ToolCall, kind: Kind) -> Action:
    arguments, has_failed = parsed(call.arguments), bool(call.result and call.result.error)
    paths = tuple(edits.paths_in(arguments))
    if kind == "edit" and paths and arguments.get("command") == "view":
        return Action("read", call.tool, paths)
    if kind == "edit":
        made = edits.of_tool(call.tool, arguments)
        if call.result and re.match(r"File created|Successfully created", call.result.text):
            made = [replace(one, how="create") if one.how == "write" else one for one in made]
        paths = tuple(one.path for one in made)
        # A support agent may have a tool named `create` or `edit` too.
        return Action("edit" if made else "other", call.tool, paths, () if has_failed else tuple(made))
    return Action("other" if kind == "read" and not paths else kind, call.tool, paths)


def _of_shell(call: ToolCall, meanings: Meanings, earlier: Scripts) -> list[Action]:
    def read(*written: tuple[str, str]) -> tuple[Sequence[Action], Sequence[str]]:
        chars = len(call.arguments) + sum(len(text) for _, text in written)
        reader = _remembered if chars <= MOST_CHARS_REMEMBERED else _of_commands
        return reader(call.arguments, bool(call.result and call.result.error), meanings, written)

    found, paths_run = read()
    written = [(path, text) for path in paths_run if (text := earlier(path)) is not None]
    return list(read(*written)[0] if written else found)


def _of_commands(
    arguments: str, has_failed: bool, meanings: Meanings, written: tuple[tuple[str, str], ...]
) -> tuple[Sequence[Action], Sequence[str]]:
    """The actions, and the files that they run. `written` has the text of those that earlier calls wrote."""

    def scripts(path: str) -> str | None:
        paths_run.append(path)
        return written_whole(found).get(path) or dict(written).get(path)

    found: list[Action] = []
    paths_run: list[str] = []
    given, commands = parsed(arguments), shell.commands_of(arguments)
    start = given.get("workdir") or given.get("directory") if isinstance(given, dict) else None
    folders = {0: start if isinstance(start, str) else ""}
    for place, command in enumerate(commands):
        folder = folders.get(command.subshell, folders[0])
        if command.name == "cd" and command.operands:
            folders[command.subshell] = posixpath.join(folder, command.operands[0])
        piped = commands[place - 1] if command.after == "|" else None
        for action in _of_command(command, piped, meanings, scripts, folder):
            # A redirection writes its file even if the command then fails, and `rm` takes those that it can.
            if has_failed and place == len(commands) - 1 and action.program != ">":
                taken = (replace(one, was_there=False) for one in action.edits if action.program == "rm")
                action = replace(action, edits=tuple(taken))
            found.append(action)
    return found, paths_run


_remembered = lru_cache(CALLS_REMEMBERED)(_of_commands)


def _with_results(actions: list[Action], result: ToolResult) -> list[Action]:
    """Tests pass or fail by the runner's summary, and any program that prints one ran tests."""
    tests = [place for place, one in enumerate(actions) if one.kind == "test"]
    runs = [place for place, one in enumerate(actions) if one.kind in ("run", "other")]
    said = test_results.summary(result.text) if tests or runs else None
    if said is None:
        # A shell's error may be another command's, or mean that the runner is missing.
        return [
            replace(one, passed=False) if one.kind == "test" and result.error and not one.words else one
            for one in actions
        ]
    results: dict[int, bool | None] = dict.fromkeys(tests or runs[-1:], said[0])
    last = len(actions) - 1
    if last in results and (said[0] if result.error else len(results) > 1 and not said[0]):
        # The exit code is at odds with the summary, which may then be an earlier run's.
        results = dict.fromkeys(results)
    return [
        replace(one, kind="test", passed=results[at]) if at in results else one
        for at, one in enumerate(actions)
    ]


def _of_command(
    command: Command, piped: Command | None, meanings: Meanings, scripts: Scripts, folder: str
) -> Iterator[Action]:
    kind, program = _meaning(command, meanings)
    text, words = printed(piped or command), tuple(command.words)
    code = _code(command, scripts, folder)
    named = edits.of_python(code) if code and command.name == "python" else edits_of(command, text)
    if (made := _placed(named, folder)) or is_in_place(command):
        # A script that changes a file that it read is an edit. One that only writes files is likelier a trial.
        is_trial = code and made and all(one.how == "write" for one in made)
        kind = kind if is_trial or kind == "git" else "edit"
    paths = [one.path for one in made] or _known(files_of(command, kind), folder)
    is_filter = piped is not None and kind in ("read", "search", "other")
    only_prints = command.name in _NO_ACTION or (command.name == "cat" and not command.operands)
    if not (is_filter or only_prints):
        is_vague = program == "edit" or (is_in_place(command) and len(made) < max(len(named), 1))
        yield Action(
            kind, program, tuple(paths), made, words, is_own_code=code is not None, has_unknown_files=is_vague
        )
    outputs = [output(path, appends, printed(command)) for path, appends in command.writes]
    if redirected := _placed(outputs, folder):
        yield Action("edit", ">", tuple(one.path for one in redirected), redirected, words)


def _placed(made: Sequence[Edit], folder: str) -> tuple[Edit, ...]:
    placed = []
    for one in made:
        # A deletion keeps its pattern, to be matched against the files that are known.
        if _known([one.path.replace("*", "x") if one.how == "delete" else one.path], folder):
            placed.append(replace(one, path=posixpath.normpath(posixpath.join(folder, one.path))))
    return tuple(placed)


def _meaning(command: Command, meanings: Meanings) -> tuple[Kind, str]:
    """The most particular entry decides: `python manage.py test` is a test, though `python` runs."""
    name, operands = (
        command.name,
        [one for one in command.operands[:3] if not _NO_SUBCOMMAND.fullmatch(one)],
    )
    if any(word in _ASKS_ONLY for word in command.words[1:]) or [name, *operands[:1]] == [
        "str_replace_editor",
        "view",
    ]:
        return "read", name
    names = []
    for path, *rest in filter(
        None, (operands if name in _INTERPRETERS else [], [command.words[0], *operands])
    ):
        base = name if path == command.words[0] else path.rpartition("/")[2]
        # A package's scripts have names such as test:unit.
        names += [
            *(f"{base} {one.partition(':')[0]}" for one in rest[:1]),
            "/".join(path.split("/")[-2:]),
            base,
        ]
    for one in names:
        if kind := meanings.of_program(one):
            return kind, f"git {operands[0]}" if one == "git" and operands else one
    return "run" if command.is_module or command.words[0].startswith("./") else "other", name


def _code(command: Command, scripts: Scripts, folder: str) -> str | None:
    """The agent's own code that a command runs."""
    if command.name not in _INTERPRETERS:
        return next(
            (scripts(path) for path in _known(command.words[:1], folder) if "/" in command.words[0]), None
        )
    if flag := next((one for one in _INLINE if one in command.words[1:-1]), None):
        return command.words[command.words.index(flag) + 1]
    if not command.operands:
        return command.stdin
    return next((scripts(path) for path in _known(command.operands[:1], folder)), None)


def _known(paths: Sequence[str], folder: str) -> list[str]:
    joined = (posixpath.join(folder, path) for path in paths if path)
    return [
        posixpath.normpath(path)
        for path in joined
        if _PLAIN_PATH.fullmatch(path) and path != "-" and not path.startswith("/dev/")
    ]


def written_whole(actions: Sequence[Action]) -> dict[str, str]:
    """The text of each file that they create or replace."""
    whole = (edit for one in actions for edit in one.edits if edit.how in ("create", "write"))
    return {posixpath.normpath(edit.path): "\n".join(edit.added()) for edit in whole}
