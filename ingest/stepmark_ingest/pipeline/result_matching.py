"""Which run a set of SWE-bench's results is about. Every model attempts the same tasks, so their ids do not say.

The first of these that tells the runs apart decides:
- The results are in the run's own folder, as `NAME/logs/` is for `NAME/trajs/`.
- The `patch.diff` files beside the reports are the patches that the run handed in.
- Their path names the run or its model.
- The run's transcripts lie below their folder, or were named in the same command as a summary.
"""

from collections.abc import Collection, Sequence
from itertools import groupby, product
from pathlib import PurePath

from msgspec import Struct

from stepmark_core.model.harness import ResultSet
from stepmark_core.store.tables.transcript_facts import Attachable
from stepmark_core.text import plural
from stepmark_ingest import values
from stepmark_ingest.formats.swe_bench import patch_hash

Folder = tuple[str, ...]

_OF_TRANSCRIPTS = ("trajs", "trajectories")
_OF_RESULTS = ("logs", "results", "reports", "eval_outputs", "evaluation_results")
_GOLD = "gold"
"""The model's name when the harness tests the benchmark's own patches."""


class Group(Struct, eq=False):
    """The transcripts of one run that came from one folder."""

    run: str
    home: str
    places: set[Folder] = set()
    """Its home, and any copy of that in this ingest."""
    by_task: dict[str, list[Attachable]] = {}
    patches: dict[str, str] = {}
    """By transcript id."""
    is_packed: bool = False
    """It came in an upload or an archive, and so its path says little."""
    sets: list[ResultSet] = []
    """Those that are found to be about it, the surest first."""

    def add(self, one: Attachable) -> None:
        self.by_task.setdefault(str(one.task), []).append(one)
        self.patches[one.transcript_id] = patch_hash(values.text(one.metadata.get("submission")))
        self.is_packed |= _is_packed(one.source)

    def has_patches(self) -> bool:
        return any(patch != patch_hash("") for patch in self.patches.values())


def home_of(source: str, task: str | None) -> Folder:
    """The folder of a whole run, as `M` is in `M/trajs/ID/ID.traj`."""
    return _above(_parts(source)[:-1], (task, *_OF_TRANSCRIPTS))


def root_of(one: ResultSet) -> Folder:
    """The folder that the evaluation was run in, as `M` is in `M/logs/ID/report.json`."""
    parts = _parts(one.source)
    if "run_evaluation" in parts:
        parts = parts[: parts.index("run_evaluation")]
    elif _is_file(one):
        parts = parts[:-1]
    return _above(parts, _OF_RESULTS)


def match(
    sets: Sequence[ResultSet], groups: Sequence[Group], offered: dict[str, Collection[str]]
) -> dict[str, str]:
    """Give each set to the group that it fits best, unless that is in doubt. Returns why, for each set that is left.

    `offered` has, for a set that the user named, the runs that were named with it.
    """
    reports = {_summary_of(one): one for one in sets if one.total is None}
    pairs, left = [], dict[str, str]()
    for one, group in product(sets, groups):
        tested = reports.get(_parts(one.source), one)
        if not one.standing and (why := _why_not_about(tested, group)):
            left[one.set_id] = why
        elif fit := _fit(one, tested, group, is_offered=group.run in offered.get(one.set_id, ())):
            pairs.append((fit, one, group))
    pairs.sort(key=lambda pair: pair[0], reverse=True)
    decided: set[str] = set()
    for fit, equals in groupby(pairs, key=lambda pair: pair[0]):
        tied = []
        for _, one, group in equals:
            if one.set_id in decided:
                continue
            if rival := next((other for other in group.sets if _contradicts(one, other)), None):
                left[one.set_id] = (
                    f"they disagree with {rival.source}, which is used for the run {group.run!r}"
                )
            else:
                tied.append((one, group))
        for one, group in tied:
            decided.add(one.set_id)
            fitting = [other.run for same, other in tied if same is one]
            rivals = [other for other, same in tied if same is group and _contradicts(one, other)]
            if len(fitting) > 1:
                runs = ", ".join(map(repr, sorted(set(fitting))[:5]))
                left[one.set_id] = (
                    f"they fit {plural(len(fitting), 'folder')} of transcripts equally well, in {runs}"
                )
            elif rivals:
                left[one.set_id] = f"{rivals[0].source} fits the run {group.run!r} as well, and disagrees"
            else:
                left.pop(one.set_id, None)
                group.sets.append(one)
                one.run, one.home = group.run, group.home
                one.standing = one.standing or int(fit.is_own)
    placed = {one.set_id for group in groups for one in group.sets}
    for one in sets:
        if one.set_id not in placed:
            left.setdefault(one.set_id, "no transcript of their tasks has been found beside them yet")
            if not (one.standing and one.run):
                one.run, one.home, one.standing = None, None, 0
    return left


