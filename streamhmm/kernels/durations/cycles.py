"""Cycles: when a machine has started a job, and when a rest is the job's end and not a pause in it.

Activity that is enough work to be a job is announced once. Each rest in it is then waited out: only
briefly if the job is as long as one that has finished before, for longer if earlier jobs paused at
such a place, and with all patience otherwise. Work that resumes soon after a finish shows that the
wait was too short, and the pause is remembered for the next job.
"""

from __future__ import annotations

from streamhmm.kernels.durations.clock import (
    CLOCK_SIZE,
    HEARD,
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
from streamhmm.kernels.durations.jobs import (
    ALIKE,
    FIRST_MARK,
    JOB_SIZE,
    JOBS,
    LENGTH,
    MARGIN,
    MARKS,
    PAUSE_SIZE,
    PAUSES,
    PROFILE,
    REST_BEFORE,
    WORK,
    doubt_pauses_here,
    is_familiar,
    is_full,
    largest,
    likely_length,
    longest_false_start,
    longest_pause_here,
    remember_job,
    remember_pause,
    same_programme,
)
from streamhmm.kernels.runtime.language import (
    INFINITY,
    NAN,
    Flags,
    Floats,
    is_finite,
    kernel,
    routine,
)

LONGEST_PAUSE, BRIEF_WAIT, BRIEF_WORK = 1200.0, 240.0, 300.0  # seconds
BRIEF_SHARE = 0.25  # of a length that is too short for BRIEF_WAIT
LEAST_JUMP = 0.125  # of the span and the load, in one reading: machines switch, others drift
FLOOR_READINGS, FLOOR_SECONDS = 32.0, 6 * 3600.0  # the model's own weight, and the memory

# A sensor's fields, after its clock's. All start at zero, but for those that a model remembers.
(
    CHANNEL,  # 1 + the channel that work was measured in
    _SPAN,  # of that channel
    _FLOOR,  # the load at rest
    _FLOOR_WEIGHT,
    _LOAD,  # above the floor, at the last reading; 0 at rest
    _LEVEL,  # the same, at rest too, and unbounded
    PHASE,
    _START,
    _END,  # of the latest work
    _RESUMED,  # when the last long pause ended
    _WORKED,  # seconds
    JUMP,  # the largest ever; infinite for work that was under way when a refit found the load
    _WAIT,
    _LIKELY,  # length
    _MINUTES,  # left, as last told; -1 if unknown
    _NEXT_MARK,
    _LAST_END,  # of the last job
    _LAST_STRETCH,
    _JOB,
) = range(CLOCK_SIZE, CLOCK_SIZE + 19)
EARLIER = _JOB + JOB_SIZE
PAUSED = EARLIER + JOBS * JOB_SIZE
_METERS = PAUSED + PAUSES * PAUSE_SIZE
_VALUE, _SO_FAR, _TO_END, _METER_SIZE = range(4)  # a channel's last value, and its integrals
_IDLE, _STIRRING, _RUNNING = 0.0, 1.0, 2.0

# A line of the table.
POSITION, NEWS, START, END, SECONDS, REMAINING, INTEGRALS = range(7)
# Progress is a change in the whole minutes left. A sensor BEGAN with no job, at its first reading.
FINISHED, STARTED, PROGRESSED, BEGAN = range(4)


class Cycling(Timed):
    channel: int  # that shows the load; -1 if none does
    lowest: int  # the state with the least load
    floor: float  # its mean
    noise: float  # how far above that its readings reach
    span: float  # from there to the highest load
    line: float  # the least load that is work
    resting: Flags  # (K,) null unless the user has named the states
    wait: float  # 0 unless the user has named it
    left: Floats  # (count,) or null: the seconds left, which are 0 only with no job; NaN if unknown


def cycle_size(channels: int) -> int:
    return _METERS + _METER_SIZE * channels


@routine
def follow_cycles(rule: Cycling) -> None:
    """Write a line for each reading that brings news, with its position."""
    for t in range(rule.count):
        row = rule.rows + (rule.slots[t] * rule.stride + rule.offset)
        values = rule.values + t * rule.channels
        if has_value(values + max(rule.channel, 0), 1 if rule.channel >= 0 else rule.channels):
            _read(rule, row, values, t)
        if rule.left:
            rule.left[t] = _remaining(rule, row) if row[PHASE] == _RUNNING else 0.0


@kernel
def _read(rule: Cycling, row: Floats, values: Floats, t: int) -> None:
    gap = gap_to(row, rule.times[t], rule.interval)
    lost = gap > max(LONGEST_PAUSE, rule.wait, longest_gap(row, rule.interval))
    if row[PHASE]:
        _pass_time(rule, row, one_step(row, rule.interval) if lost else gap)
        if lost:
            _close(rule, row, t, not row[_LOAD])
    if not row[HEARD]:
        _new_line(rule, row, t, BEGAN)
    tick(row, rule.times[t], gap, rule.interval)
    if lost:
        row[_LOAD] = row[_LAST_STRETCH] = 0.0
        row[_LAST_END] = row[_LAST_END] if is_finite(gap) else row[NOW]

    before, level, measured = row[_LOAD], row[_LEVEL], row[CHANNEL] > 0.0
    load = _load(rule, row, values, rule.states[t], gap)
    if row[PHASE] and not before and row[NOW] - row[_END] >= row[_WAIT]:
        _close(rule, row, t, True)
    if load and not row[PHASE]:
        _begin(rule, row)
    elif load and not before:
        _resume(row)
    row[_LOAD] = load
    if row[PHASE]:
        for channel in range(rule.channels):
            if is_finite(values[channel]):
                row[_METERS + channel * _METER_SIZE + _VALUE] = values[channel]
        jump = abs(row[_LEVEL] - level)
        if not lost and jump >= LEAST_JUMP * max(row[_LEVEL], level):
            row[JUMP] = max(row[JUMP], min(jump, 2 * rule.span) if measured else INFINITY)
        if row[PHASE] == _RUNNING or _is_a_job(rule, row):
            left = _remaining(rule, row)
            minutes = -(-left // 60) if is_finite(left) else -1.0
            if row[PHASE] == _STIRRING or minutes != row[_MINUTES]:
                news = STARTED if row[PHASE] == _STIRRING else PROGRESSED
                _new_line(rule, row, t, news)[REMAINING] = left
            row[PHASE], row[_MINUTES] = _RUNNING, minutes
        if before and not load:
            row[_WAIT] = rule.wait if rule.wait else _wait(row)


@kernel
def _load(rule: Cycling, row: Floats, values: Floats, state: int, gap: float) -> float:
    """How hard the machine works at this reading: 0 at rest, and 1 if nothing measures it."""
    if rule.channel < 0 and not rule.resting:
        return 0.0
    if row[CHANNEL] != rule.channel + 1:
        _change_unit(row, rule.span / row[_SPAN] if row[_SPAN] else 1.0)
    row[CHANNEL], row[_SPAN] = rule.channel + 1, rule.span
    if rule.channel < 0:
        return 0.0 if rule.resting[state] else 1.0
    if not row[_FLOOR_WEIGHT]:
        row[_FLOOR], row[_FLOOR_WEIGHT] = rule.floor, FLOOR_READINGS
    row[_LEVEL] = values[rule.channel] - row[_FLOOR]
    load = min(row[_LEVEL], 2 * rule.span)  # which bounds a wild value
    if state == rule.lowest:
        row[_FLOOR_WEIGHT] += 1.0
        share = max(1.0 / row[_FLOOR_WEIGHT], min(gap / FLOOR_SECONDS, 1.0 / FLOOR_READINGS))
        row[_FLOOR] += share * max(load, -rule.span)
    if rule.resting:
        return 0.0 if rule.resting[state] else max(load, rule.line)
    return load if load > rule.line and (state != rule.lowest or load > rule.noise) else 0.0


@kernel
def _change_unit(row: Floats, factor: float) -> None:
    """A refit has found the load in another channel, such as the current in place of the power."""
    row[_FLOOR_WEIGHT], row[JUMP] = 0.0, row[JUMP] * factor
    for job in range(_JOB, PAUSED, JOB_SIZE):
        row[job + WORK] *= factor
        for at in range(job + PROFILE, job + JOB_SIZE):
            row[at] *= factor


@kernel
def _pass_time(rule: Cycling, row: Floats, seconds: float) -> None:
    """The last reading has held for so long."""
    job, now = row + _JOB, row[NOW] + seconds
    for at in range(_METERS, _METERS + rule.channels * _METER_SIZE, _METER_SIZE):
        row[at + _SO_FAR] += row[at + _VALUE] * seconds
        if row[_LOAD]:
            row[at + _TO_END] = row[at + _SO_FAR]
    if row[_LOAD]:
        row[_END], job[LENGTH] = now, now - row[_START]
        row[_WORKED] += seconds
        job[WORK] += row[_LOAD] * seconds
    elapsed = now - row[_START]
    if elapsed >= row[_NEXT_MARK] or job[LENGTH] >= row[_LIKELY]:
        for mark in range(MARKS):
            moment = FIRST_MARK * 2.0**mark
            if row[_NEXT_MARK] <= moment <= elapsed:
                job[PROFILE + mark] = job[WORK] - row[_LOAD] * (elapsed - moment)
                row[_NEXT_MARK] = 2 * moment if mark < MARKS - 1 else INFINITY
        row[_LIKELY] = likely_length(row + EARLIER, job)


@kernel
def _begin(rule: Cycling, row: Floats) -> None:
    for at in range(_JOB, EARLIER):
        row[at] = 0.0
    for at in range(_METERS, _METERS + rule.channels * _METER_SIZE, _METER_SIZE):
        row[at + _VALUE] = row[at + _SO_FAR] = row[at + _TO_END] = 0.0
    row[PHASE], row[_NEXT_MARK] = _STIRRING, FIRST_MARK
    row[_START] = row[_END] = row[_RESUMED] = row[NOW]
    row[_WORKED] = row[_LIKELY] = 0.0
    row[_JOB + REST_BEFORE] = row[NOW] - row[_LAST_END]


@kernel
def _resume(row: Floats) -> None:
    pause = row[NOW] - row[_END]
    if pause > _brief_wait(row) / ALIKE:
        remember_pause(row + PAUSED, pause, row[_JOB + LENGTH], _stretch(row))
        row[_RESUMED] = row[NOW]


@kernel
def _is_a_job(rule: Cycling, row: Floats) -> bool:
    if not rule.resting and row[JUMP] < LEAST_JUMP * rule.span:
        return False
    work, most = row[_JOB + WORK], largest(row + EARLIER, WORK)
    if most > 0.0:
        if is_full(row[_WORKED], work, most):
            return True
        return row[_WORKED] >= BRIEF_WORK and row[_WORKED] > MARGIN * longest_false_start(
            row + EARLIER
        )
    return row[_WORKED] >= BRIEF_WORK or work > MARGIN * rule.span * one_step(row, rule.interval)


@kernel
def _stretch(row: Floats) -> float:
    """The work since the last long pause. Any that are brief are alike."""
    return max(row[_END] - row[_RESUMED], _brief_wait(row) / ALIKE)


@kernel
def _longest_job(row: Floats) -> float:
    return max(row[_JOB + LENGTH], largest(row + EARLIER, LENGTH))


@kernel
def _brief_wait(row: Floats) -> float:
    return min(BRIEF_WAIT, BRIEF_SHARE * _longest_job(row))


@kernel
def _longest_pause(row: Floats, length: float) -> float:
    """A pause is shorter than its job, and brief beside the machine's rests between jobs."""
    rest = max(row[_JOB + REST_BEFORE], largest(row + EARLIER, REST_BEFORE))
    return max(_brief_wait(row), min(LONGEST_PAUSE, length, BRIEF_SHARE * rest))


@kernel
def _came_soon(row: Floats) -> bool:
    """Whether the rest since the last finish could have been a pause."""
    longest = _longest_pause(row, max(row[EARLIER + LENGTH], row[_JOB + LENGTH]))
    return row[_LAST_STRETCH] > 0.0 and row[_JOB + REST_BEFORE] < longest


@kernel
def _wait(row: Floats) -> float:
    length, least = row[_JOB + LENGTH], _brief_wait(row)
    pause = longest_pause_here(row + PAUSED, length, _stretch(row))
    if not is_familiar(row + EARLIER, length):
        least = _longest_pause(row, _longest_job(row) if row[PHASE] == _RUNNING else length)
        if _came_soon(row):
            pause = max(pause, row[_JOB + REST_BEFORE])
    return max(least, min(MARGIN * pause, LONGEST_PAUSE))


@kernel
def _close(rule: Cycling, row: Floats, t: int, seen: bool) -> None:
    """End the activity, and learn from it if its end was `seen`."""
    job, last, was_job = row + _JOB, row + EARLIER, row[PHASE] == _RUNNING
    row[PHASE], row[JUMP] = _IDLE, row[JUMP] if is_finite(row[JUMP]) else 0.0
    if was_job:
        _write_finish(rule, row, t)
    if not seen:
        return
    if _came_soon(row) and not same_programme(job, last) and not rule.wait:  # a part of the last
        remember_pause(row + PAUSED, job[REST_BEFORE], last[LENGTH], row[_LAST_STRETCH])
        last[LENGTH] += job[REST_BEFORE] + job[LENGTH]
        last[WORK] += job[WORK]
    elif was_job or (last[LENGTH] and MARGIN * row[_WORKED] >= BRIEF_WORK):
        doubt_pauses_here(row + PAUSED, job[LENGTH], _stretch(row))
        remember_job(last, row + PAUSED, job)
    else:
        return
    row[_LAST_END], row[_LAST_STRETCH] = row[_END], _stretch(row)


@kernel
def _remaining(rule: Cycling, row: Floats) -> float:
    left, step = row[_LIKELY] - (row[NOW] - row[_START]), one_step(row, rule.interval)
    return in_seconds(row, max(left, step), rule.interval) if is_finite(left) and step else NAN


@kernel
def _new_line(rule: Cycling, row: Floats, position: int, news: int) -> Floats:
    line = rule.table + rule.lines[0] * (INTEGRALS + rule.channels)
    rule.lines[0] += 1
    for field in range(INTEGRALS + rule.channels):
        line[field] = NAN
    line[POSITION], line[NEWS], line[START] = position, news, dated(row, row[_START])
    return line


@kernel
def _write_finish(rule: Cycling, row: Floats, position: int) -> None:
    line = _new_line(rule, row, position, FINISHED)
    line[END] = dated(row, row[_END])
    line[SECONDS] = in_seconds(row, row[_JOB + LENGTH], rule.interval)
    for channel in range(rule.channels):
        total = row[_METERS + channel * _METER_SIZE + _TO_END]
        line[INTEGRALS + channel] = in_seconds(row, total / 3600, rule.interval)
