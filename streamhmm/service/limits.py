"""Limits and defaults, apart from the pipeline so that `--help` can state them without numpy."""

MAX_SENSORS = 100_000
MAX_SENSORS_WITH_NO_MODEL = 10_000  # each then has an engine of its own
MAX_KEY_LENGTH = 1024
MOST_STATES_ASKED = 32
EVERY = 0.01, 86_400.0, "10ms to 1d"
WAIT = 0.01, 30 * 86_400.0, "10ms to 30d"
FORGET_AFTER = 1.0, 3650 * 86_400.0, "1s to 3650d"
DEFAULT_LAG = 10  # of the command line and the config file
