import re
import sys
from types import SimpleNamespace

import pytest
from streamlit.testing.v1 import AppTest

from builders import label_file
from judged import judge, label, numbered, store_of, word
from stepmark_calibration.labels.reference import is_dev
from stepmark_services.audits import draw_audit


@pytest.fixture(autouse=True)
def main_module(monkeypatch):
    """AppTest leaves its script as `__main__`, which a process spawned by a later test would run."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


def opened(page, **query):
    app = AppTest.from_string(
        "from stepmark_core.store import Store\n"
        "from stepmark_dashboard.widgets import navigation\n"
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

    app = opened("overview.page", by=by)

    cards = {"Passed, corrected": "60%", "Passed by the grader": "80%", "Passed, model-labelled": "60%"}
    assert dict(list(metrics(app).items())[:4]) == cards | {"Transcripts": "10"}
    assert app.selectbox("url-grader").options == ["judge"]
    assert app.dataframe[0].value["Corrected"][0].startswith("60%")


def tab(name):
    """A tab of the Calibration page: its cards, its tables' cells without their intervals, and its text."""
    app = opened("calibration", tab=name, grader="judge")
    (shown,) = (one for one in app.tabs if one.label == name)
    return SimpleNamespace(
        accuracy=metrics(app)["Accuracy"],
        cards=metrics(shown),
        rows=[
            {column: re.sub(r" \(.*?\)", "", cell).replace("\xa0", " ") for column, cell in row.items()}
            for table in shown.dataframe
            for row in table.value.to_dict("records")
        ],
        lists=[one.value.split("\n") for one in shown.text],
        text="\n".join(one.value for one in (*shown.markdown, *shown.caption)).replace("\\", ""),
    )


def columns(shown, *names):
    return [[row[name] for name in names] for row in shown.rows]


def test_each_calibration_tab_shows_its_figures(workspace):
    ids = numbered(workspace, 20, score=1)
    old = word(workspace, "Is it good?")
    judge(workspace, ids, "f" * 20, criterion_version=old)
    new = {"criterion_version": word(workspace, "Was the order refunded?")}
    truth = "p" * 12 + "f" * 8
    label(workspace, ids, truth, audit=draw_audit(store_of(workspace), 20), **new)
    # One false alarm among the twelve passes, and four of the eight failures missed.
    judge(workspace, ids[:12], "f" + "p" * 11, confidence=0.95, **new)
    judge(workspace, ids[12:], "pppp" + "ffff", confidence=0.65, **new)
    judge(workspace, ids, "p" * 20, grader="lenient", **new)

    shown = tab("Disagreements")
    assert shown.accuracy == "75%"
    assert columns(shown, "Label", "Grader: pass", "Grader: fail") == [
        ["pass", "11", "1"],
        ["fail", "4", "4"],
    ]
    assert sorted(re.findall(r"(Missed failure|False alarm): (\d+)", shown.text)) == [
        ("False alarm", "0"),
        *(("Missed failure", str(n)) for n in range(12, 16)),
    ]

    shown = tab("Pass rate and gaming")
    assert shown.cards == {"Raw pass rate": "75%", "Corrected pass rate": "60%"}
    assert columns(shown, "Run", "Grader passed, but score failed", "Grader passed, but label failed") == [
        ["run", "0%, n = 15", "27%, n = 15"]
    ]

    assert columns(tab("Confidence"), "Mean stated confidence", "Agreement with labels") == [
        ["65%", "50%, n = 8"],
        ["95%", "92%, n = 12"],
    ]

    figures = ("Grader", "n", "Accuracy", "Failures caught")
    both = [["judge", "20", "75%", "50%"], ["lenient", "20", "60%", "0%"]]
    assert sorted(columns(tab("Graders side by side"), *figures)) == both
    assert sorted(columns(tab("All criteria"), *figures)) == both

    held = {n for n in range(len(ids)) if not is_dev(str(n))}
    fixed, broke = (set(map(int, names)) for names in tab("Wording").lists)
    assert (fixed, broke) == (held & set(range(1, 12)), held & set(range(12, 16))) and fixed and broke


@pytest.mark.parametrize(
    ("header", "label", "verdict", "rates"),
    [
        (
            "transcript,step,verdict",
            "x,2,fail",
            "x,2,pass",
            {"Raw pass rate": "100%", "Corrected pass rate": "0%"},
        ),
        ("transcript,verdict", "x,1", "x,3", {}),
        ("a,b,winner", "x,y,a", "x,y,tie", {}),
    ],
)
def test_each_calibration_tab_counts_steps_scales_and_pairs(workspace, header, label, verdict, rates):
    rows = [f"{label},r1,human", f"{verdict},judge,model", f"{label},other,model"]
    file = label_file(*(f"ok,0.9,{row}" for row in rows), header=f"criterion,confidence,{header},rater,kind")
    workspace.import_labels(file, labels_only=True)

    shown = tab("Disagreements")
    counted = [(row["Label"], name) for row in shown.rows for name in list(row)[1:] if row[name] != "0"]
    assert (shown.accuracy, counted) == ("0%", [(label.split(",")[-1], f"Grader: {verdict.split(',')[-1]}")])
    # Every graded item has a label, so the corrected rate is the labels' own.
    assert tab("Pass rate and gaming").cards == rates
    assert columns(tab("Confidence"), "Mean stated confidence", "Agreement with labels") == [
        ["90%", "0%, n = 1"]
    ]
    for name in ("Graders side by side", "All criteria"):
        assert sorted(columns(tab(name), "Grader", "n", "Accuracy")) == [
            ["judge", "1", "0%"],
            ["other", "1", "100%"],
        ]
    assert "grade again" in tab("Wording").text
