"""The choices that decide a bill, which are kept from one visit to the next, and what the bill would be."""

import math
from collections.abc import Callable
from typing import TypeVar

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

import stepmark_services as services
from stepmark_core.errors import StepmarkError
from stepmark_core.model.account import Account
from stepmark_core.model.criterion import Rubric
from stepmark_core.model.verdict import SELF_REVIEW
from stepmark_core.settings import load_settings
from stepmark_core.store import Store
from stepmark_core.store.queries import alignments
from stepmark_dashboard.server import jobs
from stepmark_dashboard.widgets import display, navigation, url
from stepmark_graders.run.options import Options
from stepmark_graders.run.result import GradeResult
from stepmark_graders.sending.models import DEFAULT_GRADER
from stepmark_graders.sending.providers import NoCredential

PAYING, ASKING, SELECTING = ("grader", "limit", "batch"), ("rubric", "criterion", "sample"), ("run", "where")
CHOICES = (*PAYING, *ASKING, *SELECTING)
"""The query parameters that are kept from one visit to the next."""
NO_LIMIT = "none"
"""The address always has a limit, so one without it is an arrival from another page."""
ESTIMATES_KEPT = 6
LOCAL_GRADER = """# stepmark.toml
[graders.local]
model = "openai/qwen3:32b"
base_url = "http://127.0.0.1:11434/v1"
"""
A = TypeVar("A", bound=Account)


def recall(store: Store) -> None:
    """Moving between pages empties the address. It is filled again from this visitor's choices, or the last job's.

    A link that makes choices of its own keeps the grader and the limit all the same, since they decide the bill.
    A selection that follows the visitor from another page replaces only the selection.
    """
    if "limit" not in st.query_params:
        last, given = _last_choices(store), set(st.query_params)
        kept = PAYING if given & set(ASKING) else (*PAYING, *ASKING) if given & set(SELECTING) else CHOICES
        for name in kept:
            if name not in given:
                url.put(name, last.get(name))
        st.query_params.setdefault("limit", NO_LIMIT)
    st.session_state["grade-choices"] = navigation.here()


def choose(
    store: Store, grader_box: DeltaGenerator, limit_box: DeltaGenerator, *, default: str | None = None
) -> Options:
    """The boxes for a grader and a limit. A limit that was set on one page holds on the others."""
    last = last_options(store)
    st.query_params.setdefault("limit", str(last.max_cost).lower())
    st.session_state["grade-choices"] = _last_choices(store) | {"limit": st.query_params["limit"]}
    shipped = [DEFAULT_GRADER, "anthropic/claude-haiku-5-5", "anthropic/claude-opus-5-6", SELF_REVIEW]
    given = filter(None, [default, st.query_params.get("grader")])
    with grader_box:
        grader = display.choose(
            "Model grader",
            list(
                dict.fromkeys(
                    [*load_settings(store.path).graders, *shipped, *alignments.critics(store), *given]
                )
            ),
            key="grader",
            default=default,
            accept_new_options=True,
            help="Or type PROVIDER/MODEL. Your own servers, panels and cascades are named in stepmark.toml.",
        )
    st.session_state[key := "url-limit"] = limit_of(st.query_params["limit"])
    limit = limit_box.number_input(
        "Cost limit, USD",
        min_value=0.0,
        value=None,
        step=1.0,
        placeholder="None",
        key=key,
        on_change=lambda: url.choose("limit", str(st.session_state[key]).lower()),
    )
    return Options(graders=[grader], max_cost=limit)


def explain(obstacle: StepmarkError) -> None:
    st.warning(display.plain(obstacle))
    if isinstance(obstacle, NoCredential):
        st.caption(
            "Restart the dashboard once the key is set. A local server needs none, and is named like this:"
        )
        st.code(LOCAL_GRADER, "toml")


def last_options(store: Store) -> Options:
    """The grader, limit and batch that the Grade page would open with."""
    last = _last_choices(store)
    grader, limit, batch = (one[-1] if isinstance(one, list) else one for one in map(last.get, PAYING))
    return Options(
        graders=[str(grader or DEFAULT_GRADER)],
        max_cost=None if limit is None else limit_of(str(limit)),
        batch=str(batch) == "True",
    )


def limit_of(given: str) -> float | None:
    """A limit that cannot be read is 0, never none."""
    try:
        amount = None if given == NO_LIMIT else float(given)
    except ValueError:
        return 0.0
    return amount if amount is None or 0 <= amount < math.inf else 0.0


def estimate(store: Store, rubric: Rubric, options: Options) -> GradeResult:
    return kept(store, rubric, options, lambda: services.grading.estimate(store, rubric, options))


def kept(store: Store, work: object, options: Options, dry_run: Callable[[], A]) -> A:
    """The estimate of some `work`, which is made again only when something that decides it has changed."""
    asked = (
        options.graders,
        options.selection,
        options.only,
        options.criteria,
        options.sample,
        options.max_cost,
        options.batch,
    )
    held = services.grading.extent(store, options)
    job = jobs.latest(store)
    key = work, asked, held, load_settings(store.path), job and (job, job.is_running)
    known: list[tuple[object, A]] = st.session_state.setdefault("estimates", [])
    if (found := next((result for own, result in known if own == key), None)) is None:
        with st.spinner("Working out the cost"):
            found = dry_run()
        known[:] = [(key, found), *known][:ESTIMATES_KEPT]
    return found


def quote(store: Store, rubric: Rubric, options: Options) -> tuple[StepmarkError | None, GradeResult | None]:
    """What would stop the work, and its estimate, for which no key is needed."""
    obstacle = services.grading.obstacle(store, rubric, options)
    can_price = obstacle is None or isinstance(obstacle, NoCredential)
    return obstacle, estimate(store, rubric, options) if can_price else None


def _last_choices(store: Store) -> dict[str, object]:
    job = jobs.latest(store)
    return st.session_state.get("grade-choices") or (_choices_of(job) if job and job.is_grading else {})


def _choices_of(job: jobs.Job) -> dict[str, object]:
    options = job.options
    values = (
        options.graders[0],
        options.max_cost,
        options.batch or None,
        job.rubric.name,
        next(iter(options.criteria), None),
        options.sample,
        options.selection.run,
        list(options.selection.conditions) or None,
    )
    return dict(zip(CHOICES, values, strict=True))
