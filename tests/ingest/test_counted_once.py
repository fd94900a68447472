"""Replayed history counts where it first happened, and different attempts stay apart."""

import pytest

from agent_logs import (
    chat,
    claude_turn,
    codex_line,
    codex_turn,
    counts,
    exchange,
    exec_turn,
    session,
    span,
    stored,
    subagent,
    traced_turn,
    trajectory,
)
from builders import add, agent, label_file, refund, rubric, used, user, write_jsonl
from scripted_server import text_of
from stepmark import Workspace

FIRST, SECOND = claude_turn("a"), claude_turn("b", after="a", minute=5)
OLD, NEW = "0199" + "a" * 32, "0199" + "c" * 32
REPLAYS = {
    "branch": (
        session("one", *FIRST),
        [*session("two", *FIRST, forkedFrom={"sessionId": "one"}), *session("two", *SECOND)],
    ),
    "resume": (session("one", *FIRST), session("two", *FIRST, *SECOND)),
    "side question": (session("one", *FIRST), subagent("one", "aside", *FIRST, *SECOND)),
    "codex fork": (
        [codex_line("session_meta", id="one"), *codex_turn("a", 100)],
        [
            codex_line("session_meta", id="two", forked_from_id="one"),
            *codex_turn("a", 100),
            *codex_turn("b", 200),
        ],
    ),
    "codex sub-agent": (
        [codex_line("session_meta", id="0199b"), *codex_turn("a", 100, turn_id=OLD)],
        [
            codex_line("session_meta", id="0199b1", forked_from_id="0199b", parent_thread_id="0199b"),
            *codex_turn("a", 100, turn_id=OLD),
            *codex_turn("b", 200, turn_id=NEW),
        ],
    ),
    "traces with no session": (traced_turn("a", 10), traced_turn("b", 20, history=exchange("a"))),
}


def ingest_replay(workspace, kind="branch", order=1):
    for name, lines in [*zip(("first", "copy"), REPLAYS[kind], strict=True)][::order]:
        result = workspace.ingest(write_jsonl(f"{name}/log.jsonl", lines))
        assert (result.warnings, result.errors) == ([], [])


@pytest.mark.parametrize("order", [1, -1], ids=["original first", "copy first"])
@pytest.mark.parametrize("kind", REPLAYS)
def test_replayed_steps_are_readable_but_count_only_where_they_first_happened(workspace, kind, order):
    with Workspace("alone.duckdb") as alone:
        alone.ingest(write_jsonl("alone.jsonl", REPLAYS[kind][0]))
        one_turn = counts(alone, "steps", "tool_calls", "tool_results", "input_tokens", "cost_usd")

    ingest_replay(workspace, kind, order)

    inherited = workspace.sql(
        "SELECT source, step FROM steps JOIN transcripts USING (transcript_id) WHERE inherited"
    )
    assert sorted(inherited["step"]) == [1, 2, 3] and all("copy" in source for source in inherited["source"])
    assert counts(workspace, "steps", "tool_calls", "tool_results", "input_tokens", "cost_usd") == [
        count and pytest.approx(2 * count) for count in one_turn
    ]
    assert list(workspace.stats_by("tool")["tool_calls"]) == [2]


def test_with_the_original_deleted_replayed_steps_count_again(workspace):
    ingest_replay(workspace)
    whole = counts(workspace, "steps", "tool_calls", "input_tokens", "cost_usd")

    workspace.delete_run("first")

    assert counts(workspace, "steps", "tool_calls", "input_tokens", "cost_usd") == pytest.approx(whole)


def test_a_step_is_graded_once_and_nothing_is_paid_for_again_when_its_original_arrives(workspace, server):
    steps = rubric({"level": "step"}, {"id": "whole"})
    workspace.ingest(write_jsonl("copy.jsonl", REPLAYS["branch"][1]))
    workspace.grade(steps)
    paid = len(server.requests)

    workspace.ingest(write_jsonl("first.jsonl", REPLAYS["branch"][0]))
    workspace.grade(steps)

    assert (paid, len(server.requests) - paid) == (5, 3)
    assert sorted(workspace.verdicts()["step"].dropna()) == [2, 3, 5, 6]


def test_a_label_may_name_any_step_of_a_transcript_with_inherited_ones(workspace):
    ingest_replay(workspace)

    result = workspace.import_labels(
        label_file("two,ok,r1,human,fail,6", header="transcript,criterion,rater,kind,verdict,step")
    )

    assert (result.imported, result.errors) == (1, [])


def test_an_export_with_inherited_steps_ingests_to_the_same_counts(workspace):
    ingest_replay(workspace)
    workspace.export("transcripts", "out.jsonl")

    with Workspace("other.duckdb") as other:
        assert other.ingest("out.jsonl").warnings == []
        assert counts(other, *COUNTED) == pytest.approx(counts(workspace, *COUNTED))


COUNTED = ("transcripts", "steps", "tool_calls", "input_tokens", "cost_usd")


