"""Which basis speaks for a selection. docs/pass-rates.md gives the rule."""

from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.errors import UsageError
from stepmark_core.model.basis import Basis, Kind
from stepmark_core.model.criterion import SUCCESS_CRITERION
from stepmark_core.model.selection import Selection
from stepmark_core.remedies import remedy
from stepmark_core.store import Store
from stepmark_core.store.engine.remembering import remembered
from stepmark_core.store.queries import labels, questions
from stepmark_core.store.queries.labelled_items import audited, sampling_audit_ids, strata
from stepmark_core.store.queries.outcomes import by_graders, by_labels, outcomes
from stepmark_core.store.queries.selections import literals, selected
from stepmark_core.store.queries.terms import ANY_WORDING, IS_QUESTION, ROOTS, TASK, UNKNOWN
from stepmark_core.text import plural, some_named

FEWEST_AUDITED = 5
"""An audit outranks a score or a grader once it has this many labels in each run, or a quarter of the run."""


class _Offer(Struct, frozen=True):
    basis: Basis
    runs: int
    attempts: int
    """How many it speaks for."""
    is_last_resort: bool = False


def choose(
    store: Store,
    selection: Selection,
    kind: str | None = None,
    *,
    criterion: str | None = None,
    grader: str | None = None,
) -> Basis:
    """The basis that a user asks for, or else the best. One that cannot be had is an error that says why."""
    require_kind(kind)
    if grader and kind in ("score", "labels"):
        raise UsageError(f"The basis {kind} uses no grader. Leave out one of the two.")
    graded = graders_by_criterion(store) if criterion or grader else {}
    if criterion is None and grader:
        criterion = next((name for name, own in graded.items() if grader in own), None)
    if criterion not in (None, SUCCESS_CRITERION, *graded) and criterion not in (known := criteria(store)):
        raise UsageError(f"Nothing is passed or failed on {criterion!r}. Choose from: {', '.join(known)}.")
    name = criterion or SUCCESS_CRITERION
    if grader and grader not in graded.get(name, ()):
        raise UsageError(
            f"No independent grader named {grader!r} has a pass or a fail on {name}. "
            f"These have: {', '.join(graded.get(name, ())) or 'none'}."
        )
    kind = kind or ("grader" if grader else None)
    for basis in offered(store, selection, name, is_named=criterion is not None):
        if (basis.kind == kind if kind else not basis.is_biased) and grader in (None, basis.grader):
            return basis
    return replace(_absent(store, kind, name, grader), is_question=name in questions.asked(store))


def default(store: Store, selection: Selection, criterion: str) -> Basis:
    """For a page, whose box names task success whether or not the user chose it."""
    return choose(store, selection, criterion=None if criterion == SUCCESS_CRITERION else criterion)


def require_kind(kind: str | None) -> None:
    if kind not in (None, *get_args(Kind)):
        raise UsageError(f"There is no basis {kind!r}. Choose one of: {', '.join(get_args(Kind))}.")


def _absent(store: Store, kind: str | None, criterion: str, grader: str | None) -> Basis:
    """A basis under which nothing has a result. Verdicts under earlier wordings still make a trend."""
    if kind == "corrected":
        raise UsageError(
            f"A corrected rate needs a grader's verdicts on {criterion} in every run, and labels on an audit that "
            "was drawn from all of these transcripts. "
            + remedy(command="Draw one with `stepmark audit`.", page="“Check this grader” draws one.")
        )
    if kind == "score" and criterion != SUCCESS_CRITERION:
        raise UsageError(f"A recorded score speaks for task success alone, and not for {criterion}.")
    if kind == "labels":
        return Basis("labels", criterion)
    is_graded = kind is None and criterion in graders_by_criterion(store)
    return (
        Basis("grader", criterion, grader)
        if kind == "grader" or is_graded or criterion != SUCCESS_CRITERION
        else Basis()
    )


@remembered
def offered(store: Store, selection: Selection, criterion: str, *, is_named: bool = False) -> list[Basis]:
    """Every basis that says anything of a selection, the best first. Naming a criterion puts the score last."""
    graders = _graders(store, selection, criterion)
    scores = []
    if criterion == SUCCESS_CRITERION and (scored := _scored(store, selection).values()):
        basis = recorded(store, selection)
        scores.append(_Offer(basis, len(scored), sum(scored), is_last_resort=is_named))
    labelled = (
        _labels(store, selection, criterion, graders) if criterion in labels.labelled_criteria(store) else []
    )
    offers = [*labelled, *scores, *graders]
    most = max((one.attempts for one in offers if not one.is_last_resort), default=0)
    offers.sort(key=lambda one: (one.basis.is_biased, one.is_last_resort, -one.runs, 2 * one.attempts < most))
    is_question = criterion in questions.asked(store)
    return [replace(one.basis, is_question=is_question) for one in offers]


