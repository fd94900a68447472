"""Reading rubric files. An error names the file, the line and the field."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec.structs import replace

from stepmark_core.errors import RubricError
from stepmark_core.model.criterion import Criterion, Rubric, Targets
from stepmark_core.text import dumps, loads, well_formed
from stepmark_graders.rubrics.checks import CHECKS

MAX_RUBRIC_BYTES = 2**20
SHIPPED = {path.stem: path for path in sorted((Path(__file__).parent / "shipped").glob("*.yaml"))}

Field = tuple[str | int, ...]
"""A path into the file, such as ("criteria", 2, "level")."""

_FIELDS = {
    "rubric": ", ".join(Rubric.__struct_fields__),
    "targets section": ", ".join(Targets.__struct_fields__),
    "criterion": ", ".join(Criterion.__struct_encode_fields__),
}
_HINTS = {"level": "Choose step, outcome or pair.", "view": "Choose full, actions or changes."}


class _Loader(yaml.BaseLoader):
    """The base loader keeps every scalar as text, so `fail: No` is not a boolean."""

    def construct_scalar(self, node: yaml.ScalarNode) -> str:
        """JSON writes an emoji as two escapes, which PyYAML leaves as halves that no encoder takes."""
        return (
            str(super().construct_scalar(node)).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        )


def path_of(name_or_path: str | os.PathLike[str]) -> Path:
    return SHIPPED.get(str(name_or_path)) or Path(name_or_path).expanduser()


def read_rubric(name_or_path: str | os.PathLike[str]) -> bytes:
    """The text of a shipped rubric by name, or of a YAML file."""
    try:
        with path_of(name_or_path).open("rb") as file:
            return file.read(MAX_RUBRIC_BYTES + 1)
    except OSError as error:
        raise RubricError(
            f"Cannot read the rubric {name_or_path}: {error.strerror}. Give a file or one of: {', '.join(SHIPPED)}."
        ) from error


def load_rubric(name_or_path: str | os.PathLike[str]) -> Rubric:
    return parse_rubric(read_rubric(name_or_path), str(path_of(name_or_path)))


def to_yaml(rubric: Rubric) -> str:
    return yaml.safe_dump(
        msgspec.json.decode(msgspec.json.encode(rubric)),
        sort_keys=False,
        allow_unicode=True,
        width=MAX_RUBRIC_BYTES,
    )


def parse_rubric(data: bytes, where: str) -> Rubric:
    if len(data) > MAX_RUBRIC_BYTES:
        raise RubricError(f"{where} is larger than {MAX_RUBRIC_BYTES >> 20} MB, the limit for a rubric.")
    try:
        loader = _Loader(data)
        root = loader.get_single_node()
        if root is None:
            raise RubricError(f"{where} is empty. A rubric needs a name and criteria.")
        document = loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise RubricError(
            f"{where} line {line} is not valid YAML: {error.problem}. "
            "Indent with spaces, and quote text that holds a colon."
        ) from error
    except (yaml.YAMLError, RecursionError) as error:
        raise RubricError(f"{where} is not YAML text in UTF-8. Save it as UTF-8.") from error

    def fail(field: Field, problem: str) -> RubricError:
        name = next((f", `{part}`" for part in reversed(field) if isinstance(part, str)), "")
        return RubricError(f"{where} line {line_of(root, field)}{name}: {problem}")

    for field in _repeated_keys(root, ()):
        raise fail(field, "it is given twice. Keep one.")
    return _checked(document, fail)


def rubric_of(fields: Mapping[str, Any]) -> Rubric:
    """From a dict with the fields of a file."""

    def fail(field: Field, problem: str) -> RubricError:
        return RubricError(f"rubric{''.join(f'[{part!r}]' for part in field)}: {problem}")

    def refuse(value: object) -> Any:
        if isinstance(value, Mapping):
            return dict(value)
        raise RubricError(
            f"A rubric holds only text, numbers, lists and dicts, not a {type(value).__name__}. "
            "Name a check of your own as FILE.py:FUNCTION or MODULE:FUNCTION."
        )

    if len(written := well_formed(dumps(msgspec.to_builtins(fields, enc_hook=refuse)))) > MAX_RUBRIC_BYTES:
        raise RubricError(f"The rubric is larger than {MAX_RUBRIC_BYTES >> 20} MB, the limit for one.")
    return _checked(loads(written), fail)


def _checked(document: Any, fail: Callable[[Field, str], RubricError]) -> Rubric:
    _list_guidance(document)
    try:
        rubric = msgspec.convert(document, Rubric, strict=False, str_keys=True)
    except msgspec.ValidationError as error:
        raise fail(*_explain(str(error))) from error
    for field, problem in _problems(rubric):
        raise fail(field, problem)
    return replace(rubric, criteria=tuple(map(_worded, rubric.criteria)))


def line_of(node: yaml.Node, field: Field) -> int:
    """The line of a field, or of the nearest thing above it that exists."""
    line = node.start_mark.line
    for part in field:
        if isinstance(node, yaml.SequenceNode) and isinstance(part, int):
            node = node.value[part]
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode) and (pairs := [p for p in node.value if p[0].value == part]):
            line, node = pairs[-1][0].start_mark.line, pairs[-1][1]
    return int(line) + 1


def _list_guidance(document: object) -> None:
    """Guidance may be typed as plain text, which is one note."""
    criteria = document.get("criteria") if isinstance(document, dict) else None
    for one in criteria if isinstance(criteria, list) else ():
        if isinstance(one, dict) and isinstance(text := one.get("guidance"), str):
            one["guidance"] = [text] if text.strip() else []


def _repeated_keys(node: yaml.Node, field: Field) -> Iterator[Field]:
    if isinstance(node, yaml.MappingNode) and len(field) <= 3:
        seen = set()
        for key, value in node.value:
            if key.value in seen:
                yield (*field, key.value)
            seen.add(key.value)
            yield from _repeated_keys(value, (*field, key.value))
    elif isinstance(node, yaml.SequenceNode) and field == ("criteria",):
        for index, value in enumerate(node.value):
            yield from _repeated_keys(value, (*field, index))


def _explain(message: str) -> tuple[Field, str]:
    problem, _, path = message.partition(" - at ")
    field: Field = tuple(int(p) if p.isdigit() else p for p in re.findall(r"\w+", path.partition("$")[2]))
    if unknown := re.match(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        kind = "targets section" if "targets" in field else "criterion" if field else "rubric"
        return (*field, unknown[1]), f"a {kind} has no such field. It can have: {_FIELDS[kind]}."
    if missing := re.match(r"Object missing required field `(.*)`", problem):
        return (*field, missing[1]), f"it is missing. {_HINTS.get(missing[1], 'Add it.')}"
    for name, word in (("str", "text"), ("array", "a list"), ("object", "fields"), ("int", "a whole number")):
        problem = problem.replace(f"`{name}`", word)
    return field, f"{problem.replace('enum ', '')}. {_HINTS.get(str(field and field[-1]), '')}".strip()


def _problems(rubric: Rubric) -> Iterator[tuple[Field, str]]:
    if not rubric.name.strip():
        yield ("name",), "it is empty."
    if not rubric.criteria:
        yield ("criteria",), "a rubric needs at least one criterion."
    seen = set()
    for index, criterion in enumerate(rubric.criteria):
        if criterion.id in seen:
            yield (
                ("criteria", index, "id"),
                f"{criterion.id!r} is used twice. Give each criterion its own id.",
            )
        seen.add(criterion.id)
        yield from ((("criteria", index, name), problem) for name, problem in _criterion_problems(criterion))


def _criterion_problems(criterion: Criterion) -> Iterator[tuple[str, str]]:
    if not re.fullmatch(r"\w[\w.-]{0,79}", criterion.id):
        yield "id", "use up to 80 letters, digits, dots, dashes and underscores."
    if criterion.level == "pair" and (criterion.scale or criterion.check or criterion.tools):
        yield "level", "a pair is answered a, b or tie, with no scale, check or tools."
    if criterion.sweep and (criterion.level != "step" or criterion.check or criterion.tools):
        yield "sweep", "only a step criterion with no check and no tools can be swept."
    if criterion.view == "changes" and criterion.level == "step":
        yield "view", "`changes` shows how a run ended, so it cannot judge a step. Use `level: outcome`."
    if criterion.ask and (criterion.level != "outcome" or criterion.check or criterion.scale):
        yield (
            "ask",
            "a question is put to a model about a whole run. Use `level: outcome`, with no check or scale.",
        )
    if criterion.ask and (criterion.passes or criterion.fails):
        yield (
            "ask",
            "a question is found or not found, so it takes no pass or fail. Say it all in `question`.",
        )
    if criterion.reasoning and not (criterion.ask and criterion.view == "full"):
        yield (
            "reasoning",
            "only a question, with `ask: true` and the full view, can see the agent's reasoning.",
        )
    if criterion.compared_tools and criterion.check != "expected_calls":
        yield "compared_tools", "only `check: expected_calls` compares tools."
    if criterion.guidance and criterion.check:
        yield "guidance", "only a model grader reads guidance."
    if criterion.tools and criterion.check:
        yield "tools", "only a model grader can call tools."
    if criterion.check is None and not criterion.question.strip():
        yield "question", "a criterion needs a question, or a `check`."
    if criterion.check is not None and ":" not in criterion.check:
        if criterion.check not in CHECKS:
            yield (
                "check",
                f"there is no check named {criterion.check!r}. Choose FILE.py:FUNCTION or: {', '.join(CHECKS)}.",
            )
        elif criterion.level not in CHECKS[criterion.check].levels:
            yield "level", f"the check {criterion.check} judges a whole transcript. Use `level: outcome`."
    if criterion.scale and (
        len(criterion.scale) < 2 or criterion.passes or criterion.fails or criterion.check in CHECKS
    ):
        yield "scale", "a scale needs two points or more, and takes the place of pass, fail and check."


def _worded(criterion: Criterion) -> Criterion:
    """Reviewers answer a code check's criterion too, so it gets the check's own wording by default."""
    if criterion.check not in CHECKS or criterion.question:
        return criterion
    check = CHECKS[str(criterion.check)]
    return replace(
        criterion,
        question=check.question,
        passes=criterion.passes or check.passes,
        fails=criterion.fails or check.fails,
    )
