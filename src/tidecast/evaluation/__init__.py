"""Metrics, significance tests, the backtest and leakage detection, on plain arrays."""
