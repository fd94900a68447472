"""A trend, with the labels that its grader is held against."""

from typing import get_args

from msgspec.structs import replace

from stepmark_analysis import trends
from stepmark_analysis.trends import By, Trend
from stepmark_calibration.labels.reference import LabelledItems
from stepmark_core.errors import UsageError
from stepmark_core.model.basis import Basis
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store, remembered
from stepmark_core.store.queries import bases, labels, received
from stepmark_core.text import hashed_share


def trend(
    store: Store,
    selection: Selection,
    basis: Basis,
    *,
    by: By | None = None,
    grader: str | None = None,
) -> Trend:
    selection.refuse_results("a trend")
    if by not in (None, *get_args(By)):
        raise UsageError(f"A trend goes by run, day or week, not by {by!r}.")
    is_checked = basis.criterion in labels.labelled_criteria(store).keys() & bases.graders_by_criterion(store)
    passed, by_model = _fair_labels(store, basis.criterion, selection) if is_checked else ({}, False)
    found = trends.trend(store, selection, basis, by=by, grader=grader, labels=passed)
    notes = [*selection.caveats(), *basis.caveats(), *found.notes, *received.lost_content(store, selection)]
    if not any(point.pass_rate or point.mean_score for point in found.points):
        notes += bases.set_aside(store, selection, basis)
    elif not any(point.gap_to_labels for point in found.points):
        notes += ["No labels have checked the grader on these transcripts."] if basis.kind == "grader" else []
    elif by_model and not basis.is_model_labelled:
        notes.append("Some or all of the labels are model-labelled.")
    return replace(found, notes=notes)


@remembered
def _fair_labels(store: Store, criterion: str, selection: Selection) -> tuple[dict[str, float], bool]:
    """1 or 0 by transcript id, and whether a model wrote any."""
    rows = LabelledItems(store, criterion, selection).reference
    # Labels from a queue of likely mistakes would make a gap wherever reviewers happened to look.
    rows = rows[~rows["targeted"] & rows["step"].isna() & rows["label"].isin(["pass", "fail"])]
    # What an audit favoured is thinned, until all the labels of a run had the same chance.
    share = rows["weight"] / rows.groupby("run")["weight"].transform("max")
    rows = rows[rows["item"].map(lambda item: hashed_share("thin", item)) <= share]
    passed = dict(zip(rows["transcript_id"], (rows["label"] == "pass").astype(float), strict=True))
    return passed, bool((rows["kind"] == "model-labelled").any())