def test_a_copy_in_a_run_of_the_user_s_naming_inherits_nothing(workspace):
    log = write_jsonl("log.jsonl", session("one", *FIRST))

    for run in "ab":
        workspace.ingest(log, run=run)

    assert list(workspace.stats_by("run")["tool_calls"]) == [1, 1]


def test_a_harbor_sub_agent_inherits_its_copied_context(workspace):
    step = {
        "source": "agent",
        "message": "Look.",
        "tool_calls": [{"function_name": "ls", "tool_call_id": "c"}],
    }
    helper = trajectory(step | {"is_copied_context": True}, {"source": "agent", "message": "Summary."})

    workspace.ingest(write_jsonl("t.json", [trajectory(step, subagent_trajectories=[helper])]))

    assert counts(workspace, "steps", "tool_calls") == [2, 1]


def test_a_retry_joins_the_run_of_the_log_whose_samples_it_carries_over(workspace):
    def log(*names):
        samples = [{"id": name, "uuid": f"u-{name}", "messages": [user(name), agent("4")]} for name in names]
        return [{"eval": {"task": "sums", "model": "m", "eval_id": names[-1]}, "samples": samples}]

    workspace.ingest(write_jsonl("logs/failed.json", log("a", "b")))
    result = workspace.ingest(write_jsonl("logs/retry.json", log("a", "b", "c")))

    assert (result.added, result.unchanged, result.runs()) == (1, 2, ["failed"])


@pytest.mark.parametrize("files", [[[0, 1, 2]], [[0], [1], [2]], [[2], [0], [1], [0, 1]]])
def test_a_resumed_thread_s_running_totals_count_once(workspace, files):
    turns = [exec_turn("One.", 100), exec_turn("Two.", 250), exec_turn("Three.", 450)]

    for number, some in enumerate(files):
        workspace.ingest(write_jsonl(f"{number}.jsonl", [line for place in some for line in turns[place]]))

    thread = stored(workspace, "thread-1")
    assert ([step.text for step in thread.steps], thread.usage.input_tokens) == (
        ["One.", "Two.", "Three."],
        450,
    )


@pytest.mark.parametrize(
    ("lines", "abandoned"),
    [
        (session("s", *FIRST, *SECOND, *claude_turn("c", after="a")), [4, 5, 6]),
        (session("s", *FIRST, *SECOND, *claude_turn("c")), [1, 2, 3, 4, 5, 6]),
        (session("s", *FIRST, *SECOND, *claude_turn("c", after="b")), []),
        (
            [
                codex_line("session_meta", id="s"),
                *codex_turn("a", 100),
                *codex_turn("b", 200),
                codex_line("event_msg", type="thread_rolled_back", num_turns=1),
                *codex_turn("c", 300),
            ],
            [4, 5, 6],
        ),
    ],
    ids=["claude", "to the start", "no rewind", "codex"],
)
def test_a_rewound_turn_is_marked_for_graders_and_still_counted(workspace, server, lines, abandoned):
    workspace.ingest(write_jsonl("s.jsonl", lines))

    workspace.grade(rubric())

    assert [step.number for step in stored(workspace, "s").steps if step.kind == "abandoned"] == abandoned
    assert text_of(server.requests[0]).count('kind="abandoned"') == len(abandoned)
    assert counts(workspace, "tool_calls") == [3]


@pytest.mark.parametrize(
    "recorded", ["before its tools", "after its tools", "only as history", "before late tools"]
)
def test_parallel_calls_join_their_spans_by_id_whatever_form_the_arguments_have(workspace, recorded):
    calls = [used("find", {"item": "nut"}, None, call_id=id_)[0]["tool_calls"][0] for id_ in "xy"]
    reply = agent(None, tool_calls=calls)
    tools = [
        span(
            (12 if "late" in recorded else 3) + n,
            "execute_tool",
            {
                "gen_ai.tool.name": "find",
                "gen_ai.tool.call.id": id_,
                "input.value": "{'item': 'nut', 'n': 1}",
                "output.value": id_,
            },
        )
        for n, id_ in enumerate("yx")
    ]
    results = [{"role": "tool", "tool_call_id": id_, "content": id_} for id_ in "xy"]
    asking = (
        [] if recorded == "only as history" else [chat(1 if "before" in recorded else 6, [user("Go")], reply)]
    )

    workspace.ingest(
        write_jsonl("t.jsonl", [*asking, *tools, chat(9, [user("Go"), reply, *results], agent("Done."))])
    )

    assert sorted((call.call_id, call.result.text) for _, call in stored(workspace, "t").calls()) == [
        ("x", "x"),
        ("y", "y"),
    ]


@pytest.mark.parametrize(
    "crash", [{"score": 0}, {"ended": "crash"}, {"model": "other"}, {"status": "crashed"}, {"error": "Boom"}]
)
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("files", [["a", "a"], ["a", "b"]], ids=["one file", "two files"])
def test_an_early_crash_is_not_a_shorter_copy_of_a_pass(workspace, crash, order, files):
    passed = refund(model="m", score=1)
    records = [passed, {"id": "t1", "model": "m", "messages": passed["messages"][:1]} | crash][::order]

    for name in dict.fromkeys(files):
        own = [record for record, file in zip(records, files, strict=True) if file == name]
        workspace.ingest(write_jsonl(f"{name}.jsonl", own), run="run")

    assert counts(workspace, "transcripts", "passed") == [2, 1]


