"""The Overview, compare, trend, gate and diagnose agree, whatever mix of scores, labels and verdicts there is."""

import os
from random import Random

import pytest
from apptest import chart, metrics, opened, text_of

from builders import add, refund
from judged import judge, label, word
from stepmark import UsageError

SUCCESS = {"criterion": "task_success"}
TASKS = 16
SEEDS = int(os.environ.get("SEEDS", 24))
SCALES = {
    "none": [None],
    "binary": [0, 1],
    "partial": [0, 0.5, 1],
    "ten": [1, 4, 7, 10],
    "verdicts": [0.3, 0.8],
}
TITLES = {
    "score": "Passed by recorded score",
    "labels": "Passed by reviewers",
    "grader": "Passed by the grader",
    "corrected": "Passed, corrected",
}


def mix(workspace, random):
    """Fills two runs. Returns each basis's passes by transcript, worked out without stepmark's queries."""
    scale, truth, runs = random.choice([*SCALES, "binary"]), {kind: {} for kind in TITLES}, {}
    for run in "ab":
        scores = [*SCALES[scale], *random.choices([*SCALES[scale] * 4, None], k=TASKS)][:TASKS]
        random.shuffle(scores)
        verdicts = [None if scale != "verdicts" or one is None else random.random() < 0.5 for one in scores]
        records = (
            refund(f"{run}{n}", task=f"t{n}", score=scores[n], passed=verdicts[n]) for n in range(TASKS)
        )
        runs[run] = [one.transcript_id for one in add(workspace, *records, run=run)]
        for id_, score, verdict in zip(runs[run], scores, verdicts, strict=True):
            if score is not None:
                truth["score"][id_] = score == max(SCALES[scale]) if verdict is None else verdict
    ids, lacks_threshold = runs["a"] + runs["b"], scale == "ten" and random.random() < 0.5
    if scale == "ten" and not lacks_threshold:
        workspace.set_threshold(["a", "b"], 10)

    def answers(chosen, kind):
        letters = random.choices("pppppfffu", k=len(chosen))
        truth[kind] |= {
            id_: letter == "p" for id_, letter in zip(chosen, letters, strict=True) if letter != "u"
        }
        return letters

    if graded := random.choice([[], ids, ids, random.sample(ids, 24), runs["a"]]):
        judge(workspace, graded, answers(graded, "grader"), **SUCCESS)
        judge(workspace, graded[:3], "fff", grader="a-trial", **SUCCESS)
    judge(workspace, ids, "p" * len(ids), grader="self-review", mode="self_review", **SUCCESS)
    judge(workspace, ids, "f" * len(ids))
    match random.choice(["none", "few", "all", "audit", "audit"]):
        case "few":
            label(workspace, ids[::11], "fff", **SUCCESS)
        case "all":
            label(workspace, ids, answers(ids, "labels"), **SUCCESS)
        case "audit":
            audit = workspace.audit(20, seed=random.randrange(99))
            label(workspace, audit.sample, answers(audit.sample, "labels"), audit=audit, **SUCCESS)
    truth["corrected"] = truth["grader"] | truth["labels"]
    return runs, truth, lacks_threshold


def lead(**query):
    return next(iter(metrics(opened("overview.page", **query)).items()))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_screen_gives_one_answer(workspace, seed):
    runs, truth, lacks_threshold = mix(workspace, Random(seed))

    c, t, gate = workspace.compare("a", "b"), workspace.trend(), workspace.gate(run="b", baseline="a")
    title, shown = lead()

    assert {c.basis, gate.basis, *(point.basis for point in t.points)} == {c.basis}
    assert c.passes_by == t.basis and gate.checks[0].figure == c.difference
    assert gate.checks[0].passed == bool(c.difference and c.difference.high >= 0)
    if c.basis == "score" and lacks_threshold:
        assert title == "Mean score" and float(shown) == pytest.approx(
            workspace.stats()["mean_score"], abs=0.01
        )
        assert not t.overall.is_paired or t.overall.difference.value == pytest.approx(c.difference.value)
        with pytest.raises(UsageError, match="--pass-at"):
            workspace.diagnose()
        return
    causes, passed = workspace.diagnose(), truth[c.basis]
    assert (causes.passes_by, causes.failed) == (c.passes_by, [*passed.values()].count(False))
    assert {*workspace.diagnoses()["transcript_id"]} == {id_ for id_ in passed if not passed[id_]}
    if not passed:
        assert title == "Transcripts" and not gate.passed
        return
    whole = workspace.gate(min_pass_rate=0, basis=c.basis, criteria="task_success", grader=c.passes_by.grader)
    figure = next(check.figure for check in whole.checks if check.name == "pass rate")
    assert (title, shown) == (TITLES[c.basis], figure.percents()[0])
    if c.difference and t.overall.is_paired:
        assert t.overall.difference.value == pytest.approx(c.difference.value)
    if c.basis == "corrected":
        (calibrated,) = workspace.calibrations(grader="judge", **SUCCESS).results
        assert figure.value == pytest.approx(calibrated.corrected_pass_rate.value)
    else:
        assert figure.value == pytest.approx(sum(passed.values()) / len(passed))
        for point, ids in zip(t.points, runs.values(), strict=True):
            own = [passed[id_] for id_ in ids if id_ in passed]
            assert (point.pass_rate and point.pass_rate.value) == (
                pytest.approx(sum(own) / len(own)) if own else None
            )


def test_the_overview_s_trend_is_by_the_grader_in_its_box(workspace):
    for run, count in (("a", 4), ("b", 4)):
        ids = [
            one.transcript_id
            for one in add(workspace, *(refund(f"{run}{n}", task=n) for n in range(count)), run=run)
        ]
        judge(workspace, ids, "pppp", grader="model", **SUCCESS)
        judge(workspace, ids, "ffff", grader="critic", **SUCCESS)

    for query, grader, rate in (({}, "model", "100%"), ({"grader": "critic"}, "critic", "0%")):
        app = opened("overview.page", **query)

        spec = chart(app, "trend")
        assert (app.selectbox("url-grader").value, metrics(app)["Passed by the grader"]) == (grader, rate)
        assert spec.count('"name":"Grader ') == 1 and f'"name":"Grader {grader}"' in spec


def test_after_a_rewording_the_overview_says_where_the_verdicts_went(workspace):
    ids = [one.transcript_id for one in add(workspace, refund("a"), refund("b"))]
    judge(workspace, ids, "pf", criterion_version=word(workspace, "Did it work?", **SUCCESS), **SUCCESS)
    word(workspace, "Did it really work?", **SUCCESS)

    said = text_of(opened("overview.page"))

    assert "verdicts on 2 transcripts are under an earlier wording" in said and "no grader" not in said


def test_the_compare_page_takes_retried_trials_only_when_they_are_named(workspace):
    for run, score in (("job", 1), ("job/retried", 0)):
        add(workspace, refund() | {"id": run, "task": "a", "score": score}, run=run)

    assert [one.value for one in opened("compare").header] == ["Comparing takes two runs"]
    assert [*metrics(opened("compare", b="job/retried")).values()][:2] == ["100%", "0%"]
