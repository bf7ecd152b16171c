"""Hyperparameter search on the bars that precede a spec's first fold."""
