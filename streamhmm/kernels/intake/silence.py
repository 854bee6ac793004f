"""When a sensor has given no value for far longer than is usual for it."""

from __future__ import annotations

from streamhmm.kernels.intake.desk import BLANKS, EXCUSED, IDLE, SINCE, STALE, USUAL, WATCHED, Desk
from streamhmm.kernels.intake.idling import usual_idling, watch_idling
from streamhmm.kernels.runtime.language import Floats, kernel

FACTOR = 10  # times the usual silence
MOST_BLANKS = 20  # reports in a row with no value
LEAST_SECONDS, UNKNOWN_SECONDS = 10.0, 86_400.0
_MEMORY = 50  # a long silence stays usual for this many times its length


@kernel
def patience(desk: Desk, sensor: Floats) -> float:
    if sensor[WATCHED]:
        return desk.most
    usual = usual_idling(sensor) if sensor[IDLE] else sensor[USUAL]
    return min(max(desk.least, FACTOR * usual), desk.most) if usual else desk.first


@kernel
def deadline(desk: Desk, sensor: Floats) -> float:
    return sensor[SINCE] + sensor[EXCUSED] + patience(desk, sensor)


@kernel
def hear_value(desk: Desk, sensor: Floats, held: Floats, values: Floats, time: float) -> None:
    gap, waited = time - sensor[SINCE] - sensor[EXCUSED], patience(desk, sensor)
    if desk.every and watch_idling(desk, sensor, held, values, gap if gap > 0 else 0.0):
        gap = min(gap, desk.least / FACTOR)  # how long it idles says nothing of its pace at work
    if gap > sensor[USUAL]:
        # An outage says little of the pace: it counts only as far as it was waited out.
        sensor[USUAL] = min(gap, waited)
    elif gap > 0:
        sensor[USUAL] = max(gap, sensor[USUAL] - gap / _MEMORY)
    if time == time:
        sensor[SINCE], sensor[EXCUSED] = time, 0.0
    sensor[BLANKS] = sensor[STALE] = 0.0


@kernel
def hear_blank(sensor: Floats, time: float) -> None:
    sensor[BLANKS], sensor[IDLE] = sensor[BLANKS] + 1, 0.0
    if sensor[SINCE] != sensor[SINCE]:
        sensor[SINCE] = time
