"""The episode and cycle kernels, set up for one model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from streamhmm.kernels.durations import cycles, episodes, jobs
from streamhmm.kernels.durations.clock import Timed
from streamhmm.kernels.runtime.language import Routine
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.model import arguments
from streamhmm.model.durations.jobs import Jobs
from streamhmm.model.durations.workload import Workload


class Machine(Protocol):
    """What the cycle rule needs of a model."""

    states: arguments.Names
    interval: float | None
    jobs: Jobs | None

    @property
    def channel_count(self) -> int: ...
    @property
    def workload(self) -> Workload: ...


class Follower:
    """Runs a rule on sensors' rows, in which its fields begin as `start`. One thread at a time."""

    def __init__(self, job: Timed, start: Array, width: int) -> None:
        self.start, self._job, self._width = start, job, width
        self._lines = np.zeros(1, np.int64)
        job.set(lines=self._lines)

    def run(
        self, routine: Routine, rows: Array, offset: int, slots: IntArray, **given: Any
    ) -> Array:
        """The kernel's table. Reading t is of the sensor in `rows[slots[t]]`."""
        table, self._lines[0] = np.empty((len(slots), self._width)), 0
        given = {name: np.ascontiguousarray(each) for name, each in given.items()}
        given.update(rows=rows, slots=slots, table=table)
        self._job.set(stride=rows.shape[1], offset=offset, count=len(slots), **given)
        routine(self._job)
        self._job.set(**dict.fromkeys(given))
        return table[: self._lines[0]]


def episode_follower(channels: int, interval: float | None) -> Follower:
    job = Timed(channels=channels, interval=interval or 0.0)
    return Follower(job, np.zeros(episodes.episode_size(channels)), episodes.MEANS + channels)


def cycle_follower(
    model: Machine, rest: Sequence[str] | None = None, wait: float | None = None
) -> Follower:
    channels, known = model.channel_count, model.jobs
    job = cycles.Cycling(channels=channels, interval=model.interval or 0.0)
    job.set(resting=None if rest is None else np.isin(model.states, rest))
    job.set(wait=0.0 if wait is None else arguments.seconds("wait", wait))
    job.set(**model.workload._asdict())
    start = np.zeros(cycles.cycle_size(channels))
    if known:
        start[cycles.CHANNEL], start[cycles.JUMP] = known.channel + 1, model.workload.span
        for table, remembered in zip(_tables(start), (known.finished, known.pauses), strict=True):
            table[:] = remembered
    return Follower(job, start, cycles.INTEGRALS + channels)


def jobs_in(row: Array) -> Jobs | None:
    """What the cycle rule has learned."""
    found = Jobs(int(row[cycles.CHANNEL]) - 1, *(table.copy() for table in _tables(row)))
    return found if len(found.seconds) else None


def _tables(row: Array) -> tuple[Array, Array]:
    pauses = row[cycles.PAUSED :][: jobs.PAUSES * jobs.PAUSE_SIZE]
    return row[cycles.EARLIER : cycles.PAUSED].reshape(jobs.JOBS, -1), pauses.reshape(
        jobs.PAUSES, -1
    )


def rest_names(rest: str | Iterable[str] | None, states: Sequence[str] | None) -> list[str] | None:
    """The resting states that a user has named. With no model there are no `states` yet."""
    if rest is None:
        return None
    named = list(map(str, [rest] if isinstance(rest, str) or not np.iterable(rest) else rest))
    if not named or not all(name in states if states else name.isdecimal() for name in named):
        known = f"the states are {list(states)!r:.200}" if states else "the states are numbers"
        raise ValueError(f"rest is {named!r:.100}, but {known}")
    return named
