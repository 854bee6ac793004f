"""Fitting a model to recordings."""
