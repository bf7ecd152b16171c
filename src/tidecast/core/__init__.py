"""Errors, notes, time, settings and atomic writes: the types that every other package uses."""
