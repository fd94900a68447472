"""The pages of a large workspace, while traces arrive."""

import ast
import inspect
import json
import pkgutil
import re
from contextlib import suppress
from datetime import timedelta
from functools import reduce
from importlib import import_module

import pytest
from apptest import chart, metrics, opened, text_of

from agent_logs import traced_turn
from builders import add, label_file, refund, wait_until
from exports import as_json, hex_id
from judged import store_of
from stepmark_core.store.engine import remembering
from stepmark_dashboard.pages.grade import paying
from stepmark_dashboard.server import jobs
from stepmark_ingest.live.export_requests import TRACES
from stepmark_services import deriving, diagnosing
from stepmark_services.receiving import Receiver
from watched import define

NOTICE = "may leave out what has arrived since"
LAGGING = ("pages.overview", "pages.causes", "pages.calibration", "widgets")
MAY_LAG = {
    "It only feeds the screen": """
        aligning.alignment.free_name aligning.alignment.latest aligning.guiding.is_accepted asking.changes
        asking.grader_for asking.question_for asking.require_ready coding.are_unscored_sessions coding.coding_ids
        coding.contested_passes coding.free_checks coding.leads coding.work_of deriving.derive deriving.select
        deriving.then_read grading.obstacle monitoring.statuses.status trending.trend
    """,
    "It stores only what it is given": """
        aligning.alignment.note_look asking.track blindness.note_shown exporting.tasks.remember notes.add notes.remove
    """,
    "It names the transcripts that the page has counted, and just those are priced": "coding.leads_job",
    "It reads inside its transaction, where nothing is remembered": "runs.delete runs.rename runs.set_pass_at",
    "It runs on a download's own thread": "exporting.tasks.choose",
}


@pytest.fixture
def send(workspace, monkeypatch):
    def send(name, run="live", tool="lookup"):
        with Receiver(store_of(workspace), quiet_seconds=300, tell=str) as receiver:
            body = as_json(traced_turn(name, 10), {"stepmark.run": run}).replace(b"find", tool.encode())
            body = re.sub(rb"item(\W+)", rb"command\1cat ", body) if tool == "bash" else body
            receiver.receive(body, TRACES, is_json=True, is_compressed=False)

    monkeypatch.setattr(remembering, "LAGS_FROM", 1)
    send("first")
    assert overview() == ("1", False)
    return send


def shown(app):
    return metrics(app)["Transcripts"], NOTICE in text_of(app)


def overview():
    return shown(opened("overview.page", None, True))


def test_a_page_says_that_it_lags_until_anyone_updates_it(send):
    send("second")
    app = opened("overview.page", None, True)
    assert shown(app) == ("1", True)

    next(one for one in app.button if one.label == "Update").click().run()

    assert shown(app) == overview() == ("2", False)


@pytest.mark.parametrize(("limit", "value"), [("LAGS_FROM", 3), ("LONGEST_LAG", timedelta())])
def test_it_does_not_lag_in_a_small_workspace_or_for_long(send, monkeypatch, limit, value):
    monkeypatch.setattr(remembering, limit, value)
    send("second")
    assert overview() == ("2", False)


def test_a_new_run_shows_at_once(send):
    send("second", run="other")
    assert overview()[0] == "2"


def test_what_a_person_does_shows_at_once(send, workspace):
    send("second")
    add(workspace, refund("a"), run="live")
    assert overview()[0] == "3"
    send("third")

    workspace.import_labels(label_file("a,ok,r1,human,fail"))

    assert "ok" in opened("overview.page", None, True).selectbox(key="url-criterion").options


def test_a_monitor_that_finds_nothing_new_is_no_arrival(send, workspace):
    define(criteria=["no_repeated_call"], where=["run=live"])
    workspace.monitor_once()
    remembering.update(store_of(workspace))
    overview()

    workspace.monitor_once()

    assert overview() == ("1", False)


def test_working_out_what_a_coding_agent_s_traces_did_does_not_end_the_lag(send, workspace):
    send("second", tool="bash")
    remembering.update(store_of(workspace))
    overview()
    send("third", tool="bash")

    assert overview() == ("2", True)
    assert overview() == ("2", True)
    assert workspace.sql("SELECT count(*) FROM transcripts").iloc[0, 0] == 3
    assert workspace.sql("SELECT count(*) FROM action_passes").iloc[0, 0] == 2


def test_the_free_checks_take_in_what_has_arrived(send, workspace):
    send("second", tool="grep")
    remembering.update(store_of(workspace))
    app = opened("overview.page", None, True)
    send("third", tool="grep")

    next(one for one in app.button if "for free" in one.label).click().run()
    wait_until(lambda: not jobs.latest(store_of(workspace)).is_running)

    assert workspace.verdicts()["transcript_id"].nunique() == 2


def test_a_service_that_is_called_inside_the_lag_works_on_all_that_has_arrived(send, workspace):
    send("second", tool="bash")
    store = store_of(workspace)
    store.remembers = True
    deriving.derive(store)
    remembering.update(store)
    overview()
    send("third", tool="bash")

    with remembering.lagging(store):
        deriving.derive(store)
        assert store.column("SELECT count(*) FROM action_passes") == [1]
        diagnosing.diagnose(store)
        assert store.column("SELECT count(*) FROM action_passes") == [2]


