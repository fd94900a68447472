import json
import re
from pathlib import Path

import pytest

from builders import SHARED, add, label_file, needs_shared, refund, rubric, user, write_jsonl
from coding import bash, session
from judged import store_of
from shipping import RIGHT, WANTED, add_shipped, shipping
from stepmark import UsageError, Workspace
from stepmark_core.model.selection import Selection
from stepmark_core.store.queries import browsing, diagnoses


@pytest.fixture
def shipped(workspace):
    return add_shipped(workspace)


def found(workspace):
    rows = workspace.diagnoses()
    return {
        name: (cause, step)
        for name, cause, step in rows[["name", "cause", "step"]]
        .astype(object)
        .where(rows.notna(), None)
        .values
    }


def test_calls_are_compared_with_the_reference_on_the_tools_that_passes_get_right(shipped, cli):
    result = json.loads(cli("diagnose", "--json").stdout)

    assert found(shipped) == {
        "wrong": ("Wrong order in ship", 3),
        "wrong2": ("Wrong order in ship", 3),
        "missing": ("Missing call to ship", 3),
        "declined": ("Missing call to ship", 3),
        "extra": ("Unexpected call to cancel", 3),
        "mystery": (None, None),
    }
    assert (result["failed"], result["unexplained"], result["requests"]) == (6, 1, 0)
    assert result["compared_tools"] == ["cancel", "ship"]
    assert [(one["count"], one["share"]["value"]) for one in result["causes"]] == [
        (2, 1 / 3),
        (2, 1 / 3),
        (1, 1 / 6),
    ]
    assert (
        "order was 8, and the reference expects 7" in shipped.diagnoses().set_index("name")["note"]["wrong"]
    )
    assert (
        shipped.sql("SELECT count(blame) AS n FROM current_diagnoses")["n"][0] == 5
        and shipped.verdicts().empty
    )


def test_a_call_that_was_never_tried_is_pinned_on_the_agent_and_not_on_the_user_s_goodbye(shipped):
    record = shipping("thanked", 0)
    add(shipped, record | {"messages": [*record["messages"], user("Thanks.")]}, run="other")

    shipped.diagnose()

    assert found(shipped)["thanked"] == ("Missing call to ship", 3)


def test_the_user_can_list_the_tools_and_a_slice_still_learns_from_the_passes(shipped):
    assert shipped.diagnose(where="score=0").compared_tools == ["cancel", "ship"]
    assert shipped.diagnose(tools="ship").unexplained == 2
    with pytest.raises(UsageError, match="They involve: cancel, look, ship"):
        shipped.diagnose(tools="shop")


def test_expected_calls_are_read_as_each_sdk_writes_them_and_others_are_reported(workspace):
    calls = {
        "openai": {"type": "function", "function": {"name": "ship", "arguments": '{"order": 8}'}},
        "anthropic": {"type": "tool_use", "name": "ship", "input": {"order": 8}},
        "langchain": {"name": "ship", "args": {"order": 8}},
        "text": "ship",
        "nameless": {"name": None},
    }
    add(
        workspace,
        *(shipping(name, 0, RIGHT, reference={"expected_calls": [one]}) for name, one in calls.items()),
    )

    result = workspace.diagnose()

    assert [(one.name, one.count) for one in result.causes] == [("Wrong order in ship", 3)]
    assert any("expected_calls of 2 failures" in warning for warning in result.warnings)


def test_the_comparison_is_a_code_check_too(shipped):
    add(shipped, refund("no reference"), run="other")

    def failed(name):
        rows = shipped.verdicts(criterion=name).set_index("source_id")["verdict"]
        return sorted(rows.index[rows == "fail"]), rows["no reference"]

    shipped.grade("expected_calls")
    shipped.grade(rubric({"check": "expected_calls", "compared_tools": ["cancel"]}))

    assert failed("expected_calls_made") == (["declined", "extra", "missing", "wrong", "wrong2"], "unknown")
    assert failed("ok") == (["extra"], "unknown")


