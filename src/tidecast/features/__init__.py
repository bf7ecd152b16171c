"""Model inputs, computed without I/O.

Every feature is a finite filter over past bars, so training and serving get the same values from any history that
covers the lookback.
"""
