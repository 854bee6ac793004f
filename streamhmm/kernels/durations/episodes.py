"""Episodes: each stay in one state, from its first reading to the first of the next.

Before an outage, and at the end of the input, it ends one step after its last reading. A reading
with no value is time with no data, and belongs to no episode.
"""

from __future__ import annotations

from streamhmm.kernels.durations.clock import (
    CLOCK_SIZE,
    NOW,
    Timed,
    dated,
    gap_to,
    has_value,
    in_seconds,
    longest_gap,
    one_step,
    tick,
)
from streamhmm.kernels.runtime.language import NAN, Floats, is_finite, kernel, routine

# A sensor's fields, after its clock's. All start at zero.
STAYS_IN, BEGAN, COUNTED, _FOLLOWS, _SUMS = range(CLOCK_SIZE, CLOCK_SIZE + 5)

# A line of the table. WHOLE is whether a change of state was seen at both of its ends.
POSITION, STATE, START, END, SECONDS, READINGS, WHOLE, MEANS = range(8)


def episode_size(channels: int) -> int:
    """Each channel has a sum and a count."""
    return _SUMS + 2 * channels


@routine
def follow_episodes(job: Timed) -> None:
    """Write a line for each episode that a reading ends, with that reading's position."""
    channels = job.channels
    for t in range(job.count):
        values = job.values + t * channels
        if not has_value(values, channels):
            continue
        row = job.rows + (job.slots[t] * job.stride + job.offset)
        gap = gap_to(row, job.times[t], job.interval)
        if gap > longest_gap(row, job.interval):
            _end(job, row, t, one_step(row, job.interval), False)
        elif job.states[t] != row[STAYS_IN]:
            _end(job, row, t, gap, True)
        tick(row, job.times[t], gap, job.interval)
        if not row[COUNTED]:
            row[STAYS_IN], row[BEGAN] = job.states[t], row[NOW]
        row[COUNTED] += 1.0
        for channel in range(channels):
            if is_finite(values[channel]):
                row[_SUMS + 2 * channel] += values[channel]
                row[_SUMS + 2 * channel + 1] += 1.0


@routine
def end_episodes(job: Timed) -> None:
    """The input of the sensors in `slots` has ended."""
    for t in range(job.count):
        row = job.rows + (job.slots[t] * job.stride + job.offset)
        _end(job, row, t, one_step(row, job.interval), False)


@kernel
def _end(job: Timed, row: Floats, position: int, after: float, changed: bool) -> None:
    if not row[COUNTED]:
        return
    line, end = job.table + job.lines[0] * (MEANS + job.channels), row[NOW] + after
    job.lines[0] += 1
    line[POSITION], line[STATE], line[READINGS] = position, row[STAYS_IN], row[COUNTED]
    line[START], line[END] = dated(row, row[BEGAN]), dated(row, end)
    line[SECONDS] = in_seconds(row, end - row[BEGAN], job.interval)
    line[WHOLE] = row[_FOLLOWS] if changed else 0.0
    row[COUNTED], row[_FOLLOWS] = 0.0, 1.0 if changed else 0.0
    for channel in range(job.channels):
        total = row + (_SUMS + 2 * channel)
        line[MEANS + channel] = total[0] / total[1] if total[1] else NAN
        total[0] = total[1] = 0.0
