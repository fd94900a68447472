"""Blanking out secrets, and the name of the agent's model."""

import re
from collections.abc import Collection
from typing import Any

import ahocorasick

from stepmark_core.masking import named, shaped
from stepmark_core.masking.values import SECRET as SECRET
from stepmark_core.masking.values import Places, Span
from stepmark_core.model.transcript import Transcript
from stepmark_core.text import dumps, parsed

SHORTEST_KNOWN = 4
_UNMISTAKABLE = re.compile(r"(?![^A-Z]*[_=][^A-Z]*$)(?=.*[A-Za-z])(?=.*[\d!@#$%^&*])\S{8,200}")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
_NAME_END = re.compile(r'(\\*"):\s?\Z')

# One pass over a text for all the cues is ten times as quick as one for each.
_CUES = ahocorasick.Automaton()
for _cue in shaped.CUES | named.CUES:
    _CUES.add_word(_cue, _cue)
_CUES.make_automaton()


def mask_secrets(text: str, known: Collection[str] = ()) -> str:
    """`known` are values that were found to be secrets elsewhere, and that this text may hold without their names."""
    for value in sorted(known, key=len, reverse=True):
        if len(value) >= SHORTEST_KNOWN and value in text:
            text = re.sub(rf"(?<![^\W_]|\[){re.escape(value)}(?![^\W_])", SECRET, text)
    parts: list[str] = []
    done = 0
    for start, end in secret_spans(text):
        # A number in JSON becomes a string, quoted as its name is, so that the JSON and any around it still parse.
        name = _NUMBER.fullmatch(text, start, end) and _NAME_END.search(text, max(start - 10, 0), start)
        parts += text[done:start], f"{name[1]}{SECRET}{name[1]}" if name else SECRET
        done = end
    return "".join([*parts, text[done:]])


def mask_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """With each value masked while its name, and its neighbours, still say what it is."""
    masked = parsed(mask_secrets(dumps(fields)))
    return (
        masked
        if isinstance(masked, dict) and masked.keys() == fields.keys()
        else dict.fromkeys(fields, SECRET)
    )


def mask_json(value: Any, known: Collection[str] = ()) -> Any:
    """With every text in it masked."""
    if isinstance(value, dict):
        return {name: mask_json(one, known) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return [mask_json(one, known) for one in value]
    return mask_secrets(value, known) if isinstance(value, str) else value


def secrets_of(transcript: Transcript, *, whole: bool = False) -> set[str]:
    """What to pass as `known` for a text about this transcript. A model's note may repeat a secret with no name.

    With `whole`, also those that are named only where no grader looks, such as in the metadata.
    """
    texts = [transcript.task, transcript.reference]
    texts += [dumps(transcript.metadata), transcript.verifier_output] if whole else []
    for step in transcript.steps:
        texts += [step.reasoning, *step.raw] if whole else []
        texts += [step.text, *(call.arguments for call in step.calls)]
        texts += [call.result.text for call in step.calls if call.result]
    found = {text[start:end] for text in texts if text for start, end in secret_spans(text)}
    found |= {parsed(f'"{value}"') for value in found if "\\" in value}
    # A password that is "password" must not blank out that word.
    return {value for value in found if value.lower() not in ("password", "secret", "token")}


def unmistakable(secrets: Collection[str]) -> set[str]:
    """Those that can be hidden throughout a transcript. One such as `postgres` is an ordinary word as well.

    One such as `report_2025` may have been masked by mistake.
    """
    return set(filter(_UNMISTAKABLE.fullmatch, secrets))


def secret_spans(text: str) -> list[Span]:
    """In order, and apart."""
    if not (places := _places(text)):
        return []
    spans: list[Span] = []
    for start, end in sorted([*shaped.find(text, places), *named.find(text, places)]):
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def _places(text: str) -> Places:
    # Lowering some letters outside ASCII would change the text's length.
    lowered = (text if text.isascii() else text.encode("ascii", "replace").decode()).lower()
    places: Places = {}
    for last, cue in _CUES.iter(lowered):
        places.setdefault(cue, []).append(last + 1 - len(cue))
    return places


def model_names(models: set[str]) -> re.Pattern[str] | None:
    """Matches each name with or without its provider and date, and with spaces or dots for its dashes."""
    bare = {model.rpartition("/")[2] for model in models}
    undated = {re.sub(r"[-@](\d{8}|\d{4}-\d\d-\d\d|latest)$", "", name) for name in bare}
    # A name such as "agent" is an ordinary word, and gives nothing away.
    names = sorted(
        (n for n in models | bare | undated if re.search(r"[\d-]", n) and len(n) > 1),
        key=lambda n: (-len(n), n),
    )
    spelled = ("[-. ]".join(map(re.escape, re.split("[-. ]", name))) for name in names)
    return re.compile(rf"(?<![\w-])(?:{'|'.join(spelled)})(?![\w-])", re.IGNORECASE) if names else None
