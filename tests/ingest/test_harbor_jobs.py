"""A Harbor trial is one transcript, and a job is one run."""

import shutil
from pathlib import Path

import pytest

from agent_logs import claude_turn, session, trajectory
from builders import label_file, rubric, write_jsonl
from harness_files import figures, upload, write, zipped
from stepmark_core.model.selection import EVERYTHING
from stepmark_core.store import Store
from stepmark_core.store.queries import diagnoses
from stepmark_services.runs import set_pass_at


def said(*messages, **fields):
    steps = []
    for message in messages:
        reply = {"message": f"Did: {message}", "metrics": {"prompt_tokens": 10, "completion_tokens": 1}}
        steps += [{"source": "user", "message": message}, {"source": "agent", **reply}]
    return trajectory(*steps, session_id=messages[0], **fields)


def result(name, rewards, **fields):
    task = {"task_name": name.partition("__")[0], "trial_name": name}
    write(f"job/{name}/result.json", task | {"verifier_result": rewards and {"rewards": rewards}, **fields})


def own_log(name):
    messages = [{"role": "user", "content": f"Task {name}"}, {"role": "assistant", "content": f"Own {name}"}]
    log = {"trajectory_format": "mini-swe-agent-1", "messages": messages}
    return write(f"job/{name}/agent/mini-swe-agent.trajectory.json", log)


def job():
    write("job/both__1/agent/trajectory.json", said("Build."))
    own_log("both__1")
    write_jsonl("job/both__1/agent/sessions/projects/-app/s.jsonl", session("s", *claude_turn("a")))
    write("job/both__1/verifier/test-stdout.txt", "3 passed")
    result("both__1", {"reward": 1})
    own_log("own__1")
    result("own__1", {"reward": 1})
    result("none__1", {"reward": 0}, exception_info={"exception_type": "AgentTimeoutError"})
    result("broken__1", None, exception_info={"exception_type": "RuntimeError"})
    for step in ("zero", "after"):
        write(f"job/steps__1/steps/{step}/agent/trajectory.json", said(step))
    result("steps__1", {"reward": 0}, step_results=[{"step_name": "zero"}, {"step_name": "after"}])


def rows(workspace, sql):
    return [tuple(row.values()) for row in Store(workspace.path).rows(sql)]


