"""What every part of `Workspace` shares."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from stepmark_core.store import Store
from stepmark_services.files import PathLike

Progress = Callable[[int, int], None]
"""Told how much is done, and how much there is."""


def listed(names: str | Sequence[str] | None) -> Sequence[str]:
    return [names] if isinstance(names, str) else names or ()


class Base:
    def __init__(self, path: PathLike | None = None) -> None:
        self._store = Store(path)

    @property
    def path(self) -> Path:
        return self._store.path

    def close(self) -> None:
        """Let go of the file now, rather than after two idle seconds. The workspace stays usable."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Workspace({str(self.path)!r})"
