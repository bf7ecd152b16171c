"""Decompress gzip, bzip2, xz and zip files within the size limits."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from tidecast.core.errors import InputError
from tidecast.data.readers.limits import check_decompressed_size

ZIP_SIGNATURE = b"PK\x03\x04"
_STREAM_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7z": lzma.open,
}
ARCHIVE_SIGNATURES = (ZIP_SIGNATURE, *_STREAM_OPENERS)
_CHUNK_BYTES = 2**22
_AUXILIARY_FILE_PATTERN = re.compile(r"(^|/)([._]|readme|licen[cs]e)|\.(checksum|md|crc)$", re.IGNORECASE)


def is_auxiliary_file(relative_path: str) -> bool:
    """Return whether a path in a directory or archive is a hidden file, a checksum or documentation."""
    return bool(_AUXILIARY_FILE_PATTERN.search(relative_path))


def is_workbook(data: bytes) -> bool:
    """Return whether `data` is an xlsx file. The decompressed size of any zip archive is checked against the limit."""
    if not data.startswith(ZIP_SIGNATURE):
        return False
    archive = zipfile.ZipFile(io.BytesIO(data))
    check_decompressed_size(sum(member.file_size for member in archive.infolist()), len(data))
    return "xl/workbook.xml" in archive.namelist()


def extract_members(data: bytes) -> list[tuple[str, bytes]]:
    """Return the name and content of each data file in a zip archive.

    Any other file, including a workbook, gives one member with an empty name and the decompressed content.
    """
    open_stream = _STREAM_OPENERS.get(data[:3])
    if open_stream:
        return [("", _decompress_stream(open_stream, data))]
    if not data.startswith(ZIP_SIGNATURE) or is_workbook(data):
        return [("", data)]
    archive = zipfile.ZipFile(io.BytesIO(data))
    names = [name for name in sorted(archive.namelist()) if not name.endswith("/") and not is_auxiliary_file(name)]
    if not names:
        raise InputError("The archive contains no data file.", code="empty_archive")
    # Read at most the declared size, which is the one that was checked.
    return [
        (PurePosixPath(name).as_posix(), archive.open(name).read(archive.getinfo(name).file_size)) for name in names
    ]


def _decompress_stream(open_stream: Callable[..., Any], data: bytes) -> bytes:
    output = io.BytesIO()
    with open_stream(io.BytesIO(data)) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            output.write(chunk)
            check_decompressed_size(output.tell(), len(data))
    return output.getvalue()
