"""The frame around every page."""

import streamlit as st

from stepmark_core.errors import StepmarkError
from stepmark_core.store import Store
from stepmark_dashboard.pages import compare, upload
from stepmark_dashboard.pages.calibration import page as calibration
from stepmark_dashboard.pages.causes import page as causes
from stepmark_dashboard.pages.grade import page as grade
from stepmark_dashboard.pages.overview import page as overview
from stepmark_dashboard.pages.review import outbox
from stepmark_dashboard.pages.review import page as review
from stepmark_dashboard.pages.transcripts import page as transcripts
from stepmark_dashboard.widgets import arrivals, navigation, passing
from stepmark_dashboard.widgets.display import plain
from stepmark_dashboard.widgets.frontend import FRONTEND

PAGES = {
    "overview": arrivals.lagging(overview.draw),
    "causes": arrivals.lagging(causes.draw),
    "transcripts": transcripts.draw,
    "review": review.draw,
    "calibration": arrivals.lagging(calibration.draw),
    "compare": compare.draw,
    "grade": grade.draw,
    "upload": upload.draw,
}


# An emoji or a Material icon here would be fetched from another site.
ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32"><rect width="32" height="32" rx="7" fill="#2f5fb3"/>'
    '<path d="M7 17l6 6L25 10" fill="none" stroke="#fff" stroke-width="4" stroke-linecap="round"/></svg>'
)
STYLE = """<style>
.stMainBlockContainer { padding-left: 2rem; padding-right: 2rem; }
[class*="st-key-linked-"] [data-testid="stPageLink-NavLink"] { padding: 0; margin: 0.3rem 0; gap: 0; }
[class*="st-key-linked-"] [data-testid="stPageLink-NavLink"] p { font-size: 0.875rem; }
[class*="st-key-linked-"] { position: relative; }
[class*="st-key-linked-"] * { position: static; }
[class*="st-key-linked-"] a::after { content: ""; position: absolute; inset: 0; }
.stElementContainer:has(.stHtml script), [class*="st-key-hidden-"] { display: none; }
[class*="st-key-csv-"] button { min-height: 1.6rem; }
/* Streamlit hangs a table's toolbar over whatever stands above it. It gets the CSV button's strip below. */
[data-testid="stFullScreenFrame"]:not([data-st-expanded]) .stDataFrame .stElementToolbar {
  top: 100% !important; left: 0; right: auto; padding: 0;
}
.stElementContainer:has(.stDataFrame):not(:has(+ [class*="st-key-csv-"])) { margin-bottom: 1rem; }
.st-key-headline [data-testid="stMetricValue"] { font-size: 3rem; font-weight: 600; line-height: 1.1; }
[data-testid="stLayoutWrapper"]:has(> .st-key-headline-text) { flex: 1 1 26rem; }
</style>"""


def draw(store: Store) -> None:
    store.remembers = True
    st.set_page_config(page_title="stepmark", page_icon=ICON, layout="wide")
    st.logo(ICON)
    st.html(STYLE)
    st.html(f"<script>{(FRONTEND / 'history.js').read_text('utf-8')}</script>", unsafe_allow_javascript=True)
    outbox.receive(store)
    passing.show_warnings()
    try:
        navigation.run(store, PAGES)
    except StepmarkError as error:
        st.error(plain(error))
