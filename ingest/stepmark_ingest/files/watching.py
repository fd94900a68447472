"""Following files while agents write to them."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePath

from stepmark_ingest.files.sources import Source, find


def changes(paths: Sequence[str | os.PathLike[str]], *, interval_seconds: float) -> Iterator[list[Source]]:
    """For ever: the files that are new or have changed since the last look, whenever there are any."""
    seen: dict[PurePath, tuple[int, int]] = {}
    while True:
        found, stamps = list(find(paths)), {}
        for source in found:
            with suppress(OSError):
                stat = Path(source.file).stat()
                stamps[source.file] = stat.st_mtime_ns, stat.st_size
        # The stamps are taken before the reading, so a write in between is seen next time.
        changed = [
            source
            for source in found
            if source.file in stamps and stamps[source.file] != seen.get(source.file)
        ]
        seen = stamps
        if changed:
            yield changed
        time.sleep(interval_seconds)
