from pathlib import Path

import openpyxl
import pytest

from builders import add, label_file, refund, write_jsonl
from judged import store_of
from stepmark import Workspace
from stepmark_calibration.labels.transcript_names import unattached_warning

HEADER = "transcript,criterion,rater,kind,verdict"


@pytest.fixture(autouse=True)
def ids(workspace):
    transcripts = add(workspace, refund("a", task="one"), refund("b", task="two"), refund("c", task="two"))
    return {transcript.source_id: transcript.transcript_id for transcript in transcripts}


def verdicts(workspace):
    return dict(workspace.labels()[["source_id", "verdict"]].values)


@pytest.mark.parametrize(
    "data",
    [
        f"{HEADER}\r\na,ok,r1,human,pass\r\nb,ok,r1,human,fail\r\n".encode("utf-8-sig"),
        b"Labels, week 3\n\nTranscript;Criterion;Rater;Kind;Verdict\n;;;;\na;ok;r1;Human;YES\nb;ok;r1;human; No \n",
        "transcript\tcriterion\trater\tverdict\na\tok\tr1\tTRUE\nb\tok\tr1\t0.0\n".encode("utf-16"),
        b'{"transcript": "a", "criterion": "ok", "rater": "r1", "verdict": true}\n\n'
        b'{"transcript": "b", "criterion": "ok", "rater": "r1", "verdict": 0}',
    ],
)
def test_a_file_as_people_save_it(workspace, data):
    Path("labels").write_bytes(data)

    first, again = workspace.import_labels("labels"), workspace.import_labels("labels")

    assert (first.errors, first.imported, again.imported) == ([], 2, 0)
    assert verdicts(workspace) == {"a": "pass", "b": "fail"}


def test_xlsx(workspace):
    book = openpyxl.Workbook()
    for row in (
        ["Week 3"],
        [],
        HEADER.split(","),
        ["a", "ok", "r1", "human", True],
        ["b", "ok", "r1", None, 0],
    ):
        book.active.append(row)
    book.save("labels.xlsx")

    workspace.import_labels("labels.xlsx")

    assert verdicts(workspace) == {"a": "pass", "b": "fail"}
    book.copy_worksheet(book.active)
    book.save("labels.xlsx")
    assert "rows on 2 sheets" in workspace.import_labels("labels.xlsx").errors[0]


def test_a_stray_quote_swallows_no_rows(workspace):
    file = label_file('a,ok,r1,human,pass,"fine', "b,ok,r1,human,fail,", header=HEADER + ",note")

    assert "line 2 opens a quote" in workspace.import_labels(file).errors[0]


def test_letter_case_makes_no_new_criterion_or_rater(workspace):
    workspace.import_labels(label_file("a,ok,ann,human,pass", "b,OK,Ann,human,fail"))
    workspace.import_labels(label_file("a,Ok,ANN,human,fail", "a,OK,Self-Review,model,pass"))

    assert (
        workspace.labels()[["criterion", "reviewer", "verdict"]].values.tolist()
        == [["ok", "ann", "fail"]] * 2
    )
    assert workspace.sql("SELECT mode FROM verdicts").values.tolist() == [["self_review"]]


def test_no_in_an_audit_column_is_not_an_audit(workspace):
    file = label_file("a,ok,r1,human,pass,No", header=HEADER + ",audit")

    assert "holds an audit's id" in workspace.import_labels(file).errors[0]


def test_a_transcript_is_named_by_id_source_id_or_task(workspace, ids):
    workspace.import_labels(
        label_file("one,ok,r1,human,pass", "b,ok,r1,human,fail", f"{ids['c']},ok,r1,human,unknown")
    )

    assert verdicts(workspace) == {"a": "pass", "b": "fail", "c": "unknown"}


def test_bad_rows_are_listed_by_line_and_nothing_goes_in(workspace):
    rows = ["a,ok,r1,human,pass,", "two,ok,r1,human,pass,", "z,ok,r1,human,pass,", "b,ok,r1,human,maybe,"]
    rows += ["b,ok,r1,robot,pass,", "b,ok,,human,pass,", "b,step,r1,human,pass,9", "a,ok,r1,human,fail,"]

    errors = workspace.import_labels(label_file(*rows, header=HEADER + ",step")).errors

    causes = [
        "names 2 transcripts",
        "--labels-only",
        "'maybe'",
        "'robot'",
        "no rater",
        "no step 9",
        "on line 2",
    ]
    for line, (error, cause) in enumerate(zip(errors, causes, strict=True), 3):
        assert f"line {line}:" in error and cause in error
    assert workspace.labels().empty


def test_a_position_names_the_step_that_holds_that_message(workspace):
    workspace.import_labels(
        label_file("a,ok,r1,human,fail,2", "b,ok,r1,human,fail,3", header=HEADER + ",position")
    )

    assert list(workspace.labels()["step"]) == [2, 3]