def test_with_no_reference_a_sign_is_a_cause_only_if_passes_lack_it(workspace):
    warn = "warn", {}, "Error: deprecated flag"
    runs = {
        "pass": (1, [warn], "done"),
        "slow": (0, [warn, ("fetch", {}, "Error: timed out after 30 s")], "done"),
        "loop": (0, [("poll", {})] * 3, "max_steps"),
        "cut": (0, [], "max_steps"),
        "plain": (0, [warn], "done"),
    }
    records = (
        shipping(f"{name}{n}", score, *calls, reference=None, ended=ended)
        for name, (score, calls, ended) in runs.items()
        for n in range(3)
    )
    add(workspace, *records)

    result = workspace.diagnose()

    assert {one.name: (one.count, one.blame) for one in result.causes} == {
        "fetch failed: Error: timed out after # s": (3, {"environment": 3}),
        "Loop on poll": (3, {"agent": 3}),
        "Ended with max_steps": (3, {"agent": 3}),
    }
    assert result.unexplained == 3 and found(workspace)["slow0"][1] == 4


def test_a_criterion_s_failures_are_its_own_and_not_the_low_scores(workspace):
    add(
        workspace,
        *(refund(name, score=score) for name, score in zip("abcde", (0, 1, 1, 0, None), strict=True)),
    )
    rows = (
        "a,ok,r1,human,pass,",
        "b,ok,r1,human,fail,",
        "c,ok,judge,model,fail,",
        "e,ok,judge,model,fail,",
        "b,first,r1,human,fail,2",
    )
    workspace.import_labels(label_file(*rows, header="transcript,criterion,rater,kind,verdict,step"))

    graded = workspace.diagnose(criterion="ok")
    assert sorted(found(workspace)) == ["c", "e"]
    assert graded.sentences()[:2] == [
        "2 of 5 transcripts failed, by ok, as graded by judge.",
        "With no result: 3.",
    ]

    labelled = workspace.diagnose(criterion="ok", basis="labels")
    assert list(found(workspace)) == ["b"] and labelled.step_agreement.n == 1
    assert "not a random sample" in " ".join(labelled.sentences())


