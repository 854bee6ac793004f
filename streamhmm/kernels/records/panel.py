"""Posts a table of records to the dashboard: each sensor's standing, and its latest readings."""

from __future__ import annotations

from streamhmm.kernels.durations.clock import CLOCK_SIZE, gap_to, has_value, longest_gap, tick
from streamhmm.kernels.records.table import (
    CAUSE,
    FACTS,
    INDEX,
    PROBABILITIES,
    READING,
    SENSOR,
    SMOOTHED,
    STATE,
    TIME,
    TYPE,
)
from streamhmm.kernels.runtime.language import NAN, Floats, Ints, Struct, kernel, routine

# A sensor's standing. Its history holds the indexes from OLDEST to END, or the last that fit.
# SETTLED and RESTORED are those of the last smoothed reading and the last of an earlier run.
END, OLDEST, SETTLED, RESTORED, LATEST, CONFIDENCE, STALE = range(7)
# Two stays, each a state with the index and time at which it began; the index and time of the
# first value after the last outage; the clock that finds those; and K counts of smoothed readings.
FILTERED_STAY, SMOOTHED_STAY, RESUMED, CLOCK = 7, 10, 13, 15
COUNTS = CLOCK + CLOCK_SIZE


class PanelArrays(Struct):
    states: int  # K
    channels: int  # D
    capacity: int
    interval: float  # the step of the model whose records are posted; 0 if it has none
    standings: Floats  # (sensors, COUNTS + K)
    histories: Floats  # (sensors, capacity, FACTS + D + 2 K): reading n is at n modulo capacity


@routine
def post_records(panel: PanelArrays, size: int, table: Floats, values: Floats, slots: Ints) -> None:
    """`slots` gives each of the table's sensors its row in the panel, or -1."""
    states, channels = panel.states, panel.channels
    for row in range(size):
        record = table + row * (PROBABILITIES + states)
        slot, index, shares = slots[int(record[SENSOR])], int(record[INDEX]), record + PROBABILITIES
        if slot < 0:
            continue
        standing = panel.standings + slot * (COUNTS + states)
        place = slot * panel.capacity + index % panel.capacity
        kept = panel.histories + place * (FACTS + channels + 2 * states)
        filtered = kept + (FACTS + channels)
        if record[TYPE] == READING:
            if index != standing[END]:
                standing[OLDEST] = index
            standing[END], standing[LATEST] = index + 1, record[TIME]
            standing[CONFIDENCE] = shares[int(record[STATE])]
            _stay(standing + FILTERED_STAY, record)
            for fact in range(FACTS):
                kept[fact] = record[TIME + fact]
            for channel in range(channels):
                kept[FACTS + channel] = values[int(record[CAUSE]) * channels + channel]
            if has_value(kept + FACTS, channels):
                _hear(standing, record, panel.interval)
            for state in range(states):
                filtered[state], filtered[states + state] = shares[state], NAN
        elif record[TYPE] == SMOOTHED:
            # Behind a window, one record stands for all of its hop's readings.
            first = int(standing[SETTLED]) + 1 if standing[SMOOTHED_STAY] >= 0 else index
            first, standing[SETTLED] = min(first, index), index
            standing[COUNTS + int(record[STATE])] += index + 1 - first
            _stay(standing + SMOOTHED_STAY, record)
            for each in range(max(first, int(standing[END]) - panel.capacity), index + 1):
                apart = each % panel.capacity - index % panel.capacity
                smoothed = filtered + (apart * (FACTS + channels + 2 * states) + states)
                for state in range(states):
                    smoothed[state] = shares[state]


@kernel
def _hear(standing: Floats, record: Floats, interval: float) -> None:
    """An outage is what ends an episode."""
    clock = standing + CLOCK
    gap = gap_to(clock, record[TIME], interval)
    if gap > longest_gap(clock, interval):
        standing[RESUMED], standing[RESUMED + 1] = record[INDEX], record[TIME]
    tick(clock, record[TIME], gap, interval)
    standing[STALE] = 0


@kernel
def _stay(stay: Floats, record: Floats) -> None:
    if stay[0] != record[STATE]:
        stay[0], stay[1], stay[2] = record[STATE], record[INDEX], record[TIME]