def test_a_later_file_rescores_the_same_steps(workspace):
    add(workspace, refund("a", score=0), refund("b", score=0))

    result = workspace.ingest(
        write_jsonl("rescored.jsonl", [refund("a", score=1), refund("b", score=0)]), run="run"
    )

    assert (result.updated, result.warnings, counts(workspace, "transcripts", "passed")) == (1, [], [2, 1])


def test_one_of_many_that_share_an_id_still_grows_in_place(workspace):
    records = [refund("t", f"Result {number}") for number in range(30)]
    add(workspace, *records)
    longer = {"id": "t", "messages": [*records[17]["messages"], user("Thanks.")]}
    shorter = {"id": "t", "messages": records[4]["messages"][:3]}

    result = workspace.ingest(write_jsonl("later.jsonl", [longer, shorter]), run="run")

    assert (result.added, result.updated, result.unchanged) == (0, 1, 1)


@pytest.mark.parametrize("steps", [1, 4])
def test_records_of_one_file_that_differ_in_a_named_score_are_two_attempts(workspace, steps):
    passed = refund(scores={"correct": 1})

    add(workspace, passed, passed | {"scores": {"correct": 0}, "messages": passed["messages"][:steps]})

    assert counts(workspace, "transcripts") == [2]


def test_a_later_file_changes_a_named_score(workspace):
    add(workspace, refund(scores={"correct": 0}))

    result = workspace.ingest(write_jsonl("rescored.jsonl", [refund(scores={"correct": 1})]), run="run")

    assert (result.updated, stored(workspace, "t1").scores) == (1, {"correct": 1})


def test_a_line_that_repeats_its_reply_s_blocks_adds_no_call(workspace):
    prompt, call, *rest = claude_turn("a")

    workspace.ingest(write_jsonl("s.jsonl", session("s", prompt, call, call | {"uuid": "again"}, *rest)))

    assert counts(workspace, "steps", "tool_calls", "input_tokens") == [3, 1, 300]


def test_replies_that_a_proxy_gave_one_id_are_each_counted(workspace):
    lines = [line | {"message": line["message"] | {"id": "msg"}} for line in claude_turn("a")]

    workspace.ingest(write_jsonl("s.jsonl", session("s", *lines)))

    assert counts(workspace, "steps", "input_tokens") == [3, 300]


def logged_call(id_, sent, output, **request):
    response = {"id": id_, "object": "response", "output": output, "usage": {"input_tokens": 10}}
    return {"request": {"model": "gpt-4o", "input": sent, **request}, "response": response}


@pytest.mark.parametrize("is_resent", [True, False], ids=["history resent", "previous response named"])
def test_a_log_of_responses_calls_gives_a_transcript_for_each_conversation(workspace, is_resent):
    def conversation(name):
        calls = [{"type": "function_call", "call_id": name + n, "name": "find"} for n in "12"]
        found = [{"type": "function_call_output", "call_id": name + n, "output": "Shelf"} for n in "12"]
        history = [user("Go"), calls[0], found[0], calls[1], found[1]]
        turns = [([user("Go")], calls), (found, [agent("Found.")]), ([user("Thanks.")], [agent("Bye.")])]
        whole = [[user("Go")], history, [*history, agent("Found."), user("Thanks.")]]
        return [
            logged_call(f"{name}{n}", whole[n], output)
            if is_resent
            else logged_call(f"{name}{n}", new, output, previous_response_id=n and f"{name}{n - 1}")
            for n, (new, output) in enumerate(turns)
        ]

    workspace.ingest(write_jsonl("calls.jsonl", conversation("a")[:2]))
    result = workspace.ingest(write_jsonl("calls.jsonl", conversation("a") + conversation("b")))

    assert counts(workspace, "transcripts", "steps", "tool_calls", "tool_results") == [2, 10, 4, 4]
    assert (stored(workspace, "a0").usage.input_tokens, result.warnings) == (30, [])


def test_scored_trials_that_gave_the_same_reply_are_each_counted(workspace):
    trial = {"task": "sum", "score": 1, "messages": [user("1 + 1?")]}

    add(workspace, *[trial | {"response": {"choices": [{"message": agent("2")}]}}] * 3)

    assert counts(workspace, "transcripts", "passed") == [3, 3]


def test_codex_s_running_totals_are_enough_to_count_each_call(workspace):
    lines = [*codex_turn("a", 100), *codex_turn("b", 250)]
    for line in lines:
        line["payload"].get("info", {}).pop("last_token_usage", None)

    workspace.ingest(write_jsonl("rollout.jsonl", [codex_line("session_meta", id="root"), *lines]))

    assert [step.usage.input_tokens for step in stored(workspace, "root").agent_steps()] == [
        None,
        100,
        None,
        150,
    ]
