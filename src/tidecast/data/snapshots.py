"""Content-addressed copies of training data in the lake, which later revisions of a series leave unchanged."""

import pandas as pd

from tidecast.core.errors import InputError
from tidecast.data.bars import Bars
from tidecast.data.calendar import Calendar
from tidecast.storage.lake import Lake

MIN_DIGEST_PREFIX_LENGTH = 8
_DIRECTORY = "snapshots"


def save_snapshot(lake: Lake, bars: Bars) -> str:
    """Store `bars` under their SHA-256 digest, and return that digest in hexadecimal."""
    digest = bars.compute_digest()
    lake.write_frame(_build_key(digest), bars.to_frame())
    return digest


def load_snapshot(lake: Lake, digest: str) -> pd.DataFrame:
    """Read a snapshot, and verify it against its digest.

    Parameters
    ----------
    lake : Lake
        The lake that `save_snapshot` wrote to.
    digest : str
        The hexadecimal digest, or a unique prefix of at least eight digits.

    Returns
    -------
    DataFrame
        The bars as a canonical frame.

    Raises
    ------
    InputError
        If `digest` does not identify exactly one snapshot.
    CorruptArtifactError
        If the stored data does not have that digest.
    """
    key_prefix = f"{_DIRECTORY}/{digest.lower()}"
    matching_keys = [key for key in lake.store.list_sizes(_DIRECTORY) if key.startswith(key_prefix)]
    if len(digest) < MIN_DIGEST_PREFIX_LENGTH or len(matching_keys) != 1:
        raise InputError(
            f"The lake at {lake.uri} has no data with the hash {digest!r}. `models show` prints a version's data hash.",
            code="snapshot_not_found",
        )
    [key] = matching_keys
    frame = lake.read_frame(key)
    # The digest does not depend on the calendar, so any calendar will do.
    if frame is None or _build_key(Bars.from_frame(frame, Calendar(1)).compute_digest()) != key:
        raise lake.create_corruption_error(key)
    return frame


def _build_key(digest: str) -> str:
    return f"{_DIRECTORY}/{digest}.parquet"
