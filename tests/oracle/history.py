"""Totals by state, a second at a time, and stretches of readings. Times are whole seconds."""

from collections import Counter
from datetime import datetime


def state_of_each_second(times, states, step, longest_gap):
    """A reading stands until the next one, or for a step if that is too far off."""
    seconds = {}
    for time, following, state in zip(times, [*times[1:], None], states, strict=True):
        end = following if following and following - time <= longest_gap else time + step
        seconds |= dict.fromkeys(range(time, end), state)
    return seconds


def totals(seconds, since, until, period_of, zone, tick=1):
    """{(period, state): (seconds, starts)}. `period_of` takes the clock on the wall."""
    lengths, starts = Counter(), Counter()
    for second in range(since, until, tick):
        state = seconds.get(second)
        cell = period_of(datetime.fromtimestamp(second, zone)), state
        lengths[cell] += tick
        starts[cell] += state is not None and seconds.get(second - 1) != state
    return {cell: (length, starts[cell]) for cell, length in lengths.items()}


def stretch(times, values, start, end):
    """The lowest, highest, mean and count of the values from start to end, both included."""
    own = [x for time, x in zip(times, values, strict=True) if start <= time <= end and x == x]
    return (min(own), max(own), sum(own) / len(own), len(own)) if own else None
