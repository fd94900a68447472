"""Blanking out secrets, and the name of the agent's model."""

import re

SECRET = "[secret]"

_TOKEN = re.compile(
    r"""(?:(?<![A-Za-z0-9]) | (?<=\\[nrt]))  # In JSON text, a line break or a tab ends in a letter.
    (?:
    sk-[A-Za-z0-9_-]{20,} | [sr]k_(?:live|test)_[A-Za-z0-9]{16,} | (?:AKIA|ASIA)[A-Z0-9]{16}
    | gh[pousr]_[A-Za-z0-9]{30,} | github_pat_\w{40,} | glpat-[\w-]{20,} | xox[abeprs]-[\w-]{10,}
    | AIza[\w-]{35} | hf_[A-Za-z0-9]{30,} | npm_[A-Za-z0-9]{36} | pypi-[\w-]{50,}
    | eyJ[\w-]{8,2000}\.eyJ[\w-]{8,}\.[\w-]{8,}
    )""",
    re.VERBOSE | re.ASCII,
)
# Only key material is taken, so that a forged opening line cannot hide the text after it.
_PRIVATE_KEY = re.compile(
    r"""(-----BEGIN\ [A-Z ]{0,20}PRIVATE\ KEY-----)
    (?: (?:\s|\\[nrt]){1,20} (?:\d{1,7}(?:[\t→:|]|\\t)\ ?|-)?  # A file is often shown with line numbers, or as a diff.
        [A-Za-z0-9+/=]{16,} )+""",
    re.VERBOSE,
)
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,200}:)[^\s/@]{3,200}(?=@)")
_ENV_PASSWORD = re.compile(r"""((?:PASSWORD|PASSWD|SECRET)=\\?["']?)[A-Za-z0-9][^\s"'\\(]{5,}+(?!\()""")
# A value needs a digit to count, which leaves code such as `token = read_token_from_file` alone.
_ASSIGNED = re.compile(
    r"""((?:(?:api[_-]?key|secret(?:[_-]access)?(?:[_-]?key)?|token|passw(?:or)?d)\\?["']?\ {0,20}[:=]\ {0,20}\\?["']?)
    | (?:\b(?:bearer|basic)|--(?:password|token|api-key))\ )
    (?=[\w+/.~!@#$%^&*-]{0,200}\d) [\w+/.~!@#$%^&*-]{8,}+=*+ (?!\()""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


# Trying the patterns at every character is a quarter of a grading run's work, and looking for these is not.
_TOKEN_STARTS = (
    *("sk-", "k_live", "k_test", "akia", "asia", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_"),
    *("glpat", "xox", "aiza", "hf_", "npm_", "pypi-", "eyj"),
)
_KEY_WORDS = ("key", "secret", "token", "passw", "bearer", "basic")


def mask_secrets(text: str) -> str:
    lowered = text.lower()
    if any(start in lowered for start in _TOKEN_STARTS):
        text = _TOKEN.sub(SECRET, text)
    by_name = (_ASSIGNED, _ENV_PASSWORD) if any(word in lowered for word in _KEY_WORDS) else ()
    for pattern in (_PRIVATE_KEY, _URL_PASSWORD, *by_name):
        text = pattern.sub(rf"\1{SECRET}", text)
    return text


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
