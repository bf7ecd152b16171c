"""Analyses that register no model: the comparison of specs, the look-ahead audit, and the stress tests."""
