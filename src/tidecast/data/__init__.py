"""Bars, calendars, data sources, file readers, validation and exogenous series."""
