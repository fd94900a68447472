"""The `stepmark` command, as the browser tests start it.

With $WORKSPACE_POINTER, each visit opens the workspace whose path that file holds, so that tests can share a server.
"""

import os
from pathlib import Path

import streamlit as st
from streamlit import net_util

from stepmark.cli import main
from stepmark_dashboard import app


def draw_pointed_at(given, draw=app.draw):
    if "test-workspace" not in st.session_state:
        st.session_state["test-workspace"] = type(given)(Path(pointer).read_text("utf-8"))
    draw(st.session_state["test-workspace"])


if __name__ == "__main__":
    # If anything reached Streamlit's look-up of the external address, the log would show a traceback instead.
    net_util.get_external_ip = net_util.get_internal_ip = lambda: 1 / 0
    if pointer := os.environ.get("WORKSPACE_POINTER"):
        app.draw = draw_pointed_at
    main()
