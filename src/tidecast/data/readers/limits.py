"""Size limits for input files, which are read into memory."""

from tidecast.core.errors import InputError

MAX_COLUMN_COUNT = 2000
# Applies to a file both compressed and decompressed.
MAX_FILE_BYTES = 4 * 2**30
# An archive may decompress to this multiple of its size, or to `MIN_DECOMPRESSION_LIMIT_BYTES` if that is more.
MAX_COMPRESSION_RATIO = 100
MIN_DECOMPRESSION_LIMIT_BYTES = 64 * 2**20


def check_column_count(column_count: int) -> None:
    if column_count > MAX_COLUMN_COUNT:
        raise InputError(
            f"The table has {column_count:,} columns, and the limit is {MAX_COLUMN_COUNT:,}. "
            "Remove those that you do not need.",
            code="too_many_columns",
        )


def check_file_size(size_bytes: int) -> None:
    if size_bytes > MAX_FILE_BYTES:
        raise InputError(
            f"The file is over the limit of {MAX_FILE_BYTES // 2**20:,} MiB. Split it.", code="file_too_large"
        )


def check_decompressed_size(size_bytes: int, archive_bytes: int | None = None) -> None:
    """Check a decompressed size. With `archive_bytes`, the size of the archive, also check the compression ratio."""
    limit_bytes = MAX_FILE_BYTES
    if archive_bytes is not None:
        limit_bytes = min(limit_bytes, max(MIN_DECOMPRESSION_LIMIT_BYTES, MAX_COMPRESSION_RATIO * archive_bytes))
    if size_bytes > limit_bytes:
        raise InputError(
            f"The decompressed data is over the limit of {limit_bytes // 2**20:,} MiB. "
            "Split the file, or decompress it first.",
            code="decompressed_too_large",
        )