class _Fit(Struct, frozen=True, order=True):
    """The evidence, the strongest first."""

    given: int
    is_own: bool
    has_same_patches: bool
    is_named: bool
    depth: int
    is_kept: bool
    has_reports: bool


def _summary_of(reports: ResultSet) -> Folder | None:
    """The harness sums up `logs/run_evaluation/RUN/MODEL/` in `MODEL.RUN.json`."""
    parts = _parts(reports.source)
    return (*root_of(reports), f"{parts[-1]}.{parts[-2]}.json") if "run_evaluation" in parts[-3:-2] else None


def _why_not_about(tested: ResultSet, group: Group) -> str | None:
    """The harness keeps every evaluation in one folder, so lying beside a run is not enough."""
    if (summary := _summary_of(tested)) and _has_same_patches(tested, group) is False:
        return f"the patches that were tested are not those that the run {group.run!r} handed in"
    if "".join((summary or _parts(tested.source))[-1:]).startswith(f"{_GOLD}."):
        return "they are the results of the benchmark's own patches"
    return None


def _has_same_patches(tested: ResultSet, group: Group) -> bool | None:
    """Whether most are the same. None if either side has no patches."""
    same = [
        any(group.patches[attempt.transcript_id] == patch for attempt in group.by_task[task])
        for task in tested.results.keys() & group.by_task.keys()
        if (patch := tested.results[task].patch)
    ]
    return sum(same) > len(same) / 2 if same and group.has_patches() else None


def _fit(one: ResultSet, tested: ResultSet, group: Group, *, is_offered: bool) -> _Fit | None:
    """`tested` is the set itself, or the reports that it sums up."""
    if (one.standing and one.run not in (None, group.run)) or one.results.keys().isdisjoint(group.by_task):
        return None
    root, is_kept = root_of(one), (one.run, one.home) == (group.run, group.home)
    # Where reports name their model, one folder may well hold those of several.
    is_own = (root in group.places and "run_evaluation" not in _parts(one.source)) or (
        is_kept and one.standing > 0
    )
    agrees = _has_same_patches(tested, group)
    is_below = any(place[: len(root)] == root for place in group.places)
    is_beside = root == _parts(one.source) and root[:-1] in group.places
    has_same_name = (group.is_packed or _is_packed(one.source)) and any(
        place[-1:] == root[-1:] for place in group.places
    )
    has_same_patches = bool(agrees) and tested.total is None
    is_near = is_kept or is_below or is_beside or has_same_name or has_same_patches
    if one.standing and one.run is None:
        is_possible = is_offered
    else:
        is_possible = bool(one.standing) or is_own or is_offered or (is_near and agrees is not False)
    if not is_possible:
        return None
    return _Fit(
        given=one.standing if one.standing > 1 else 0,
        is_own=is_own,
        has_same_patches=has_same_patches,
        is_named=has_same_name or not _names_in(one).isdisjoint(_names_of(group)),
        depth=len(root) if is_below else -1,
        is_kept=is_kept,
        has_reports=one.total is None,
    )


def _contradicts(one: ResultSet, other: ResultSet) -> bool:
    return any(
        own.is_tested and theirs.is_tested and own.passed != theirs.passed
        for task, own in one.results.items()
        if (theirs := other.results.get(task))
    )


def _names_in(one: ResultSet) -> set[str]:
    """The harness writes `logs/run_evaluation/RUN/MODEL/` and `MODEL.RUN.json`, with `__` for a model's slash."""
    names = set()
    for part in _parts(one.source)[len(root_of(one)) :]:
        pieces = part.lower().split(".")
        for cut in range(1, len(pieces) + 1):
            start = ".".join(pieces[:cut])
            names |= {start, start.rpartition("__")[2], ".".join(pieces[cut:-1])}
    return names - {"", *_OF_RESULTS}


def _names_of(group: Group) -> set[str]:
    models = {one.model.rpartition("/")[2] for ones in group.by_task.values() for one in ones if one.model}
    return {name.lower() for name in (group.run, *models, *(place[-1] for place in group.places if place))}


def _parts(source: str) -> Folder:
    return tuple(part.removesuffix(".zip") for part in PurePath(source).parts)


def _above(parts: Folder, names: Collection[str | None]) -> Folder:
    while parts and parts[-1] in names:
        parts = parts[:-1]
    return parts


def _is_file(one: ResultSet) -> bool:
    return one.total is not None or one.source.endswith((".json", ".jsonl"))


def _is_packed(source: str) -> bool:
    path = PurePath(source)
    return not path.is_absolute() or any(part.endswith(".zip") for part in path.parts)
