"""The copies that a radio sends of each reading, within a moment of it.

A copy has the last reading's very values. A fast sensor at rest sends such readings too, so they
are dropped only from a sensor that has sent copies and then paused, or whose step is far longer.
"""

from __future__ import annotations

from streamhmm.kernels.intake.desk import COPIES, ECHOES, PACE, TIME, Desk
from streamhmm.kernels.runtime.language import Floats, kernel

MOMENT, PAUSE = 0.5, 1.5  # seconds
SURE = 4.0
_MOST_COPIES = 24
_FAR_LONGER = 20


@kernel
def is_echo(
    desk: Desk, sensor: Floats, last: Floats, values: Floats, time: float, timed: bool
) -> bool:
    """Take a report, before it sets the clock. `last` keeps its values."""
    gap, same = time - sensor[TIME], True
    for channel in range(desk.channels):
        value, before = values[channel], last[channel]
        same = same and (value == before or (value != value and before != before))
        last[channel] = value
    if not gap < PAUSE:
        if sensor[COPIES] > 0:
            sensor[ECHOES] = min(sensor[ECHOES] + 1, SURE)
        elif gap == gap:  # a logger's rare double is no habit
            sensor[ECHOES] = max(sensor[ECHOES] - 0.25, -SURE)
        sensor[COPIES] = 0.0
        return False
    # A clock of whole seconds may tick between the copies.
    ticked = gap == 1.0 and sensor[ECHOES] > 0 and sensor[PACE] >= 10
    if not (same and (0 <= gap <= MOMENT or ticked) and 0 <= sensor[COPIES] < _MOST_COPIES):
        if sensor[COPIES] >= 0:
            sensor[ECHOES] = max(sensor[ECHOES] - 2, -SURE)
        sensor[COPIES] = -1.0
        return False
    sensor[COPIES] += 1
    return sensor[ECHOES] > 0 or (timed and 0 < _FAR_LONGER * gap <= desk.step)
