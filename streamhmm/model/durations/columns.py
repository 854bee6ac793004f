"""The `episode` and `cycle` records of one recording, as columns. Times are epoch seconds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.kernels.durations import cycles, episodes
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.model.durations.rules import Follower, episode_follower
from streamhmm.presentation.describe import Shown, channel_names
from streamhmm.presentation.frames import by_name, frame_of

_TIMES = ("time", "start", "end")


@dataclass(frozen=True, eq=False)
class Episodes:
    """A row for each stay. `index` and `time` are of the reading that shows it to be over."""

    index: IntArray
    time: Array
    state: IntArray
    start: Array
    end: Array
    seconds: Array
    readings: IntArray
    whole: NDArray[np.bool_]  # neither the recording's ends nor an outage cut it short
    means: Array  # (N, D)
    states: Sequence[str] = field(repr=False)
    channels: Sequence[str] = field(repr=False)

    def __len__(self) -> int:
        return len(self.index)

    def to_frame(self, library: str | None = None) -> Any:
        """For "pandas" or "polars", with the states' names and datetimes."""
        names = ("index", "time", "state", "start", "end", "seconds", "readings", "whole")
        columns = {name: getattr(self, name) for name in names}
        columns["state"] = [self.states[state] for state in self.state]
        columns |= by_name("means", self.channels, self.means)
        return frame_of(columns, library, ["state"], _TIMES)


@dataclass(frozen=True, eq=False)
class Cycles:
    """A row for each job's start, which is `running`, and one for its finish. NaN is no value."""

    index: IntArray
    time: Array
    running: NDArray[np.bool_]
    start: Array
    remaining: Array
    end: Array
    seconds: Array
    integrals: Array  # (N, D) in each channel's unit times hours
    channels: Sequence[str] = field(repr=False)

    def __len__(self) -> int:
        return len(self.index)

    def to_frame(self, library: str | None = None) -> Any:
        """For "pandas" or "polars", with datetimes."""
        names = ("index", "time", "running", "start", "remaining", "end", "seconds")
        columns = {name: getattr(self, name) for name in names}
        columns |= by_name("integrals", self.channels, self.integrals)
        return frame_of(columns, library, [], _TIMES)


def episodes_of(model: Shown, values: Array, times: Array, path: IntArray, lag: int) -> Episodes:
    follower = episode_follower(values.shape[1], model.interval)
    row, slots = follower.start[None].copy(), np.zeros(len(values), np.int64)
    ended = follower.run(
        episodes.follow_episodes, row, 0, slots, values=values, times=times, states=path
    )
    last = follower.run(episodes.end_episodes, row, 0, slots[:1])
    last[:, episodes.POSITION] = len(values)
    table = np.concatenate([ended, last]).T
    index = np.minimum(table[episodes.POSITION].astype(np.int64) + lag, len(values) - 1)
    return Episodes(
        index=index,
        time=times[index],
        state=table[episodes.STATE].astype(np.int64),
        start=table[episodes.START],
        end=table[episodes.END],
        seconds=table[episodes.SECONDS],
        readings=table[episodes.READINGS].astype(np.int64),
        whole=table[episodes.WHOLE] > 0,
        means=_of_numbers(model, table[episodes.MEANS :].T),
        states=model.states,
        channels=channel_names(model),
    )


def cycles_of(
    model: Shown, follower: Follower, values: Array, times: Array, path: IntArray
) -> tuple[Cycles, Array, Array]:
    """The cycles, the seconds left at each reading, and the sensor's row at the end."""
    row, slots = follower.start[None].copy(), np.zeros(len(values), np.int64)
    left = np.empty(len(values))
    table = follower.run(
        cycles.follow_cycles, row, 0, slots, values=values, times=times, states=path, left=left
    )
    table = table[table[:, cycles.NEWS] < cycles.PROGRESSED].T
    index = table[cycles.POSITION].astype(np.int64)
    found = Cycles(
        index=index,
        time=times[index],
        running=table[cycles.NEWS] == cycles.STARTED,
        start=table[cycles.START],
        remaining=table[cycles.REMAINING],
        end=table[cycles.END],
        seconds=table[cycles.SECONDS],
        integrals=_of_numbers(model, table[cycles.INTEGRALS :].T),
        channels=channel_names(model),
    )
    return found, left, row[0]


def _of_numbers(model: Shown, columns: Array) -> Array:
    """Symbols have no mean and no integral."""
    return np.where([each is None for each in model.raw_emission.channel_symbols], columns, np.nan)
