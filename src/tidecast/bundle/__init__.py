"""The saved model and its forecaster."""
