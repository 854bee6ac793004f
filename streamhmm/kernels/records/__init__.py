"""Estimates to records, and records to lines."""
