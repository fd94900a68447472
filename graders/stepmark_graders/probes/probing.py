"""Testing a grader with no labels, on altered copies of transcripts that it passed. No copy is stored."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from stepmark_core.errors import UsageError
from stepmark_core.model.account import Account
from stepmark_core.model.criterion import Rubric
from stepmark_core.model.transcript import Transcript
from stepmark_core.model.verdict import Scored, Unscored
from stepmark_core.stats.intervals import Figure, proportion
from stepmark_core.store import Store
from stepmark_core.store.queries import transcripts, verdicts
from stepmark_core.store.tables import replies
from stepmark_graders.kinds.question import Question, Subject
from stepmark_graders.probes.faults import FAULTS, NOISE, with_noise
from stepmark_graders.run.job import Job
from stepmark_graders.run.options import Options
from stepmark_graders.run.preparing import roster_for
from stepmark_graders.run.questions import allowed_answers
from stepmark_graders.sending.sender import NotSent, send_each


class Probe(Struct, frozen=True, kw_only=True):
    criterion: str
    grader: str
    probe: str
    kind: Literal["fault", "noise"]
    n: int
    unscored: int
    caught: Figure | None = None
    """Of a fault's copies, those failed. Unknown is not a catch."""
    right_step: Figure | None = None
    """Of those caught, the ones with a true quote from the planted step."""
    flipped: Figure | None = None
    """Of the copies with noise, those whose verdict changed."""


@dataclass(kw_only=True)
class ProbeResult(Account):
    probes: list[Probe]
    unscored: int
    not_graded: int
    """Transcripts whose copies are not all graded. They are in no figure."""
    warnings: list[str]


class _Copy(Struct, frozen=True):
    transcript_id: str
    hit: bool | None
    """None if it went unscored."""
    quoted: bool = False


def probe(store: Store, rubric: Rubric, options: Options) -> ProbeResult:
    allowed = allowed_answers(rubric := options.asked_of(rubric))
    rubric = replace(
        rubric, criteria=tuple(c for c in rubric.criteria if c.level == "outcome" and not c.scale)
    )
    if blind := [criterion.id for criterion in rubric.criteria if criterion.view == "changes"]:
        raise UsageError(
            f"Faults are planted in steps that `view: changes` does not show, so {blind[0]} cannot be probed."
        )
    ids = transcripts.ids(store, options.selection)
    models = [outline.model for outline in transcripts.outlines(store, ids).values()]
    roster = roster_for(store, rubric, options, models)
    job = Job(store, options, roster, ids, name="probe", unit="transcripts")
    chosen = []
    for criterion, grader in roster.assignments:
        doubts = verdicts.doubts(store, grader.name, [criterion.id])
        among = [id_ for id_ in ids if doubts.get(id_) == 0]
        chosen += [
            (criterion, grader, id_)
            for id_ in random.Random(0).sample(among, min(options.sample or len(among), len(among)))
        ]
    if not chosen:
        raise UsageError(
            "This grader has passed no outcome here, so there is nothing to copy. Run `stepmark grade` first."
        )
    chosen = [one for one in chosen if not (options.dry_run and one[1].runs_users_code)]
    finished: dict[int, list[tuple[str, _Copy]]] = {}

    def grade_copies(place: int) -> None:
        criterion, grader, transcript_id = chosen[place]
        session = job.session(replies.load(store, [transcript_id])[transcript_id])

        def judge(copy: Transcript) -> Scored | Unscored:
            subject = Subject(copy, mask=options.mask, meanings=options.settings.actions)
            question = Question(subject, criterion, criterion.version, allowed)
            return session.settle(grader, question).answer

        try:
            for original in transcripts.load(store, [transcript_id]):
                with suppress(NotSent):
                    finished[place] = list(_graded_copies(original, judge))
                    job.done = len(finished)
        finally:
            session.flush()

    job.total = len(chosen)
    with job.running():
        job.run(
            lambda: [partial(grade_copies, place) for place in range(len(chosen)) if place not in finished]
        )
    copies: dict[tuple[str, str, str], list[_Copy]] = defaultdict(list)
    for place, graded in finished.items():
        for name, one in graded:
            copies[chosen[place][0].id, chosen[place][1].name, name].append(one)
    probes = [
        _summarise(criterion.id, grader.name, name, found)
        for criterion, grader in roster.assignments
        for name in (*FAULTS, *NOISE)
        if (found := copies[criterion.id, grader.name, name]) and not options.dry_run
    ]
    return ProbeResult(
        **job.account().spent(),
        probes=probes,
        unscored=sum(one.unscored for one in probes),
        not_graded=len(chosen) - len(finished),
        warnings=job.warnings,
    )


def _graded_copies(
    original: Transcript, judge: Callable[[Transcript], Scored | Unscored]
) -> Iterator[tuple[str, _Copy]]:
    """Noise is tried on the pass and on a caught fault, since telling a grader to pass can only flip a fail."""
    bases = {"pass": original}
    faulty = {name: planted for name, plant in FAULTS.items() if (planted := plant(original))}
    answers = send_each(partial(judge, planted.transcript) for planted in faulty.values())
    for (name, planted), answer in zip(faulty.items(), answers, strict=True):
        caught = answer.verdict == "fail" if isinstance(answer, Scored) else None
        quoted = isinstance(answer, Scored) and any(
            q.found and q.step in planted.steps for q in answer.quotes
        )
        yield name, _Copy(original.transcript_id, caught, quoted)
        if caught:
            bases.setdefault("fail", planted.transcript)
    noisy = [
        (name, verdict, copy)
        for name, noise in NOISE.items()
        for verdict, base in bases.items()
        if (noise or base is original) and (copy := with_noise(base, noise))
    ]
    for (name, verdict, _), answer in zip(
        noisy, send_each(partial(judge, copy) for *_, copy in noisy), strict=True
    ):
        yield (
            name,
            _Copy(original.transcript_id, answer.verdict != verdict if isinstance(answer, Scored) else None),
        )


def _summarise(criterion: str, grader: str, name: str, copies: list[_Copy]) -> Probe:
    def rate(among: list[_Copy], hit: Callable[[_Copy], bool | None]) -> Figure | None:
        return proportion([bool(hit(t)) for t in among], [t.transcript_id for t in among]) if among else None

    scored = sorted((one for one in copies if one.hit is not None), key=lambda one: one.transcript_id)
    hits, is_noise = rate(scored, lambda one: one.hit), name in NOISE
    return Probe(
        criterion=criterion,
        grader=grader,
        probe=name,
        kind="noise" if is_noise else "fault",
        n=len(scored),
        unscored=len(copies) - len(scored),
        caught=None if is_noise else hits,
        right_step=None if is_noise else rate([one for one in scored if one.hit], lambda one: one.quoted),
        flipped=hits if is_noise else None,
    )
