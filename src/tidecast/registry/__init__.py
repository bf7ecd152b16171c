"""The MLflow adapter: registered models, their versions, aliases and artifacts."""
