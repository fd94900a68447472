"""Filling the templates that every page and file to send is made from."""

import re
from typing import Any

import jinja2

from stepmark_core.masking import mask_secrets
from stepmark_core.text import without_escapes
from stepmark_reports.calibration import disputes, presentation


def fill(template: str, **values: Any) -> bytes:
    """Every value has its secrets masked, and is escaped for the template's own language."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("stepmark_reports"),
        autoescape=template.endswith(".html"),
        finalize=_markdown_text if template.endswith(".md") else _readable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["n"] = "{:,}".format
    return environment.get_template(template).render(show=presentation, disputes=disputes, **values).encode()


def _readable(value: object) -> object:
    """A macro's output is a subclass of str, and is already safe."""
    return mask_secrets(without_escapes(value)) if type(value) is str else value


def _markdown_text(value: object) -> str:
    """Keep a value on one line and free of markup, links, images and mentions."""
    line = " ".join(mask_secrets(without_escapes(str(value))).split())
    return re.sub(r"[\\`*\[\]<>|#&~$@]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/|(?<=www)\.", r"\\\g<0>", line)
