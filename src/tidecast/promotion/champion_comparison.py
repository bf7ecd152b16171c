"""Gathering the evidence for the gate's `champion` check, which can require walk-forward fits."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from tidecast.bundle.forecaster import Forecaster
from tidecast.bundle.io import open_bundle
from tidecast.bundle.kinds import find_batch_kind
from tidecast.bundle.manifest import Manifest
from tidecast.core.errors import ServiceUnavailableError, TidecastError
from tidecast.core.time import format_timestamp
from tidecast.data.bars import Bars
from tidecast.data.exogenous import join_exogenous_series
from tidecast.data.snapshots import load_snapshot
from tidecast.evaluation.check import Check
from tidecast.evaluation.outcomes import OUT_OF_FOLD_FILE, ForecastOutcomes, load_outcomes
from tidecast.features.extra import EXOGENOUS_COLUMN_PREFIX
from tidecast.promotion import gate
from tidecast.promotion.asset_identity import AssetComparison, compare_assets, compare_with_series
from tidecast.promotion.state import load_model_state
from tidecast.promotion.training_bars import load_training_bars, prepend_older_bars
from tidecast.registry.version import Version
from tidecast.spec import Spec
from tidecast.storage.plugins import load_plugins
from tidecast.training.member_settings import is_same_method, pin_member_settings
from tidecast.workspace import Workspace

UNCHANGED_REASON = "The champion has the same spec and data: nothing to do."
# In the check's `numbers`, if the two versions' bars are too far apart to tell whether they are of one asset.
UNVERIFIED_ASSET_KEY = "unverified_asset"


class FittingRequiredError(Exception):
    """The comparison needs a fit, which the caller did not allow."""


def compare_with_champion(workspace: Workspace, challenger: Version, champion: Version, allow_fitting: bool) -> Check:
    """Return the `champion` check of a challenger.

    Parameters
    ----------
    allow_fitting
        Whether models may be fitted in this process. That takes as long as a training.

    Raises
    ------
    FittingRequiredError
        If `allow_fitting` is false and the stored evidence is insufficient.
    """
    challenger_manifest = workspace.registry.fetch_description(challenger)
    champion_manifest = workspace.registry.fetch_description(champion)
    if challenger_manifest.spec.target != champion_manifest.spec.target:
        return _create_failed_check("The champion predicts a different target. Train it under another name.")

    batch_kind = find_batch_kind(challenger_manifest.spec)
    if batch_kind:
        with (
            _download_out_of_fold_file(workspace, challenger) as challenger_file,
            _download_out_of_fold_file(workspace, champion) as champion_file,
        ):
            return batch_kind.compare_with_champion(
                challenger_manifest, pd.read_parquet(challenger_file), champion_manifest, pd.read_parquet(champion_file)
            )

    assert isinstance(challenger_manifest, Manifest)
    assert isinstance(champion_manifest, Manifest)
    comparison = _ForecasterComparison(
        workspace, challenger, challenger_manifest, champion, champion_manifest, allow_fitting
    )
    return comparison.run()


def fetch_out_of_fold_outcomes(workspace: Workspace, version: Version) -> dict[int, ForecastOutcomes]:
    """Download the out-of-fold forecasts that were registered with a forecaster of bars, by horizon."""
    with _download_out_of_fold_file(workspace, version) as file:
        return load_outcomes(file.parent)


@dataclass(frozen=True)
class _ForecasterComparison:
    """Compares two forecasters of bars on the challenger's training data."""

    workspace: Workspace
    challenger: Version
    challenger_manifest: Manifest
    champion: Version
    champion_manifest: Manifest
    allow_fitting: bool

    def run(self) -> Check:
        challenger = self.challenger_manifest
        champion = self.champion_manifest
        if challenger.calendar.step != champion.calendar.step:
            return _create_failed_check(
                f"It forecasts {challenger.calendar.interval} bars, and the champion {champion.calendar.interval} "
                "bars. Train it under another name."
            )
        bars = Bars.from_frame(load_snapshot(self.workspace.lake, challenger.data.hash), challenger.calendar)
        champion_bars = load_training_bars(self.workspace, self.champion, champion)
        identity = self._compare_assets(bars, champion_bars)
        if identity.conclusion == "different":
            return _create_failed_check(
                f"Its bars are not those of the champion's asset: {identity.evidence}. "
                "Train another asset under another name."
            )
        try:
            check = self._compare_losses(bars, champion_bars)
        except ServiceUnavailableError:
            raise
        except TidecastError as error:
            return _create_failed_check(f"The champion cannot be scored on these bars. {error}")
        if identity.conclusion == "unknown":
            return replace(check, numbers=check.numbers | {UNVERIFIED_ASSET_KEY: 1})
        return check

    def _compare_assets(self, bars: Bars, champion_bars: Bars) -> AssetComparison:
        """Compare both versions' bars directly or, if they do not overlap, through the followed series."""
        comparison = compare_assets(bars, champion_bars)
        follow = self._load_followed_source()
        if comparison.has_overlap or not follow:
            return comparison
        champion_link = compare_with_series(self.workspace.lake, follow, champion_bars)
        if not champion_link or not champion_link.has_overlap or champion_link.conclusion != "same":
            return comparison
        link = compare_with_series(self.workspace.lake, follow, bars)
        return link if link and link.has_overlap else comparison

    def _load_followed_source(self) -> str:
        return load_model_state(self.workspace, self.champion.name).apply_policy(self.champion_manifest.spec).follow

    def _compare_losses(self, bars: Bars, champion_bars: Bars) -> Check:
        challenger = self.challenger_manifest
        champion = self.champion_manifest
        is_refit = is_same_method(challenger, champion)
        if is_refit and challenger.train_end < self._get_champion_train_end(bars):
            return _create_failed_check(f"The champion has the same recipe and newer data, up to {champion.data.last}.")
        is_duplicate = challenger.data.hash == champion.data.hash and challenger.spec.is_same_job(champion.spec)
        if is_refit and is_duplicate and challenger.spec.follow == self._load_followed_source():
            return _create_failed_check(UNCHANGED_REASON)

        champion_bar_count = min(champion.data.bars, champion.spec.folds.window or champion.data.bars)
        if len(bars) < gate.MIN_HISTORY_FRACTION * champion_bar_count:
            check_losses = partial(gate.check_short_history, bar_count=len(bars), champion_bar_count=champion_bar_count)
            return self._compare_out_of_fold(bars, champion_bars, check_losses)
        if not is_refit:
            return self._compare_recipes(bars)
        return self._compare_probe(bars) or self._compare_out_of_fold(bars, champion_bars, gate.check_out_of_fold_refit)

    def _compare_recipes(self, bars: Bars) -> Check:
        """Compare both recipes out of fold, refitting the champion's if it was evaluated on other folds."""
        challenger = self.challenger_manifest
        champion = self.champion_manifest
        has_same_folds = (
            challenger.data.hash == champion.data.hash
            and challenger.borders == champion.borders
            and challenger.spec.horizons == champion.spec.horizons
        )
        if has_same_folds:
            champion_outcomes = self._convert_times(fetch_out_of_fold_outcomes(self.workspace, self.champion), bars)
        else:
            champion_outcomes = self._fit_champion_spec(challenger.borders, bars)
        challenger_outcomes = fetch_out_of_fold_outcomes(self.workspace, self.challenger)
        return gate.check_changed_spec(gate.compute_paired_losses(challenger_outcomes, champion_outcomes))

    def _compare_probe(self, bars: Bars) -> Check | None:
        """Compare the champion with a probe: the same recipe, fitted up to the midpoint of the new bars.

        The challenger itself was trained on all the new bars, so it has no out-of-sample forecasts for them. The
        result is None if there are too few new bars.
        """
        champion = self.champion_manifest
        spec = self.challenger_manifest.spec
        first_new_index = int(np.searchsorted(bars.as_of, self._get_champion_train_end(bars)))
        midpoint_index = (first_new_index + len(bars)) // 2
        has_shared_horizon = not set(spec.horizons).isdisjoint(champion.spec.horizons)
        has_enough_bars = len(bars) - midpoint_index >= gate.MIN_COMPARISON_OUTCOMES + 3 * spec.horizons[-1]

        if has_shared_horizon and has_enough_bars:
            midpoint_time = bars.as_of[midpoint_index]
            probe_start = format_timestamp(midpoint_time)
            # One earlier fold gives the probe its blend weights and calibration.
            earlier_fold_starts = [start for start in self.challenger_manifest.borders if start < probe_start]
            probe_outcomes = self._fit_walk_forward(spec, [*earlier_fold_starts[-1:], probe_start], bars)
            champion_outcomes = self._forecast_new_bars(bars)
            losses = gate.compute_paired_losses(probe_outcomes, champion_outcomes, since=midpoint_time)
            if losses:
                return gate.check_refit(losses)
        return None

    def _compare_out_of_fold(
        self, bars: Bars, champion_bars: Bars, check_losses: Callable[[dict[int, gate.PairedLosses]], Check]
    ) -> Check:
        """Compare the challenger's out-of-fold forecasts with those that the champion made with its own history."""
        champion_outcomes = self._collect_champion_outcomes(bars, champion_bars)
        challenger_outcomes = fetch_out_of_fold_outcomes(self.workspace, self.challenger)
        losses_by_horizon = gate.compute_paired_losses(challenger_outcomes, champion_outcomes)
        outcome_count = min((len(losses.challenger) for losses in losses_by_horizon.values()), default=0)
        if outcome_count < gate.MIN_OUT_OF_FOLD_OUTCOMES:
            return _create_failed_check(
                f"It shares {outcome_count} out-of-sample outcomes with the champion, and a comparison requires "
                f"{gate.MIN_OUT_OF_FOLD_OUTCOMES}. Train it on bars that include the champion's."
            )
        return check_losses(losses_by_horizon)

    def _collect_champion_outcomes(self, bars: Bars, champion_bars: Bars) -> dict[int, ForecastOutcomes]:
        """Return the champion's out-of-fold forecasts, followed by its forecasts of the newer of `bars`."""
        champion = self.champion_manifest
        has_shared_horizon = not set(self.challenger_manifest.spec.horizons).isdisjoint(champion.spec.horizons)
        if not has_shared_horizon or not self.workspace.registry.has_artifact(self.champion, OUT_OF_FOLD_FILE):
            return self._fit_champion_spec(self.challenger_manifest.borders, prepend_older_bars(bars, champion_bars))
        outcomes_by_horizon = self._convert_times(fetch_out_of_fold_outcomes(self.workspace, self.champion), bars)
        for horizon, new_outcomes in self._forecast_new_bars(bars).items():
            outcomes_by_horizon[horizon] = _append_outcomes(outcomes_by_horizon[horizon], new_outcomes)
        return outcomes_by_horizon

    def _forecast_new_bars(self, bars: Bars) -> dict[int, ForecastOutcomes]:
        """Forecast with the champion from the end of its training data on. The result is empty if no bar is newer."""
        champion = self.champion_manifest
        input_bars = replace(bars, calendar=champion.calendar)
        start_index = max(int(np.searchsorted(input_bars.as_of, champion.train_end)), champion.history_bars - 1)
        if start_index >= len(bars) - 1:
            return {}
        forecaster = open_bundle(self.workspace, self.workspace.registry.fetch_bundle_directory(self.champion))
        if champion.spec.outside != self.challenger_manifest.spec.outside:
            input_bars = self._join_exogenous_series(champion.spec, input_bars)
        return self._convert_times(_forecast_with_adaptation(forecaster, input_bars, start_index), bars)

    def _convert_times(self, outcomes: dict[int, ForecastOutcomes], bars: Bars) -> dict[int, ForecastOutcomes]:
        """Put the champion's outcomes on the calendar of `bars`, on which the same bar can close at another time."""
        calendar = self.champion_manifest.calendar
        return {
            horizon: replace(record, as_of=bars.convert_close_times(record.as_of, calendar))
            for horizon, record in outcomes.items()
        }

    def _get_champion_train_end(self, bars: Bars) -> int:
        """Return the close time of the champion's newest training bar, on the calendar of `bars`."""
        champion = self.champion_manifest
        return int(bars.convert_close_times(np.array([champion.train_end]), champion.calendar)[0])

    def _fit_champion_spec(self, fold_starts: list[str], bars: Bars) -> dict[int, ForecastOutcomes]:
        """Fit the champion's method, with the member defaults of its time, for the challenger's horizons."""
        if not self.allow_fitting:  # Resolving the member settings would import their libraries.
            raise FittingRequiredError
        champion = self.champion_manifest
        spec = pin_member_settings(champion, load_plugins(self.workspace, champion.spec.plugins))
        spec = spec.with_overrides(horizons=self.challenger_manifest.spec.horizons)
        return self._fit_walk_forward(spec, fold_starts, bars)

    def _fit_walk_forward(self, spec: Spec, fold_starts: list[str], bars: Bars) -> dict[int, ForecastOutcomes]:
        if not self.allow_fitting:
            raise FittingRequiredError
        from tidecast.training.ensemble import run_walk_forward

        spec = spec.with_overrides(folds={"borders": fold_starts, "window": spec.folds.window})
        joined_bars = self._join_exogenous_series(spec, bars)
        outcomes = run_walk_forward(spec, joined_bars, load_plugins(self.workspace, spec.plugins))
        return dict(zip(spec.horizons, outcomes, strict=True))

    def _join_exogenous_series(self, spec: Spec, bars: Bars) -> Bars:
        """The snapshot holds the challenger's exogenous series, and `spec` can name others."""
        own_columns = {
            name: values for name, values in bars.columns.items() if not name.startswith(EXOGENOUS_COLUMN_PREFIX)
        }
        return join_exogenous_series(self.workspace, replace(bars, columns=own_columns), spec.outside)


