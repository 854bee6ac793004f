"""Sinks that post over HTTP."""
