"""Streamlit reads most strings as Markdown, and Plotly as HTML. Users' text goes through these first."""

import html
import re


def plain(value: object) -> str:
    """Text that Markdown shows as it is. A code span is the one place where no link or image can form."""
    text = " ".join(str(value).split())
    if re.search(r"://|www\.|\w@\w|:[\w/+-]+:", text):
        fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
        return f"{fence} {text} {fence}"
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)


def chart_text(text: str) -> str:
    """Plotly reads a subset of HTML, and TeX between dollar signs."""
    return html.escape(text, quote=False).replace("$", "&#36;")
