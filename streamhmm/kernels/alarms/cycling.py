"""Cycling: a state whose round was regular comes back far too quickly, time after time.

The returns must be evenly spaced, as a controller's are and a door's are not.
"""

from __future__ import annotations

from streamhmm.kernels.alarms.findings import CYCLING, STATE, give
from streamhmm.kernels.alarms.rhythm import (
    CYCLING_BIT,
    EXCUSED,
    IN,
    MOST_QUICK,
    OUT,
    PERIOD,
    QUICK,
    SIDE_ROWS,
    SINCE,
    TYPICAL,
    Timing,
    is_regular,
)
from streamhmm.kernels.runtime.language import Floats, Lanes, kernel, load, store, where

QUICK_SHARE = 1 / 3  # of the typical round
EVEN = 1.5  # the most that one round may be of the next
LEAST_RETURNS = 8.0
HEADROOM = 1.5  # over the most that came in a row in health


@kernel
def _round(job: Timing, rhythm: Floats) -> float:
    return rhythm[TYPICAL * job.width] + rhythm[(SIDE_ROWS + TYPICAL) * job.width]


@kernel
def _is_cycling(job: Timing, watch: Floats, rhythm: Floats) -> bool:
    many = watch[QUICK * job.width] >= max(LEAST_RETURNS, HEADROOM * rhythm[MOST_QUICK * job.width])
    many = many and job.judges != 0 and not int(watch[EXCUSED * job.width]) & CYCLING_BIT
    return many and is_regular(job, rhythm, IN) and is_regular(job, rhythm, OUT)


@kernel
def note_return(job: Timing, watch: Floats, rhythm: Floats) -> None:
    width = job.width
    period, before = watch[SINCE * width], watch[PERIOD * width]
    even = max(period, before) <= EVEN * min(period, before) or _is_cycling(job, watch, rhythm)
    watch[QUICK * width] = watch[QUICK * width] + 1.0 if even else 1.0
    watch[SINCE * width], watch[PERIOD * width] = 0.0, period
    if period > QUICK_SHARE * _round(job, rhythm):
        watch[QUICK * width] = 0.0


@kernel
def note_healthy_returns(job: Timing, watch: Floats, rhythm: Floats) -> None:
    """Once the state is regular they teach nothing, or a fault would raise its own limit."""
    if not (job.judges and is_regular(job, rhythm, IN) and is_regular(job, rhythm, OUT)):
        most = rhythm + MOST_QUICK * job.width
        most[0] = max(most[0], watch[QUICK * job.width])


@kernel
def forget_slow_returns(job: Timing, watch: Floats, rhythm: Floats) -> Lanes:
    """For LANES states: their quick returns, which a long absence ends."""
    width = job.width
    usual = load(rhythm + TYPICAL * width) + load(rhythm + (SIDE_ROWS + TYPICAL) * width)
    quick = where(
        load(watch + SINCE * width) > QUICK_SHARE * usual, 0.0, load(watch + QUICK * width)
    )
    store(watch + QUICK * width, quick)
    return quick


@kernel
def judge_returns(job: Timing, watch: Floats, rhythm: Floats, state: int, verdict: Floats) -> None:
    if _is_cycling(job, watch, rhythm):
        usual = _round(job, rhythm)
        give(verdict, CYCLING, watch[QUICK * job.width], watch[PERIOD * job.width], usual)
        verdict[STATE] = state
