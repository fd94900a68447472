"""What a label file may call a transcript."""

from collections import defaultdict
from collections.abc import Sequence

from stepmark_core.model.transcript import file_names
from stepmark_core.store import Store, remembered
from stepmark_core.store.queries import labels, transcripts
from stepmark_core.text import plural


class Names:
    def __init__(self, store: Store) -> None:
        # In order of preference: our id, the source's id, the task, the file's name.
        self._indexes: list[dict[str | None, list[str]]] = [defaultdict(list) for _ in range(4)]
        for one in transcripts.outlines(store).values():
            names: list[Sequence[str | None]] = [[one.transcript_id], [one.source_id]]
            if one.parent_id is None:
                names += [[one.task], file_names(one.source)]
            for index, spellings in zip(self._indexes, names, strict=False):
                for name in spellings:
                    index[name].append(one.transcript_id)

    def matches(self, name: str) -> list[str]:
        return next((index[name] for index in self._indexes if name in index), [])


@remembered
def unattached_warning(store: Store) -> str | None:
    """Set when items were imported with no transcript, and one of that name has been ingested since."""
    if not (unattached := labels.unattached(store)):
        return None
    names = Names(store)
    if not (found := [name for name in unattached if names.matches(name)]):
        return None
    return (
        f"Labels or verdicts for {plural(len(found), 'transcript')}, such as {found[0]!r}, were imported before "
        "it was ingested, and are not attached to it. Import their file again to attach them."
    )
