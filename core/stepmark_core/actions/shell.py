"""A shell call as the simple commands that it runs. What is inside `$(…)` is left unread."""

import re
import shlex
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from itertools import pairwise

import tree_sitter_bash
from msgspec import Struct
from msgspec.structs import replace
from tree_sitter import Language, Node, Parser

from stepmark_core.actions.meanings import SHELLS, WRAPPERS
from stepmark_core.text import parsed

_OPERATORS = ("&&", "||", "|", "|&")
_SCRIPT_FIELDS = ("command", "cmd", "commands", "keystrokes", "script")
_WRAPPER_ARGUMENT = re.compile(r"-.*|\w+=.*|[\d.]+[smh]?|\{\}", re.DOTALL)
_VALUED = (
    "-C",
    "-c",
    "-W",
    "-X",
    "--prefix",
    "--filter",
    "--extra",
    "--with",
    "--group",
    "--python",
    "--name",
)
"""Options before a subcommand or script that take a value."""
_SWE_AGENT_EDIT = re.compile(r"\s*edit \d+:\d+\s*\n")
"""The lines after it are the new text, and no commands."""


class Command(Struct, dict=True):
    words: list[str]
    """Unquoted, and without the programs that only start it."""
    after: str = ";"
    """The operator that joins it to the command before."""
    writes: list[tuple[str, bool]] = []
    """The files that its output goes to, and whether it is appended."""
    stdin: str | None = None
    is_module: bool = False
    """It was started with `python -m`."""
    subshell: int = 0
    """Tells apart the brackets that it is in, outside which a `cd` has no effect. It is 0 for none."""

    @cached_property
    def name(self) -> str:
        """Without its folder or a version, so that `/usr/bin/python3.11` is `python`."""
        name = self.words[0].rpartition("/")[2]
        return name.rstrip("0123456789.") if name.startswith(("python", "pip")) else name

    @property
    def job(self) -> str:
        """Its name, with git's subcommand."""
        return " ".join(["git", *self.operands[:1]]) if self.name == "git" else self.name

    @cached_property
    def operands(self) -> list[str]:
        pairs = pairwise(self.words)
        return [word for before, word in pairs if not word.startswith("-") and before not in _VALUED]


@lru_cache(maxsize=512)
def commands_of(arguments: str) -> Sequence[Command]:
    """From a call's arguments, as JSON."""
    given = parsed(arguments)
    if isinstance(given, dict):
        field = next((name for name in _SCRIPT_FIELDS if name in given), None)
        given = given.get(field)
        if isinstance(given, list):
            given = "\n".join(map(str, given)) if field == "commands" else shlex.join(map(str, given))
    return commands(given) if isinstance(given, str) else []


def commands(script: str) -> list[Command]:
    """A script that does not parse gives none, since its pieces could be mistaken for commands."""
    if _SWE_AGENT_EDIT.match(script):
        return [Command(["edit"])]
    root = Parser(_bash()).parse(script.encode(errors="replace")).root_node
    found: list[Command] = []
    after, waiting = ";", [] if root.has_error else [(root, 0)]
    while waiting:
        node, subshell = waiting.pop()
        kind, children = node.type, []
        if kind in _OPERATORS:
            after = kind
        elif kind == "command":
            words = [node.child_by_field_name("name"), *node.children_by_field_name("argument")]
            found.append(Command([_text(word) for word in words if word], after, subshell=subshell))
            after, children = ";", node.children_by_field_name("redirect")
        elif kind in ("test_command", "negated_command"):
            found.append(Command(["["], after))
            after = ";"
        elif kind == "file_redirect":
            operator = next((one.type for one in node.children if not one.is_named), "")
            is_output = operator in (">", ">>", "&>", "&>>", ">|")
            if found and is_output and (target := node.child_by_field_name("destination")):
                found[-1].writes.append((_text(target), operator.endswith(">>")))
        elif kind not in ("heredoc_body", "command_substitution", "function_definition"):
            children, subshell = node.children, node.end_byte if kind == "subshell" else subshell
            if kind == "heredoc_redirect" and found:
                found[-1].stdin = "".join(_raw(one) for one in children if one.type == "heredoc_body")
        if children:
            waiting += [(child, subshell) for child in reversed(children)]
    return [inner for one in found for inner in _unwrapped(one)]


def _unwrapped(command: Command) -> list[Command]:
    while command.words:
        name, rest = command.name, command.words[1:]
        if name in SHELLS and rest[1:] and re.fullmatch(r"-\w*c", rest[0]):
            inner = commands(rest[1])
            for first in inner[:1]:
                first.after = command.after
            return inner
        if name == "python" and "-m" in rest[:3] and rest[-1] != "-m":
            command = replace(command, words=rest[rest.index("-m") + 1 :], is_module=True)
        elif [name, *rest[:1]] == ["uv", "pip"]:
            command = replace(command, words=rest)
        elif name in WRAPPERS or " ".join([name, *rest[:1]]) in WRAPPERS:
            own = rest if name in WRAPPERS else rest[1:]
            starts = (
                at for at, (before, word) in enumerate(pairwise(["", *own])) if _is_program(before, word)
            )
            command = replace(command, words=own[next(starts, len(own)) :])
        else:
            return [command]
    return []


def _is_program(before: str, word: str) -> bool:
    return before not in (*_VALUED, "-n", "-p", "-u") and not _WRAPPER_ARGUMENT.fullmatch(word)


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def _text(node: Node) -> str:
    if (kind := node.type) in ("concatenation", "command_name"):
        return "".join(map(_text, node.children))
    if kind == "raw_string":
        return _raw(node)[1:-1]
    if kind == "string":
        return re.sub(r'\\([$`"\\])', r"\1", _raw(node)[1:-1])
    return re.sub(r"\\(.)", r"\1", raw) if "\\" in (raw := _raw(node)) else raw


def _raw(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
