import sys

import pytest
from streamlit.testing.v1 import AppTest

from builders import label_file
from judged import judge, label, numbered

TABS = [
    "Disagreements",
    "Pass rate and gaming",
    "Confidence",
    "Graders side by side",
    "Wording",
    "All criteria",
]


@pytest.fixture(autouse=True)
def main_module(monkeypatch):
    """AppTest leaves its script as `__main__`, which a process spawned by a later test would run."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


def opened(page, **query):
    app = AppTest.from_string(
        "from stepmark_core.store import Store\n"
        "from stepmark_dashboard import navigation\n"
        f"from stepmark_dashboard.pages.{page} import draw\n"
        "others = dict.fromkeys(['transcripts', 'review', 'grade'], print)\n"
        "navigation.run(Store(), {'overview': draw} | others)",
        default_timeout=60,
    )
    app.query_params.update(query)
    assert not app.run().exception
    return app


def metrics(app):
    return {metric.label: metric.value for metric in app.metric}


@pytest.mark.parametrize("by", ["run", "model", "task"])
def test_the_overview_names_model_labels_and_keeps_self_review_out(workspace, by):
    ids = numbered(workspace, 10, score=1)
    judge(workspace, ids, "p" * 8 + "ff")
    judge(workspace, ids, "p" * 10, grader="self-review", mode="self_review")
    label(workspace, ids, "p" * 6 + "ffff", kind="model-labelled")

    app = opened("overview", by=by)

    cards = {"Passed, corrected": "60%", "Passed by the grader": "80%", "Passed, model-labelled": "60%"}
    assert dict(list(metrics(app).items())[:4]) == cards | {"Transcripts": "10"}
    assert app.selectbox("url-grader").options == ["judge"]
    assert app.dataframe[0].value["Corrected"][0].startswith("60%")


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("transcript,verdict,step", ["x,fail,2", "x,pass,2"]),
        ("transcript,verdict", ["x,1", "x,3"]),
        ("a,b,winner", ["x,y,a", "x,y,tie"]),
    ],
)
def test_every_tab_opens_for_steps_scales_and_pairs(workspace, header, rows):
    who = [f"{rows[0]},r1,human", f"{rows[1]},judge,model", f"{rows[0]},other,model"]
    file = label_file(*(f"ok,0.9,{row}" for row in who), header=f"criterion,confidence,{header},rater,kind")
    workspace.import_labels(file, labels_only=True)

    for tab in TABS:
        app = opened("calibration", tab=tab)

        assert metrics(app)["Accuracy"] == "0%" and app.tabs[TABS.index(tab)].children
