import json

import pytest
from apptest import chart, metrics, opened, text_of

from builders import SHARED, add, agent, label_file, needs_shared, refund, used, user, write_jsonl
from judged import store_of
from stepmark_core.model.selection import Selection
from stepmark_core.store.queries import browsing
from stepmark_core.text import told_apart


def lead(app):
    return next(iter(metrics(app).items()))


@needs_shared
def test_the_airline_runs_lead_with_their_recorded_score(workspace):
    workspace.ingest(SHARED / "corpus/tau_bench/gpt-4o-airline.json")
    workspace.grade("checks")

    app = opened("overview.page")

    assert metrics(app) == {
        "Passed by recorded score": "42%",
        "Transcripts": "200",
        "Tool calls": "1,164",
        "Tool errors": "73",
    }
    criteria, tools = app.dataframe[0].value, json.loads(chart(app, "fates"))["layout"]
    assert len(criteria) == 5 and criteria["Failed"].is_monotonic_decreasing
    assert tools["yaxis"]["ticktext"][0] == "update_reservation_flights"
    assert tools["annotations"][0]["text"] == "42 of 104 calls, 40%"


def test_the_overview_leads_with_the_best_measure_that_there_is(workspace):
    def rows(who, verdicts):
        return label_file(*(f"{n},task_success,{who},{verdict}" for n, verdict in enumerate(verdicts)))

    add(workspace, *(refund(str(n), "ok") for n in range(10)))
    workspace.grade("checks")
    assert (
        "succeeded is not known yet" in text_of(app := opened("overview.page"))
        and lead(app)[0] == "Transcripts"
    )

    workspace.import_labels(rows("judge,model", "1111111110"))
    assert lead(opened("overview.page")) == ("Passed by the grader", "90%")

    add(workspace, *(refund(str(n), "ok", score=n % 2) for n in range(10)))
    assert lead(opened("overview.page")) == ("Passed by recorded score", "50%")

    workspace.import_labels(rows("r1,human", "1000"))
    assert lead(opened("overview.page")) == ("Passed by recorded score", "50%")
    assert lead(app := opened("overview.page", basis="labels on task_success")) == (
        "Passed by reviewers",
        "25%",
    )
    assert "1 of 4 transcripts passed, by their labels. These labels are not a random sample" in text_of(app)

    workspace.import_labels(rows("r1,human", "1000"), audit=True)
    assert lead(app := opened("overview.page"))[0] == "Passed, corrected" and "–" not in metrics(app).values()


def test_the_overview_splits_by_a_field_whose_parts_overlap(workspace):
    add(workspace, *(refund(str(n), score=n % 2, metadata={"tags": ["all", f"x{n % 2}"]}) for n in range(4)))
    workspace.import_labels(label_file("1,task_success,r1,human,1"))

    app = opened("overview.page", by="tags", basis="labels on task_success")

    table = app.dataframe[-1].value
    assert table[["By tags", "Transcripts"]].values.tolist() == [["all", 4], ["x0", 2], ["x1", 2]]
    assert [cell[:3] for cell in table["Reviewers"]] == ["100", "–", "100"]
    assert "n\u00a0=\u00a04" in text_of(app) and "1 of 1 transcript passed" in text_of(app)
    causes = opened("overview.page", by="cause").dataframe[-1].value
    assert list(causes["Cause"]) == ["Unexplained", "No known failure"] and "Recorded score" not in causes


def test_the_split_by_cause_is_of_the_failures_on_the_chosen_criterion(workspace):
    add(workspace, *(refund(str(n), score=1) for n in range(3)))
    workspace.import_labels(label_file("0,ok,r1,human,fail", "1,ok,r1,human,pass", "2,ok,r1,human,pass"))

    table = opened("overview.page", by="cause", criterion="ok").dataframe[-1].value

    assert table[["Cause", "Transcripts"]].values.tolist() == [["Unexplained", 1], ["No known failure", 2]]


def test_a_chart_says_which_runs_it_leaves_out(workspace):
    workspace.ingest(write_jsonl("a.jsonl", [refund(score=1, run=f"week-{n}") for n in range(1, 15)]))

    app = opened("overview.page")

    assert "(latest 12 of 14 runs)" in text_of(app)
    ticks = json.loads(chart(app, "rates"))["layout"]["yaxis"]["ticktext"]
    assert ticks == [f"week-{n}" for n in range(3, 15)]


@pytest.mark.parametrize(
    ("page", "query", "said"),
    [
        ("overview.page", {"run": "gone"}, "run “gone”, which is not here. The page ignores it."),
        (
            "calibration.page",
            {"criterion": "gone"},
            "criterion “gone”, which is not here. The page shows “all_calls",
        ),
    ],
)
def test_a_link_to_what_is_not_here_says_so(workspace, page, query, said):
    add(workspace, refund())
    workspace.grade("checks")

    assert said in text_of(opened(page, **query))


def test_a_tool_s_error_cells_list_only_where_that_tool_failed(workspace):
    both = [
        *used("pay", {}, "Error: declined"),
        *used("look", {}, "found"),
        *used("look", {}, "found"),
        agent("Bye"),
    ]
    add(workspace, {"messages": both})

    def count(where):
        return browsing.count(store_of(workspace), Selection.of(None, where))

    assert list(map(count, ("tool=look", "tool.failed=look", "tool.failed=pay"))) == [1, 0, 1]
    assert [count(f"tool.{kind}=pay") for kind in ("inferred", "marked", "repeats", "unanswered")] == [
        1,
        0,
        0,
        0,
    ]
    assert count("tool.repeats=look") == 1


@pytest.mark.parametrize("words", ['-name "*.tsx"', r"C:\Users", "Zoë", '"ok": false', 'said "no"'])
def test_search_finds_what_is_on_screen_however_json_stores_it(workspace, words):
    command = {"command": r'find C:\Users -name "*.tsx" Zoë'}
    result = json.dumps({"ok": False, "output": json.dumps({"why": 'he said "no"'})}, separators=",:")
    add(workspace, {"messages": [user("Go"), *used("shell", command, result)]})

    (hit,) = browsing.search(store_of(workspace), Selection(), words, 0, limit=9)

    assert hit.step == 2


def test_long_names_keep_the_part_that_differs():
    shared = "nightly-customer-support-evaluation-2026-"
    names = [f"{shared}{month}-claude-with-the-long-prompt" for month in ("03", "11")] + [
        f"{shared}12",
        "x" * 40,
        "ok",
    ]

    short = told_apart(names, 24)

    assert max(map(len, short)) <= 24 and short[-1] == "ok"
    assert all(f"-{month}" in name for month, name in zip(("03", "11", "12"), short, strict=False))
