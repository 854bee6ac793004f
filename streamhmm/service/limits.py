"""Limits on sensors, apart from the pipeline so that `--help` can state them without numpy."""

MAX_SENSORS = 100_000
MAX_SENSORS_WITH_NO_MODEL = 10_000  # each then has an engine of its own
MAX_KEY_LENGTH = 1024
