"""Whether two series of bars are prices of one asset."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tidecast.core.errors import InputError
from tidecast.core.time import format_timestamp, parse_duration_ns
from tidecast.data.bars import Bars
from tidecast.data.calendar.selection import derive_target_calendar
from tidecast.storage.lake import Lake

MIN_SHARED_RETURNS = 20  # Fewer cannot distinguish two assets.
MAX_RETURN_MISMATCH = 0.25  # The mean absolute difference of one asset's returns, relative to their mean magnitude.
CLIP_QUANTILE = 0.95  # Returns are clipped at this quantile of their magnitude, so that a bad tick decides nothing.
LEVEL_BARS = 5  # A price level is the median of this many closes, for the same reason.
VOLATILITY_BARS = 500
MAX_GAP_SIGMAS = 6.0  # The largest plausible move across a gap, in standard deviations of such a move.
MAX_PRICE_RATIO = 3.0  # Beyond this, no gap is long enough to assume one asset.
MAX_CONCLUSIVE_GAP_SIGMA = 0.35  # If the log price can drift further, similar prices on both sides prove nothing.
MAX_SERIES_ROWS = 200_000  # Of a lake series, up to the end of the bars that it is compared with.


@dataclass(frozen=True)
class AssetComparison:
    """The conclusion, its evidence as a clause, and whether that evidence is returns at the same times."""

    conclusion: Literal["same", "different", "unknown"]
    evidence: str
    has_overlap: bool


def compare_assets(bars: Bars, reference_bars: Bars) -> AssetComparison:
    """Compare the returns between shared close times or, with too few of those, the prices across the gap.

    The intervals may differ. Each series needs at least one bar.
    """
    if reference_bars.calendar.step == bars.calendar.step:  # Two calendars can give one bar different close times.
        reference_bars = replace(reference_bars, calendar=bars.calendar)
    _, rows, reference_rows = np.intersect1d(bars.as_of, reference_bars.as_of, return_indices=True)
    if len(rows) > MIN_SHARED_RETURNS:
        return _compare_returns(np.log(bars.close[rows]), np.log(reference_bars.close[reference_rows]))
    return _compare_price_levels(bars, reference_bars)


def compare_with_series(lake: Lake, source: str, bars: Bars) -> AssetComparison | None:
    """Compare `bars` with the lake series `source`. Return None if that series does not exist or holds no bars."""
    series_name = source.removeprefix("lake:")
    series = lake.find_manifest(series_name)
    if not series or not series.interval or not series.row_count:
        return None
    frame = lake.read(series_name, until_ns=int(bars.as_of[-1]), last_row_count=MAX_SERIES_ROWS)
    if len(frame) < LEVEL_BARS:
        frame = lake.read(series_name)
    calendar = derive_target_calendar(bars.calendar, parse_duration_ns(series.interval), bars.calendar)
    return compare_assets(bars, Bars.from_frame(frame, calendar))


def find_series_conflict(lake: Lake, source: str, bars: Bars) -> InputError | None:
    """Return the error that explains why a model of `bars` cannot follow the lake series `source`, or None."""
    series = lake.find_manifest(source.removeprefix("lake:"))
    if not series:
        return InputError(f"The lake has no series {source}.", code="unknown_series")
    if not series.interval or parse_duration_ns(series.interval) > bars.calendar.step:
        contents = f"{series.interval} {series.kind}" if series.interval else series.kind
        return InputError(
            f"A model of {bars.calendar.interval} bars cannot follow {source}, which holds {contents}.",
            code="incompatible_followed_series",
        )
    comparison = compare_with_series(lake, source, bars)
    if comparison and comparison.conclusion == "different":
        remedy = "Train another asset under another --name, or --follow another series."
        if not comparison.has_overlap:
            remedy += " If it is the same asset, ingest the bars in between first."
        return InputError(
            f"A model of these bars cannot follow {source}, which holds another asset: {comparison.evidence}. {remedy}",
            code="followed_series_mismatch",
        )
    return None


def _compare_returns(log_closes: np.ndarray, reference_log_closes: np.ndarray) -> AssetComparison:
    """A split adjustment changes the prices but not the returns. Another venue's noise does the opposite."""
    returns = np.diff(log_closes)
    reference_returns = np.diff(reference_log_closes)
    magnitudes = np.maximum(np.abs(returns), np.abs(reference_returns))
    limit = np.quantile(magnitudes[magnitudes > 0], CLIP_QUANTILE) if magnitudes.any() else 0.0
    mean_magnitude = np.minimum(np.abs(reference_returns), limit).mean()
    mean_mismatch = np.minimum(np.abs(returns - reference_returns), limit).mean()
    has_same_returns = mean_mismatch <= MAX_RETURN_MISMATCH * mean_magnitude
    has_same_prices = np.median(np.abs(log_closes - reference_log_closes)) <= mean_magnitude
    if has_same_returns or has_same_prices:
        return AssetComparison("same", f"they agree on {len(returns):,} shared bars", has_overlap=True)
    return AssetComparison("different", f"the returns differ on {len(returns):,} shared bars", has_overlap=True)


def _compare_price_levels(bars: Bars, reference_bars: Bars) -> AssetComparison:
    """Test whether the price at the end of the earlier series can have moved to the nearest price of the other."""
    earlier, later = sorted((bars, reference_bars), key=lambda series: series.as_of[-1])
    later_start = int(np.searchsorted(later.as_of, earlier.as_of[-1]))
    earlier_edge = earlier[-LEVEL_BARS:]
    later_edge = later[later_start : later_start + LEVEL_BARS]
    earlier_price = float(np.median(earlier_edge.close))
    later_price = float(np.median(later_edge.close))
    variance_rate = max(
        _estimate_variance_rate(earlier[-VOLATILITY_BARS:]),
        _estimate_variance_rate(later[later_start : later_start + VOLATILITY_BARS]),
        _estimate_variance_rate(bars[-VOLATILITY_BARS:]),
    )
    gap_sigma = math.sqrt(variance_rate * float(later_edge.as_of[-1] - earlier_edge.as_of[0]))
    evidence = (
        f"the price is {earlier_price:,.6g} at {format_timestamp(earlier.as_of[-1])} in one series, "
        f"and {later_price:,.6g} at {format_timestamp(later_edge.as_of[0])} in the other"
    )
    if abs(math.log(later_price / earlier_price)) > min(MAX_GAP_SIGMAS * gap_sigma, math.log(MAX_PRICE_RATIO)):
        return AssetComparison("different", evidence, has_overlap=False)
    return AssetComparison("same" if gap_sigma <= MAX_CONCLUSIVE_GAP_SIGMA else "unknown", evidence, has_overlap=False)


def _estimate_variance_rate(bars: Bars) -> float:
    """Return the variance of the log price per nanosecond, from clipped returns; 0 if there are too few bars."""
    magnitudes = np.abs(np.diff(np.log(bars.close)))
    if len(magnitudes) < MIN_SHARED_RETURNS or not magnitudes.any():
        return 0.0
    clipped = np.minimum(magnitudes, np.quantile(magnitudes[magnitudes > 0], CLIP_QUANTILE))
    return float(np.sum(clipped**2) / (bars.time[-1] - bars.time[0]))
