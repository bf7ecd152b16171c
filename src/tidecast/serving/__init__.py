"""Live forecasts, the Feast online store and Triton."""
