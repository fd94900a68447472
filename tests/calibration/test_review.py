import pytest
from msgspec.structs import replace

from builders import add, refund, used, user
from stepmark_calibration.review.review_queue import of_transcripts
from stepmark_core.model.criterion import Criterion
from stepmark_core.store import Store
from stepmark_services.audits import draw_audit
from stepmark_services.reviewing import Answer, Review

STEP = Criterion(id="sound", level="step", question="Sound?")


@pytest.fixture
def review(workspace):
    records = [{"id": id_, "messages": [user("Go"), *used("f", {}, "ok") * 4]} for id_ in "ab"]
    ids = [transcript.transcript_id for transcript in add(workspace, *records)]
    store = Store(workspace.path)
    return Review(store, "r1", [STEP], of_transcripts(store, "list", ids, [STEP]))


def answer(review, verdict, step=None):
    review.answer(Answer(item=next(iter(review.queue.asks)), criterion="sound", verdict=verdict, step=step))


def steps(workspace):
    return [
        tuple(row) for row in workspace.labels().sort_values("step")[["step", "verdict", "implied"]].values
    ]


def test_the_first_bad_step_implies_passes_before_it_only(workspace, review):
    answer(review, "pass")
    assert steps(workspace) == [(step, "pass", True) for step in (2, 3, 4, 5)]

    answer(review, "fail", 4)
    assert steps(workspace) == [(2, "pass", True), (3, "pass", True), (4, "fail", False)]


def test_defer_sends_an_item_to_the_back_and_undo_brings_it_back(workspace, review):
    first, second = review.queue.asks
    order = []

    for action in (lambda: review.defer(first), review.undo, lambda: answer(review, "fail", 3), review.undo):
        action()
        order.append([id_ for id_, _ in review.progress().pending()])

    assert order == [[second, first], [first, second], [second], [first, second]]
    assert workspace.labels().empty


def test_an_audit_is_seeded_and_can_be_extended(workspace):
    add(workspace, *(refund(str(number)) for number in range(40)))
    store = Store(workspace.path)

    small, large, other = draw_audit(store, 5), draw_audit(store, 12), draw_audit(store, 5, seed=1)

    assert (large.audit_id, large.sample[:5], len(set(large.sample))) == (small.audit_id, small.sample, 12)
    assert other.sample != small.sample


@pytest.mark.parametrize(
    ("overlap", "least", "most"), [(0, 0, 0), (0.5, 12, 28), (1, 40, 40), (None, 40, 40)]
)
def test_a_second_reviewer_gets_the_chosen_overlap(workspace, overlap, least, most):
    ids = [t.transcript_id for t in add(workspace, *(refund(str(number)) for number in range(40)))]
    store, outcome = Store(workspace.path), Criterion(id="ok", level="outcome", question="Ok?")
    first = Review(store, "r1", [outcome], of_transcripts(store, "list", ids, [outcome]), overlap)
    for id_ in ids:
        first.answer(Answer(item=id_, criterion="ok", verdict="pass"))

    left = list(replace(first, reviewer="r2").progress().pending())

    assert least <= len(left) <= most


def test_verdicts_are_revealed_only_after_the_label_and_a_change_is_then_not_blind(workspace, review):
    first = next(iter(review.queue.asks))
    assert not review.reveal(first)
    answer(review, "fail", 2)
    assert review.reveal(first) and list(workspace.labels()["blind"]) == [True]

    review.undo()
    answer(review, "fail", 2)

    assert list(workspace.labels()["blind"]) == [False]
