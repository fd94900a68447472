"""SWE-bench's results, which hold no transcript: a report for each instance, and a summary of them all."""

from pathlib import PurePath
from typing import Any

from stepmark_core.model.harness import Result, ResultSet
from stepmark_core.text import digest
from stepmark_ingest import values
from stepmark_ingest.files.records import Records
from stepmark_ingest.values import Json
from stepmark_ingest.verifier_output import failed_tests, log_end, together

NAME = "SWE-bench"

_GROUPS = {
    "FAIL_TO_PASS": "Tests that the patch should have fixed, and that still fail",
    "PASS_TO_PASS": "Tests that passed before the patch, and now fail",
}
_OF_A_REPORT = {"patch_exists", "patch_is_None", "patch_successfully_applied", "tests_status"}
_EMPTY, _BROKEN = "The patch was empty, so no test was run.", "The evaluation ended in an error."
# The harness's own summary, and the one that is kept with a leaderboard's submission.
_UNTESTED = {
    **dict.fromkeys(("error_ids", "no_logs"), _BROKEN),
    **dict.fromkeys(("empty_patch_ids", "no_generation"), _EMPTY),
}
_WITH_NO_REPORT = {
    ">>>>> Patch Apply Failed": "The patch did not apply.",
    "Test timed out after": "The tests ran out of time.",
}
_OF_AN_EVALUATED_LINE = {
    "instance_id",
    "test_result",
    "instance",
    "instruction",
    "metadata",
    "metrics",
    "error",
}


def patch_hash(patch: str | None) -> str:
    return digest((patch or "").split())


def results(records: Records) -> ResultSet | None:
    """None if the file is something else."""
    if records.source.path.name == "run_instance.log":
        return _unreported(records)
    if _are_evaluated_lines(records.head):
        return _evaluated_lines(records)
    record = values.mapping(records.head[0]) if len(records.head) == 1 else {}
    folder = str(PurePath(records.source.name).parent.parent)
    if isinstance(record.get("resolved_ids"), list) or (
        isinstance(record.get("resolved"), list) and "no_generation" in record
    ):
        return _summary(record, records.source.name)
    if _is_report(record) and _OF_A_REPORT & record.keys() and not {"history", "messages"} & record.keys():
        # Some copies leave out the instance's id, which is also the folder's name.
        task = values.text(record.get("instance_id")) or records.source.above(1)
        return _reports({task: record}, folder, records) if task else None
    if not (record and all(map(_is_report, record.values()))):
        return None
    if [*record] == [records.source.above(1)]:
        return _reports(record, folder, records)
    return _reports(record, records.source.name, None)


def output_of(report: Json, log: str | None = None) -> str | None:
    groups = {name: values.mapping(values.dig(report, "tests_status", name)) for name in _GROUPS}
    counts = [
        f"{name}: {passed:,} of {passed + len(values.items(group.get('failure'))):,} passed."
        for name, group in groups.items()
        if group
        for passed in [len(values.items(group.get("success")))]
    ]
    problem = values.text(report.get("infra_failure_reason"))
    if report.get("patch_is_None") or report.get("empty_generation"):
        counts.append(_EMPTY)
    elif report.get("patch_successfully_applied") is False or report.get("failed_apply_patch"):
        counts.append("The patch did not apply, or the tests gave no result.")
    return together(
        " ".join(counts),
        problem and f"The environment may be at fault: {problem[:200]}",
        *(failed_tests(_GROUPS[name], values.items(group.get("failure"))) for name, group in groups.items()),
        log_end("Test log", log),
    )


def _is_report(value: Any) -> bool:
    return isinstance(values.dig(value, "resolved"), bool)


def _reports(reports: Json, source: str, beside: Records | None) -> ResultSet:
    log, patch = (beside.text_beside(name) if beside else None for name in ("test_output.txt", "patch.diff"))
    judged = None if patch is None else patch_hash(patch)
    return ResultSet(
        source=source,
        results={task: Result(report["resolved"], patch=judged) for task, report in reports.items()},
        outputs={task: said for task, report in reports.items() if (said := output_of(report, log))},
    )


def _are_evaluated_lines(head: list[Any]) -> bool:
    """OpenHands' `output.swebench_eval.jsonl` has the lines of `output.jsonl`, with a report and no events."""
    return not any(
        line[key] for line in values.objects(head) for key in line.keys() - _OF_AN_EVALUATED_LINE
    ) and any(_is_report(values.dig(line, "test_result", "report")) for line in head)


def _evaluated_lines(records: Records) -> ResultSet:
    results, outputs = {}, {}
    for record in records:
        task, tested = (
            values.text(values.dig(record.value, "instance_id")),
            values.dig(record.value, "test_result"),
        )
        if task and _is_report(report := values.dig(tested, "report")):
            results[task] = Result(report["resolved"])
            outputs[task] = output_of(report, values.text(tested.get("test_output"))) or ""
    return ResultSet(source=records.source.name, results=results, outputs=outputs)


def _unreported(records: Records) -> ResultSet | None:
    """The harness writes no report if the patch does not apply, or the tests do not end."""
    log, task = records.text_beside(records.source.path.name) or "", records.source.above(1)
    why = next((why for sign, why in _WITH_NO_REPORT.items() if sign in log), None)
    if task is None or why is None or records.text_beside("report.json"):
        return None
    return ResultSet(
        source=str(PurePath(records.source.name).parent.parent),
        results={task: Result(False, is_tested=False)},
        outputs={task: str(together(why, log_end("Evaluation log", log)))},
    )


def _summary(record: Json, source: str) -> ResultSet:
    def listed(*keys: str) -> list[str]:
        return [task for key in keys for one in values.items(record.get(key)) if (task := values.text(one))]

    untested = {task: why for key, why in _UNTESTED.items() for task in listed(key)}
    found = dict.fromkeys(listed("submitted_ids", "generated"), Result(False, is_tested=False))
    found |= dict.fromkeys(listed("completed_ids", "unresolved_ids"), Result(False))
    found |= {
        task: Result(False, False, patch_hash("") if why == _EMPTY else None)
        for task, why in untested.items()
    }
    found |= dict.fromkeys(listed("resolved_ids", "resolved"), Result(True))
    # One that names no unresolved task means all the others, and does not say how many they are.
    is_whole = not record.keys().isdisjoint(("unresolved_ids", "submitted_ids", "completed_ids", "generated"))
    total = len({*found, *listed("incomplete_ids")}) if is_whole else 0
    if is_whole:
        total = values.count(record.get("total_instances")) or total
    return ResultSet(source=source, results=found, total=total, outputs=untested)
