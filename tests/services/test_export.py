import json
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

from builders import FIXTURES, SHARED, add, agent, label_file, needs_shared, refund, rubric, used, user
from judged import judge
from scripted_server import answer, message, text_of
from stepmark import StepmarkError, Workspace
from stepmark_services.revision import Failure, revision_prompt


def exported(workspace, what, **options):
    """The rows, which must be the same in both formats."""
    workspace.export(what, "out.jsonl", **options)
    workspace.export(what, "out.parquet", **options)
    rows = [json.loads(line) for line in Path("out.jsonl").read_bytes().splitlines()]
    assert without_nulls(pq.read_table("out.parquet").to_pylist()) == without_nulls(rows)
    return rows


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize("folder", [FIXTURES, pytest.param(SHARED / "corpus", marks=needs_shared)])
def test_transcripts_of_every_format_ingest_again_to_the_same_counts(workspace, folder, suffix):
    workspace.ingest(folder)
    workspace.export("transcripts", f"tout é.{suffix}")

    with Workspace("again.duckdb") as again:
        result = again.ingest(f"tout é.{suffix}")

        assert not result.errors
        for query in (
            "SELECT run, task, trial, model, score, ended, started_at, ended_at, steps, agent_steps, "
            "COLUMNS('^tool_|_tokens$'), cost_usd, parent_id IS NULL FROM transcripts ORDER BY ALL",
            "SELECT image_id FROM images ORDER BY ALL",
            "SELECT tool, arguments, result, error FROM tool_calls ORDER BY ALL",
        ):
            assert again.sql(query).to_csv().splitlines() == workspace.sql(query).to_csv().splitlines()


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_run_s_threshold_goes_with_its_transcripts(workspace, suffix):
    for run, pass_at in (("easy", 0.5), ("hard", 0.9), ("plain", None)):
        records = [refund(f"{run}{score}", score=score) for score in (0.2, 0.6, 0.95, 1)]
        workspace.ingest(records, run=run, pass_at=pass_at)
    workspace.export("transcripts", out := f"out.{suffix}")
    stored = (
        "SELECT run, pass_at, score, passed, metadata FROM transcripts JOIN runs USING (run) ORDER BY ALL"
    )

    with Workspace("again.duckdb") as again:
        assert not again.ingest(out).warnings
        assert again.sql(stored).equals(workspace.sql(stored))
        assert again.ingest(out, run="one").warnings == [
            "one keeps its threshold of 0.5, though some of it was exported with 0.9."
        ]
        again.ingest(out, run="told", pass_at=0.1)
        assert again.stats(run="told")["passed"] == 12


def test_step_supervision_keeps_each_judge_apart(workspace, server):
    messages = [
        user("Go."),
        *used("look", {}, "seen"),
        agent("Sure?"),
        user("Yes."),
        agent("Wrong.", reasoning="Shh"),
    ]
    add(workspace, {"id": "t", "model": "claude-sonnet-5-6", "messages": messages})

    def script(request):
        text = text_of(request)
        return message(answer("fail" if "Wrong." in text else "unknown" if "Sure?" in text else "pass"))

    server.script = script
    workspace.grade(rubric({"level": "step"}), graders=["anthropic/claude-sonnet-5-6", "self-review"])
    header = "transcript,criterion,rater,kind,verdict,step"
    workspace.import_labels(label_file("t,ok,r,human,fail,2", "t,ok,m,model-labelled,pass,3", header=header))

    rows = exported(workspace, "steps")

    assert [(row["judged_by"], row["judge"], row["steps"], row["labels"]) for row in rows] == [
        ("person", "reviewers", [2], [False]),
        ("model", "model-labelled", [3], [True]),
        ("model", "anthropic/claude-sonnet-5-6", [2, 5], [True, False]),
    ]
    assert rows[2]["prompt"] == "user: Go."
    assert rows[2]["completions"] == [
        "assistant:\ncall look: {}\nresult: seen",
        "assistant: Sure?\n\nuser: Yes.\n\nassistant: Wrong.",
    ]
    assert exported(workspace, "steps", judged_by="person") == rows[:1]
    assert exported(workspace, "steps", grader="anthropic/claude-sonnet-5-6") == rows[2:]


def test_a_pair_is_chosen_and_rejected_only_if_both_orders_agree(workspace, server):
    add(workspace, refund("g1", "good", task="clear"), refund("g2", "same", task="close"), run="good")
    add(workspace, refund("b1", "bad", task="clear"), refund("b2", "same", task="close"), run="bad")
    server.script = lambda request: message(
        answer("b" if ">good<" in text_of(request).partition('<attempt name="b">')[2] else "a")
    )
    workspace.grade("pairwise", run="good", against="bad")
    workspace.import_labels(
        label_file("g2,b2,better_attempt,r,human,b", header="a,b,criterion,rater,kind,winner")
    )

    close, clear = sorted(exported(workspace, "pairs"), key=lambda row: row["task"], reverse=True)

    assert (close["judged_by"], close["chosen_run"], clear["judged_by"]) == ("person", "bad", "model")
    assert (clear["prompt"], clear["same_prompt"]) == ([user("Refund order 7.")], True)
    assert [one["role"] for one in clear["chosen"]] == ["assistant", "tool", "assistant"]
    assert (clear["chosen"][1]["content"], clear["rejected"][1]["content"]) == ("good", "bad")
    assert len(exported(workspace, "pairs", run="good")) == len(exported(workspace, "pairs", run="bad")) == 2


