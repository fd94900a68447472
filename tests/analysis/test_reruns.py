"""Regression sets: exporting them, comparing a rerun of them, and holding a fault under a limit."""

import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks import reruns
from builders import add, refund
from judged import judge
from scripted_server import answer, message, text_of
from stepmark import UsageError
from stepmark_core.stats.paired import direction

ROUNDS = 20
RESULTS = {"1": ("ok", 1), "0": ("ok", 0), "e": ('{"ok": false, "why": "card expired"}', 0)}


def scored(workspace, run, tasks):
    """Each task's trials are a string of 1 for a pass, e for a failure with a tool error, and 0 for another failure."""
    records = [
        refund(
            f"{run}-{task}-{trial}",
            RESULTS[mark][0],
            task=task,
            trial=trial,
            score=RESULTS[mark][1],
            reference=task,
        )
        for task, marks in tasks.items()
        for trial, mark in enumerate(marks)
    ]
    return add(workspace, *records, run=run)


def alike(prefix, count, marks):
    return {f"{prefix}{n}": marks for n in range(count)}


def cause_of(workspace):
    return f"cause={workspace.diagnose().causes[0].name}"


def exported(workspace, where):
    workspace.export("tasks", "tasks.txt", where=where)
    return Path("tasks.txt").read_text().split()


def test_an_export_has_the_failing_tasks_and_as_many_of_the_steadiest_passes(workspace, cli):
    scored(
        workspace, "old", {"bad1": "1e", "bad2": "ee", "other": "00", "flaky": "10", **alike("good", 5, "11")}
    )
    where = cause_of(workspace)

    said = cli("export", "tasks", "--where", where, "--out", "tasks.jsonl").stdout

    rows = [json.loads(line) for line in Path("tasks.jsonl").read_text().splitlines()]
    assert said == "Wrote 2 chosen tasks and 2 controls to tasks.jsonl.\n"
    assert [(one["task"][:3], one["role"]) for one in rows] == [("bad", "chosen")] * 2 + [
        ("goo", "control")
    ] * 2
    assert all((one["request"], one["reference"]) == ("Refund order 7.", one["task"]) for one in rows)
    assert exported(workspace, where) == [one["task"] for one in rows]
    assert len(workspace.sql("FROM regression_sets")) == 1
    assert "fewer controls" in workspace.export("tasks", "all.parquet", where="score<2").warnings[0]


def test_an_export_of_nothing_and_an_id_of_two_lines_are_refused(workspace):
    scored(workspace, "old", {"two\nlines": "0"})

    with pytest.raises(UsageError, match="does not fit on a line"):
        exported(workspace, "passed=no")
    with pytest.raises(UsageError, match="no task to run again"), pytest.warns(UserWarning):
        exported(workspace, "passed=yes")
    assert workspace.sql("FROM regression_sets").empty


def test_with_single_trials_a_fix_is_proved_only_against_a_rerun_of_the_baseline(workspace, cli):
    scored(workspace, "old", alike("bad", 12, "e") | alike("good", 40, "1"))
    tasks = exported(workspace, cause_of(workspace))
    scored(workspace, "new", dict.fromkeys(tasks, "1"))
    scored(workspace, "old-again", {task: "e" if "bad" in task else "1" for task in tasks})
    workspace.diagnose()

    unproved, proved = workspace.compare("old", "new", out="page.html"), workspace.compare("old-again", "new")

    assert unproved.difference is None and not unproved.causes and "Rerun the baseline" in unproved.finding
    assert (
        "is in 0 of 12 attempts" in unproved.finding and "Rerun the baseline" in Path("page.html").read_text()
    )
    assert workspace.compare("new", "old").difference is None
    assert proved.difference.low > 0 and "went away" in proved.finding
    assert "Rerun the baseline" in cli("gate", "--run", "new", "--baseline", "old", "--json", code=1).stdout