@remembered
def _graders(store: Store, selection: Selection, criterion: str) -> list[_Offer]:
    """Of two that answered as much, the earlier leads, so that training a critic changes no figure unasked."""
    sql = f"""
    SELECT grader, count(DISTINCT run), count(*) FROM ({by_graders(criterion)}) JOIN {ROOTS} USING (transcript_id)
    WHERE failed IS NOT NULL AND {selected(selection)} GROUP BY grader ORDER BY 2 DESC, 3 DESC, min(seq)
    """
    return [_Offer(Basis("grader", criterion, grader), *counts) for grader, *counts in store.cells(sql)]


def _labels(store: Store, selection: Selection, criterion: str, graders: list[_Offer]) -> list[_Offer]:
    """The labels themselves, and each grader that they can correct."""
    audits = sampling_audit_ids(store, criterion, selection)
    sql = f"""
    SELECT count(*) AS attempts, count(failed) AS labelled, count(failed) FILTER (is_drawn) AS audited,
        count(*) FILTER (is_drawn AND is_read AND failed IS NULL) AS unknown,
        bool_and(failed IS NOT NULL OR is_read) AS is_covered, bool_and(stratum IS NOT NULL) AS is_sampled,
        bool_or(by_model) AS by_model, bool_or(by_model AND is_drawn) AS audited_by_model
    FROM (
        SELECT transcript_id, run, transcript_id IN ({audited(criterion, audits)}) AS is_drawn, transcript_id IN (
            SELECT transcript_id FROM current_labels
            WHERE criterion = $criterion AND NOT deferred AND (step IS NULL OR verdict = 'unknown')
        ) AS is_read FROM {ROOTS} WHERE {selected(selection)}
    ) LEFT JOIN ({by_labels(criterion)}) USING (transcript_id)
    LEFT JOIN ({strata(literals(audits))}) USING (transcript_id) GROUP BY run
    """
    runs = store.rows(sql, criterion=criterion)
    attempts, labelled, drawn, unknown = (
        sum(run[name] for run in runs) for name in ("attempts", "labelled", "audited", "unknown")
    )
    if not labelled:
        return []
    own = Basis("labels", criterion, is_model_labelled=any(run["by_model"] for run in runs))
    # One model's opinions are no better evidence than the tests' result, or than another model's.
    if all(run["is_covered"] for run in runs):
        offer = _Offer(own, sum(run["labelled"] > 0 for run in runs), labelled, own.is_model_labelled)
    elif drawn and all(run["is_sampled"] for run in runs):
        by_model = any(run["audited_by_model"] for run in runs)
        own = replace(
            own, audits=audits, is_model_labelled=by_model, audited=drawn + unknown, unknown=unknown
        )
        is_thin = any(run["audited"] < min(FEWEST_AUDITED, run["attempts"] / 4) for run in runs)
        offer = _Offer(own, len(runs), attempts, is_last_resort=is_thin or own.is_model_labelled)
    else:
        return [_Offer(replace(own, is_biased=True), 0, 0)]
    corrected = [
        replace(offer, basis=replace(own, kind="corrected", grader=one.basis.grader))
        for one in graders
        if one.runs == len(runs)
    ]
    return [*corrected, offer] if own.audits else [offer, *corrected]


@remembered
def recorded(store: Store, selection: Selection) -> Basis:
    """The basis of the recorded scores, whether or not there are any."""
    if not (runs := [*_scored(store, selection)]):
        return Basis()
    lacking = {*lacking_marks(store, runs)}
    sql = f"SELECT DISTINCT run FROM {ROOTS} WHERE harness_passed IS NULL AND round(score, 6) NOT BETWEEN 0 AND 1"
    wider = [run for run in store.column(sql) if run in runs]
    if wider and (others := [run for run in runs if run not in wider]):
        # A run that scores 1 out of 10 throughout looks like one with full marks, except beside one at the same tasks.
        sql = f"""
        SELECT DISTINCT run FROM {ROOTS} t JOIN runs USING (run)
        WHERE passed AND harness_passed IS NULL AND pass_at IS NULL AND list_contains($others, run)
            AND {TASK} IN (SELECT {TASK} FROM {ROOTS} t WHERE list_contains($wider, run))
        """
        lacking.update(store.column(sql, others=others, wider=wider))
    return Basis(needs_threshold=tuple(sorted(lacking)))


def lacking_marks(store: Store, runs: list[str]) -> list[str]:
    """A few scores that the harness gave no verdict on do not cost a run its rate. They count as no result."""
    sql = f"""
    SELECT run FROM {ROOTS} WHERE run IN (SELECT unnest($runs::TEXT[]))
    GROUP BY run HAVING 2 * count(passed) < count(score) ORDER BY run
    """
    return store.column(sql, runs=runs)


