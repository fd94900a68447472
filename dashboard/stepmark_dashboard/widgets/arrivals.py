"""A page that does not work a large workspace out again for every trace that arrives, and says so."""

from collections.abc import Callable

import streamlit as st

from stepmark_core.store import Store
from stepmark_core.store.engine import remembering
from stepmark_services import deriving


def lagging(draw: Callable[[Store], None]) -> Callable[[Store], None]:
    def page(store: Store) -> None:
        with remembering.lagging(store, derived=deriving.WRITTEN) as since:
            notice = st.empty()
            if since:
                row = notice.container(horizontal=True, vertical_alignment="center")
                said = f"These figures may leave out what has arrived since {since:%H:%M:%S} UTC."
                row.markdown(f":blue-badge[New data] :small[{said}]", width="content")
                row.button("Update", icon=":material/refresh:", on_click=remembering.update, args=(store,))
            draw(store)

    return page
