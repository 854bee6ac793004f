"""Loops over the bytes of a table. Each takes only the plain case, and leaves the rest."""
