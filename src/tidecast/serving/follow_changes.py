"""The decisions that changed which series a model follows. A ledger row belongs to the last one before its write."""

from collections.abc import Sequence

from tidecast.promotion.state import CHAMPION_CHANGE_ACTIONS
from tidecast.storage.ledger.decisions import Decision


def list_follow_change_indices(decisions: Sequence[Decision]) -> list[int]:
    """Return the index of each of `decisions`, oldest first, whose `follow` differs from the last recorded one."""
    indices = []
    previous_follow = None
    for index, decision in enumerate(decisions):
        if decision.policy and decision.policy["follow"] not in (None, "", previous_follow):
            indices.append(index)
            previous_follow = decision.policy["follow"]
    return indices


def find_follow_start_ns(decisions: Sequence[Decision]) -> int:
    """Return the `written_at` from which a model's rows were forecast from the series that it follows now.

    Parameters
    ----------
    decisions
        The model's decisions, oldest first. The first recorded `follow` counts as a change if a champion served before
        it, because the ledger does not name the series that this champion followed.

    Returns
    -------
    int
        UTC nanoseconds, or 0 if the model has followed one series only.
    """
    change_index = max(list_follow_change_indices(decisions), default=0)
    had_champion = any(decision.action in CHAMPION_CHANGE_ACTIONS for decision in decisions[:change_index])
    return decisions[change_index].at if had_champion else 0
