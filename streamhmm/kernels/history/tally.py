"""Shares episodes out among periods of time."""

from __future__ import annotations

from streamhmm.kernels.history.thinning import END, SERIES, START
from streamhmm.kernels.runtime.language import Floats, Ints, Struct, kernel, routine

STATE, SECONDS = range(3, 5)  # an episode's head, after the columns that every row has
EPISODE_HEAD = 5


class Tally(Struct):
    periods: int
    states: int  # the most that a sensor has
    untimed: int  # whether episodes with no time count, in the first period
    edges: Floats  # (periods + 1,) rising
    sensors: Ints  # by series; -1 for one that is not wanted
    columns: Ints  # (series, states): where each of its states stands among its sensor's
    spans: Floats  # (sensors, 2): the time that counts, within the edges
    seconds: Floats  # (sensors, periods, states)
    starts: Floats  # likewise


@routine
def tally_episodes(job: Tally, size: int, heads: Floats) -> None:
    for n in range(size):
        head = heads + n * EPISODE_HEAD
        series = int(head[SERIES])
        sensor = job.sensors[series]
        if sensor < 0:
            continue
        column = job.columns[series * job.states + int(head[STATE])]
        first = sensor * job.periods * job.states + column
        if head[START] != head[START]:
            if job.untimed:
                job.seconds[first] += head[SECONDS]
                job.starts[first] += 1.0
            continue
        since, until = job.spans[2 * sensor], job.spans[2 * sensor + 1]
        start, end = max(head[START], since), min(head[END], until)
        if start >= until or end < start:
            continue
        period = _period_of(job, start)
        if head[START] >= since:
            job.starts[first + period * job.states] += 1.0
        while start < end:
            edge = min(end, job.edges[period + 1])
            job.seconds[first + period * job.states] += edge - start
            start, period = edge, period + 1


@kernel
def _period_of(job: Tally, time: float) -> int:
    low, count = 0, job.periods
    while count > 1:
        half = count // 2
        low = low + half if job.edges[low + half] <= time else low
        count -= half
    return low
