"""What got in the way of a coding session, and what that cost."""

import shutil

import pytest

from builders import FIXTURES, SHARED, add, agent, needs_shared, user
from coding import bash, session
from judged import store_of
from stepmark import Workspace
from stepmark_core.actions.frictions import frictions
from stepmark_core.actions.spending import Costs, spending
from stepmark_core.actions.work import Work
from stepmark_core.model.selection import EVERYTHING
from stepmark_core.model.transcript import Step, ToolCall, ToolResult, Transcript, Usage
from stepmark_core.parallel import processes
from stepmark_core.prices import cost_usd
from stepmark_core.store.queries import sessions, transcripts
from stepmark_core.store.tables.actions import TABLES, findings
from stepmark_services import coding, deriving

MODEL = "claude-sonnet-4-5"
READ = ToolCall("Read", '{"file_path": "a.py"}', result=ToolResult("x = 1"))
EDIT = '{"file_path": "a.py", "old_string": "x", "new_string": "y"}'


def reply(*calls, tokens=1000, **fields):
    return {"role": "agent", "calls": calls, "usage": Usage(tokens, 0)} | fields


def work(*steps, **fields):
    """At a dollar for 1,000 tokens in, unless it is given a cost."""
    numbered = tuple(Step(number=number, **one) for number, one in enumerate(steps, 1))
    cost = sum(step.usage.input_tokens or 0 for step in numbered) / 1000
    return Work(Transcript(steps=numbered, **{"cost_usd": cost} | fields))


def found(one):
    return [
        (f.kind, f.step, f.cost_usd and round(f.cost_usd, 6)) for f in frictions(one, Costs(one.transcript))
    ]


def test_each_fact_has_its_step_and_cost():
    one = work(
        reply(READ),
        reply(READ, tokens=2000),
        reply(ToolCall("Edit", EDIT, result=ToolResult("Not found", "marked")), tokens=3000),
        reply(ToolCall("Edit", EDIT, result=ToolResult("No", excuse="declined")), tokens=4000),
        {"role": "user", "text": "[Request interrupted by user for tool use]"},
        reply(tokens=5000),
        {"role": "user", "text": "[Request interrupted by user]"},
        reply(kind="abandoned"),
        reply(kind="abandoned", tokens=6000),
        {"role": "user", "kind": "compaction"},
        reply(READ, tokens=8000),
        {"role": "user", "text": "This is awful, you are useless."},
    )

    assert sorted(found(one), key=lambda row: row[1]) == [
        ("read_again", 2, 2),
        ("failed_edit", 3, 3),
        ("declined_call", 4, 4),
        ("interruption", 7, 5),
        ("rewind", 8, 7),
        ("compaction", 10, 8),
    ]
    assert spending(one, Costs(one.transcript)) == {
        "read": (11, None),
        "edit": (7, None),
        "reply": (12, None),
    }


def test_an_oversized_result_is_paid_for_until_a_compaction():
    large = ToolCall("Read", READ.arguments, result=ToolResult("x" * 40_000))
    later = reply(tokens=12_000)
    one = work(reply(large), later, later, {"role": "user", "kind": "compaction"}, later)

    assert ("oversized_result", 1, 20) in found(one)


def test_a_lost_cache_costs_the_difference_in_price():
    usages = [Usage(50_000, 0, 0, 50_000), Usage(51_000, 0, 50_000, 1000), Usage(52_000, 0, 0, 52_000)]
    prices = [cost_usd(MODEL, usage, {}) for usage in (*usages, Usage(52_000, 0, 51_000, 1000))]
    one = work(*(reply(usage=usage) for usage in usages), model=MODEL, cost_usd=sum(prices[:3]))

    assert found(one) == [("lost_cache", 3, pytest.approx(prices[2] - prices[3]))]


def test_with_no_cost_a_fact_has_none():
    assert found(work(reply(READ), reply(READ), cost_usd=None)) == [("read_again", 2, None)]


def test_rejected_turns_are_counted_and_rank_a_session(workspace):
    clumsy = session(bash("ls"), id="clumsy")
    clumsy["messages"][1:1] = [
        agent("Two blocks."),
        user("Please always provide EXACTLY ONE action in triple backticks."),
    ]
    ids = [one.transcript_id for one in add(workspace, clumsy, session(bash("ls"), id="neat"))]
    store = store_of(workspace)

    assert workspace.stats()["rejected_turns"] == 1 and coding.are_unscored_sessions(store, EVERYTHING)
    ranked = sessions.worth_reading(store, EVERYTHING, limit=5)
    assert [(one.transcript_id, one.counts, one.step) for one in ranked] == [
        (ids[0], {"rejected_turn": 1}, 3)
    ]


@needs_shared
def test_the_money_of_real_sessions_adds_up(workspace):
    workspace.ingest([SHARED / "corpus" / "claude_code", SHARED / "corpus" / "codex"])
    deriving.derive(store := store_of(workspace))
    whole = workspace.sql(
        "SELECT sum(cost_usd) AS usd FROM transcripts SEMI JOIN spending USING (transcript_id)"
    )

    assert sum(one.cost_usd or 0 for one in sessions.spent(store, EVERYTHING)) == pytest.approx(
        whole["usd"][0]
    )


def test_sessions_have_a_page_only_while_nothing_has_passed_or_failed(workspace):
    add(workspace, session(bash("cat a.py"), bash("cat a.py")), run="own")
    add(workspace, session(bash("ls"), id="scored", score=1), run="benchmark")

    assert workspace.sessions(run="own").sections[0].table.rows == [
        ["Fix the bug.", "1 repeated read", "–", "–"]
    ]
    assert workspace.sessions(run="benchmark") is None


def test_a_user_s_sql_finds_the_frictions_worked_out(workspace):
    add(workspace, session(bash("cat a.py"), bash("cat a.py")))

    assert list(workspace.sql("FROM frictions")["kind"]) == ["read_again"]


def test_actions_worked_out_on_every_core_are_the_same(workspace, monkeypatch):
    workspace.ingest(FIXTURES)
    workspace.close()
    shutil.copyfile(workspace.path, "alone.duckdb")
    queries = [f"FROM {table} ORDER BY ALL" for table in (*TABLES, "tool_calls")]
    with Workspace("alone.duckdb") as alone:
        expected = [alone.sql(query) for query in queries]
    started = []
    monkeypatch.setattr(transcripts, "LOAD_BYTES", 200_000)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.setattr(deriving, "PARALLEL_FROM_LOADS", 2)
    monkeypatch.setattr(deriving, "processes", lambda: started.append(True) or processes())

    found = [workspace.sql(query) for query in queries]

    assert started and len(found[0]) > 0
    assert [one.to_csv() for one in found] == [one.to_csv() for one in expected]


def test_nothing_is_stored_about_a_run_that_is_deleted_while_its_actions_are_worked_out(
    workspace, monkeypatch
):
    for run in ("gone", "kept"):
        add(workspace, session(bash("cat a.py"), bash("cat a.py")), run=run)

    def meanwhile(*arguments):
        workspace.delete_run("gone")
        return findings(*arguments)

    monkeypatch.setattr(deriving, "findings", meanwhile)

    stored = {id_ for table in TABLES for id_ in workspace.sql(f"FROM {table}")["transcript_id"]}

    assert stored == {*workspace.sql("FROM transcripts")["transcript_id"]}
