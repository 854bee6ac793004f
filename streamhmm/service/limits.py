"""Limits on sensors, apart from the pipeline so that `--help` can state them without numpy."""

MAX_SENSORS = 100_000
MAX_KEY_LENGTH = 1024
