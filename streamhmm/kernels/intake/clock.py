"""The one place that decides what time a report has.

A time is plain if it lies within the sensor's tolerance of the last, or its arrival explains the
gap. Any other is a jump, and is not believed until it is borne out:

- A live sensor, whose clock keeps step with its arrivals, is dated by its arrival at once. Its
  clock is believed again when it returns, or after WITNESSES reports that agree with each other.
- In a replay or a backlog the arrivals say nothing, so the report waits for its next WITNESSES.
  If they jump back to the old clock, it is dated between its neighbours.

A believed jump is a silence if it can be one, and else the clock was reset: no time has passed.
"""

from __future__ import annotations

from streamhmm.kernels.intake.desk import (
    ARRIVAL,
    DOUBTED,
    DOUBTS,
    IN_STEP,
    OFFSET,
    PACE,
    STAMPED,
    TIME,
    USUAL,
    WAITED,
    Desk,
)
from streamhmm.kernels.intake.silence import FACTOR, LEAST_SECONDS, UNKNOWN_SECONDS
from streamhmm.kernels.runtime.language import Floats, kernel

WITNESSES = 16
BELIEVED, RESET, CORRECTED, WAITING = range(4)
_DAY, _YEAR, _Y2K = 86_400.0, 365 * 86_400.0, 946_684_800.0
_NO_SILENCE = 10 * _YEAR  # a longer jump is a clock's doing
_SUREST, _JITTER = 4.0, 0.3


@kernel
def date(desk: Desk, sensor: Floats, row: int, patient: bool) -> tuple[int, float]:
    """The verdict, and the report's time. Only if `patient` can it be WAITING."""
    time, arrival, last = desk.times[row], desk.arrivals[row], sensor[TIME]
    if time != time:
        return CORRECTED, arrival + (sensor[OFFSET] if sensor[OFFSET] == sensor[OFFSET] else 0.0)
    if last != last:
        return _date_the_first(desk, sensor, row, patient)
    usual = max(sensor[USUAL], desk.step)
    tolerance = max(LEAST_SECONDS, FACTOR * usual) if usual else UNKNOWN_SECONDS
    gap, elapsed = time - last, arrival - sensor[ARRIVAL]
    heard_live = elapsed >= 0 and not desk.flags[row] & WAITED
    live = heard_live and sensor[IN_STEP] > 0
    if -tolerance <= gap <= tolerance or 0 <= gap <= elapsed + tolerance:
        if heard_live:
            _compare(sensor, gap, elapsed)
        return BELIEVED, time
    reset = RESET if live or not 0 < gap < _NO_SILENCE else BELIEVED
    if abs(time - arrival) <= LEAST_SECONDS:
        # A lone report before the present is from a clock that had not been set yet.
        return RESET if heard_live and not sensor[PACE] else reset, time
    if live:
        return _doubt(sensor, time, elapsed, tolerance, arrival + sensor[OFFSET])

    pace, before, later, count = sensor[PACE] or desk.step, time, desk.later[row], 1
    while later >= 0 and count <= WITNESSES:
        witness, later = desk.times[later], desk.later[later]
        returned = witness >= last - tolerance and (gap < 0 or witness < time - tolerance)
        if returned and abs(witness - before) > tolerance:
            # After a silence, one that the next does not follow back is only late.
            if reset == BELIEVED and later < 0 and patient:
                return WAITING, time
            if reset != BELIEVED or later < 0 or not abs(desk.times[later] - before) <= tolerance:
                return CORRECTED, last + max(0.0, min(pace, (witness - last) / (count + 1)))
        elif witness == witness:
            before = witness
        count += 1
    if count <= WITNESSES and patient:
        return WAITING, time
    far = abs(gap) >= _NO_SILENCE and not _is_unset(last)
    if far and _is_unset(time):  # however long it stays so; it may still tell the time between two
        own, sensor[DOUBTED] = time - sensor[DOUBTED], time
        return CORRECTED, last + (own if 0 < own <= tolerance else pace)
    if count <= WITNESSES and (far or last <= arrival < time - _DAY):
        return _doubt(sensor, time, elapsed if heard_live else pace, tolerance, last + pace)
    return reset, time


@kernel
def _date_the_first(desk: Desk, sensor: Floats, row: int, patient: bool) -> tuple[int, float]:
    """With nothing before it, only a clock that seems unset, or is a year ahead, is doubted."""
    time, arrival = desk.times[row], desk.arrivals[row]
    if abs(time - arrival) <= LEAST_SECONDS:
        sensor[IN_STEP] = 1.0
    suspect = _is_unset(time) or time - arrival > _YEAR
    if not suspect or (arrival == arrival and not desk.flags[row] & STAMPED):
        return BELIEVED, time  # a program or a pipe may well count seconds from its own start
    later, count, replayed = desk.later[row], 1, arrival != arrival
    while later >= 0 and count <= WITNESSES:
        witness, elapsed = desk.times[later], desk.arrivals[later] - arrival
        if witness - time >= _NO_SILENCE or time - witness > _YEAR:
            live = abs(witness - desk.arrivals[later]) <= LEAST_SECONDS
            return CORRECTED, witness - (elapsed if live else count * desk.step)
        if witness - time > 2 * elapsed and not desk.flags[later] & WAITED:
            replayed = True
        later, count = desk.later[later], count + 1
    if count <= WITNESSES and patient:
        return WAITING, time
    if replayed or (count > WITNESSES and desk.flags[row] & WAITED):
        return BELIEVED, time
    sensor[IN_STEP] = 1.0
    return CORRECTED, arrival


@kernel
def _doubt(
    sensor: Floats, time: float, elapsed: float, tolerance: float, instead: float
) -> tuple[int, float]:
    gap = time - sensor[DOUBTED]
    agrees = sensor[DOUBTS] > 0 and abs(gap - elapsed) <= tolerance
    if sensor[DOUBTS] > 0:
        _compare(sensor, gap, elapsed)
    sensor[DOUBTS], sensor[DOUBTED] = sensor[DOUBTS] + 1 if agrees else 1.0, time
    # However long a live sensor's clock stays unset, its readings are not from 1970.
    if sensor[DOUBTS] > WITNESSES and not (sensor[IN_STEP] > 0 and _is_unset(time)):
        return RESET, time
    return CORRECTED, instead


@kernel
def _compare(sensor: Floats, gap: float, elapsed: float) -> None:
    if gap > 0:
        vote = 1.0 if abs(gap - elapsed) <= _JITTER * gap else -1.0
        sensor[IN_STEP] = min(max(sensor[IN_STEP] + vote, 0.0), _SUREST)


@kernel
def _is_unset(time: float) -> bool:
    """Clocks start at 1970 or 2000, in some time zone."""
    return -_DAY <= time < _YEAR or -_DAY <= time - _Y2K < _YEAR


@kernel
def set_clock(desk: Desk, sensor: Floats, row: int, verdict: int, time: float) -> None:
    if verdict != CORRECTED:
        sensor[DOUBTS] = 0.0
    if time != time:
        return
    if time > sensor[TIME] and verdict == BELIEVED:
        sensor[PACE] = time - sensor[TIME]
    offset = time - desk.arrivals[row]
    if verdict == RESET or not (desk.flags[row] & WAITED and offset < sensor[OFFSET]):
        sensor[OFFSET] = offset
    sensor[TIME], sensor[ARRIVAL] = time, desk.arrivals[row]