WAYS = {
    "folder": lambda workspace: workspace.ingest("job"),
    "every file": lambda workspace: workspace.ingest([*filter(Path.is_file, Path("job").rglob("*"))]),
    "zip": lambda workspace: workspace.ingest(zipped("job")),
    "upload": lambda workspace: upload(workspace, "job"),
    "uploaded zip": lambda workspace: upload(workspace, zipped("job")),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_trial_is_one_transcript_whatever_it_holds(workspace, way):
    job()

    first, second, third = WAYS[way](workspace), WAYS[way](workspace), workspace.ingest("job")

    assert (first.added, first.warnings, first.errors) == (5, [], [])
    assert [(one.added, one.updated, one.unchanged) for one in (second, third)] == [(0, 0, 5)] * 2
    assert figures(workspace) == {"job": (5, 2, 4)}
    assert rows(
        workspace, "SELECT task, input_tokens, ended, verifier_output FROM transcripts ORDER BY 1"
    ) == [
        ("both", 10, None, "test-stdout.txt:\n3 passed"),
        ("broken", None, "RuntimeError", None),
        ("none", None, "AgentTimeoutError", None),
        ("own", None, None, None),
        ("steps", 20, None, None),
    ]
    assert rows(
        workspace,
        "SELECT text FROM steps JOIN transcripts USING (transcript_id) WHERE role = 'user' ORDER BY task, step",
    ) == [("Build.",), ("Task own__1",), ("zero",), ("after",)]


@pytest.mark.parametrize("results_first", [True, False])
def test_results_and_trajectories_may_come_in_separate_uploads(workspace, results_first):
    parts = [write("job/a__1/agent/trajectory.json", said("Build.")), "job/a__1/result.json"]
    result("a__1", {"reward": 1}, exception_info={"exception_type": "AgentTimeoutError"})

    for part in 2 * (parts[::-1] if results_first else parts):
        assert not upload(workspace, part).warnings

    assert rows(workspace, "SELECT run, task, passed, steps, ended FROM transcripts") == [
        ("job", "a", True, 2, "AgentTimeoutError")
    ]


def test_a_watched_trial_stays_one_transcript_and_keeps_its_label(workspace):
    write("job/a__1/config.json", {"task": {"path": "a"}, "trial_name": "a__1"})
    own_log("a__1")
    watching = iter(workspace.watch(["job"], interval_seconds=0))
    next(watching)
    workspace.import_labels(label_file("a__1,ok,r1,human,pass"))

    write("job/a__1/agent/trajectory.json", said("Build."))
    next(watching)
    result("a__1", {"reward": 1})
    next(watching)

    assert figures(workspace) == {"job": (1, 1, 1)}
    assert rows(workspace, "SELECT input_tokens FROM transcripts JOIN labels USING (transcript_id)") == [
        (10,)
    ]


@pytest.mark.parametrize("run", [None, "monday"])
@pytest.mark.parametrize("again", ["job", "moved"])
def test_a_job_that_was_stored_as_loose_files_is_mended_and_keeps_its_labels(
    workspace, monkeypatch, run, again
):
    job()
    with monkeypatch.context() as patch:
        patch.setattr("stepmark_ingest.files.trial_folders.find", lambda *_: [])
        workspace.ingest("job", run=run)
    ids = rows(workspace, "SELECT transcript_id FROM transcripts")
    workspace.import_labels(label_file(*(f"{id_},ok,r{n},human,pass" for n, (id_,) in enumerate(ids))))
    shutil.copytree("job", "moved/job")

    workspace.ingest(again, run=run)

    assert len(ids) == 6
    assert figures(workspace) == {run or "job": (5, 2, 4)}
    assert rows(workspace, "SELECT run FROM runs") == [(run or "job",)]
    labelled = (
        "SELECT task, count(*) FROM labels JOIN transcripts USING (transcript_id) GROUP BY 1 ORDER BY 1"
    )
    assert rows(workspace, labelled) == [("both", 3), ("own", 1), ("steps", 2)]
    assert workspace.ingest(again, run=run).unchanged == 5


@pytest.mark.parametrize(
    ("rewards", "fields", "score"),
    [
        ({"style": 0, "reward": 1}, {}, 1),
        ({"tests": 1}, {}, 1),
        ({"style": 1, "tests": 1}, {}, None),
        ({"reward": 0}, {"reward_valid": False}, None),
    ],
)
def test_the_main_reward_is_harbor_s_and_replaces_an_earlier_reading(workspace, rewards, fields, score):
    write("job/a__1/agent/trajectory.json", said("Build."))
    result("a__1", {"reward": 0})
    workspace.ingest("job")
    result("a__1", rewards, **fields)

    workspace.ingest("job")

    assert rows(workspace, "SELECT score, passed FROM transcripts") == [(score, score)]


def test_a_resumed_step_does_not_repeat_the_one_before(workspace):
    write("job/a__1/steps/one/agent/trajectory.json", said("One."))
    write("job/a__1/steps/two/agent/trajectory.json", said("One.", "Two."))
    result("a__1", {"reward": 1})

    workspace.ingest("job")

    assert rows(workspace, "SELECT steps, input_tokens FROM transcripts") == [(4, 20)]


def test_a_damaged_trajectory_costs_a_warning_and_not_the_trial(workspace):
    write("job/a__1/agent/trajectory.json", '{"schema_version": "ATIF-v1.6", "steps": [')
    result("a__1", {"reward": 0})

    (warning,) = workspace.ingest("job").warnings

    assert "not valid JSON" in warning
    assert figures(workspace) == {"job": (1, 0, 1)}


def test_another_trial_in_the_same_folder_does_not_replace_the_first(workspace):
    for name in ("a__1", "a__2", "a__2"):
        write("job/latest/agent/trajectory.json", said(name))
        write("job/latest/result.json", {"task_name": "a", "trial_name": name})
        workspace.ingest("job")

    assert figures(workspace) == {"job": (2, 0, 0)}


def test_an_agent_s_log_that_is_named_alone_is_read_alone(workspace):
    job()

    workspace.ingest(own_log("both__1"))

    assert rows(workspace, "SELECT format FROM transcripts") == [("mini_swe_agent",)]


def job_mean(mean, **counts):
    write(
        "job/result.json",
        {"n_total_trials": 1, "stats": {"evals": {"a": {"metrics": [{"mean": mean}]}}, **counts}},
    )


@pytest.mark.parametrize("way", [*WAYS, "new trial alone"])
def test_a_renamed_job_s_later_trials_join_it(workspace, way):
    result("a__1", {"reward": 1})
    WAYS.get(way, WAYS["folder"])(workspace)
    workspace.rename_run("job", "monday")
    result("b__1", {"reward": 0})
    job_mean(0.5)

    WAYS.get(way, lambda workspace: workspace.ingest("job/b__1"))(workspace)

    assert figures(workspace) == {"monday": (2, 1, 2)}
    assert workspace.stats()["own_figures"] == []


def test_a_new_job_in_a_renamed_job_s_folder_is_a_new_run(workspace):
    result("a__1", {"reward": 1})
    job_mean(1)
    workspace.ingest("job")
    workspace.rename_run("job", "monday")
    shutil.rmtree("job")
    result("a__2", {"reward": 0})
    job_mean(0)

    workspace.ingest("job")

    assert figures(workspace) == {"monday": (1, 1, 1), "job": (1, 0, 1)}
    assert workspace.stats()["own_figures"] == []


def test_a_trial_that_harbor_deleted_to_try_again_leaves_the_job_and_keeps_its_label(workspace):
    for name in ("a__1", "b__1"):
        result(name, {"reward": 0}, exception_info={"exception_type": "AgentTimeoutError"})
    workspace.ingest("job")
    workspace.import_labels(label_file("a__1,ok,r1,human,fail"))
    for name in ("a__1", "b__1"):
        shutil.rmtree(f"job/{name}")
    result("a__2", {"reward": 1})

    first, second = workspace.ingest("job"), workspace.ingest("job")

    assert figures(workspace) == {"job": (2, 1, 2), "job/retried": (1, 0, 1)}
    assert "Moved 1 trial" in first.warnings[0] and not second.warnings
    assert list(workspace.labels()["run"]) == ["job/retried"]
    assert [point.run for point in workspace.trend().points] == ["job"]


def test_a_retried_trial_is_in_no_figure_for_all_runs_and_is_lost_to_nothing(workspace, server):
    write("job/a__1/agent/trajectory.json", said("First."))
    result("a__1", {"reward": 0}, exception_info={"exception_type": "AgentTimeoutError"})
    workspace.ingest("job")
    workspace.import_labels(label_file("a__1,ok,r1,human,fail"))
    shutil.rmtree("job/a__1")
    write("job/a__2/agent/trajectory.json", said("Second."))
    result("a__2", {"reward": 1})
    workspace.ingest("job")
    workspace.rename_run("job", "monday")
    workspace.grade(rubric())

    def counted(**selection):
        stats = workspace.stats(**selection)
        return stats["transcripts"], stats["passed"], len(workspace.transcripts(**selection))

    assert counted() == counted(where="task=a") == (1, 1, 1)
    assert counted(run="job/retried") == (1, 0, 1)
    assert counted(where=["run=monday", "run=job/retried"]) == (2, 1, 2)
    assert sorted(workspace.runs()["run"]) == ["job/retried", "monday"]
    assert list(workspace.calibrate(criterion="ok")["n"]) == [1]
    workspace.report("report.md")
    assert "Transcripts: 2. Runs: job/retried, monday." in Path("report.md").read_text()
    workspace.export("tables", "out", format="jsonl")
    workspace.export("transcripts", "all.jsonl")
    exported = ("all.jsonl", "out/transcripts.jsonl", "out/verdicts.jsonl", "out/labels.jsonl")
    assert [len(Path(one).read_text().splitlines()) for one in exported] == [2, 2, 2, 1]

    workspace.delete_run("job/retried", with_labels=True)
    assert figures(workspace) == {"monday": (1, 1, 1)} and workspace.labels().empty


def test_a_retried_trial_is_left_out_whatever_becomes_of_its_job_and_is_there_when_named(workspace):
    result("a__1", {"reward": 0}, exception_info={"exception_type": "AgentTimeoutError"})
    result("b__1", {"reward": 1})
    workspace.ingest("job")
    workspace.add_note(workspace.transcripts()["transcript_id"][0], "Slow", reviewer="Ann", tags=["slow"])
    workspace.rename_run("job", "monday")
    shutil.rmtree("job/a__1")
    result("a__2", {"reward": 1})
    workspace.ingest("job")
    workspace.rename_run("monday", "tuesday")
    store = Store(workspace.path)

    assert workspace.stats()["transcripts"] == 2
    assert diagnoses.tags(store, EVERYTHING).empty and list(diagnoses.tags(store)["tag"]) == ["slow"]
    with pytest.warns(UserWarning, match="Only trials that Harbor tried again fit"):
        assert workspace.transcripts(where="ended=AgentTimeoutError").empty
    assert workspace.compare("monday/retried", "tuesday").tasks == 1
    assert not set_pass_at(store, ["monday/retried"], 0)

    workspace.delete_run("tuesday")
    assert workspace.stats()["transcripts"] == 0


def test_a_finished_trial_whose_folder_was_removed_stays_and_explains_the_figure(workspace):
    result("a__1", {"reward": 0})
    workspace.ingest("job")
    shutil.rmtree("job/a__1")
    result("a__2", {"reward": 1})
    job_mean(1, n_completed_trials=1)

    workspace.ingest("job")

    assert "1 of 2 (50.0%), because Harbor counts 1 attempt" in workspace.stats()["own_figures"][0]


@pytest.mark.parametrize("is_uploaded", [False, True])
@pytest.mark.parametrize("commands", [[["red", "blue"]], [["red"], ["blue"], ["blue", "red"]]])
def test_two_jobs_of_one_name_are_two_runs(workspace, commands, is_uploaded):
    for model, reward in {"red": 1, "blue": 0}.items():
        result(f"a__{model}", {"reward": reward})
        job_mean(reward)
        shutil.move("job", f"{model}/job")

    for paths in commands:
        upload(workspace, *map(zipped, paths)) if is_uploaded else workspace.ingest(paths)

    assert sorted(figures(workspace).values()) == [(1, 0, 1), (1, 1, 1)]
    assert workspace.stats()["own_figures"] == []


def test_each_job_in_a_shared_run_is_set_against_its_own_figure(workspace):
    for name, reward, mean in [("red", 1, 1), ("red2", 0, 0.5)]:
        result(f"a__{name}", {"reward": reward})
        job_mean(mean)
        shutil.move("job", name)

    workspace.ingest(["red", "red2"], run="both")

    (said,) = workspace.stats()["own_figures"]
    assert "for red2 in both is a mean reward of 0.5. Here it is 0 of 1" in said