def test_the_latest_label_wins_and_the_old_one_is_kept(workspace):
    for verdict in ("pass", "fail"):
        workspace.import_labels(label_file(f"a,ok,r1,human,{verdict}"))

    assert verdicts(workspace) == {"a": "fail"}
    assert len(workspace.sql("FROM labels")) == 2


def test_numbers_beyond_0_and_1_make_a_scale(workspace):
    workspace.import_labels(label_file("a,depth,r1,human,1", "b,depth,r1,human,3"))
    workspace.import_labels(label_file("c,depth,r1,human,0"))

    assert verdicts(workspace) == {"a": "1", "b": "3", "c": "0"}


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_export_round_trips_and_formulas_stay_text(workspace, name):
    rows = [
        'a,ok,r1,model-labelled,pass,,"=HYPERLINK(""x"")",0.5,yes',
        'b,step,r2,human,fail,2,"two\nlines",,',
    ]
    workspace.import_labels(label_file(*rows, header=HEADER + ",step,note,confidence,blind"))

    assert workspace.export_labels(name) == 2
    with Workspace("other.duckdb") as other:
        other.import_labels(name, labels_only=True)
        same = [
            "transcript_id",
            "step",
            "criterion",
            "reviewer",
            "kind",
            "verdict",
            "note",
            "confidence",
            "blind",
        ]
        assert other.labels()[same].equals(workspace.labels()[same])
    assert workspace.import_labels(name).imported == 0
    assert name.endswith("jsonl") or "\"'=HYPERLINK" in Path(name).read_text("utf-8")


def test_scores_cannot_join_a_criterion_that_holds_pass_and_fail(workspace):
    workspace.import_labels(label_file("a,depth,r1,human,1", "b,depth,r1,human,0"))

    (error,) = workspace.import_labels(label_file("a,depth,judge,model,1", "b,depth,judge,model,2")).errors

    assert "line 3" in error and "already holds pass and fail" in error


def test_a_criterion_has_one_level(workspace):
    rows = ["a,ok,r1,human,pass,2", "b,ok,r1,human,pass,", "c,ok,r1,human,unknown,"]

    (error,) = workspace.import_labels(label_file(*rows, header=HEADER + ",step")).errors

    assert "line 3: ok is at step level" in error


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_tags_may_be_a_list(workspace, name):
    row = {"transcript": "a", "criterion": "ok", "rater": "r1", "verdict": "fail", "tags": ["x", "y, z"]}
    workspace.import_labels(write_jsonl("in.jsonl", [row]))
    workspace.export_labels(name)

    assert workspace.import_labels(name).imported == 0
    assert list(workspace.labels()["tags"][0]) == ["x", "y, z"]


def test_a_judge_is_not_taken_for_a_person_in_silence(workspace):
    header = "transcript,criterion,rater,type,verdict"

    refused = workspace.import_labels(label_file("a,ok,gpt,Model,pass", header=header))
    warned = workspace.import_labels(label_file("a,ok,r1,refund,pass", header=header))

    assert "Name that column kind" in refused.errors[0]
    assert "ignored: type" in warned.warnings[0] and "labelled by a person" in warned.warnings[1]


def test_a_pair_is_stored_with_the_smaller_id_first(workspace):
    rows = ["z,y,better,r1,human,,a", "z,y,better,judge,model,ab,a"]
    workspace.import_labels(
        label_file(*rows, header="a,b,criterion,rater,kind,order,winner"), labels_only=True
    )

    assert workspace.sql("SELECT transcript_id, other_id, verdict FROM labels").values.tolist() == [
        ["y", "z", "b"]
    ]
    assert workspace.sql("SELECT verdict, shown_order FROM verdicts").values.tolist() == [["b", "ba"]]


def test_importing_again_attaches_labels_to_a_transcript_that_came_later(workspace):
    file = label_file("late,ok,r1,human,fail", "late,ok,judge,model,fail")
    workspace.import_labels(file, labels_only=True)
    assert unattached_warning(store_of(workspace)) is None
    add(workspace, refund("late"), run="later")
    assert "Import their file again" in unattached_warning(store_of(workspace))

    imported = [workspace.import_labels(file).imported for _ in range(2)]

    assert (imported, verdicts(workspace)) == ([2, 0], {"late": "fail"})
    assert workspace.calibrate()[["n", "graded"]].values.tolist() == [[1, 1]]
    assert unattached_warning(store_of(workspace)) is None


@pytest.mark.parametrize("name", ["gpt-4.1.traj.json", "gpt-4.1.traj", "gpt-4.1"])
def test_a_transcript_is_named_by_its_file_with_or_without_endings(workspace, name):
    workspace.ingest(
        [write_jsonl(f"{stem}.traj.json", [refund(f"id-{stem}")]) for stem in ("gpt-4.1", "gpt-4")]
    )

    assert workspace.import_labels(label_file(f"{name},ok,r1,human,pass")).errors == []
    assert verdicts(workspace) == {"id-gpt-4.1": "pass"}
