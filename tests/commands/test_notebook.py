"""What a notebook shows."""

import pickle

from builders import agent, used, user

HOSTILE = "</div></style></body><script>alert(1)</script>"


def test_a_transcript_is_shown_as_text_and_a_long_one_is_cut(workspace):
    messages = [user(HOSTILE), *used(HOSTILE, {}, "Error: " + "x" * 5000), *[agent("Go on.")] * 300]
    transcript = workspace.transcript(workspace.log(messages, task=HOSTILE, score=0, trial=0))

    shown = transcript._repr_html_()

    assert "<script" not in shown and shown.count("&lt;script&gt;") == 3 and shown.count("</div>") == 1
    for words in (
        "trial 0 · recorded score 0",
        "Error, inferred",
        "1,007 more characters",
        "Steps 101 to 202 are not",
    ):
        assert words in shown
    assert shown.startswith("<style>.stepmark-output {") and "<body" not in shown
    assert pickle.loads(pickle.dumps(transcript)) == transcript


def test_results_are_shown_as_their_reports(samples):
    calibrations = samples.calibrations(criterion="no_false_success")
    (one,) = [one for one in calibrations.results if one.grader == "check/false_success"]
    diagnosis = samples.diagnose()

    for result in (calibrations, one):
        assert "no_false_success, graded by check/false_success" in result._repr_html_()
        assert "task_success, graded by" not in result._repr_html_()
    assert "Why the agent fails" in diagnosis._repr_html_() and 'class="caveat"' in diagnosis._repr_html_()
    assert "Did the change help?" in samples.compare("hasty", "careful")._repr_html_()
