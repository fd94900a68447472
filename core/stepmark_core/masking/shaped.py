"""Secrets that are known by their own shape, or by their place in a URL, a header or a command."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from stepmark_core.masking.values import QUOTE, WORD_START, Places, Span, is_placeholder, literal_at, value_at

T = TypeVar("T")

# Each vendor's prefixes, and what follows them.
_TOKENS = {
    "sk-": r"(?=[\w-]{0,200}[A-Z\d]|[a-z]{20})[\w-]{20,}",
    "sk_live_ sk_test_ rk_live_ rk_test_ whsec_": r"[A-Za-z0-9+/]{16,}",
    "AKIA ASIA": r"[A-Z0-9]{16}",
    "ghp_ gho_ ghu_ ghs_ ghr_ hf_ npm_ gsk_ r8_ sk_ xai- pplx- csk- esecret_ sbp_ ntn_ secret_ lin_api_ shpat_ shpss_ "
    "shpca_ dop_v1_ doo_v1_ pul- rubygems_ napi_ fw_ jina_ e2b_ nfp_ vcp_ rnd_": r"[A-Za-z0-9]{30,}",
    "github_pat_ glpat- glrt- gldt- glptt- glsa_ glc_ dckr_pat_ lsv2_pt_ lsv2_sk_ pcsk_ tvly- nvapi- tgp_v1_ "
    "sntrys_ sntryu_ figd_ GOCSPX- PMAK- NRAK- ATATT sq0atp- sq0csp- xkeysib- tskey- wandb_v1_ hvs. hvb. dp.pt. dp.st. "
    "sb_secret_ AGE-SECRET-KEY-": r"(?=[\w=-]{0,200}[A-Z\d]|[a-z]{20})[\w=-]{20,}",
    "xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xoxc- xapp-": r"[\w-]{10,}",
    "ya29. 1//0": r"[\w.-]{20,}",
    "AIza": r"[\w-]{35}",
    "pypi-": r"[\w-]{50,}",
    "AQ.Ab sl.u. sl.B": r"[\w-]{40,}",
    "pat-na1- pat-eu1-": r"[0-9a-f-]{36}",
    "dapi SK fc-": r"[0-9a-f]{32}",
    "SG.": r"[\w-]{16,32}\.[\w-]{16,}",
    "ABSK bedrock-api-key-": r"[A-Za-z0-9+/=]{60,}",
    "eyJ": r"[\w-]{8,2000}\.eyJ[\w-]{8,}\.[\w-]{8,}",
}
_WORD_START = re.compile(WORD_START)

# A file is often shown with line numbers, as a diff, or as strings in a program.
_NEXT_LINE = r"""(?:[\s"',]|\\{1,4}[nrt"]){1,40}+(?:\d{1,7}(?:[\t→:|]|\\{1,4}t)\s{0,20}+|[-+#>]\s{0,20}+)*?"""
_KEY_LINE = r"(?:[A-Za-z0-9+/=]|\\/)"
_PART = r"""[^\s"'\\]"""
_NEXT_WORD = r"""(?:[ ]{1,4}|\\{0,3}["'],[ ]?\\{0,3}["'])"""
"""In a command line, or in a list of arguments."""


def _flag(programs: str, flag: str) -> str:
    """A program, and further on in the same command one of its flags."""
    program = rf"{WORD_START}(?:{programs})\b"
    return rf"{program}(?:(?!\\n|[ ][|;&]|{program})[^\n]|(?<=\\)\n|(?<=\\)\\n){{0,600}}?[\s\"'](?:{flag})"


# Each pattern is tried only on text that holds one of its cues. Its groups are secrets.
_PATTERNS = {
    # Only key material is taken, so that a forged opening line cannot hide the text after it.
    "private key": rf"""-----BEGIN[ ][A-Z0-9 ]{{0,20}}PRIVATE[ ]KEY(?:[ ]BLOCK)?-----
        (?:{_NEXT_LINE}(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]{{0,100}})*
        (?:{_NEXT_LINE}){{0,2}}?({_KEY_LINE}{{16,}}+(?:{_NEXT_LINE}{_KEY_LINE}{{16,}}+)*+
        (?:(?:{_NEXT_LINE}{_KEY_LINE}{{1,15}}+){{1,2}}(?={_NEXT_LINE}-----END))?)""",
    "private-lines": rf"Private-Lines:[ ]\d+((?:{_NEXT_LINE}{_KEY_LINE}{{16,}}+)+)",
    "://": r"""://[^\s:/"']{0,200}:(?!\d*/)([^\s/"'\\<>]{1,200}|[\w+/=]{16,200})@(?=[\w\[$\{])""",
    "@": r"://(?=[\w-]{0,200}\d)([\w-]{24,200})@",
    "chpasswd": rf"""\w:({_PART}{{1,100}})[\\"']{{0,8}}[ ]?\|[ ]?(?:sudo[ ])?chpasswd""",
    "@tcp(,jdbc:oracle": rf"""(?:\w:|jdbc:oracle:\w+:\w+/)({_PART}{{1,100}}?)@(?:tcp\(|//|[\w.-]+:\d+[:/])""",
    "hooks": r"(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks)/([\w/-]{20,})",
    ":aa": r"(?<!\d)\d{8,10}:(AA[\w-]{33})",
    "bearer ,basic ": rf"""{WORD_START}(?i:bearer|basic)[ ]
        (?=[\w+/.~-]{{0,200}}?(?:[A-Za-z]\d|\d[A-Za-z]|=))([\w+/.~-]{{8,}}+=*+)(?![\w("'{{])""",
    # A line of .pgpass.
    ":5432:,:*:": rf"[\w*]:(?:5432|\*):[\w*-]{{1,64}}:[\w*.@-]{{1,64}}:({_PART}+)",
    "machine ": rf"machine\s\S{{1,200}}(?:\s|\\n)+login\s\S{{1,200}}(?:\s|\\n)+password[ ]+({_PART}+)",
}
# What follows each of these is a secret.
_LEADS = {
    "mysql,mariadb": _flag(r"mysql\w*|mariadb[\w-]*", r"-p(?![\s,]|\\?[\"'][,\]}]|\\n)"),
    "sshpass": rf"sshpass{_NEXT_WORD}-p{_NEXT_WORD}?",
    " login,mongo,twine,cqlsh,rabbitmqadmin": _flag(
        r"(?:docker|podman|az|oc|cf|registry)[ ]login|mongo(?:sh|dump|restore)?|twine|cqlsh|rabbitmqadmin",
        f"-p{_NEXT_WORD}",
    ),
    "7z,rar ": _flag("7za?|rar|unrar", r"-p(?![\s,])"),
    "smbclient,lftp": _flag("smbclient|lftp", r"-[uU][ ][\w.@/\\-]+[%,]"),
    "sqlplus": r"sqlplus[ ](?:-\w+[ ])*\w+/",
    "openssl": _flag("openssl[ ](?:enc|aes)", f"-k{_NEXT_WORD}"),
    "secret set": _flag("gh[ ]secret[ ]set", f"(?:-b|--body)(?:=|{_NEXT_WORD})"),
    "redis-cli": _flag("redis-cli", f"-a{_NEXT_WORD}"),
    "sqlcmd,zip,mosquitto": _flag("sqlcmd|zip|unzip|mosquitto_[ps]ub", f"-P{_NEXT_WORD}"),
    "ldap": _flag(r"ldap(?:search|add|modify|delete|whoami)", f"-w{_NEXT_WORD}"),
    "htpasswd": rf"htpasswd[ ]-\w*b\w*[ ]{_PART}+[ ]{_PART}+[ ]",
    "securestring": rf"ConvertTo-SecureString[ ](?:-String[ ])?(?={QUOTE})",
    "auth,login(": rf"(?:[aA]uth[ ]?=?[ ]?|login)\([^(),\n]{{1,100}},[ ]?(?={QUOTE})",
    " pass:": r"-pass\w*[ ]pass:",
    "identified ": rf"(?i:identified[ ](?:with[ ]\w+[ ])?by)[ ](?={QUOTE})",
    "--password-stdin,sudo -s": r"""(?:echo|printf)[ ](?:-n[ ])?
        (?=[^|\n]{1,300}\|[^|\n]{0,200}(?:--password-stdin|sudo[ ]-S))""",
}
_USER = re.compile(
    _flag("curl|https?(?=[ ])", rf"(?:-[a-zA-Z]{{0,4}}[uU]|-a|--user|--proxy-user)(?:=|{_NEXT_WORD})?")
)
_COOKIES = re.compile(
    rf"""(?i:cookies?)(?:{QUOTE})?\]?[ ]?[:= ][ ]?(?:{QUOTE})?(?=[\w.-]+=)|{_flag("curl", f"-b[ ](?:{QUOTE})?")}"""
)
_COOKIE = re.compile(r"""(?:;[ ]?)?([\w.-]+)=(?:\\?"(?=[^\s;"]+"))?([^\s;"'\\]*)(?:\\?"(?=;))?""")
_COOKIE_JAR = re.compile(rf"(?i:cookies?)(?:{QUOTE})?[ ]?[:=][ ]?(\{{[^{{}}]{{1,8000}}|\[[^\[\]]{{1,8000}})")
_IN_A_JAR = re.compile(rf"([\w.-]{{1,80}})(?:{QUOTE})?:[ ]?(?={QUOTE})")
_NO_COOKIE = {
    "name",
    "url",
    "type",
    "description",
    "expires",
    "domain",
    "path",
    "samesite",
    "max-age",
    "priority",
}
_SHORTEST_COOKIE = 6


def find(text: str, places: Places) -> Iterator[Span]:
    for cue, starts in places.items():
        for prefix, rest in _TOKENS_BY_CUE.get(cue, ()):
            yield from _tokens(prefix, rest, text, starts)
    for rule in {rule for cue in places for rule in _RULES_BY_CUE.get(cue, ())}:
        yield from rule(text)


def _tokens(prefix: str, rest: re.Pattern[str], text: str, starts: list[int]) -> Iterator[Span]:
    done = 0
    for start in starts:
        opens = start >= done and text.startswith(prefix, start) and _WORD_START.match(text, start)
        if opens and (found := rest.match(text, start + len(prefix))):
            yield start, (done := found.end())


def _groups(pattern: re.Pattern[str], text: str) -> Iterator[Span]:
    return (found.span(1) for found in pattern.finditer(text) if not is_placeholder(found[1]))


def _after_leads(pattern: re.Pattern[str], text: str) -> Iterator[Span]:
    for lead in pattern.finditer(text):
        yield from literal_at(text, lead.end())


def _passwords_of_users(text: str) -> Iterator[Span]:
    """`-u name:password`, or `-u key:` where the key is the name."""
    for lead in _USER.finditer(text):
        if value := value_at(text, lead.end()):
            (start, end), (name, colon, password) = value.span, value.text.partition(":")
            if not (is_placeholder(password) or password.startswith("//")):
                yield start + len(name) + 1, end
            elif not password and (colon or text.startswith(":", end)) and not is_placeholder(name):
                yield start, start + len(name)


def _cookies(text: str) -> Iterator[Span]:
    for lead in _COOKIES.finditer(text):
        at = lead.end()
        while cookie := _COOKIE.match(text, at):
            name, value, at = cookie[1], cookie[2], cookie.end()
            if (
                name.lower() not in _NO_COOKIE
                and len(value) >= _SHORTEST_COOKIE
                and not is_placeholder(value)
            ):
                yield cookie.span(2)
    for jar in _COOKIE_JAR.finditer(text):
        for entry in _IN_A_JAR.finditer(text, *jar.span(1)):
            if entry[1].lower() not in _NO_COOKIE:
                spans = literal_at(text, entry.end())
                yield from ((start, end) for start, end in spans if end - start >= _SHORTEST_COOKIE)


def _by_cue(entries: Iterable[tuple[str, T]]) -> dict[str, list[T]]:
    found: dict[str, list[T]] = {}
    for cues, entry in entries:
        for cue in cues.lower().split(","):
            found.setdefault(cue, []).append(entry)
    return found


_TOKENS_BY_CUE = _by_cue(
    (prefix, (prefix, re.compile(rest, re.ASCII)))
    for prefixes, rest in _TOKENS.items()
    for prefix in prefixes.split()
)
_RULES: list[tuple[str, Callable[[str], Iterator[Span]]]] = [
    *((cues, partial(_groups, re.compile(pattern, re.VERBOSE))) for cues, pattern in _PATTERNS.items()),
    *((cues, partial(_after_leads, re.compile(pattern, re.VERBOSE))) for cues, pattern in _LEADS.items()),
    ("curl, -a ", _passwords_of_users),
    ("cookie,curl", _cookies),
]
_RULES_BY_CUE = _by_cue(_RULES)
CUES = frozenset([*_TOKENS_BY_CUE, *_RULES_BY_CUE])
