"""A long stay: in a state, or out of it, for several times the longest regular one."""

from __future__ import annotations

from streamhmm.kernels.alarms.findings import KIND, LONG_STAY, STATE, give
from streamhmm.kernels.alarms.rhythm import (
    AGE,
    EXCUSED,
    IN,
    LONGEST,
    PENDING,
    SIDE,
    SIDE_ROWS,
    TYPICAL,
    Timing,
    is_held,
    note_stay,
)
from streamhmm.kernels.arithmetic import Load
from streamhmm.kernels.runtime.language import (
    Floats,
    Lanes,
    kernel,
    maximum,
    minimum,
    store,
    where,
)

BRIEF = 1 / 8  # of the shorter side's typical length: a shorter visit is a blip
FADING = 0.25  # of the evidence for the other side, at each step back on this one
SHORT_GAP = 4.0  # steps


@kernel
def follow_sides(
    read: Load, job: Timing, watch: Floats, rhythm: Floats, inside: Lanes, steps: float
) -> Lanes:
    """For the states in these lanes. It is above 0 for those that have to be judged."""
    width, side = job.width, read(watch + SIDE * job.width)
    within = rhythm + SIDE_ROWS * width
    other = where(side > 0.0, read(rhythm + TYPICAL * width), read(within + TYPICAL * width))
    longest = where(side > 0.0, read(within + LONGEST * width), read(rhythm + LONGEST * width))
    age, pending = read(watch + AGE * width) + steps, read(watch + PENDING * width)
    pending = maximum(
        pending + where((inside - side) * (inside - side) > 0.0, steps, -FADING * steps), 0.0
    )
    if steps > SHORT_GAP:  # a gap that could hide a whole visit starts the stay afresh
        side = where(other < 2.0 * steps, inside, side)
        age, pending = (
            where(other < 2.0 * steps, 1.0, age),
            where(other < 2.0 * steps, 0.0, pending),
        )
        store(watch + SIDE * width, side)
    store(watch + AGE * width, age)
    store(watch + PENDING * width, pending)
    brief = BRIEF * minimum(read(rhythm + TYPICAL * width), read(within + TYPICAL * width))
    return maximum(pending - brief, age - job.multiple * longest)


@kernel
def judge_stay(
    job: Timing, watch: Floats, rhythm: Floats, state: int, learning: bool, verdict: Floats
) -> None:
    """A stay that is too long is not learned from. A negative length tells of time out."""
    width, side = job.width, int(watch[SIDE * job.width] > 0.0)
    own, other = rhythm + side * SIDE_ROWS * width, rhythm + (1 - side) * SIDE_ROWS * width
    length = watch[AGE * width] - watch[PENDING * width]
    overdue = job.judges != 0 and length > job.multiple * own[LONGEST * width]
    overdue = (
        overdue
        and not int(watch[EXCUSED * width]) >> side & 1
        and is_held(job, rhythm, state, side)
    )
    if watch[PENDING * width] > BRIEF * min(own[TYPICAL * width], other[TYPICAL * width]):
        if learning and not overdue and length >= 1.0:
            note_stay(job, rhythm, side, length, job.ceilings[side * width + state])
        watch[SIDE * width], watch[AGE * width] = 1 - side, watch[PENDING * width]
        watch[PENDING * width] = 0.0
    elif overdue and (verdict[KIND] == 0.0 or (side == IN and verdict[KIND] == LONG_STAY)):
        told = length if side == IN else -length
        give(verdict, LONG_STAY, told, own[TYPICAL * width], own[LONGEST * width])
        verdict[STATE] = state
