"""A refit is always tested, keeps its history, and is never decided by an outage."""

import numpy as np
import pytest
from support import expect_error, train_model

import tidecast
from tidecast.core.errors import ServiceUnavailableError
from tidecast.core.plugins import NO_PLUGINS
from tidecast.promotion import assessment, champion_comparison, gate
from tidecast.promotion.resolution import resolve_version
from tidecast.promotion.state import load_model_state
from tidecast.training.member_settings import is_same_method, pin_member_settings, resolve_member_settings
from tidecast.workflows import outages, pipeline


def get_last_decision(workspace):
    return load_model_state(workspace, "m").decisions[-1]


@pytest.mark.parametrize(
    ("loss_ratio", "passes_as_refit", "passes_with_short_history"),
    [(0.95, True, True), (1.0, True, False), (1.005, True, False), (1.05, False, False)],
)
def test_out_of_fold_checks_have_opposite_burdens_of_proof(loss_ratio, passes_as_refit, passes_with_short_history):
    generator = np.random.default_rng(0)
    champion_losses = generator.exponential(size=1000)
    noise = generator.normal(0, 0.01, 1000)
    losses = {1: gate.PairedLosses(loss_ratio * champion_losses + noise - noise.mean(), champion_losses)}
    assert gate.check_out_of_fold_refit(losses).passed == passes_as_refit
    assert gate.check_short_history(losses, 800, 8000).passed == passes_with_short_history


@pytest.mark.usefixtures("trained_model")
def test_refit_with_few_new_bars_or_short_history_is_compared_out_of_fold(workspace, live_bars):
    assert get_last_decision(workspace).checks[-1]["numbers"]["outcomes"] > 600

    version = train_model(live_bars[800:1360]).version
    champion = resolve_version(workspace, "m@2")
    check = champion_comparison.compare_with_champion(
        workspace, resolve_version(workspace, f"m@{version}"), champion, allow_fitting=False
    )
    assert (check.passed, load_model_state(workspace, "m").champion) == (False, champion)
    assert check.numbers["outcomes"] > 270


@pytest.mark.usefixtures("trained_model")
@pytest.mark.slow
def test_retraining_keeps_the_history_and_cannot_promote_after_its_attempt_ended(workspace, live_bars):
    attempt = workspace.ledger.attempts.open_attempt("m", "drift", "", 0, {}, "local", workspace.clock())
    workspace.ledger.attempts.record_failure(attempt.id, "expired", workspace.clock())
    result = train_model(live_bars[1000:1360], attempt_id=attempt.id)
    assert (result.manifest.data.bars, result.champion, get_last_decision(workspace).action) == (1360, 2, "cancel")


@pytest.mark.usefixtures("trained_model")
@pytest.mark.slow
def test_outage_is_retried_and_a_rerun_finishes_the_gate_without_training(workspace, live_bars, monkeypatch):
    calls = []

    def raise_outage(*_):
        calls.append(None)
        raise ServiceUnavailableError("The lake is unavailable.")

    monkeypatch.setattr(outages, "RETRY_DELAYS_SECONDS", (0, 0))
    for module, function_name in [(assessment, "open_any_bundle"), (champion_comparison, "open_bundle")]:
        with monkeypatch.context() as patch, expect_error("service_unavailable"):
            patch.setattr(module, function_name, raise_outage)
            train_model(live_bars[:1360])
        monkeypatch.setattr(pipeline, "_train_members", lambda *_: pytest.fail("trained again"))
    assert (len(calls), workspace.ledger.decisions.count_by_model()) == (6, {"m": 2})

    result = train_model(live_bars[:1360])
    assert (result.version, result.promoted) == (3, True)
    assert (result.manifest.spec.follow, result.manifest.spec.horizons) == ("lake:m", (1, 3))


@pytest.mark.usefixtures("trained_model")
def test_changed_member_default_makes_another_method(workspace):
    manifest = workspace.registry.fetch_manifest(resolve_version(workspace, "m"))
    assert manifest.member_settings == resolve_member_settings(manifest.spec, NO_PLUGINS)
    assert pin_member_settings(manifest, NO_PLUGINS).recipe == manifest.spec.recipe

    former_settings = manifest.member_settings | {"volatility": manifest.member_settings["volatility"] | {"width": 7}}
    former = manifest.model_copy(update={"member_settings": former_settings})
    assert not is_same_method(manifest, former)

    pinned_spec = pin_member_settings(former, NO_PLUGINS)
    refit = manifest.model_copy(
        update={"spec": pinned_spec, "member_settings": resolve_member_settings(pinned_spec, NO_PLUGINS)}
    )
    assert pinned_spec.ranges.settings == {"width": 7, "max_steps": 60}
    assert is_same_method(refit, former)
    assert not is_same_method(manifest.model_copy(update={"member_settings": {}}), former)


@pytest.mark.slow
@pytest.mark.usefixtures("registry_home")
def test_refit_on_another_calendar_is_paired_with_the_champion_by_bar(workspace):
    bars = tidecast.read_bars("sample:nasdaq")[:900]
    baseline = {"members": "random_walk", "ranges": "garch", "features": "close"}
    champion = train_model(bars, calendar="24/7", **baseline)
    challenger = train_model(bars, calendar="XNYS", **baseline)
    assert challenger.manifest.train_end < champion.manifest.train_end
    assert get_last_decision(workspace).checks[-1]["numbers"]["outcomes"] > 300
