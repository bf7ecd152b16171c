"""Kubeflow components, one per stage. Each runs in the Tidecast image and calls `tidecast.workflows`."""
