"""The `streamhmm` command."""
