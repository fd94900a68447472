import pytest
from ingested import errors, ingested, results

from builders import FIXTURES, write_jsonl


@pytest.fixture
def read(workspace):
    return lambda path: ingested(workspace, path, format="atif")


TRIAL = FIXTURES / "atif/job/fix-build__x1/agent/trajectory.json"


def trajectory(*steps, agent="terminal-agent", **fields):
    return [
        {"schema_version": "ATIF-v1.6", "session_id": "s", "agent": {"name": agent}, "steps": steps, **fields}
    ]


def said(message, prompt_tokens=10, **fields):
    metrics = {"prompt_tokens": prompt_tokens, "completion_tokens": 1}
    return {"source": "agent", "message": message, "metrics": metrics, **fields}


def test_task_and_reward_come_from_the_trials_result(read):
    main, subagent = read(TRIAL)

    assert (main.run, main.task, main.score, main.ended) == ("job", "fix-build", 1, "AgentTimeoutError")
    assert subagent.score is None


def test_a_merged_result_goes_with_the_last_call_and_feedback_with_none(read):
    main, _ = read(TRIAL)

    assert results(main) == [("type", None), ("type", "No rule"), ("delegate", "Patched.")]
    assert errors(main) == [None, "marked", None]
    assert [step.kind for step in main.steps[3:]] == ["stray_result", "message", "compaction"]


def test_an_embedded_subagent_is_linked_and_counted_once(read):
    main, subagent = read(TRIAL)

    assert (main.steps[4].calls[0].subagent, subagent.parent_source_id) == (
        subagent.source_id,
        main.source_id,
    )
    assert [(each.usage.input_tokens, each.cost_usd) for each in (main, subagent)] == [
        (360, 0.75),
        (40, 0.25),
    ]


def test_a_subagents_file_does_not_take_the_trials_reward(read):
    observation = {"results": [{"subagent_trajectory_ref": [{"trajectory_path": "trajectory.sub.json"}]}]}
    write_jsonl("job/t/agent/trajectory.json", trajectory(said("Main.", observation=observation)))
    write_jsonl("job/t/agent/trajectory.sub.json", trajectory(said("Helper.")))
    write_jsonl("job/t/result.json", [{"task_name": "a", "verifier_result": {"rewards": {"passed": 1}}}])

    main, subagent = read("job")

    assert (main.score, subagent.score, subagent.parent_source_id) == (1, None, main.source_id)


def test_a_continued_run_is_one_transcript_without_its_copied_steps(read):
    write_jsonl("run/trajectory.json", trajectory(said("One."), continued_trajectory_ref="next.json"))
    write_jsonl("run/next.json", trajectory(said("One.", is_copied_context=True), said("Two.", 20)))

    (run,) = read("run")

    assert ([step.text for step in run.steps], run.usage.input_tokens) == (["One.", "Two."], 30)


@pytest.mark.parametrize(("agent", "steps", "tokens"), [("claude-code", 2, 30), ("another", 3, 40)])
def test_usage_repeated_by_the_claude_code_converter_is_one_reply(read, agent, steps, tokens):
    (run,) = read(write_jsonl("t.json", trajectory(said("A."), said("B."), said("C.", 20), agent=agent)))

    assert (len(run.steps), run.usage.input_tokens) == (steps, tokens)


@pytest.mark.parametrize(("recorded", "expected"), [(0, None), (70, 70)])
def test_final_metrics_stand_in_unless_they_are_zeros(read, recorded, expected):
    file = trajectory(said("A.", metrics=None), final_metrics={"total_prompt_tokens": recorded})

    assert read(write_jsonl("t.json", file))[0].usage.input_tokens == expected
