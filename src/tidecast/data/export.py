"""Write tables to Parquet or CSV files for users."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from tidecast.core.atomic import replace_atomically
from tidecast.core.errors import InputError
from tidecast.data.readers.file_loading import find_local_files
from tidecast.data.sources import get_scheme
from tidecast.spec import Spec


def check_output_is_not_input(output_path: Path, *inputs: object) -> None:
    """Refuse an output path that is one of a command's input files, under any name or link.

    Parameters
    ----------
    output_path : Path
    *inputs
        Paths, directories, globs, specs, and lists of these. A `Spec` stands for its source and its exogenous sources.
        None, frames and sources that are not local files are skipped.

    Raises
    ------
    InputError
        `output_is_input`.
    """
    if not output_path.is_file():
        return
    for input_path in _iter_input_files(inputs):
        if output_path.samefile(input_path):
            raise InputError(
                f"Writing {output_path} would overwrite the input file {input_path}. Write to another file.",
                code="output_is_input",
            )


def _iter_input_files(inputs: object) -> Iterator[Path]:
    if isinstance(inputs, list | tuple):
        for item in inputs:
            yield from _iter_input_files(item)
    elif isinstance(inputs, Spec):
        yield from _iter_input_files([inputs.source, *(series.source for series in inputs.outside)])
    elif isinstance(inputs, str | Path) and inputs and not get_scheme(inputs):
        yield from find_local_files(str(inputs))


def validate_output_path(
    output_path: Path, inputs: object = None, suffixes: tuple[str, ...] = (".parquet", ".csv")
) -> None:
    """Check an output path before the work that produces its content starts.

    Raises
    ------
    InputError
        `output_is_input`, as from `check_output_is_not_input`; `invalid_output_path`, if `output_path` is a directory
        or its suffix is not in `suffixes`.
    """
    check_output_is_not_input(output_path, inputs)
    if output_path.suffix.lower() not in suffixes or output_path.is_dir():
        raise InputError(
            f"Cannot write {output_path}. The output must be a {' or '.join(suffixes)} file.",
            code="invalid_output_path",
        )


def escape_csv_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a copy with an apostrophe before each text cell that a spreadsheet would evaluate as a formula."""
    escaped_columns = {
        name: cells.str.replace(r"^(?=[=+\-@\t\r])", "'", regex=True)
        for name, cells in frame.select_dtypes(object).items()
    }
    return frame.assign(**escaped_columns)


def write_frame(frame: pd.DataFrame, output_path: Path) -> None:
    """Write `frame` atomically and without its index, as Parquet or CSV according to the suffix of `output_path`."""
    validate_output_path(output_path)
    with replace_atomically(output_path) as temporary_path:
        if output_path.suffix.lower() == ".parquet":
            frame.to_parquet(temporary_path, index=False)
        else:
            escape_csv_formulas(frame).to_csv(temporary_path, index=False)
