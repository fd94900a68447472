"""Reading and writing the files that a user names, with errors that say which and why."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stepmark_core.errors import InputError, StepmarkError, UsageError

PathLike = str | os.PathLike[str]


def read(path: PathLike) -> bytes:
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def write(path: PathLike, data: bytes) -> Path:
    """A link, a pipe or a device, such as /dev/stdout, is written through."""
    target = Path(path).expanduser()
    with _writing(target):
        if target.is_symlink() or (target.exists() and not target.is_file()):
            target.write_bytes(data)
        else:
            with replacing(target) as partial:
                partial.write_bytes(data)
    return target


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to fill, which takes the place of `path` only once it is whole."""
    with _writing(path):
        if path.exists() and not path.is_file():
            raise UsageError(f"Cannot write {path}: it is not a plain file.")
        partial = path.with_name(f".{os.getpid()}.partial.{path.name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def require_apart(path: PathLike, *, workspace: Path) -> None:
    if Path(path).expanduser().resolve() == workspace.resolve():
        raise UsageError(f"{path} is the workspace itself. Name another file.")


def suffix(path: PathLike) -> str:
    return Path(path).suffix.lower()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StepmarkError(f"Cannot write {path}: {error.strerror or error}.") from error
