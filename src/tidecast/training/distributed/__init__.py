"""Fitting one member on several workers: local processes, or the pods of an Indexed Job."""
