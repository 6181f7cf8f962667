"""Decompressing and decoding input files."""

import io
import mmap
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from xopen import xopen

from permforest.io.errors import TableError, report_library_errors

type FileBytes = bytes | mmap.mmap

# Among all codecs, detection is unreliable on text with few non-ASCII characters.
_DETECTED_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
# Every bgzip block starts with this header, and a complete file ends with an empty block.
BGZIP_HEADER = bytes.fromhex("1f8b08040000000000ff060042430200")
BGZIP_END_BLOCK = BGZIP_HEADER + bytes.fromhex("1b0003000000000000000000")


def read_bytes(path: Path) -> FileBytes:
    """Return the decompressed content of a file or a pipe. Checksums are verified."""
    with path.open("rb") as file:
        is_mappable = path.is_file() and path.stat().st_size > 0
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_mappable else file.read()
    if data[: len(BGZIP_HEADER)] == BGZIP_HEADER and data[-len(BGZIP_END_BLOCK) :] != BGZIP_END_BLOCK:
        raise TableError("the bgzip file is truncated: it has no end-of-file block")
    source = pa.BufferReader(data)
    with report_library_errors("the compressed file is truncated or corrupt"):
        if path.suffix.lower() == ".zip":
            return _read_zip_member(source)
        stream = xopen(source, "rb", threads=0)
        return data if stream is source else stream.read()


def read_utf8(path: Path, encoding: str | None = None) -> FileBytes:
    """Return a text file as UTF-8 without a byte-order mark. With `encoding=None`, the encoding is detected."""
    data = read_bytes(path)
    if encoding is None and np.frombuffer(data, np.uint8).max(initial=0) < 128:
        return data  # ASCII is UTF-8 already, so a large numeric file is not copied.
    return _decode_bytes(bytes(data), encoding).removeprefix("\ufeff").encode()


def read_text(path: Path) -> str:
    """Return a whole text file. Errors name `path`."""
    try:
        return str(read_utf8(path), "utf-8")
    except TableError as error:
        raise ValueError(f"{path}: {error}") from error


def _decode_bytes(data: bytes, encoding: str | None) -> str:
    import chardet  # slow to import, and ASCII files do not need it

    encoding = encoding or chardet.detect(data, max_bytes=len(data), include_encodings=_DETECTED_ENCODINGS)["encoding"]
    try:
        return data.decode(encoding or "utf-8")
    except (LookupError, UnicodeError) as error:
        raise TableError(
            f"cannot decode the text as {encoding!r} ({error}): save it as UTF-8", "give its `encoding`"
        ) from error


def _read_zip_member(source: io.RawIOBase) -> bytes:
    with zipfile.ZipFile(source) as archive:
        # macOS adds hidden metadata files to an archive.
        names = [name for name in archive.namelist() if not name.endswith("/") and Path(name).name[0] != "."]
        if len(names) != 1:
            raise TableError(f"the archive holds {len(names)} files: extract the table")
        return archive.read(names[0])
