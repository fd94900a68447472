"""Two runs compared, with what labels say of the grader that decided their passes."""

import pandas as pd
from msgspec.structs import replace

from stepmark_analysis.run_comparison import Comparison, Correction, compare_tasks
from stepmark_analysis.trend_graders import Judge, what_changed
from stepmark_calibration.labels.reference import LabelledItems
from stepmark_calibration.measure import pass_rates
from stepmark_calibration.measure.corrected_difference import corrected_difference
from stepmark_core.model.selection import Condition, Selection
from stepmark_core.store import Store, remembered
from stepmark_core.store.queries import labels
from stepmark_core.store.queries.paired_runs import Basis, grader_models


@remembered
def compare(
    store: Store, a: str, b: str, basis: Basis, selection: Selection
) -> tuple[Comparison, pd.DataFrame]:
    """The comparison, and the shared tasks behind it."""
    correction = _correction(store, (a, b), basis, selection)
    if basis.grader and (
        changed := what_changed(
            *(Judge(basis.grader, None, grader_models(store, run, basis)) for run in (a, b))
        )
    ):
        correction = replace(correction, note=f"Between the runs, {changed}. {correction.note}")
    return compare_tasks(store, a, b, basis, selection, correction)


def _correction(store: Store, runs: tuple[str, str], basis: Basis, selection: Selection) -> Correction:
    if basis.criterion is None or basis.grader is None:
        return Correction()

    def unchecked(where: str) -> Correction:
        return Correction(
            note=f"The grader is unchecked {where}, so its mistakes may make or hide a difference. "
            f"To correct for them, label a random sample of each run on {basis.criterion}."
        )

    if basis.criterion not in labels.labelled_criteria(store):
        return unchecked("on these runs")
    known = LabelledItems(
        store, basis.criterion, selection.with_part(Condition("run", "=", run) for run in runs)
    )
    counts = pass_rates.tally(known, basis.grader)
    sides = [pass_rates.audited(counts[counts["part"] == run]) for run in runs]
    lacking = [run for run, rows in zip(runs, sides, strict=True) if isinstance(rows, str)]
    a, b = sides
    if isinstance(a, str) or isinstance(b, str):
        return unchecked(f"on {' and '.join(lacking)}, which no audit covers in full")
    if (found := corrected_difference(a, b)) is None:
        return unchecked("on the tasks that both runs hold")
    by_model = bool((known.reference["kind"] == "model-labelled").any())
    return Correction(
        found.difference,
        found.rates,
        note="The corrected difference allows for the grader’s mistakes in each run, as audit labels show them. "
        "Slices, causes and tasks are by its verdicts as they are."
        + " Some or all of the labels are model-labelled."
        * by_model,
    )