def has_passes(store: Store, selection: Selection) -> bool:
    """Whether the recorded scores pass or fail any of the selection."""
    return bool({*_scored(store, selection)} - {*recorded(store, selection).needs_threshold})


@remembered
def _scored(store: Store, selection: Selection) -> dict[str, int]:
    sql = f"SELECT run, count(*) FROM {ROOTS} WHERE score IS NOT NULL AND {selected(selection)} GROUP BY run"
    return store.mapping(sql)


@remembered
def graders_by_criterion(store: Store) -> dict[str, list[str]]:
    """The independent graders that gave a pass or a fail, under any saved wording. Task success comes first."""
    sql = f"""
    SELECT criterion, list(DISTINCT grader ORDER BY grader) FROM {ANY_WORDING} WHERE verdict IN ('pass', 'fail')
    GROUP BY criterion
    ORDER BY criterion <> $success, {IS_QUESTION}, bool_or(step IS NOT NULL), count(*) DESC, criterion
    """
    return store.mapping(sql, success=SUCCESS_CRITERION)


def criteria(store: Store) -> list[str]:
    """Those that transcripts pass or fail. Task success comes first."""
    used = {one.criterion for one in labels.criteria_in_use(store) if {"pass", "fail"} & {*one.answers}}
    used &= {*graders_by_criterion(store), *labels.labelled_criteria(store)}
    return [SUCCESS_CRITERION, *sorted(used - {SUCCESS_CRITERION})]


def plain(store: Store, selection: Selection, basis: Basis) -> Basis | None:
    """What would speak for the selection if nobody had labelled it."""
    others = offered(store, selection, basis.criterion)
    return next((one for one in others if one.kind in ("score", "grader")), None)


@remembered
def set_aside(store: Store, selection: Selection, basis: Basis) -> list[str]:
    """Sentences on the transcripts that have no result on this basis, although someone has judged them."""
    sql = f"""
    SELECT count(*) FILTER (graders IS NULL AND is_graded) AS reworded, count(graders) AS others,
        list_sort(list_distinct(flatten(list(DISTINCT graders)))) AS graders, count(*) FILTER (is_labelled) AS labelled,
        count(score) AS scored
    FROM (
        SELECT transcript_id, score,
            transcript_id IN (SELECT transcript_id FROM ({by_labels(basis.criterion)})) AS is_labelled,
            transcript_id IN (
                SELECT transcript_id FROM {ANY_WORDING}
                WHERE criterion = $criterion AND verdict IN ('pass', 'fail') AND NOT is_current
            ) AS is_graded
        FROM ({outcomes(selection, basis)}) WHERE failed IS NULL AND side <> {UNKNOWN}
    ) LEFT JOIN (
        SELECT transcript_id, list(grader) AS graders FROM ({by_graders(basis.criterion)})
        WHERE failed IS NOT NULL GROUP BY transcript_id
    ) USING (transcript_id)
    """
    (found,), said = store.rows(sql, criterion=basis.criterion), []
    if basis.is_question and basis.kind == "grader":
        every, drawn = (
            f"(SELECT count(failed) FROM ({outcomes(selection, basis, for_rate=one)}))"
            for one in (False, True)
        )
        if count := store.column(f"SELECT {every} - {drawn}")[0]:
            said.append(f"Read outside a random sample, and so in no rate: {count:,}.")
    if count := found["reworded"]:
        said.append(_reworded(count, basis.criterion))
    if count := found["others"]:
        by = some_named(found["graders"])
        said.append(
            f"The verdicts on {plural(count, 'transcript')} are by a different grader: {by}. Grade them all with one."
            if basis.grader
            else f"Of those with no result, {count:,} have a verdict by {by}, which the basis “grader” counts."
        )
    if (count := found["labelled"]) and basis.kind != "labels":
        said.append(f"Of those with no result, {count:,} have a label, which the basis “labels” counts.")
    if (count := found["scored"]) and basis.kind != "score" and basis.criterion == SUCCESS_CRITERION:
        said.append(
            f"Of those with no result, {count:,} have a recorded score, which the basis “score” counts."
        )
    return said


def reworded(store: Store, selection: Selection, criterion: str) -> str:
    """A sentence on the transcripts that were graded under an earlier wording alone, if there are any."""
    sql = f"""
    SELECT transcript_id FROM {ANY_WORDING} JOIN {ROOTS} USING (transcript_id)
    WHERE criterion = $criterion AND {selected(selection)} GROUP BY transcript_id HAVING NOT bool_or(is_current)
    """
    return _reworded(count, criterion) if (count := len(store.column(sql, criterion=criterion))) else ""


def _reworded(count: int, criterion: str) -> str:
    return (
        f"The verdicts on {plural(count, 'transcript')} are under an earlier wording of {criterion}. "
        "Grade them again, or restore that wording."
    )
