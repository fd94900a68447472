"""Reading through gzip, Zstandard and zip, with a bound on how far they may expand."""

import gzip
import hashlib
import io
import sys
import zlib
from typing import IO, cast

from stepmark_core.errors import InputError

if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile

FREE_EXPANSION_BYTES = 256 * 2**20
MAX_EXPANSION_RATIO = 300

ZipFile = zipfile.ZipFile
# zipfile raises RuntimeError for an encrypted member, and NotImplementedError for an unknown method.
DAMAGE = (EOFError, zlib.error, zstd.ZstdError, zipfile.BadZipFile, gzip.BadGzipFile, RuntimeError)


def starts_with(file: IO[bytes], magic: bytes | tuple[bytes, ...]) -> bool:
    start = file.read(4)
    file.seek(0)
    return start.startswith(magic)


def decompressed(file: IO[bytes]) -> IO[bytes]:
    if starts_with(file, b"\x1f\x8b"):
        return cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb"))
    # Parallel compressors open with a skippable frame.
    if starts_with(file, (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")):
        return cast(IO[bytes], zstd.ZstdFile(file))
    return file


def is_zip(file: IO[bytes]) -> bool:
    return starts_with(file, b"PK\x03\x04")


def open_zip(file: IO[bytes]) -> ZipFile:
    """zipfile never reads past a member's stated size, so the stated sizes bound the work."""
    stored = file.seek(0, io.SEEK_END)
    archive = ZipFile(file)
    check_expansion(sum(member.file_size for member in archive.infolist()), stored)
    return archive


def measure(file: IO[bytes], *, stored_bytes: int) -> tuple[str, int]:
    """The SHA-256 and the size of a stream that was decompressed from `stored_bytes`."""
    sha256, size = hashlib.sha256(), 0
    while chunk := file.read(2**20):
        sha256.update(chunk)
        check_expansion(size := size + len(chunk), stored_bytes)
    return sha256.hexdigest(), size


def check_expansion(size: int, stored: int, *, remedy: str = "unpack it first") -> None:
    if size > max(FREE_EXPANSION_BYTES, stored * MAX_EXPANSION_RATIO):
        raise InputError(
            f"it expands to over {FREE_EXPANSION_BYTES >> 20} MB and {MAX_EXPANSION_RATIO} times its size. "
            f"If you trust it, {remedy}"
        )
