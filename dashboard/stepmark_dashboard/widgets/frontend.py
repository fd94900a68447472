"""The components in `frontend/`, each of which is an ES module."""

import hashlib
from functools import cache
from pathlib import Path

import streamlit as st
from streamlit.components.v2.types import ComponentRenderer

FRONTEND = Path(__file__).parent.parent / "frontend"
_SCRIPTS = b"".join(path.read_bytes() for path in sorted(FRONTEND.glob("*.js")))
MODULES = f"frontend/{hashlib.sha256(_SCRIPTS).hexdigest()[:12]}"
"""Where the server offers the scripts. The address changes with them, so no browser runs a stale copy."""


@cache
def component(name: str, *, styled: bool = True) -> ComponentRenderer:
    """Streamlit runs `js` from a blob, where no relative import resolves, so it only fetches the real module."""
    return st.components.v2.component(
        f"stepmark_{name}",
        js=f'const module = await import(new URL("{MODULES}/{name}.js", location));\nexport default module.default;',
        css="\n".join(path.read_text(encoding="utf-8") for path in sorted(FRONTEND.glob("*.css")))
        if styled
        else None,
    )