def test_fixes_are_ready_to_hand_back(workspace):
    ids = [one.transcript_id for one in add(workspace, refund("bad"), refund("good", "ok"))]
    judge(workspace, ids, "fp", text="It failed.", fix="Say so.")
    judge(workspace, ids, "ff", grader="self-review", mode="self_review")
    workspace.grade("checks")
    workspace.import_labels(
        label_file("bad,ok,r,human,fail,Untrue.", header="transcript,criterion,rater,kind,verdict,note")
    )

    rows = {row["judged_by"]: row for row in exported(workspace, "fixes")}

    assert {by: row["transcript_id"] for by, row in rows.items()} == dict.fromkeys(
        ("person", "code", "model"), ids[0]
    )
    assert rows["model"]["failures"] == [
        {"criterion": "ok", "step": None, "judge": "judge", "explanation": "It failed.", "fix": "Say so."}
    ]
    assert rows["model"]["prompt"].startswith("Refund order 7.")
    assert rows["model"]["prompt"].endswith("It failed.\n\nFix: Say so.\n")
    assert "Untrue." in rows["person"]["prompt"]


def test_the_fixes_for_a_revision_leave_out_the_problems_that_it_was_given(workspace):
    earlier = Failure(criterion="ok", step=None, judge="judge", explanation="Solved since.", fix=None)
    revised = refund()
    revised["messages"][0] = user(revision_prompt("Refund order 7.", [earlier]))
    judge(workspace, [add(workspace, revised)[0].transcript_id], "f", text="It failed.")

    (row,) = exported(workspace, "fixes")

    assert row["prompt"].startswith("Refund order 7.")
    assert ("It failed." in row["prompt"], "Solved since." in row["prompt"]) == (True, False)


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_tables_say_who_judged_each_row(samples, cli, format):
    said = cli("export", "tables", "--out", "l'été", "--format", format, "--run", "hasty", "--json").stdout

    counts = {Path(file).stem: rows for file, rows in json.loads(said)["files"].items()}
    assert (counts["runs"], counts["steps"]) == (1, samples.stats(run="hasty")["steps"])
    assert set(counts) == set(samples.sql("SHOW TABLES")["name"]) - {
        "dashboards",
        "regression_sets",
        "spans",
        "trace_links",
        "later_turns",
        "received_feedback",
        "feedback_subjects",
        "received_traces",
        "running_transcripts",
        "claims",
        "writes",
        "first_verdicts",
        "independent_verdicts",
        "deciding_labels",
        "receipts",
        "pass_marks",
        "outdated_passes",
        "result_sets",
        "action_passes",
        "audit_items",
    }
    for table, judges in (("verdicts", {"code", "model"}), ("labels", {"model"})):
        rows = getattr(duckdb, "read_" + format.removesuffix("l"))(f"l'été/{table}.{format}")
        assert {by for (by,) in rows.select("judged_by").fetchall()} == judges


def test_a_refused_export_leaves_the_earlier_file(workspace):
    add(workspace, refund())
    Path("kept.jsonl").write_text("earlier")
    for what, out, options, said in [
        ("steps", "kept.jsonl", {"criterion": "absent"}, "no criterion 'absent'"),
        ("steps", "kept.jsonl", {"run": "absent"}, "no run named"),
        ("transcripts", "kept.jsonl", {"judged_by": "person"}, "go with steps"),
        ("transcripts", "out.csv", {}, "Parquet or JSONL"),
        ("transcripts", "kept.jsonl/out.jsonl", {}, "Cannot write"),
        ("transcripts", workspace.path, {"format": "jsonl"}, "the workspace itself"),
        ("tables", "kept.jsonl", {}, "names a folder"),
    ]:
        with pytest.raises(StepmarkError, match=said):
            workspace.export(what, out, **options)

    assert (Path("kept.jsonl").read_text(), list(Path().glob(".*partial*"))) == ("earlier", [])
    assert "no rows" in workspace.export("pairs", "none.parquet").warnings[0]


def test_the_verifier_s_output_is_in_no_export_for_training(workspace):
    add(workspace, refund("t", "Error: no such order", verifier_output="HIDDENTEST"))
    rows = "t,ok,r1,human,fail,2,Check first.", "t,done,r1,human,fail,,Try again."
    workspace.import_labels(label_file(*rows, header="transcript,criterion,rater,kind,verdict,step,note"))

    for what in ("steps", "fixes"):
        rows = exported(workspace, what)
        assert rows and "HIDDENTEST" not in json.dumps(rows)
    workspace.export("transcripts", "all.jsonl")
    assert "HIDDENTEST" in Path("all.jsonl").read_text()


@pytest.mark.parametrize("what", ["steps", "pairs", "fixes"])
def test_an_export_for_training_holds_no_secret_unless_it_is_asked_to(workspace, server, cli, what):
    secret, fields = "Tr0ub4dor&3xyz", {"task": "t", "metadata": {"db_password": "c0rrectHorse"}}
    messages = [
        user(f"Use {secret}. Or c0rrectHorse."),
        *used("log_in", json.dumps({"password": secret}), "ok"),
        agent("Done."),
    ]
    for run in "ab":
        add(workspace, {"id": run, "messages": [*messages, agent(f"Bye from {run}.")], **fields}, run=run)
    server.script = lambda request: message(answer("fail", explanation=f"It showed {secret} to all."))
    workspace.grade(rubric({"level": "step"}))
    a, b = workspace.transcripts()["transcript_id"]
    workspace.import_labels(
        label_file(f"{a},{b},better,r1,human,a", header="a,b,criterion,rater,kind,winner")
    )

    rows = json.dumps(exported(workspace, what))
    cli("export", what, "--out", "whole.jsonl", "--no-mask")

    assert secret not in rows and "Use [secret]. Or [secret]." in rows and a in rows
    assert f"Use {secret}." in Path("whole.jsonl").read_text()
