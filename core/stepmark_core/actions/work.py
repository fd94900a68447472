"""One transcript's actions, and the files that they left changed."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace
from unidiff.patch import PatchedFile

from stepmark_core.actions import edits
from stepmark_core.actions.calls import Action, actions_of, written_whole
from stepmark_core.actions.edits import Edit
from stepmark_core.actions.files import ChangedFile, Hunk, Tree
from stepmark_core.actions.meanings import SHIPPED, Meanings
from stepmark_core.model.transcript import Step, Transcript

VERSION = 1
"""Raise it when stored transcripts would now be understood better."""
DIFF = "submission"
"""The field of the metadata that holds the final diff, if the harness recorded one."""

_CONTAINER_ROOT = re.compile(r"/(?:testbed|app|repo|workspace(?:/[^/]+__[^/]+)?)(?:/|$)")


class Done:
    """One call. It is parsed only if asked, since ingest needs just those around an error.

    It must not refer to its `Work`. The cycle would keep every transcript that was read until the collector ran, and
    that goes by the number of objects, not by their size.
    """

    def __init__(
        self, transcript: Transcript, meanings: Meanings, step: Step, number: int, before: "Done | None"
    ) -> None:
        """`number` is the call's among its step's, from 1."""
        self._metadata, self._meanings, self._before = transcript.metadata, meanings, before
        self.step, self.number, self.call = step, number, step.calls[number - 1]

    @cached_property
    def actions(self) -> list[Action]:
        """With paths as the repository names them, where its folder is known."""
        return list(map(self._named, actions_of(self.call, self._meanings, self._script)))

    @cached_property
    def written(self) -> dict[str, str]:
        return written_whole(actions_of(self.call, self._meanings))

    def _script(self, path: str) -> str | None:
        name, one = posixpath.basename(path), self._before
        while one and not (name in one.call.arguments and path in one.written):
            one = one._before
        return one.written[path] if one else None

    def _named(self, action: Action) -> Action:
        if not action.paths:
            return action
        made = tuple(replace(edit, path=self._relative(edit.path)) for edit in action.edits)
        return replace(action, paths=tuple(map(self._relative, action.paths)), edits=made)

    def _relative(self, path: str) -> str:
        path, metadata = posixpath.normpath(path.replace("\\", "/")), self._metadata
        folder = metadata.get("cwd") or metadata.get("directory")
        if isinstance(folder, str) and f"{path}/".startswith(
            root := folder.replace("\\", "/").rstrip("/") + "/"
        ):
            return path[len(root) :] or "."
        return path[found.end() :] or "." if (found := _CONTAINER_ROOT.match(path)) else path


class Work:
    """Each part is worked out when it is first needed."""

    def __init__(self, transcript: Transcript, meanings: Meanings = SHIPPED) -> None:
        self.transcript, self.meanings = transcript, meanings

    @cached_property
    def calls(self) -> list[Done]:
        calls: list[Done] = []
        for step in self.transcript.own_steps():
            for number, _ in enumerate(step.calls, 1):
                calls.append(Done(self.transcript, self.meanings, step, number, calls[-1] if calls else None))
        return calls

    @cached_property
    def actions(self) -> list[tuple[Done, Action]]:
        return [(done, action) for done in self.calls for action in done.actions]

    @cached_property
    def _patch(self) -> Sequence[PatchedFile]:
        recorded = self.transcript.metadata.get(DIFF)
        return edits.files_in(recorded) if isinstance(recorded, str) else []

    @property
    def diff(self) -> str | None:
        """The final diff, if one was recorded and can be read."""
        return self.transcript.metadata[DIFF] if self._patch else None

    @cached_property
    def is_coding(self) -> bool:
        kinds = {action.kind for _, action in self.actions}
        return self.diff is not None or not kinds <= {"other", "network"}

    @cached_property
    def edits(self) -> list[tuple[int, Edit]]:
        """Each with its step, in order."""
        return [(done.step.number, edit) for done, action in self.actions for edit in action.edits]

    @cached_property
    def files(self) -> list[ChangedFile]:
        """By the recorded diff. Without one, by the edits, though a script may have changed more."""
        return list(self._edited() if self.diff is None else self._in_diff())

    def _in_diff(self) -> Iterator[ChangedFile]:
        for file in self._patch:
            path, how = edits.path_of(file), edits.how_of(file)
            hunks = [Hunk(lines := tuple(str(hunk).splitlines()), self.made_at(path, lines)) for hunk in file]
            own = self._edits_by_path.get(path)
            yield ChangedFile(path, how == "create", how == "delete", hunks, own[-1][0] if own else None)

    def made_at(self, path: str, lines: Sequence[str]) -> int | None:
        """The last step that holds the longest of these lines of a diff, or else the only one that edited the file."""
        own = self._edits_by_path.get(path, [])
        added, removed = ([line for line in lines if line[:1] == sign and line[1:].strip()] for sign in "+-")
        if longest := max(added or removed, key=lambda line: len(line[1:].strip()), default=""):
            for step, edit in reversed(own):
                if _holds(edit, longest):
                    return step
        return own[0][0] if len({step for step, _ in own}) == 1 else None

    @cached_property
    def _edits_by_path(self) -> dict[str, list[tuple[int, Edit]]]:
        found: dict[str, list[tuple[int, Edit]]] = {}
        for step, edit in self.edits:
            if edit.how != "restore":
                found.setdefault(edit.path, []).append((step, edit))
        return found

    def _edited(self) -> list[ChangedFile]:
        tree = Tree()
        for done, action in self.actions:
            if action.kind in ("read", "search") and done.call.result and done.call.result.worked():
                tree.note_read(action.paths)
            if action.program == "git commit":
                tree.commit()
            elif action.program == "git stash" and {"pop", "apply"} & {*action.words}:
                tree.unstash()
            elif action.program == "git stash" and action.words[-1] in ("stash", "push"):
                tree.stash(done.step.number)
            for edit in action.edits:
                tree.apply(edit, done.step.number)
        return tree.changed()


def _holds(edit: Edit, line: str) -> bool:
    """Whether an edit wrote or removed a line of a diff. It may have replaced only a part of the line."""
    sign, text = line[0], line[1:].strip()
    parts = (one[1:].strip() for one in edit.lines if one.startswith(sign))
    return text in edit.source or any(
        text in part or (2 * len(part) > len(text) and part in text) for part in parts
    )
