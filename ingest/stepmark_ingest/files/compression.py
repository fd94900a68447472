"""Reading through gzip, Zstandard and zip, with a bound on how far they may expand."""

import gzip
import hashlib
import io
import sys
import zlib
from typing import IO, Any, cast

from msgspec import Struct

from stepmark_core.errors import InputError

if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile

FREE_EXPANSION_BYTES = 256 * 2**20
MAX_EXPANSION_RATIO = 300

_ZIP = b"PK\x03\x04"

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
    return starts_with(file, _ZIP)


def open_zip(file: IO[bytes]) -> ZipFile:
    """zipfile never reads past a member's stated size, so the stated sizes bound the work."""
    stored = file.seek(0, io.SEEK_END)
    archive = ZipFile(file)
    check_expansion(sum(member.file_size for member in archive.infolist()), stored)
    return archive


class Measure(Struct, frozen=True):
    sha256: str
    size: int
    """Once decompressed, and for an archive once unpacked."""
    cut_at: int | None
    """If the compressed stream ends too soon, the length of its whole lines."""


def measure(file: IO[bytes], *, stored_bytes: int) -> Measure:
    """Of a stream that was decompressed from `stored_bytes`."""
    sha256, size, whole_lines, is_archive = hashlib.sha256(), 0, 0, False
    try:
        while chunk := cast(io.BufferedIOBase, file).read1(2**20):
            sha256.update(chunk)
            is_archive = is_archive or (not size and chunk.startswith(_ZIP))
            whole_lines = size + end + 1 if (end := chunk.rfind(b"\n")) >= 0 else whole_lines
            check_expansion(size := size + len(chunk), stored_bytes)
    except EOFError:
        if not whole_lines:
            raise
        return Measure(sha256.hexdigest(), whole_lines, whole_lines)
    if is_archive:
        size = max(size, sum(member.file_size for member in ZipFile(file).infolist()))
    return Measure(sha256.hexdigest(), size, None)


class Start(io.RawIOBase):
    """The first bytes of a stream, as if they were all."""

    def __init__(self, file: IO[bytes], length: int) -> None:
        self._file, self._length = cast(io.BufferedIOBase, file), length

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        left = self._length - self._file.tell()
        data = self._file.read1(min(len(buffer), left)) if left > 0 else b""
        buffer[: len(data)] = data
        return len(data)


def check_expansion(size: int, stored: int, *, remedy: str = "unpack it first") -> None:
    if size > max(FREE_EXPANSION_BYTES, stored * MAX_EXPANSION_RATIO):
        raise InputError(
            f"it expands to over {FREE_EXPANSION_BYTES >> 20} MB and {MAX_EXPANSION_RATIO} times its size. "
            f"If you trust it, {remedy}"
        )