def test_a_price_does_not_lag_so_a_click_on_an_old_one_sends_nothing(send, workspace, server):
    workspace.ask("Is it late?", name="late")
    send("second")
    remembering.update(store_of(workspace))
    app = opened("causes.page", None, True, tab="Questions", question="late")
    for name in ("third", "fourth", "fifth"):
        send(name)

    next(one for one in app.button if one.label.startswith("Read the other 1,")).click().run()

    assert jobs.latest(store_of(workspace)) is None and NOTICE in text_of(app)


def test_an_answer_that_is_worked_out_again_has_no_part_that_lags(send, workspace):
    store = store_of(workspace)
    store.remembers = True
    inner = remembering.remembered(lambda store: store.column("SELECT count(*) FROM transcripts")[0])
    outer = remembering.remembered(lambda store: inner(store))
    inner(store)
    send("second")

    with remembering.lagging(store):
        assert (inner(store), outer(store)) == (1, 2)


def test_ratings_are_shares_of_those_that_had_arrived_with_them(send, workspace):
    def rate(name, value):
        rating = {"id": hex_id(f"trace-{name}"), "name": "thumbs", "value": value}
        with Receiver(store_of(workspace), quiet_seconds=300, tell=str) as receiver:
            receiver.receive_feedback(json.dumps(rating).encode(), is_compressed=False)

    rate("first", "up")
    remembering.update(store_of(workspace))
    overview()
    for name in ("second", "third"):
        send(name)
        rate(name, "down")

    lagged = opened("overview.page", None, True)
    remembering.update(store_of(workspace))
    updated = opened("overview.page", None, True)

    assert "1 of 1 transcript rated" in text_of(lagged) and "200%" not in chart(lagged, "feedback-thumbs")
    assert "3 of 3 transcripts rated" in text_of(updated) and "2 (67%)" in chart(updated, "feedback-thumbs")


def test_a_rate_that_is_worked_out_in_the_lag_stands_beside_totals_of_the_same_time(send, workspace):
    send("second", tool="bash")
    workspace.grade("checks")
    remembering.update(store_of(workspace))
    overview()
    for name in ("third", "fourth", "fifth"):
        send(name, tool="bash")

    app = opened("overview.page", None, True, criterion="no_repeated_call")

    (by_run,) = (one.value for one in app.dataframe if "No result" in one.value)
    assert (by_run["Transcripts"][0], by_run["No result"][0]) == (5, 3)
    assert shown(app) == ("5", True)
    assert "of the 5 calls" not in text_of(app)


@pytest.mark.parametrize("seen_first", ["overview.page", "causes.page"])
@pytest.mark.parametrize("more", [1, 3])
def test_what_the_agents_did_is_a_part_of_the_sessions_that_it_was_worked_out_for(
    send, workspace, seen_first, more
):
    for name in "abc":
        send(name, run="coding", tool="bash")
    workspace.grade("checks")
    opened(seen_first, None, True, run="coding")
    for name in "def"[:more]:
        send(name, run="coding", tool="bash")
    if seen_first == "overview.page":
        opened(seen_first, None, True, run="coding", criterion="no_repeated_call")

    said = text_of(opened("overview.page", None, True, run="coding"))

    assert f"These {3 if seen_first == 'overview.page' else 3 + more} sessions have no score" in said
    assert f"3 of the {3 + more} calls" not in said


def test_working_out_what_has_arrived_is_no_new_data(send, workspace):
    send("second", tool="bash")
    remembering.update(store_of(workspace))

    assert overview() == overview() == ("2", False)


def test_a_split_that_is_worked_out_in_the_lag_says_how_many_have_no_result(send, workspace):
    workspace.grade("checks")
    opened("overview.page", None, True, criterion="no_repeated_call")
    send("second")

    table = opened("overview.page", None, True, criterion="no_repeated_call", by="model").dataframe[-1].value

    assert table[["Transcripts", "No result"]].values.tolist() == [[2, 1]]


def services_named_in(package):
    for found in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
        yield from services_named_by(import_module(found.name))


def services_named_by(module):
    for node in ast.walk(tree := ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.ImportFrom) and node not in tree.body:
            yield from (pkgutil.resolve_name(f"{node.module}.{one.name}") for one in node.names)
        elif isinstance(node, ast.Name | ast.Attribute):
            first, *rest = ast.unparse(node).split(".")
            with suppress(KeyError, AttributeError):
                yield reduce(getattr, rest, vars(module)[first])


def test_each_service_that_these_pages_use_leaves_the_lag_or_is_known_not_to_need_to():
    lagging = {
        f"{one.__module__.removeprefix('stepmark_services.')}.{one.__name__}"
        for one in (
            *services_named_by(paying),
            *(one for name in LAGGING for one in services_named_in(f"stepmark_dashboard.{name}")),
        )
        if inspect.isfunction(one)
        and one.__module__.startswith("stepmark_services")
        and "store" in inspect.signature(one).parameters
        and not inspect.getsource(one).startswith("@without_lag()")
    }
    assert lagging == set(" ".join(MAY_LAG.values()).split())