def test_trials_of_one_task_widen_a_cause_s_interval(workspace):
    def width(run, task):
        calls = [[("ship", {})], []]
        add(
            workspace,
            *(shipping(f"{run}{n}", 0, *calls[n // 10 % 2], task=task(n), trial=n) for n in range(40)),
            run=run,
        )
        share = workspace.diagnose(run=run).causes[0].share
        return share.high - share.low

    assert width("few", lambda n: str(n // 10)) > 1.5 * width("many", str)


def test_edits_outlive_the_next_diagnosis_and_new_causes_are_flagged(shipped):
    shipped.diagnose()
    ids = shipped.diagnoses().set_index("name")["transcript_id"]
    shipped.rename_cause("Wrong order in ship", "Ships the wrong thing")
    shipped.rename_cause("Missing call to ship", "ships the WRONG thing")
    shipped.reassign(ids["mystery"], "Rude")
    shipped.reassign(ids["extra"], None)
    add(shipped, shipping("again", 0), shipping("novel", 0, ("ship", {"order": 7, "items": []})), run="later")

    for _ in range(2):
        result = shipped.diagnose()

        assert [(one.name, one.count, one.is_new) for one in result.causes] == [
            ("Ships the wrong thing", 5, False),
            ("Rude", 1, False),
            ("Wrong items in ship", 1, True),
        ]
        assert result.unexplained == 1


def test_a_name_that_was_given_up_can_go_to_another_cause(shipped):
    shipped.diagnose()
    ids = shipped.diagnoses().set_index("name")["transcript_id"]
    shipped.rename_cause("Wrong order in ship", "Mix-up")
    shipped.rename_cause("Missing call to ship", "Gives up")
    shipped.rename_cause("Unexpected call to cancel", "Wrong order in ship")
    shipped.reassign(ids["mystery"], "Missing call to ship")
    shipped.reassign(ids["declined"], "Wrong order in ship")

    assert {one.name: one.count for one in shipped.diagnose().causes} == {
        "Mix-up": 2,
        "Wrong order in ship": 2,
        "Gives up": 1,
        "Missing call to ship": 1,
    }
    shipped.rename_cause("Gives up", "Wrong order in ship")
    assert "calls cancel" in shipped.diagnose().causes[0].description


def test_diagnosing_the_rest_of_a_run_flags_nothing_as_new(shipped):
    add(shipped, shipping("first", 0, task="early"))
    assert shipped.diagnose(where="task=early").failed == 1

    assert [one.is_new for one in shipped.diagnose().causes] == [False] * 3


def test_a_run_learns_which_tools_matter_from_other_runs_and_says_when_nothing_shows_it(shipped):
    wanted = {"expected_calls": [{"name": "look", "arguments": {"for": "x"}}, *WANTED["expected_calls"]]}
    add(shipped, shipping("late", 0, reference=wanted), run="broken")

    assert [one.name for one in shipped.diagnose(run="broken").causes] == ["Missing call to ship"]
    (warning,) = shipped.diagnose().warnings
    assert warning.startswith("The passing runs do not show whether calls to cancel matter")
    doubted = shipped.diagnoses().query("note.str.contains('may be harmless')")
    assert list(doubted["name"]) == ["extra"] and not shipped.diagnose(tools="cancel").warnings


def test_a_failed_call_is_an_attempt_only_at_the_call_with_its_id(workspace):
    wanted = {"expected_calls": [{"name": "ship", "arguments": {"speed": "fast", "order_id": 7}}]}
    tries = {"other": {"speed": "fast", "order_id": 8}, "own": {"speed": "slow", "order_id": 7}}
    add(
        workspace, *(shipping(n, 0, ("ship", one, "Error: no"), reference=wanted) for n, one in tries.items())
    )

    workspace.diagnose()

    notes = workspace.diagnoses().set_index("name")["note"]
    assert "and the agent never made it." in notes["other"]
    assert "last attempt at it, which differed in speed, failed." in notes["own"]


def test_with_few_passes_a_call_that_ends_runs_is_blamed_before_a_look_up(workspace):
    nothing = {"reward_basis": ["DB"]}
    add(
        workspace,
        shipping("pass", 1, reference=nothing),
        shipping("gave", 0, ("find", {}), ("give", {}), reference=nothing),
        shipping("took", 0, ("find", {}), ("take", {}), reference=nothing),
    )

    assert workspace.diagnose().compared_tools == ["find", "give", "take"]
    assert found(workspace) == {
        "gave": ("Unexpected call to give", 4),
        "took": ("Unexpected call to take", 4),
    }


@needs_shared
def test_the_few_public_tau2_runs_are_blamed_on_what_they_changed(workspace):
    workspace.ingest(sorted((SHARED / "corpus/tau2").glob("airline-*.json")))

    workspace.diagnose()

    assert dict(workspace.diagnoses()[["task", "cause"]].values) == {
        "airline/1": "Unexpected call to cancel_reservation",
        "airline/2": "Unexpected call to send_certificate",
        "airline/3": "Missing call to get_user_details",
        "airline/4": "Ended with max_steps",
        "airline/8": "Wrong passengers in book_reservation",
    }


def test_open_passes_on_the_diagnosis_s_warnings(cli, monkeypatch):
    monkeypatch.setattr(Workspace, "serve", lambda *_, **__: None)

    assert "No transcript passed" in cli("open", write_jsonl("runs.jsonl", [shipping("a", 0)])).stderr


def test_a_weak_run_s_usual_ending_is_no_cause_beside_a_stronger_run(workspace):
    def ending(run, ended, scores):
        records = (shipping(f"{run}{n}", s, reference=None, ended=ended) for n, s in enumerate(scores))
        add(workspace, *records, run=run)

    ending("strong", "completed", [1] * 30 + [0])
    ending("weak", "user_stop", [1, 1] + [0] * 8)
    ending("broken", "max_steps", [0] * 3)

    assert [(one.name, one.count) for one in workspace.diagnose().causes] == [("Ended with max_steps", 3)]


def test_passing_some_of_its_steps_does_not_pass_a_transcript(workspace):
    add(workspace, shipping("some", 0), shipping("all", 0))
    rows = ("some,ok,r1,human,pass,2", "all,ok,r1,human,pass,2", "all,ok,r1,human,pass,3")
    workspace.import_labels(label_file(*rows, header="transcript,criterion,rater,kind,verdict,step"))

    result = workspace.diagnose(criterion="ok", basis="labels")

    assert (result.transcripts, result.failed, result.no_result) == (2, 0, 1)


def test_a_drafted_criterion_can_be_graded_and_gated(shipped):
    shipped.diagnose()

    draft = shipped.draft_criterion("Unexpected call to cancel")

    assert shipped.draft_criterion("Unexpected call to cancel") == draft
    assert shipped.grade(None, criterion=draft.id).requests == 0
    assert shipped.gate(criteria=draft.id, min_pass_rate=0.9).passed


def test_a_drafted_criterion_does_not_take_the_place_of_a_shipped_check(shipped):
    shipped.diagnose()
    shipped.reassign(shipped.diagnoses()["transcript_id"][0], "Scratch files")
    shipped.draft_criterion("Scratch files")
    add(shipped, session(bash("echo 1 > repro.py")), run="coding")

    shipped.leads()

    assert list(shipped.verdicts(criterion="no_scratch_files")["verdict"]) == ["fail"]


@pytest.mark.parametrize("ending", ["html", "md"])
def test_the_file_keeps_text_as_text_and_masks_secrets(workspace, ending):
    key = "sk-" + "a1" * 15
    add(workspace, shipping("<b>x</b>", 0, ("ship", {"order": f"<i>{key}</i>"})), shipping("ok", 1, RIGHT))

    workspace.diagnose(out=f"causes.{ending}")

    text = Path(f"causes.{ending}").read_text()
    assert "Wrong order in ship" in text and "Unexplained" in text
    assert key not in text and "<b>" not in text and "<i>" not in text


def test_notes_need_no_rubric_and_tags_ignore_case_and_plurals(shipped, cli):
    ids = list(shipped.transcripts()["transcript_id"])
    shipped.add_note(ids[0], "=Charged twice", reviewer="r1", step=2, tags="Bag Fee")
    shipped.add_note(ids[1], "", reviewer="r1", tags=["bag fee", "pass"])
    shipped.import_labels(
        label_file("wrong,ok,r2,human,fail,bag fees", header="transcript,criterion,rater,kind,verdict,tags")
    )

    assert diagnoses.tags(store_of(shipped)).values.tolist() == [["bag fees", 3], ["pass", 1]]
    assert browsing.count(store_of(shipped), Selection.of(None, "tag=BAG-FEE")) == 3
    assert [
        (row["step"], row["note"]) for row in json.loads(cli("notes", "--search", "TWICE", "--json").stdout)
    ] == [(2, "=Charged twice")]
    cli("notes", "--out", "notes.csv")
    assert ",2,r1,'=Charged twice," in Path("notes.csv").read_text()
    with pytest.raises(UsageError, match="no step 99"):
        shipped.add_note(ids[0], "x", reviewer="r1", step=99)


def test_deleting_a_run_asks_before_it_takes_notes(shipped, cli):
    shipped.add_note(shipped.transcripts()["transcript_id"][0], "Odd.", reviewer="r1")

    with pytest.raises(UsageError, match="has 1 note, which would be deleted"):
        shipped.delete_run("run")
    assert "deletes 1 note" in cli("runs", "delete", "run", input="y\n").stderr
    assert shipped.runs().empty


@needs_shared
@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize(
    ("file", "explained", "false_alarms"),
    [
        ("corpus/tau_bench/gpt-4o-airline.json", 113, 0),
        ("labelled/agentrx-tau-retail/transcripts.json", 24, 4),
    ],
)
def test_public_failures_get_a_tool_and_a_step_whatever_the_tools_are_called(
    workspace, file, explained, false_alarms, renamed
):
    text = (SHARED / file).read_text("utf-8")
    if renamed:
        text = re.sub(r'("name": ?")(\w+)"', lambda match: f'{match[1]}x{match[2][::-1]}"', text)
    Path("runs.json").write_text(text, "utf-8")
    workspace.ingest("runs.json")

    tools = workspace.diagnose().compared_tools
    workspace.grade("expected_calls")

    rows = workspace.diagnoses().dropna(subset=["cause", "step"])
    assert sum(any(tool in cause for tool in tools) for cause in rows["cause"]) == explained
    assert sum(workspace.verdicts(where="score=1")["verdict"] == "fail") == false_alarms