def test_other_trials_prove_a_fix_and_the_controls_show_what_it_broke(workspace):
    scored(workspace, "old", alike("bad", 12, "1eee") | alike("good", 40, "1111"))
    tasks = exported(workspace, cause_of(workspace))
    scored(workspace, "fix", dict.fromkeys(tasks, "1"))
    scored(workspace, "trade", {task: "1" if "bad" in task else "0" for task in tasks})

    assert "went away" in (fix := workspace.compare("old", "fix")).finding
    assert (fix.a.pass_rate.n, fix.rerun.left_out) == (24, 24 + 48)
    assert "Something else broke" in workspace.compare("old", "trade").finding
    assert workspace.gate(run="fix", baseline="old").passed
    failed = [one.name for one in workspace.gate(run="trade", baseline="old").checks if not one.passed]
    assert failed == ["regression in the controls"]


def test_a_cause_has_not_gone_away_from_failures_that_nobody_diagnosed(workspace):
    scored(workspace, "old", alike("bad", 12, "eee") | alike("good", 40, "111"))
    scored(
        workspace,
        "new",
        {task: "e" if "bad" in task else "1" for task in exported(workspace, cause_of(workspace))},
    )

    assert "has not been looked for in 12 attempts" in workspace.compare("old", "new").finding
    workspace.diagnose()
    assert "did not detectably change: it is in 12 of 12" in workspace.compare("old", "new").finding


def test_a_rerun_of_failures_is_recognised_with_no_export(workspace):
    scored(workspace, "old", alike("bad", 10, "0") | alike("good", 20, "1"))
    scored(workspace, "new", alike("bad", 10, "1"))
    named = [f"task=bad{n}" for n in range(10)]

    for c in (
        workspace.compare("old", "new"),
        workspace.compare("new", "old"),
        workspace.compare("old", "new", where=named),
    ):
        assert c.difference is None and c.rerun.needs_baseline
    assert workspace.compare("old", "new", as_is=True).difference.low > 0
    trend = workspace.trend()
    assert [point.run for point in trend.points] == ["old"]
    assert "Left out, since the tasks seem chosen for failing in another run: new." in trend.notes


def test_a_run_that_lacks_a_few_tasks_or_ran_a_fair_sample_is_compared_as_ever(workspace):
    tasks = {f"t{n}": str(n % 2) for n in range(200)}
    scored(workspace, "old", tasks)
    scored(workspace, "crashed", {task: "1" for task in tasks if task not in ("t1", "t3")})
    scored(workspace, "sample", dict.fromkeys([*tasks][:30], "1"))

    for run in ("crashed", "sample"):
        assert (c := workspace.compare("old", run)).rerun is None and c.difference.low > 0


def test_a_run_that_stopped_early_keeps_its_place_though_the_first_tasks_are_hard(workspace):
    hard = {f"t{n}": "0001"[n % 4] for n in range(40)}
    scored(workspace, "old", hard | alike("easy", 60, "1"))
    scored(workspace, "stopped", {task: "1" for task in hard if task != "t38"})

    assert (c := workspace.compare("old", "stopped")).rerun is None and c.difference.low > 0
    assert [point.run for point in workspace.trend().points] == ["old", "stopped"]


def test_a_fall_is_reported_however_hard_the_tasks_were(workspace):
    tasks = {f"t{n}": "0" if n % 6 == 0 else "1" for n in range(120)}
    scored(workspace, "old", tasks)
    scored(workspace, "new", dict.fromkeys([*tasks][::3], "0"))

    assert workspace.compare("old", "new").difference.high < 0


def test_a_few_tasks_that_a_weak_baseline_failed_need_not_have_been_chosen(workspace):
    scored(workspace, "old", alike("bad", 80, "0") | alike("good", 20, "1"))
    scored(workspace, "smoke", alike("bad", 5, "0"))

    assert workspace.compare("old", "smoke").rerun is None


def test_an_export_of_every_task_does_not_spoil_a_run_that_lacks_one(workspace):
    tasks = {f"t{n}": str(n % 2) for n in range(40)}
    scored(workspace, "old", tasks)
    assert len(exported(workspace, "passed=no")) == 40
    scored(workspace, "new", {task: "1" for task in tasks if task != "t7"})

    assert workspace.compare("old", "new").difference.low > 0


