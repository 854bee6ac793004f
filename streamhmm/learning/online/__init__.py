"""Keeping a model current as readings arrive."""
