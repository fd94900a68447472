import json
from functools import partial

import pytest

from builders import rubric
from scripted_server import answer, message, text_of
from stepmark import GraderError, UsageError
from stepmark_calibration.labels.reference import is_dev
from stepmark_graders.rubrics.loading import load_rubric
from stepmark_services import notes
from strict import MODEL, NOTE, add_graded, add_labelled, import_verdicts, script


def guide(workspace, **choices):
    return workspace.align("ok", **{"grader": MODEL, "method": "guidance", "name": "notes"} | choices)


def test_nothing_held_back_reaches_the_writer_and_only_the_held_back_half_is_graded(workspace, server):
    transcripts = add_graded(workspace, server)
    for one in transcripts:
        workspace.add_note(one.transcript_id, f"aside-{one.source_id}-", reviewer="r2")
        notes.add(
            workspace._store, one.transcript_id, "a-guess", reviewer="r3", step=None, tags=(), by_model=True
        )
    held = [one for one in transcripts if not is_dev(one.task)]

    estimate, result = guide(workspace, dry_run=True), guide(workspace)

    writer, *graders = (json.dumps(request) for request in server.requests)
    assert estimate.requests == result.requests == len(server.requests) == 1 + len(held)
    assert "aside-" in writer and "a-guess" not in writer
    shown = [one for one in transcripts if one.steps[0].text in writer]
    assert len(shown) == writer.count("</label>") == result.learnt_from and all(
        is_dev(one.task) for one in shown
    )
    for kind in ("remark", "aside"):
        assert [one for one in transcripts if f"{kind}-{one.source_id}-" in writer] == shown
    assert [one for one in transcripts if any(one.steps[0].text in text for text in graders)] == held
    assert all(NOTE in text and "remark" not in text and "aside" not in text for text in graders)
    assert (result.conclusion, result.after.accuracy.value, result.after.n) == ("better", 1, len(held))
    assert f"+  guidance:\n+  - {NOTE}" in result.diff and result.fixed and not result.broke
    assert guide(workspace).requests == 0


def test_guidance_takes_effect_only_once_accepted_and_outlives_the_rubric_s_file(workspace, server, cli):
    add_graded(workspace, server)
    held = guide(workspace).after.n
    assert workspace.calibrate()["accuracy"][0] == 0.75

    cli("guidance", "accept", "notes")

    assert workspace.grade("mine.yaml").requests == 60 - held
    (measured,) = workspace.calibrations().results
    assert (measured.accuracy.value, measured.n, measured.held_back.n) == (1, 60, held)
    assert "The new wording is better" in measured.version_change.sentence

    cli("guidance", "withdraw", "notes")

    assert workspace.grade("mine.yaml").requests == 0
    assert workspace.calibrate()[["accuracy", "held_back"]].values.tolist() == [[0.75, None]]
    workspace.grade(rubric({"question": "Reworded?"}), sample=1)
    with pytest.raises(UsageError, match="has been reworded since"):
        workspace.accept_guidance("notes")


def test_accepted_guidance_can_be_withdrawn_after_its_name_is_used_again(workspace, server):
    add_graded(workspace, server)
    server.script = partial(script, notes=["Be fair."])
    guide(workspace)
    with pytest.raises(UsageError, match="is not in force"):
        workspace.withdraw_guidance("notes")
    workspace.accept_guidance("notes")
    workspace.grade("mine.yaml")
    server.script = script
    assert guide(workspace).guidance == [NOTE]

    assert workspace.withdraw_guidance("notes").guidance == ()


def test_a_note_that_quotes_a_task_is_rejected(workspace, server):
    retried = next(t for t in add_graded(workspace, server)[1::4] if is_dev(t.task))
    quoting = f"Fail order {retried.steps[0].text.split()[-1]}"
    server.script = partial(script, notes=[quoting, NOTE])

    result = guide(workspace)

    assert (result.rejected, result.guidance) == ([quoting], [NOTE])
    assert not any(quoting in text_of(request) for request in server.requests)


def test_guidance_that_gives_up_on_hard_items_is_no_gain(workspace, server):
    add_graded(workspace, server)
    server.script = lambda request: (
        message(answer("unknown"))
        if NOTE in (text := text_of(request)) and "busy" in text
        else script(request)
    )

    result = guide(workspace)

    assert (result.conclusion, result.gain.value, result.after.n) == (
        "no_detectable_gain",
        0,
        result.before.n,
    )


def test_the_limit_covers_both_the_writing_and_the_grading(workspace, server):
    add_graded(workspace, server)
    with pytest.raises(GraderError, match="limit"):
        guide(workspace, max_cost=0.001)
    assert server.requests == []

    whole = guide(workspace, dry_run=True).requests
    cheap = guide(workspace, max_cost=(limit := 0.2), concurrency=1)

    assert cheap.cost_usd <= limit and cheap.requests + cheap.unfinished == whole
    assert guide(workspace).requests == cheap.unfinished


def test_imported_verdicts_need_a_model_and_a_wording(workspace):
    add_labelled(workspace)
    import_verdicts(workspace)

    with pytest.raises(UsageError, match="Name a model to take its place"):
        guide(workspace, grader="judge")
    with pytest.raises(UsageError, match="ok is in no rubric"):
        guide(workspace, grader="judge", model=MODEL)


def test_guidance_may_be_typed_as_text_or_as_a_list():
    typed = [load_rubric(rubric({"guidance": one})).criteria[0].guidance for one in (NOTE, [NOTE], "")]

    assert typed == [(NOTE,), (NOTE,), ()]


def test_a_tried_wording_is_judged_on_the_held_back_half_against_the_last_saved_one(workspace, server, cli):
    dev = sum(is_dev(one.task) for one in add_graded(workspace, server))
    original = workspace.calibrations().results[0]

    printed = cli("try", "--rubric", rubric({"question": "Abandoned?"})).stdout
    tried = workspace.try_rubric(better := rubric({"guidance": NOTE}))

    assert "Failures caught" in printed and "r1 (human): remark-t" in printed
    assert (tried.graded.requests, tried.criteria[0].tried.accuracy.value) == (dev, 1)
    assert tried.criteria[0].saved.accuracy.value < 1 and workspace.calibrations().results == [original]

    workspace.grade(better, max_cost=0)
    (measured,) = workspace.calibrations().results
    assert (measured.n, measured.trust.status) == (dev, "too_few_labels")
    assert (
        "rest on that half alone" in measured.trust.sentence and not workspace.gate(min_accuracy=0.5).passed
    )

    workspace.grade(better)
    workspace.try_rubric(rubric({"question": "Another idea?"}))
    (measured,) = workspace.calibrations().results
    assert measured.version_change.old_version == load_rubric(rubric()).criteria[0].version
    assert (
        "is better" in measured.version_change.sentence
        and "on the held-back labels" in measured.trust.sentence
    )
    assert workspace.verify_report(workspace.report("report.zip")).verified
