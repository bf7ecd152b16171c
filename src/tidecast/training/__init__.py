"""Training: walk-forward folds, member fits, bundle assembly, hyperparameter search and distributed workers."""
