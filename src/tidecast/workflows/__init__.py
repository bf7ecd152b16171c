"""Training and tuning from end to end: the stages, and the pipelines that run them."""