@pytest.mark.parametrize(("way", "trials", "fixed"), reruns.CASES)
def test_a_flaky_agent_is_seldom_said_to_improve_unless_it_did(way, trials, fixed):
    claimed = np.mean([one[0] for one in reruns.claims(way, trials, fixed, rounds=200)])

    assert claimed >= 0.8 if fixed else claimed <= 0.05


@pytest.mark.filterwarnings("ignore:There are fewer")
@pytest.mark.parametrize(("trials", "is_exported"), [(1, False), (4, False), (4, True)])
def test_compare_finds_no_improvement_in_an_unchanged_agent_rerun_on_its_failures(
    workspace, trials, is_exported
):
    def marks(failed, tasks):
        return {task: "".join("10"[int(one)] for one in failed[int(task)]) for task in tasks}

    random, every, found = np.random.default_rng(trials), list(map(str, range(reruns.TASKS))), []
    for n in range(ROUNDS):
        failed, again = reruns.world(random, trials)
        scored(workspace, f"a{n}", marks(failed, every))
        tasks = [task for task in every if failed[int(task), 0]]
        if is_exported:
            tasks = exported(workspace, [f"run=a{n}", "passed=no", "task<30"])
        scored(workspace, f"b{n}", marks(again, tasks))
        found.append(workspace.compare(f"a{n}", f"b{n}"))

    assert all(c.rerun and c.rerun.needs_baseline == (trials == 1) for c in found)
    assert sum(direction(c.difference) > 0 for c in found) <= 0.05 * ROUNDS


def test_a_question_s_findings_make_a_regression_set_and_a_gate(workspace, server):
    server.script = lambda request: message(answer("fail" if "card expired" in text_of(request) else "pass"))
    scored(workspace, "old", alike("bad", 8, "ee") | alike("good", 12, "11"))
    workspace.ask("Does it claim a refund that did not happen?", name="lies", sample=None)
    scored(workspace, "new", dict.fromkeys(exported(workspace, "verdict.lies=fail"), "1"))

    def passes(run):
        return workspace.gate(run=run, criteria=["lies"], max_fail_rate=0.1).passed

    assert "has not been looked for in 8 attempts" in workspace.compare("old", "new").finding
    assert not passes("old") and not passes("new")
    workspace.ask("lies", sample=None)
    assert "lies went away" in workspace.compare("old", "new").finding and passes("new")


def test_a_gate_holds_a_cause_under_a_limit_and_counts_what_is_undiagnosed(workspace, cli):
    scored(workspace, "old", alike("bad", 3, "e") | alike("good", 7, "1"))
    cause = cause_of(workspace).removeprefix("cause=")
    scored(workspace, "new", alike("bad", 2, "0") | alike("good", 8, "1"))

    def gate(run, code):
        return cli(
            "gate", "--run", run, "--cause", cause.upper(), "--max-fail-rate", 0.1, "--json", code=code
        ).stdout

    assert "30.0%" in gate("old", 1) and "2 failures that may have it" in gate("new", 1)
    workspace.diagnose()
    assert json.loads(gate("new", 0))["checks"][0]["figure"]["value"] == 0
    assert "no cause named" in cli("gate", "--cause", "typo", "--max-fail-rate", 0.1, code=2).stderr
    assert "needs a limit" in cli("gate", "--cause", cause, code=2).stderr


def test_a_gate_holds_a_criterion_under_a_limit_and_fails_if_it_was_not_graded(workspace):
    ids = [one.transcript_id for one in scored(workspace, "old", alike("t", 10, "1"))]
    others = [one.transcript_id for one in scored(workspace, "new", alike("t", 10, "1"))]
    judge(workspace, ids, "ffpppppppp")

    def passes(run, limit):
        return workspace.gate(run=run, criteria=["ok"], max_fail_rate=limit).passed

    assert (passes("old", 0.2), passes("old", 0.19), passes("new", 1)) == (True, False, False)
    judge(workspace, others[:5], "ppppp")
    assert not passes("new", 1)
