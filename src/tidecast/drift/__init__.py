"""Statistics that detect feature drift and a malfunctioning feed."""
