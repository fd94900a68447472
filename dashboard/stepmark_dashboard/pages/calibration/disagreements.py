"""Where a grader and the labels differ. The held-back half is shown only on request, and that look is recorded."""

from collections import Counter

import pandas as pd
import streamlit as st

import stepmark_services as services
from stepmark_calibration.labels.reference import LabelledItems, answered, in_dev
from stepmark_calibration.measure.disagreements import Disagreement, beside_labels
from stepmark_calibration.measure.result import Calibration
from stepmark_core.model.selection import Condition
from stepmark_dashboard.widgets import disagreement_list, display, navigation, url
from stepmark_dashboard.widgets.escaping import plain
from stepmark_reports.calibration import disputes
from stepmark_reports.calibration import presentation as show


def draw(known: LabelledItems, result: Calibration) -> None:
    if not result.n:
        st.caption("There is nothing to compare yet.")
        return
    left, right = st.columns([1, 2], gap="medium")
    with left:
        matrix = show.confusion_table(result)
        frame = pd.DataFrame(matrix.rows, columns=matrix.columns)
        cell = display.clicked_cell(frame, key=f"matrix-{result.criterion}", right=matrix.columns[1:])
        st.caption(
            "Click a cell to see all its items. Half of the tasks are held back to test a new wording fairly, "
            "so reading their disagreements is recorded."
        )
    with right:
        if cell:
            verdict = dict(zip(matrix.columns[1:], result.classes, strict=True)).get(cell[1])
            listed = _in_cell(known, result, cell[0], verdict)
        elif result.against == "score" and not st.toggle(
            "Read the disagreements. Your later labels on those transcripts will not be blind."
        ):
            return
        else:
            listed = _of_kind(_of_half(known, result))
        if not listed and (cell or not result.disagreements):
            st.caption(
                "This cell has no items." if cell else "The grader agrees with every one of these labels."
            )
        disagreement_list.draw(known.store, listed)


def _of_half(known: LabelledItems, result: Calibration) -> list[Disagreement]:
    """The choice is not kept in the address, since a link must not show them to someone who did not ask."""
    dev = [one for one in result.disagreements if not one.held_back]
    if not (held := len(result.disagreements) - len(dev)):
        return dev
    help = (
        "Half of the tasks are kept to judge a new wording. One written after reading them may fit only them."
    )
    label = f"Show the {held:,} held back too. That look is recorded."
    if not st.toggle(label, help=help, key=f"held-back-{result.criterion}-{result.grader}"):
        return dev
    services.aligning.note_look(known.store, result.criterion, result.grader)
    return result.disagreements


def _of_kind(listed: list[Disagreement]) -> list[Disagreement]:
    if len(kinds := Counter(map(disputes.kind_of, listed))) < 2:
        return listed
    counted = {kind: plain(f"{kind} ({count:,})") for kind, count in kinds.items()}
    chosen = st.pills(
        "Kind",
        kinds,
        format_func=counted.__getitem__,
        label_visibility="collapsed",
        **url.kept("kind", list(kinds)),
    )
    return [one for one in listed if chosen in (None, disputes.kind_of(one))]


def _in_cell(known: LabelledItems, result: Calibration, row: int, verdict: str | None) -> list[Disagreement]:
    """Whole transcripts open in the list of transcripts. Steps, pairs and items with no transcript are listed here."""
    label, rows = result.classes[row], answered(known.compared(result.grader))
    rows = rows[(rows["label"] == label) & ((rows["verdict"] == verdict) | (verdict is None))]
    if (~in_dev(rows) & (rows["label"] != rows["verdict"])).any():
        services.aligning.note_look(known.store, result.criterion, result.grader)
    if len(rows) and rows["run"].notna().all() and rows[["step", "other_id"]].isna().all(axis=None):
        answers = result.classes if verdict is None else [verdict]
        graded = (
            Condition(f"verdict.{result.criterion}", "=", f"{one} by {result.grader}") for one in answers
        )
        labelled = Condition(f"label.{result.criterion}", "=", label)
        if result.against == "score":
            labelled = Condition("passed", "=", "yes" if label == "pass" else "no")
        navigation.go("transcripts", **navigation.within(known.selection, labelled, *graded))
    return beside_labels(rows)
