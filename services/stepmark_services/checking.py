"""Checking a grader: the audit that it takes, what its labels conclude, and the one thing to do next."""

from functools import cached_property
from typing import Literal

import pandas as pd

from stepmark_calibration.labels.reference import LabelledItems, reference_for
from stepmark_calibration.measure.agreement import PASS_FAIL
from stepmark_calibration.measure.calibration import calibrate
from stepmark_calibration.measure.result import Calibration
from stepmark_calibration.measure.trust import judged_on
from stepmark_calibration.review import review_queue
from stepmark_calibration.review.review_queue import Queue
from stepmark_core.errors import UsageError
from stepmark_core.model.criterion import Criterion
from stepmark_core.model.label import ROLLING, Audit
from stepmark_core.model.selection import Selection
from stepmark_core.store import Store
from stepmark_core.store.queries import alignments, labelled_items, labels, selections
from stepmark_graders.run.options import Options
from stepmark_services import aligning, audits, rubrics
from stepmark_services.aligning import Alignment, Request, alignment

ROUND = 50
"""How many transcripts are drawn at a time, which is about an hour's reading."""
FEWEST_LABELS = 10

Step = Literal["use", "label", "grade", "train", "switch", "reword"]
"""Use the grader, label more, grade more, train a critic, switch to the trained one, or reword the criterion."""


class Check:
    """Where the check of one grader on one criterion stands. All of that is in the audits and the labels."""

    def __init__(self, store: Store, criterion: str, grader: str, selection: Selection) -> None:
        selection.refuse_results("a check of a grader")
        self.store, self.criterion, self.grader, self.selection = store, criterion, grader, selection
        self._basis = audits.checked(store, selection, [criterion], grader)
        self._graded = set(audits.verdicts(store, selection, self._basis))
        self._known = LabelledItems(store, criterion, selection)

    @cached_property
    def audit(self) -> Audit | None:
        """Any audit of these transcripts on this criterion serves, so another grader needs no new labels."""
        begun = labelled_items.sampling_audit_ids(self.store, self.criterion, self.selection)
        own, alike = (self.grader, self.selection.run), selections.audits_of(self.store, self.selection)
        fitting = (
            one
            for one in reversed(labels.audits(self.store))
            if one.seed is not None
            and not one.audit_id.startswith(ROLLING)
            and (one.criterion == self.criterion or one.audit_id in begun)
            and (
                set(one.population) == self._graded
                or ((one.grader, one.run) == own and one.audit_id in alike)
            )
        )
        return next(fitting, None)

    @cached_property
    def unlabelled(self) -> set[str]:
        rows = self._known.labels
        return self._graded - set(rows["transcript_id"][~rows["deferred"]])

    @property
    def is_under_way(self) -> bool:
        return self.audit is not None and not self.unlabelled.isdisjoint(self.audit.sample)

    @property
    def next_round(self) -> int:
        return min(ROUND, len(self.unlabelled))

    def draw(self) -> None:
        """Draw until `next_round` transcripts are waiting for a label."""
        audit = self.audit
        if audit is None or not self._graded <= set(audit.population):
            audit = audits.draw_audit(self.store, 1, self.selection, checking=self._basis)
        places = [place for place, id_ in enumerate(audit.population, 1) if id_ in self.unlabelled]
        audits.extend(self.store, audit, max(places[:ROUND], default=1))

    def wording(self) -> Criterion:
        if (rubric := rubrics.holding(self.store, [self.criterion])) is None:
            raise UsageError(
                f"No rubric says what {self.criterion} asks, so it cannot be labelled. Write one on the Grade page."
            )
        return next(
            one for one in rubrics.offer(self.store, rubric.name).criteria if one.id == self.criterion
        )

    def queue(self, audit: Audit) -> Queue:
        """What has a label that was imported is not asked again."""
        imported = self._known.labels.query("kind != 'human'")["transcript_id"]
        wanted = self._graded - set(imported)
        ids = [id_ for id_ in audit.sample if id_ in wanted]
        return review_queue.of_transcripts(self.store, "audit", ids, [self.wording()], audit.audit_id)

    @cached_property
    def result(self) -> Calibration:
        """Against the labels, or against recorded scores until there is one."""
        return calibrate(self.store, self.selection, criterion=self.criterion, grader=self.grader).results[0]

    @cached_property
    def critic(self) -> Alignment | None:
        """The latest that was built on this grader from all that it is compared with now."""
        attempts = alignment.latest(self.store, self.criterion)
        wanted = ("critic", self.grader, self.result.against, len(self._compared))
        return next(
            (one for one in attempts if (one.method, one.baseline, one.to, one.learnt_from) == wanted), None
        )

    @cached_property
    def _compared(self) -> pd.DataFrame:
        rows = reference_for(self.store, self.criterion, self.selection).compared(self.grader)
        return rows[rows["verdict"].notna()]

    def train(self) -> Alignment:
        name = alignment.free_name(self.store, self.criterion, "critic")
        request = Request(criterion=self.criterion, name=name, to=self.result.against)
        return aligning.align(self.store, request, Options(graders=[self.grader], selection=self.selection))

    @property
    def is_partial(self) -> bool:
        """Whether its labels are no fair sample of all these transcripts, as when more have arrived since."""
        result = self.result
        return result.against == "labels" and result.level == "outcome" and not result.corrected_pass_rate

    @property
    def can_stop(self) -> bool:
        """A few labels say little of the grader, and their figures would give each verdict away."""
        return not self.is_under_way or len(self.labelled) >= FEWEST_LABELS

    @property
    def labelled(self) -> list[str]:
        return sorted(self._graded - self.unlabelled)

    def next_step(self) -> Step:
        result = self.result
        if self.unlabelled and (self.is_partial or not result.n):
            return "label"
        if result.trust.status == "trusted":
            return "use"
        if self.critic and self.critic.conclusion == "better":
            return "switch"
        # It may be the scores that are wrong, and a critic would then learn their mistakes.
        if result.against == "score" and self.unlabelled:
            return "label"
        # Where a figure is already under its target, more labels would most likely only confirm that.
        figures = {name: getattr(result.judged(), name) for name in judged_on(PASS_FAIL)}
        is_short = any(one and one.value < getattr(result.targets, name) for name, one in figures.items())
        is_open = result.trust.status == "too_few_labels"
        if (is_short or not is_open) and self.can_train():
            return "train"
        if is_open and self.unlabelled:
            return "label"
        return "grade" if is_open and not is_short else "reword"

    def can_train(self) -> bool:
        is_critic = self.grader in alignments.critics(self.store)
        return not (is_critic or self.critic or alignment.lacking(self._compared))
