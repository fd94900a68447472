"""Keeping `transcripts.passed` true. The rule is in the views `pass_marks` and `outdated_passes`."""

from collections.abc import Iterable

from stepmark_core.store.engine.store import Store

_RUNS = "run IN (SELECT unnest($runs::TEXT[]))"


def refresh(store: Store, runs: Iterable[str]) -> None:
    """Call it whenever a run gains, loses or changes a score, since one score can change the scale of all."""
    if names := sorted(set(runs)):
        store.execute(
            f"""
            UPDATE transcripts SET passed = passes FROM (FROM outdated_passes WHERE {_RUNS}) o
            WHERE transcripts.serial = o.serial
            """,
            runs=names,
        )


def set_pass_at(store: Store, runs: Iterable[str], pass_at: float | None) -> None:
    with store.transaction():
        store.execute(f"UPDATE runs SET pass_at = $at WHERE {_RUNS}", at=pass_at, runs=(names := list(runs)))
        refresh(store, names)


def adopt_pass_at(store: Store, run: str, pass_at: float | None) -> float | None:
    """Give a run this threshold, unless it has one. Returns the one that it then has."""
    if own := store.column("SELECT pass_at FROM runs WHERE run = $run AND pass_at NOT NULL", run=run):
        return float(own[0])
    set_pass_at(store, [run], pass_at)
    return pass_at
