"""A failure as its diagnosis sees it: with the verifier's output, and cut to size if it is a long coding run.

Results and arguments are cut until the run is 60 KB, or the results are down to 500 characters. Steps are left out
only if it is still over 150 KB. The verifier's output and the diff get 12,000 characters each.
"""

from stepmark_core.actions.work import Work
from stepmark_core.model.criterion import SUCCESS_CRITERION, Criterion
from stepmark_graders.kinds.question import Subject
from stepmark_graders.prompting import fitting
from stepmark_graders.prompting.view import View, hindsight_view

USUAL_BYTES = 60_000
"""Most of a coding run is files that it read, so its calls are cut until it is this long."""
MOST_BYTES = 150_000
CAPS = (8000, 4000, 2000, 1000, 500)


class Failure(Subject):
    def view(self, criterion: Criterion) -> View:
        return self.once(("hindsight", criterion.id), lambda: self._view(criterion))

    def _view(self, criterion: Criterion) -> View:
        """A verifier says nothing of any criterion but task success."""
        is_verified = criterion.id == SUCCESS_CRITERION and self.transcript.verifier_output
        view = (
            hindsight_view(self.work, criterion, mask=self.masker) if is_verified else super().view(criterion)
        )
        return _cut_to_size(view, self.work) if self.work.is_coding else view


def _cut_to_size(view: View, work: Work) -> View:
    """Calls are cut first, then the steps that only read or searched go, and only then the earliest of the rest."""
    short = view
    for cap in CAPS:
        if fitting.size(short.blocks()) <= USUAL_BYTES:
            return short
        short = fitting.with_calls_cut(view, cap)
    if fitting.size(short.blocks()) <= MOST_BYTES:
        return short
    acted = {d.step.number for d in work.calls if any(a.kind not in ("read", "search") for a in d.actions)}
    looked = {done.step.number for done in work.calls} - acted
    steps = {number: text for number, text in short.steps.items() if number not in looked}
    return fitting.ending(View(short.header, steps), MOST_BYTES)
