"""Finding, adopting and checking rubrics."""

from collections.abc import Sequence

from stepmark_core.errors import RubricError
from stepmark_core.model.criterion import Rubric
from stepmark_core.store import Store
from stepmark_core.store.queries import rubrics
from stepmark_core.store.tables.rubrics import save_rubric
from stepmark_graders.rubrics.checks import CHECKS
from stepmark_graders.rubrics.loading import SHIPPED, load_rubric, parse_rubric


def names(store: Store) -> list[str]:
    """The workspace's own rubrics, and then the shipped ones."""
    stored = rubrics.load(store)
    return sorted({*stored, *SHIPPED}, key=lambda name: (name not in stored, name != "default", name))


def named(store: Store, name: str) -> Rubric:
    return rubrics.load(store).get(name) or load_rubric(name)


def holding(store: Store, criteria: Sequence[str]) -> Rubric | None:
    """The first rubric that has all of these criteria, as the workspace words them."""
    known = (named(store, name) for name in names(store))
    found = next((rubric for rubric in known if {c.id for c in rubric.criteria} >= set(criteria)), None)
    return found and rubrics.as_worded_here(store, found)


def offer(store: Store, name: str) -> Rubric:
    """A rubric to label with. A shipped one joins the workspace, but replaces no wording that it already has."""
    rubric = rubrics.as_worded_here(store, named(store, name))
    if name not in rubrics.load(store):
        save_rubric(store, rubric)
    return rubric


def typed(data: bytes) -> Rubric:
    """A rubric that was typed in the browser, which may not name code to run."""
    rubric = parse_rubric(data, "The rubric")
    for criterion in rubric.criteria:
        if criterion.check is not None and criterion.check not in CHECKS:
            raise RubricError(
                f"{criterion.id} names your own code, which only `stepmark grade` and the API run."
            )
    return rubric


def save_typed(store: Store, data: bytes) -> None:
    save_rubric(store, typed(data))
