"""The quantile levels that every model forecasts."""

QUANTILES = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
QUANTILE_NAMES = tuple(f"q{round(100 * level):02}" for level in QUANTILES)
