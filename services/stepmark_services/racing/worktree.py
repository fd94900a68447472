"""An agent's own worktree.

Each hangs off a private clone that borrows the repository's objects. Worktrees of one repository share its
branches, stash and configuration, so an agent could otherwise change the user's, or another agent's.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from stepmark_core.errors import InputError, UsageError
from stepmark_core.processes import run_command
from stepmark_core.text import excerpt

GIT_SECONDS = 1800

# A git hook that starts a race has these set to the user's repository.
_LOCATING = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES"),
)


class Start(Struct, frozen=True):
    """What every agent begins from."""

    repo: Path
    commit: str
    protected: Sequence[str]
    has_uncommitted: bool


class Changes(Struct, frozen=True):
    patch: bytes = b""
    """Against the starting commit, with the protected files as they were there."""
    tampered: tuple[str, ...] = ()
    tampering: bytes = b""
    """What had been done to the protected files."""
    problem: str | None = None
    """Why the patch lacks some files."""


def environment(**more: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _LOCATING} | more


def start_of(repo: Path, protected: Sequence[str]) -> Start:
    if not repo.is_dir():
        raise UsageError(f"There is no folder {repo}. --repo names a git repository.")
    try:
        top = Path(os.fsdecode(_git(repo, "rev-parse", "--show-toplevel").removesuffix(b"\n")))
        commit = _git(repo, "rev-parse", "--verify", "HEAD^{commit}").decode().strip()
    except InputError as error:
        raise UsageError(f"{repo} must be a git repository with a commit. {error}") from error
    if not top.samefile(repo):
        raise UsageError(f"{repo} is inside the repository {top}. Name that, and `cd` in the commands.")
    for pattern in protected:
        try:
            _git(top, "ls-files", "--error-unmatch", "--", pattern)
            added = _git(
                top, "diff-index", "--cached", "--name-only", "--diff-filter=A", commit, "--", pattern
            )
        except InputError:
            added = b"?"
        if added:
            raise UsageError(
                f"--protect {pattern!r} must match committed files only, by their path from {top}. "
                "Check it, or commit them."
            )
    changed = _git(top, "--no-optional-locks", "status", "--porcelain", "--untracked-files=no")
    return Start(top, commit, protected, bool(changed))


class Worktree:
    def __init__(self, start: Start, folder: Path) -> None:
        """`folder` is an empty one, and deleting it leaves nothing behind."""
        self._start, self._folder, self._clone = start, folder, folder / "clone.git"
        self.path = folder / "work" / start.repo.name
        _git(folder, "clone", "--bare", "--shared", "--", start.repo, self._clone)
        self._in_clone("config", "--remove-section", "remote.origin")
        self._in_clone("worktree", "add", "--detach", self.path, start.commit)
        self._on_files("read-tree", start.commit)

    def collect(self) -> Changes:
        """Restore the protected files, and return all that has changed, committed or not."""
        commit, protected = self._start.commit, self._start.protected
        self.path.mkdir(parents=True, exist_ok=True)
        problem = None
        try:
            self._on_files("add", "--all", "--ignore-errors")
        except InputError as error:
            problem = str(error)
        names = tampering = b""
        if protected and (names := self._diff("--name-only", "-z", commit, "--", *protected)):
            tampering = self._diff("--patch", "--binary", commit, "--", *protected)
            self._on_files("restore", "--source", commit, "--staged", "--worktree", "--", *protected)
        tampered = tuple(name.decode(errors="replace") for name in names.split(b"\0") if name)
        patch = self._diff("--patch", "--binary", commit)
        if inner := _inner_repositories(patch):
            problem = problem or f"A patch cannot hold the files of another git repository: {inner}."
        return Changes(patch, tampered, tampering, problem)

    def fresh_copy(self, name: str) -> Path:
        """The commit with the collected patch on it. Checks run here, so that they judge the patch and no more."""
        copy = self._folder / name / self._start.repo.name
        tree = self._on_files("write-tree").decode().strip()
        self._in_clone("worktree", "add", "--detach", "--no-checkout", copy, self._start.commit)
        _git(copy, "read-tree", "--reset", "-u", tree)
        return copy

    def _diff(self, *arguments: str) -> bytes:
        return self._on_files("diff-index", "--cached", "--no-renames", *arguments)

    def _in_clone(self, *arguments: str | Path) -> bytes:
        return _git(self._folder, "--git-dir", self._clone, *arguments)

    def _on_files(self, *arguments: str) -> bytes:
        """With an index of our own, so that nothing that the agent did to its own can hide a change."""
        place = ("--git-dir", self._clone, "--work-tree", self.path)
        return _git(self.path, *place, *arguments, GIT_INDEX_FILE=str(self._folder / "index"))


def _inner_repositories(patch: bytes) -> str:
    """git adds one as a link to a commit, which is gone with the worktree unless it is a submodule's."""
    added = re.findall(rb'^diff --git "?a/(.+?)"? "?b/.+\nnew file mode 160000$', patch, re.MULTILINE)
    submodules = re.findall(rb"^\+\s*path = (.+)$", patch, re.MULTILINE)
    return ", ".join(path.decode(errors="replace") for path in added if path not in submodules)


def _git(folder: Path, *arguments: str | Path, **variables: str) -> bytes:
    settings = (
        "-c",
        f"core.hooksPath={os.devnull}",
        "-c",
        "core.fsmonitor=",
        "-c",
        "clone.defaultRemoteName=origin",
    )
    try:
        done = run_command(
            ["git", *settings, *map(str, arguments)],
            timeout_seconds=GIT_SECONDS,
            folder=folder,
            environment=environment(**variables),
        )
    except FileNotFoundError as error:
        raise UsageError("A race needs git, which is not on PATH.") from error
    if done.exit_code != 0:
        said = excerpt(done.stderr.decode(errors="replace"), 400) or "it took too long, or wrote too much"
        raise InputError(f"git failed: {said}")
    return done.stdout
