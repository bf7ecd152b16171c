"""Monitoring of live models, retraining, and replay.

One check of a model (`monitor`) reads a `snapshot`, applies the pure `rules` and `policy` to it, and executes the
`actions` that they return.
"""
