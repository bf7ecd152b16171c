"""Text summaries of a model's verdicts, for the terminal, the training report and the dashboard."""

from typing import NamedTuple

from tidecast.bundle.manifest import Manifest
from tidecast.core.text import format_count
from tidecast.evaluation.verdicts import MIN_ROUND_TRIPS, Score

MIN_DISPLAYED_P_VALUE = 1e-4
MAX_PERCENT_RETURN = 100  # From 10,000% on, a return is shown as a multiple.

# For each verdict, the sentence if it holds at any horizon, and the sentence if it holds at none.
_HEADLINE_SENTENCES = {
    "point_skill": ("Its point forecasts beat the random walk", "It is not shown to beat the random walk"),
    "range_skill": ("Its prediction intervals beat GARCH", "Its prediction intervals are not shown to beat GARCH"),
    "tradable": ("Trading it was profitable after costs", "It is not shown to be profitable after costs"),
}


class VerdictSummary(NamedTuple):
    """One verdict. `question` has no question mark, and `evidence` gives the metric and its test."""

    question: str
    passed: bool
    evidence: str


def format_headline(manifest: Manifest) -> str:
    """Return one sentence for each verdict. A verdict that holds at only some horizons names them."""
    if manifest.spec.is_baseline:
        return "This is the baseline: a random walk with GARCH prediction intervals."
    sentences = []
    for verdict, (positive_sentence, negative_sentence) in _HEADLINE_SENTENCES.items():
        passing_horizons = [str(score.horizon) for score in manifest.scores if getattr(score, verdict)]
        if not passing_horizons:
            sentences.append(f"{negative_sentence}.")
        elif len(passing_horizons) < len(manifest.scores):
            sentences.append(f"{positive_sentence} ({' and '.join(passing_horizons)} ahead only).")
        else:
            sentences.append(f"{positive_sentence}.")
    return " ".join(sentences)


def format_horizon(manifest: Manifest, horizon: int) -> str:
    """Format a horizon with the bar interval, such as `24 bars of 1h ahead`."""
    return f"{format_count(horizon, 'bar')} of {manifest.calendar.interval} ahead"


def format_return(simple_return: float) -> str:
    """Format a cumulative return as a signed percentage or, if it is very large, as a multiple of the capital."""
    if simple_return < MAX_PERCENT_RETURN:
        return f"{simple_return:+.1%}"
    return f"{1 + simple_return:.2g} times"


def summarize_verdicts(score: Score) -> list[VerdictSummary]:
    """Return the summaries of `point_skill`, `range_skill` and `tradable`, in that order."""
    point_test = _format_test(score.point_p, score.level)
    interval_test = _format_test(score.range_p, score.level)
    point_evidence = f"Its RMSE is {score.rmse_ratio:.4f} of the random walk's ({point_test})."
    interval_evidence = (
        f"Its quantile loss is {score.pinball_ratio:.4f} of GARCH's ({interval_test}). "
        f"The 90% interval covered {score.coverage_90:.1%}."
    )
    return [
        VerdictSummary("Beats the random walk", score.point_skill, point_evidence),
        VerdictSummary("Intervals beat GARCH", score.range_skill, interval_evidence),
        VerdictSummary("Profitable after costs", score.tradable, _format_trading_evidence(score)),
    ]


def _format_test(p_value: float, level: float) -> str:
    p_text = f"p < {MIN_DISPLAYED_P_VALUE}" if p_value < MIN_DISPLAYED_P_VALUE else f"p = {p_value:.2g}"
    return f"{p_text}; significant below {level:.2g}"


def _format_trading_evidence(score: Score) -> str:
    backtest = score.trading
    if not backtest.round_trips:
        return "No forecast exceeded the round-trip cost."
    result = f"{format_count(backtest.round_trips, 'round trip')} returned {format_return(backtest.net_return)}"
    if backtest.round_trips < MIN_ROUND_TRIPS:
        return f"{result} (at least {MIN_ROUND_TRIPS} are required)."
    return f"{result} ({_format_test(score.trading_p, score.level)})."
