"""Pages run without a browser."""

import sys
from functools import cache

import pytest
from streamlit.components.v2 import manifest_scanner
from streamlit.testing.v1 import AppTest

from stepmark_core.remedies import worded_for_pages

# Every AppTest would read the metadata of every installed package, which takes longer than most pages do.
manifest_scanner.scan_component_manifests = cache(manifest_scanner.scan_component_manifests)


def opened(page, state=None, lags=False, /, **query):
    """A page that `lags` remembers its answers, as it does in the dashboard."""
    app = AppTest.from_string(
        "from stepmark_core.store import Store\n"
        "from stepmark_dashboard.widgets import arrivals, navigation\n"
        f"from stepmark_dashboard.pages.{page} import draw\n"
        "others = dict.fromkeys('transcripts review grade calibration causes compare upload'.split(), print)\n"
        f"store = Store(); store.remembers = {lags}\n"
        "navigation.run(store, {'overview': arrivals.lagging(draw)} | others)",
        default_timeout=60,
    )
    app.query_params.update(query)
    for key, value in (state or {}).items():
        app.session_state[key] = value
    app.session_state["known_name"] = None  # AppTest has no real cookies to read a name from.
    # AppTest leaves its script as `__main__`, which a process spawned by a later test would run.
    with pytest.MonkeyPatch.context() as patch, worded_for_pages():
        patch.setitem(sys.modules, "__main__", sys.modules["__main__"])
        assert not app.run().exception
    return app


def metrics(app):
    return {metric.label: metric.value.replace("\\", "") for metric in app.metric}


def text_of(block):
    return "\n".join(one.value for one in (*block.markdown, *block.caption, *block.warning)).replace("\\", "")


def chart(app, key):
    return next(one.proto.spec for one in app.get("plotly_chart") if one.proto.id.endswith(key))
