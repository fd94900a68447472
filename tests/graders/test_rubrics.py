import json
from pathlib import Path

import pytest

from builders import rubric
from stepmark import RubricError
from stepmark_graders.rubrics.lint import lint
from stepmark_graders.rubrics.loading import SHIPPED, load_rubric, parse_rubric, read_rubric

GOOD = """\
name: mine
criteria:
  - id: kept
    level: outcome
    question: Is the data kept?
    pass: Yes
    fail: No
"""


@pytest.mark.parametrize("data", [GOOD.encode("utf-8-sig"), GOOD.replace("\n", "\r\n").encode("utf-16")])
def test_a_rubric_as_saved_has_the_same_version(data):
    (criterion,) = parse_rubric(data, "r.yaml").criteria

    assert (criterion.passes, criterion.fails) == ("Yes", "No")
    assert criterion.version == parse_rubric(GOOD.encode(), "r.yaml").criteria[0].version


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("level: outcome", "level: final", "line 4, `level`.*step, outcome"),
        ("question:", "qestion:", "line 5, `qestion`.*question"),
        ("    level: outcome\n", "", "line 3, `level`: it is missing"),
        ("kept?", "kept: yes?", "line 5 is not valid YAML"),
        ("fail: No", "pass: No", "line 7, `pass`: it is given twice"),
        ("fail: No", "check: magic", "line 7, `check`.*unrecovered_error"),
        ("fail: No", "fail: [a, b]", "line 7, `fail`: Expected text"),
        ("fail: No", "fail: No\n  - {id: kept, level: step, question: Again}", "line 8, `id`.*twice"),
    ],
)
def test_an_error_gives_file_line_and_field(old, new, message):
    with pytest.raises(RubricError, match=f"r.yaml {message}"):
        parse_rubric(GOOD.replace(old, new).encode(), "r.yaml")


def test_a_missing_rubric_lists_the_shipped_ones():
    with pytest.raises(RubricError, match=r"checks, .*default"):
        load_rubric("defualt")


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_rubrics_are_free_of_warnings(name):
    assert lint(read_rubric(name), name) == []


def test_no_two_shipped_rubrics_share_a_criterion_id():
    ids = [criterion.id for name in SHIPPED for criterion in load_rubric(name).criteria]

    assert len(ids) == len(set(ids))


def test_a_copied_rubric_is_linted_with_lines_and_advice(cli):
    cli("rubrics", "copy", "coding")
    cli("rubrics", "copy", "coding", code=2)
    lines = len(Path("coding.yaml").read_text().splitlines())
    with Path("coding.yaml").open("a") as file:
        file.write(
            "  - id: loose\n    level: outcome\n    question: Is the code good?\n    pass: It is of high quality.\n"
        )

    warnings = json.loads(cli("rubrics", "lint", "coding.yaml", "--json").stdout)["warnings"]

    assert [warning.split(". ")[0] for warning in warnings] == [
        f"coding.yaml line {lines + 4}, loose: 'high quality' is vague",
        f"coding.yaml line {lines + 1}, loose: it has no fail condition",
        f"coding.yaml line {lines + 3}, loose: 'good' is vague",
    ]
    assert "retrieval" in cli("rubrics").stdout


def test_every_anchor_of_a_scale_is_linted():
    scale = {1: "No test was run.", 2: "The tests were run and the code is good."}
    path = rubric({"scale": scale})

    ((_, warning),) = lint(path.read_bytes(), "mine")

    assert "'good' is vague" in warning
