"""What every part of `Workspace` shares."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self, TypeVar, cast

import stepmark_services as services
from stepmark_core.model.selection import Selection, Where
from stepmark_core.store import Store
from stepmark_core.store.queries import received
from stepmark_core.store.queries.selections import hidden_metadata, is_empty, only_retried
from stepmark_services.files import PathLike

T = TypeVar("T", bound=PathLike)
Progress = Callable[[int, int], None]
"""Told how much is done, and how much there is."""


def listed(given: T | Iterable[T] | None) -> list[T]:
    """One name or path, several, or none."""
    return [cast(T, given)] if isinstance(given, str | os.PathLike) else list(given or ())


def print_notice(notice: str) -> None:
    print(notice, file=sys.stderr, flush=True)


class Base:
    def __init__(self, path: PathLike | None = None) -> None:
        self._store = Store(path)

    @property
    def path(self) -> Path:
        return self._store.path

    def close(self) -> None:
        """Let go of the file now, rather than after two idle seconds. The workspace stays usable."""
        self._store.close()

    def backup(self, path: PathLike) -> Path:
        """Copy the workspace to one whole file. It is safe while other processes use the workspace."""
        return services.runs.back_up(self._store, path)

    def _catch_up(self) -> None:
        """Every span that a receiver has acknowledged is in its transcript before anything is read."""
        if received.is_any_pending(self._store):
            for warning in services.receiving.catch_up(self._store):
                warnings.warn(warning, stacklevel=4)

    def _select(self, run: str | None, where: Where) -> Selection:
        self._catch_up()
        if is_empty(self._store, selection := services.deriving.select(self._store, run, where)):
            none = f"No transcript is selected: none fits {', '.join(selection.conditions)}."
            warnings.warn(only_retried(self._store, selection) or none, stacklevel=3)
        for sentence in hidden_metadata(self._store, selection):
            warnings.warn(sentence, stacklevel=3)
        return selection

    def _for_rates(self, selection: Selection) -> Selection:
        for caveat in selection.caveats():
            warnings.warn(caveat, stacklevel=3)
        return selection

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Workspace({str(self.path)!r})"
