"""The layout of an Inspect `.eval` file: a zip with a header and a member for each sample."""

import re

from stepmark_ingest.files.compression import ZipFile

# A log that is still being written has only the second.
_HEADERS = ("header.json", "_journal/start.json")
_SAMPLE = re.compile(r"samples/.+_epoch_\d+(/sample)?\.json")


def is_log(archive: ZipFile) -> bool:
    return any(name in _HEADERS for name in archive.namelist())


def members(archive: ZipFile) -> list[str]:
    """The header, then the samples. A sample that was retried is in the archive twice, and the last one is read."""
    names = dict.fromkeys(archive.namelist())
    return [next(name for name in _HEADERS if name in names), *filter(_SAMPLE.fullmatch, names)]
