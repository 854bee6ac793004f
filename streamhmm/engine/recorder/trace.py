"""What a history keeps of a batch, as columns: its readings, and the episodes that they end."""

from typing import NamedTuple

from streamhmm.kernels.runtime.layout import Array, IntArray

TRACE = "trace"  # wanted among the types of record, though it comes beside them

# An episode. Its first five columns are the head of its row in a history.
SENSOR, START, END, STATE, SECONDS, INDEX, TIME, READINGS, MEANS = range(9)


class Labels(NamedTuple):
    states: tuple[str, ...]
    channels: tuple[str, ...]
    numeric: tuple[int, ...]  # the channels that hold no symbols


class Trace(NamedTuple):
    labels: Labels
    sensors: IntArray  # of each reading, as positions in the records' keys
    readings: Array | None  # the time, the surprise and the values; None where the input ends
    episodes: list[Array]
