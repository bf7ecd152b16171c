"""Read one series from one or more files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import pandas as pd

from tidecast.core.errors import InputError
from tidecast.core.notes import Note
from tidecast.data.aggregate import aggregate_tick_frames
from tidecast.data.readers.column_names import strip_to_alphanumeric
from tidecast.data.readers.dates import AmbiguousDateError, DateOrder, find_inferred_date_order
from tidecast.data.readers.file_loading import iter_file_contents, prefix_errors_with_filename
from tidecast.data.readers.formats import read_table
from tidecast.data.readers.normalization import normalize_table
from tidecast.data.readers.rows import drop_duplicate_rows
from tidecast.data.readers.symbols import find_stated_symbol
from tidecast.spec.source import ReadOptions
from tidecast.storage.frames import infer_kind


@dataclass(frozen=True)
class _ParsedFile:
    frame: pd.DataFrame
    notes: list[Note]


def read_files(paths: Sequence[str | Path], options: ReadOptions, notes: list[Note]) -> tuple[pd.DataFrame, int | None]:
    """Read and merge every file that the paths, directories, globs or S3 URIs refer to.

    Returns
    -------
    frame, step_ns
        As from `merge_frames`.
    """
    parsed_files: dict[str, _ParsedFile] = {}
    ambiguous_files = []
    for filename, data in chain.from_iterable(iter_file_contents(str(path)) for path in paths):
        try:
            parsed_files[filename] = _parse_file(filename, data, options)
        except AmbiguousDateError:
            ambiguous_files.append((filename, data))
    if ambiguous_files:
        # A file that ends before the 13th of a month takes the date order of the other files, if they agree.
        retry_options = options.model_copy(update={"dayfirst": _infer_dayfirst(list(parsed_files.values()))})
        for filename, data in ambiguous_files:
            parsed_files[filename] = _parse_file(filename, data, retry_options)

    _check_single_symbol(parsed_files)
    notes += _merge_notes(parsed_files)
    return merge_frames({filename: parsed.frame for filename, parsed in parsed_files.items()}, options, notes)


def merge_frames(
    frames: dict[str, pd.DataFrame], options: ReadOptions, notes: list[Note]
) -> tuple[pd.DataFrame, int | None]:
    """Concatenate normalized frames, keyed by filename, and aggregate trades and quotes into bars.

    Returns
    -------
    frame : DataFrame
        The canonical frame.
    step_ns : int or None
        The bar length if ticks were aggregated, and otherwise None.
    """
    frames_by_kind: dict[str, dict[str, pd.DataFrame]] = {}
    for filename, frame in frames.items():
        frames_by_kind.setdefault(infer_kind(frame), {})[filename] = frame
    if len(frames_by_kind) > 1 and frames_by_kind.keys() != {"trades", "quotes"}:
        examples = " and ".join(f"{kind} ({next(iter(group))})" for kind, group in frames_by_kind.items())
        raise InputError(
            f"The files contain different kinds of data: {examples}. Pass files of one kind.", code="mixed_file_kinds"
        )
    merged_frames = {kind: _concatenate_frames(group, notes) for kind, group in frames_by_kind.items()}
    tick_frames = [merged_frames[kind] for kind in ("trades", "quotes") if kind in merged_frames]
    if not tick_frames:
        return merged_frames.popitem()[1], None
    return aggregate_tick_frames(tick_frames, options, notes)


def _check_single_symbol(parsed_files: dict[str, _ParsedFile]) -> None:
    examples = {}
    for filename, parsed in parsed_files.items():
        symbol = find_stated_symbol(parsed.notes)
        if symbol:
            examples[strip_to_alphanumeric(symbol)] = f"{symbol} ({filename})"
    if len(examples) > 1:
        first_example, second_example, *_ = examples.values()
        raise InputError(
            f"The files have several symbols, such as {first_example} and {second_example}. Pass the files of one.",
            code="ambiguous_symbol",
        )


def _parse_file(filename: str, data: bytes, options: ReadOptions) -> _ParsedFile:
    notes: list[Note] = []
    with prefix_errors_with_filename(filename):
        table = read_table(data, options, notes)
        return _ParsedFile(normalize_table(table, options, notes), notes)


def _infer_dayfirst(parsed_files: list[_ParsedFile]) -> bool | None:
    """Return whether the files have the day first, or None if they disagree or none shows it."""
    orders = {find_inferred_date_order(parsed.notes) for parsed in parsed_files}
    orders &= {DateOrder.DAY_FIRST, DateOrder.MONTH_FIRST}
    return DateOrder.DAY_FIRST in orders if len(orders) == 1 else None


def _merge_notes(parsed_files: dict[str, _ParsedFile]) -> list[Note]:
    if len(parsed_files) <= 1:
        return [note for parsed in parsed_files.values() for note in parsed.notes]
    notes = [Note("files_joined", len(parsed_files), f"{len(parsed_files):,} files are joined.")]
    for filename, parsed in parsed_files.items():
        # Equal notes are deduplicated later. The filename keeps equal counts from different files distinct.
        notes += [
            replace(note, message=f"{Path(filename).name}: {note.message}") if note.count else note
            for note in parsed.notes
        ]
    return notes


def _concatenate_frames(frames: dict[str, pd.DataFrame], notes: list[Note]) -> pd.DataFrame:
    if len(frames) == 1:
        return next(iter(frames.values()))
    frame = pd.concat(frames).sort_values("timestamp", kind="stable")
    return drop_duplicate_rows(frame, notes)
