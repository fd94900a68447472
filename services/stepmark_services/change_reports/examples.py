"""A few failures to read, each at its decisive step."""

from stepmark_analysis.run_comparison import Comparison, Correction, compare_tasks, first_difference
from stepmark_calibration.reporting.report import step_start
from stepmark_core.model.selection import Selection
from stepmark_core.model.transcript import Transcript
from stepmark_core.store import Store
from stepmark_core.store.queries import diagnoses, paired_runs, transcripts
from stepmark_services.change_reports.page import Example

SHOWN = 3


def broken(store: Store, c: Comparison, selection: Selection) -> list[Example]:
    """Tasks that broke: in the slice that fell most, if one fell."""
    runs, tasks = (c.a.run, c.b.run), c.broke
    if worst := next((one for one in c.slices if one.notable and one.difference.value < 0), None):
        selection = worst.within(selection)
        tasks = compare_tasks(store, *runs, c.basis, selection, Correction())[0].broke
    found = []
    for task in tasks[:SHOWN]:
        by_outcome = {
            (one.run, one.passed): one.transcript_id
            for one in reversed(paired_runs.attempts(store, *runs, task, c.basis, selection))
        }
        passed, failed = transcripts.load(store, [by_outcome[c.a.run, True], by_outcome[c.b.run, False]])
        found.append(diagnosed(store, failed, f"Task {task}") or _departure(passed, failed, task, c.a.run))
    return found


def diagnosed(store: Store, failed: Transcript, name: str) -> Example | None:
    if (found := diagnoses.of_transcript(store, failed.transcript_id)) is None or found.step is None:
        return None
    heading = f"{name}, decided at step {found.step}" + (f": {found.cause}." if found.cause else ".")
    return Example(heading, found.note, step_start(failed.steps[found.step - 1]))


def _departure(passed: Transcript, failed: Transcript, task: str, run: str) -> Example:
    differing, unknown = first_difference(passed, failed), "No diagnosis names its decisive step."
    if differing is None:
        return Example(
            f"Task {task}.", f"{unknown} Its actions are those of an attempt that passed in {run}.", ""
        )
    if (step := differing[1]) is None:
        note = f"{unknown} It stops where an attempt that passed in {run} goes on."
        return Example(f"Task {task}, last step.", note, "".join(map(step_start, failed.steps[-1:])))
    note = f"{unknown} This is its first action that differs from an attempt that passed in {run}."
    return Example(f"Task {task}, step {step}.", note, step_start(failed.steps[step - 1]))
