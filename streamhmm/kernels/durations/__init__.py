"""Lengths of time on the readings' own clock: episodes and cycles."""
