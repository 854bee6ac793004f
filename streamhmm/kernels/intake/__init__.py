"""From what sensors report to the readings that a model takes: their times, silences and steps."""
