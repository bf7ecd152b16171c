"""Exporting a model's live forecasts from the ledger."""

import pandas as pd

from tidecast.core.errors import InputError
from tidecast.core.notes import get_messages
from tidecast.workspace import Workspace

TIME_COLUMNS = ("as_of", "target_time", "written_at")


def export_forecasts(workspace: Workspace, model_name: str, since_ns: int = 0) -> pd.DataFrame:
    """Return the ledger's rows of a model whose `as_of` is at least `since_ns`.

    Returns
    -------
    One row per bar, horizon and version, with UTC timestamps, the `actual` close where it is known, its `notes` as
    a list of strings, and each member's log return in a column `member_<name>`.

    Raises
    ------
    InputError
        With code `no_forecasts`, if there is no such row.
    """
    pages = [_expand_members(page) for page in workspace.ledger.forecasts.iter_pages(model_name, since_ns)]
    if not pages:
        raise InputError(
            f"The ledger has no forecasts of {model_name} in that period. `tidecast status` shows why.",
            code="no_forecasts",
        )
    frame = pd.concat(pages, ignore_index=True)
    frame["notes"] = frame.pop("notes").map(get_messages)
    return frame.assign(**{column: pd.to_datetime(frame[column], utc=True) for column in TIME_COLUMNS})


def _expand_members(page: pd.DataFrame) -> pd.DataFrame:
    member_returns = pd.DataFrame(page["members"].tolist()).add_prefix("member_")
    return page.drop(columns="members").join(member_returns)
