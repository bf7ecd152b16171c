"""Self-contained HTML reports, their plots, and text summaries of a model's scores."""
