"""The `champion` check, through whole trainings."""

import pytest
from support import simulate_bars, train_model

from tidecast.promotion.champion_comparison import UNCHANGED_REASON
from tidecast.promotion.resolution import get_aliases

pytestmark = pytest.mark.usefixtures("registry_home")
BARS = simulate_bars(3000, signal=0.35)


def get_champion_check(workspace, result):
    [decision] = [item for item in workspace.ledger.decisions.list_for_model("m") if item.version == result.version]
    [check] = [check for check in decision.checks if check["name"] == "champion"]
    return check


@pytest.mark.slow
def test_better_spec_is_promoted_and_worse_spec_is_refused(workspace):
    assert train_model(BARS, members="random_walk", ranges="garch", features="close").promoted
    better = train_model(BARS)
    worse = train_model(BARS, members="random_walk")

    assert (better.promoted, worse.promoted, worse.champion) == (True, False, better.version)
    assert 0.9 <= get_champion_check(workspace, better)["numbers"]["ratio"] < 1
    assert 1 <= get_champion_check(workspace, worse)["numbers"]["ratio"] < 1.1
    assert get_aliases(workspace, "m") == {"champion": 2, "challenger": 3}
    # The baseline is no candidate, and the second candidate is tested at half the level.
    assert better.manifest.candidates == 1
    assert worse.manifest.scores[0].level == 0.025


@pytest.mark.slow
def test_changed_spec_on_newer_data_is_compared_with_a_refit_of_the_champion_spec(workspace):
    train_model(BARS[:2000])
    worse = train_model(BARS, members="random_walk")
    assert not worse.promoted
    assert get_champion_check(workspace, worse)["numbers"]["ratio"] >= 1


@pytest.mark.slow
def test_refit_is_promoted_on_newer_data_but_not_on_the_same_or_older_data(workspace):
    train_model(BARS[:2200])
    refit = train_model(BARS)
    assert refit.promoted
    numbers = get_champion_check(workspace, refit)["numbers"]
    assert numbers["p"] >= numbers["level"]

    unchanged = train_model(BARS)
    assert (unchanged.promoted, unchanged.version, unchanged.reason) == (False, 2, UNCHANGED_REASON)

    older = train_model(BARS[:2500])
    assert not older.promoted
    assert not get_champion_check(workspace, older)["passed"]
    assert refit.manifest.data.last in older.reason


@pytest.mark.parametrize(("simulation_options", "cause"), [({"seed": 9}, "asset"), ({"interval": "1d"}, "1d")])
@pytest.mark.slow
def test_other_asset_or_interval_does_not_replace_the_champion(workspace, simulation_options, cause):
    train_model(BARS)
    result = train_model(simulate_bars(3000, signal=0.3, **simulation_options))
    check = get_champion_check(workspace, result)
    assert (result.promoted, check["passed"], check["numbers"]) == (False, False, {})
    assert cause in check["detail"]
