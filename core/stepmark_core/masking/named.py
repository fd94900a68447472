"""Values that are known to be secrets by their names, in any syntax. Code that only passes a secret along is left."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from stepmark_core.masking.values import (
    BREAK,
    QUOTE,
    Places,
    Span,
    Value,
    is_placeholder,
    looks_random,
    value_at,
    words_of,
)

Kind = Literal["secret", "token", "maybe", "header"]
"""Any value of a `secret` is one. That of a `token` needs a digit, and that of a `maybe` must look random."""

LONGEST_NAME = 80
CUES = frozenset(
    re.findall(
        r"\w+", "pass pw psk secret token key cred auth sig sessid pin _pat otp cvv cvc jwt phrase cookie"
    )
)
_NAME_START = re.compile(r"(?:(?![nrt]\\)[\w.-])+", re.ASCII)
"""Matched backwards. In JSON, a line break or a tab ends in a letter."""
_NAME_REST = re.compile(rf"(?:\w|[.-](?=\w)){{0,{LONGEST_NAME}}}", re.ASCII)

# These are matched against a name's words, lowered and joined by spaces.
_SUFFIX = re.compile(
    r"( (\d+|value|str|string|text|base|b|hex|prod|production|dev|staging|test|live|old|new"
    r"|confirm|confirmation|again|repeat))+$"
)
_NAMES: list[tuple[Kind | None, str]] = [
    (None, r"^(is|has|use|show|require|requires|no|ask|prompt)[ ].*(password|secret) | \bold[ ]?pwd"),
    (None, r"\b(public|pub|primary|foreign|sort|partition|cache|idempotency|object|s[ ]3|host|site)[ ]key"),
    (
        None,
        r"\b(page|next|continuation|cursor|pagination|eos|bos|pad|unk|sep|cls|mask|start|end|stop)[ ]token",
    ),
    ("header", r"authorization"),
    (
        "secret",
        r"""(pass[ ]?(word|phrase|code)|passwd|secret)s? | \b(pwd|pw|psk|pin|otp|totp|cvv|cvc)
        | \b(db|database|user|admin|root|smtp|e?mail|ftp|ssh|mysql|pg|postgres|redis|mongo|ldap|proxy|auth|login
            |store|key|require|master)[ ]?(pass|pwd)
        | (api|access|secret|private|account|client|master|signing|encryption|subscription|licen[cs]e|auth|app
            |consumer|shared|service|functions)[ ]?keys? | secret[ ](key[ ]base|answer) | (seed|recovery)[ ]?phrase
        | (api|access|auth|refresh|bearer|bot|session|security|private|secret|personal|oauth)[ ]?tokens?""",
    ),
    ("token", r"token | \b(pass|credentials?|creds|jwt|password[ ]hash)"),
    (
        "maybe",
        r"\bkeys? | key[ ]data | tokens | \b(auth|cookie|sig|signature|pat|sessid|phpsessid|jsessionid)",
    ),
]
_KINDS = [(kind, re.compile(rf"(?:{pattern})$", re.VERBOSE)) for kind, pattern in _NAMES]
_QUALIFIED = re.compile(r"(^|_)(PASSWORD|PASSWD|SECRET|API_?KEY|TOKEN)(_FOR)?_(?P<whose>[A-Z\d]+)$")
"""A variable such as `API_KEY_OPENAI`, unless its last word makes it a fact about the secret."""
_ABOUT = re.compile(
    r"""(FILE|PATH|DIR|UR[LI]|ENDPOINT|HOST|NAME|ID|ARN|REF|FIELD|PARAM|HEADER|PREFIX|ENV|VAR|TYPE|KIND|MODE|POLICY|FORMAT
    |RE|REGEX|PATTERN|CHAR|LEN|LENGTH|SIZE|COUNT|LIMIT|BUDGET|TTL|TIMEOUT|EXPIRY|LIFETIME|VERSION|PROMPT|HASHER|STORE)S?
    |\w+ED""",
    re.VERBOSE,
)
_NO_PASSWORD = re.compile(r"(^|_)(TO|MUST|SHOULD|FIRST|SECOND|LAST|ONE|ALL|LOW|HIGH|BAND|RENDER|NUM|N)_PASS$")

_CLOSED = rf"(?P<closed>(?:{QUOTE})?\]?\*{{0,2}})"
_GAP = r"(?:[ \t]|\\t){0,40}"
_TYPE = r"(?::[ ]?&?[\w.\[\]]{1,30}(?:[ ]\|[ ]\w+)?[ ](?==))?"
_VALUE = rf"(?:{QUOTE})?(?i:value|text|default)(?:{QUOTE})?[ ]?[:=][ ]?"
_SEPARATORS = {
    "assigned": rf"{_CLOSED}{_TYPE}{_GAP}(?::=|=>|\?=|=(?!=)|:(?![:/]))(?:\*\*(?=[ ]))?{_GAP}",
    "element": r"(?:[ ][^<>\n]{0,100})?>(?:<!\[CDATA\[)?(?=[^<>\n]{1,4000}(?:\]\]>)?</)",
    "paired": rf"""(?:{QUOTE})?,?(?:[\s{{]|{BREAK}){{1,40}}{_VALUE}""",
    "argument": rf"(?:{QUOTE},[ ]?|\()(?={QUOTE})",
    "said": r"(?:[ ](?:for|of)[ ][\w@. -]{1,40}?)?[ ](?:is|was|to|as):?[ ]",
    "spaced": r"(?:[ \t|]|\\{1,4}t){1,20}",
    # A diagnosis names an argument once, and then gives two values.
    "expected": r"[ ]was[ ].{0,130}?,[ ]and[ ]the[ ]reference[ ]expects[ ]",
}
_COMPILED = {how: re.compile(pattern) for how, pattern in _SEPARATORS.items()}
_TAKES_A_VALUE = re.compile(
    r"(?i:(?:setenv|getenv|putenv|environ\.\w+|setproperty|define|fill|type|set|put|header)\w*)\([^(),]{0,40}\Z"
)
_SCHEME = re.compile(
    rf"(?:{QUOTE})?(?i:bearer|basic|token|api-?key|key|bot|oauth|ssws|negotiate|ntlm|splunk|dpop)[ ]+"
)
_NEXT_ITEM = re.compile(rf"[\[,](?:\s|{BREAK}){{0,40}}(?={QUOTE})")
_BLOCK = re.compile(rf"[|>][-+]?{BREAK}[ ]+")
_LINE_END = re.compile(rf"[ \t]*(?:$|{BREAK}|{QUOTE}(?:[,}}\]]|$)|[ ]#)")
_MORE_WORDS = re.compile(rf"(?:[ ][a-z0-9]+){{1,7}}(?=$|{BREAK}|\"[,}}])")
_REST_OF_A_SETTING = re.compile(r"""(?:[ ][^\s;="'\\]+){1,7}(?=;)""")
_NO_VARIABLE = re.compile(r"\$(?!.*(?i:pass|pw|secret|token|key))([a-z]{7,}|[A-Z]+\d+)")
"""In JSON, this is likelier a password that opens with `$`."""
_PROSE = re.compile(r"the|an?|to|of|for|is|if|or|and|in|not|be|your|this|must|from|options?|flag|argument")
_KEYWORD = re.compile(
    r"""none|null|nil|true|false|undefined|yes|no|str|string|bytes|int|integer|number|bool|boolean|any|text|object|required
    |optional|await|new|lambda|not|self|this|value|empty|missing|set|unset|pass|return|raise|if|else|(var)?char""",
    re.IGNORECASE | re.VERBOSE,
)
_AFTER_A_STRING = re.compile(r"[\s),;\]}+%.]")
_STATE = re.compile(r"\w+(ed|ing|ly)|(in)?(correct|valid|secure)|strong|different|always|somewhere|something")
_PLAIN = re.compile(r"[A-Za-z_]+([-/][A-Za-z]+)*[?!]?|[a-z_]+\d")
_CALL = re.compile(r"[-*&!@]{0,2}[A-Za-z_][\w.:?!>-]*[(\[<]|[(\[{]")
_DOTTED = re.compile(r"[A-Za-z_]\w*(\??\.[A-Za-z_]\w*)+!?")
_PATH = re.compile(
    r"(~|\.{0,2})/[a-z0-9_./-]*|[A-Za-z]:\\.*|\w+://[^@]*|[\w./-]+\.(pem|key|json|txt|ya?ml|py)"
)


def find(text: str, places: Places) -> Iterator[Span]:
    at = 0
    for cue in sorted(start for word, starts in places.items() if word in CUES for start in starts):
        if cue < at or not (rest := _NAME_REST.match(text, cue)):
            continue
        start = _NAME_START.match(text[max(cue - LONGEST_NAME, 0) : cue][::-1])
        name, at = text[cue - (start.end() if start else 0) : rest.end()], rest.end()
        if kind := kind_of(name):
            spans = list(_values(text, at, name, kind))
            yield from spans
            at = max([at, *(end for _, end in spans)])


@lru_cache(maxsize=4096)
def kind_of(name: str) -> Kind | None:
    words = _SUFFIX.sub("", " ".join(words_of(name)))
    kind = next((kind for kind, pattern in _KINDS if pattern.search(words)), None)
    if kind is None and (qualified := _QUALIFIED.search(name)) and not _ABOUT.fullmatch(qualified["whose"]):
        return "token"
    if name.isupper() and "_" in name and re.search(r"[ ](pass|token)$", words) and kind:
        return None if _NO_PASSWORD.search(name) else "secret"
    return kind


def _values(text: str, at: int, name: str, kind: Kind) -> Iterator[Span]:
    before = text[max(at - len(name) - 60, 0) : at - len(name)]
    if name.lower() == "pass" and "user" in before.lower():
        kind = "secret"
    for how, separator in _COMPILED.items():
        if not (found := separator.match(text, at)):
            continue
        start, is_flag = found.end(), name.startswith("-")
        if how == "argument" and not (
            is_flag
            or (re.search(r"(^|\.)(set|with)", name) if found[0] == "(" else _TAKES_A_VALUE.search(before))
        ):
            continue
        if how in ("said", "spaced") and (name.lower() == "pass" or kind == "header"):
            continue
        if kind == "header" and (scheme := _SCHEME.match(text, start)):
            if (value := value_at(text, scheme.end())) and _follows_scheme(value.text):
                yield value.span
            continue
        if how == "element":
            inside = re.split(r"\]\]>|<", text[start : start + 4000], maxsplit=1)[0]
            if before.endswith(("<", ":")) and _is_literal(inside, name, kind):
                yield start, start + len(inside)
            continue
        if block := _BLOCK.match(text, start):
            start = block.end()
        is_listed = False
        while (item := _NEXT_ITEM.match(text, start)) and (value := value_at(text, item.end())):
            if (item[0][0] == ",") != is_listed or how not in ("assigned", "said", "expected"):
                break
            if _is_literal(value.text, name, kind):
                yield value.span
            start, is_listed = value.after, True
        if is_listed or not (value := value_at(text, start)):
            continue
        if value.is_quoted:
            # In `input("Password: ")`, the quote after the name closes a string.
            is_closing = not found.groupdict().get("closed") and _AFTER_A_STRING.match(value.text)
            is_term = how in ("said", "spaced") and text[start] == "`" and not _has_digit(value.text)
            is_other = (is_closing or is_term) and not looks_random(value.text, 12)
            is_data = kind == "secret" and found[0].lstrip("\\").startswith('":')
            if not is_other and (
                _is_literal(value.text, name, kind) or (is_data and _NO_VARIABLE.fullmatch(value.text))
            ):
                yield value.span
        elif _is_literal(value.text, name, "secret" if _is_key_variable(name) and found[0] == "=" else kind):
            yield from _bare(text, value, name, before, "flag" if is_flag else how, found[0])


def _is_literal(value: str, name: str, kind: Kind) -> bool:
    """Whether this would be a secret if it were in quotes."""
    words, own = words_of(value), words_of(name)
    is_label = re.fullmatch(r"[A-Za-z _-]+[.:]?[ ]?", value) and (
        set(words) <= set(own)
        or (own[-1] in words and " " in value and not (value.islower() and value[-1].isalpha()))
    )
    if is_placeholder(value) or _PATH.fullmatch(value) or is_label or (own == ["pwd"] and value[0] == "/"):
        return False
    if kind == "secret":
        # It may be the name of the variable that holds one.
        return not (
            re.fullmatch(r"[A-Z]+(_[A-Z]+)+", value) and {"key", "token", "password", "secret"} & {*words}
        )
    if kind != "maybe" or _is_key_variable(name):
        is_word = re.fullmatch(r"[a-z]*[_.:/-][a-z_.:/-]*\d?|[A-Za-z]{,11}\d?|[A-Z_]+\d?|[\d.:-]{,11}", value)
        if len(value) >= 8 and not (is_word or re.search(r"[ (\[{]", value)):
            return True
    return looks_random(value, 16 if kind == "maybe" else 12)


def _is_key_variable(name: str) -> bool:
    return name.isupper() and (name.endswith("_KEY") or bool(_QUALIFIED.search(name)))


def _bare(text: str, value: Value, name: str, before: str, how: str, separator: str) -> Iterator[Span]:
    """Without quotes, a value may as well be a variable, a type or the next word of a sentence."""
    word, is_in_call = value.text, text.startswith((",", ")"), value.after)
    is_setting = separator == "=" and (name.isupper() or before.endswith((";", "&", "?")) or how == "flag")
    if separator == "=" and before.endswith(";") and (rest := _REST_OF_A_SETTING.match(text, value.after)):
        yield value.span[0], rest.end()
    elif looks_random(word, 12):
        yield value.span
    elif _is_code(word, separator, is_setting=is_setting or how == "flag", is_in_call=is_in_call):
        return
    elif how in ("said", "spaced") and not before.endswith(("ENV ", "set ", "setx ", "setenv ")):
        is_told = how == "said" and before.lower().endswith("my ") and not _STATE.fullmatch(word)
        if len(word) > 5 and (is_told or re.search(r"[A-Za-z]\S*[\d@#$]|\d\S*[A-Za-z]", word)):
            yield value.span
    elif not _PLAIN.fullmatch(word) or (is_setting and not is_in_call):
        yield value.span
    elif how == "flag":
        following = text[value.after : value.after + 12].split()[:1]
        if not (word.isupper() or any(map(_PROSE.fullmatch, [word, *following]))):
            yield value.span
    elif not (is_in_call or re.match(r"(self|this|cls)\.", name)):
        more = _MORE_WORDS.match(text, value.after)
        if _LINE_END.match(text, value.after) or separator == "=" or "-" in name:
            yield value.span
        elif (
            more
            and ":" in separator
            and word.islower()
            and not any(map(_PROSE.fullmatch, [word, *more[0].split()]))
        ):
            yield value.span[0], more.end()


def _is_code(word: str, separator: str, *, is_setting: bool, is_in_call: bool) -> bool:
    """`is_setting` says that it stands in a variable of the shell, a connection string or a flag."""
    if _KEYWORD.fullmatch(word) or re.fullmatch(r"\d\d?|[-=>][\w-]*", word):
        return True
    if _CALL.match(word):
        return not is_setting or word.endswith(("(", "[", ")", "]"))
    words = words_of(word)
    is_named_like_one = any(map(kind_of, words))
    if _DOTTED.fullmatch(word):
        return (
            is_in_call or is_named_like_one or (not is_setting and ("= " in separator or not word.islower()))
        )
    is_variable = is_named_like_one and bool(re.fullmatch(r"[A-Za-z_]+", word))
    return is_variable and not is_setting and (len(words) > 1 or "=" in separator)


def _follows_scheme(value: str) -> bool:
    return not is_placeholder(value) and not re.fullmatch(
        r"[A-Z_]+|(?i:token|key|header|auth\w*)|[{<].*", value
    )


def _has_digit(value: str) -> bool:
    return any(map(str.isdigit, value))