def _forecast_with_adaptation(forecaster: Forecaster, bars: Bars, start_index: int) -> dict[int, ForecastOutcomes]:
    """Forecast as in production, where the adaptive state learns from each outcome once it is known."""
    horizons = forecaster.spec.horizons
    prediction = forecaster.predict(bars, start_index, adapt=True)
    returns_by_horizon = prediction.compute_actual(horizons).T
    return {
        horizon: forecast.with_outcomes(prediction.rows, actual)
        for horizon, forecast, actual in zip(horizons, prediction.horizons, returns_by_horizon, strict=True)
    }


def _append_outcomes(earlier: ForecastOutcomes, later: ForecastOutcomes) -> ForecastOutcomes:
    """Join two records of one horizon. Where both have a row, `later`'s is kept."""
    if not len(later.as_of):
        return earlier
    earlier = earlier[earlier.as_of < later.as_of[0]]
    return ForecastOutcomes(
        **{
            field.name: np.concatenate([getattr(earlier, field.name), getattr(later, field.name)])
            for field in fields(ForecastOutcomes)
        }
    )


@contextmanager
def _download_out_of_fold_file(workspace: Workspace, version: Version) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        yield workspace.registry.download_artifact(version, OUT_OF_FOLD_FILE, Path(temporary_directory))


def _create_failed_check(detail: str) -> Check:
    return Check(gate.CHAMPION_CHECK, False, detail)
