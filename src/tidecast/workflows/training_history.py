"""Keeping the champion's calendar and training history in a retraining, whose source can start later."""

from tidecast.core.notes import Note
from tidecast.core.time import format_timestamp
from tidecast.data.bars import Bars
from tidecast.data.calendar import Calendar
from tidecast.promotion.asset_identity import compare_assets
from tidecast.promotion.state import load_model_state
from tidecast.promotion.training_bars import load_training_bars, prepend_older_bars
from tidecast.workspace import Workspace


def find_champion_calendar(workspace: Workspace, name: str) -> Calendar | None:
    """Return the champion's calendar. The ledger pairs two versions' forecasts by the close times that it gives."""
    champion = load_model_state(workspace, name).champion
    return workspace.registry.fetch_manifest(champion).calendar if champion else None


def prepend_champion_history(workspace: Workspace, name: str, bars: Bars) -> tuple[Bars, list[Note]]:
    """Prepend the champion's training bars that precede `bars`, if shown to be of the same asset and interval."""
    champion = load_model_state(workspace, name).champion
    if not champion:
        return bars, []
    history = load_training_bars(workspace, champion, workspace.registry.fetch_manifest(champion))
    if history.time[0] >= bars.time[0] or history.calendar.step != bars.calendar.step:
        return bars, []
    if compare_assets(bars, history).conclusion != "same":
        return bars, []

    extended_bars = prepend_older_bars(bars, history)
    kept_count = len(extended_bars) - len(bars)
    message = (
        f"Bars kept from the training data of version {champion.number}, because the source starts at "
        f"{format_timestamp(bars.as_of[0])}: {kept_count:,}."
    )
    return extended_bars, [Note("champion_history_kept", kept_count, message)]
