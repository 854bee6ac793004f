"""A copy of what the dashboard knows of one sensor, all of it from records."""

from typing import NamedTuple

import numpy as np

from streamhmm.formats.records import Record
from streamhmm.kernels.durations import clock
from streamhmm.kernels.records import panel as at
from streamhmm.kernels.records.table import FACTS
from streamhmm.kernels.runtime.layout import Array, IntArray


class RecentReadings(NamedTuple):
    time: Array  # (T,), epoch seconds or NaN
    surprise: Array  # (T,)
    alarm: Array  # (T,), 0 or 1
    values: Array  # (T, D)
    filtered: Array  # (T, K)
    smoothed: Array  # (T, K), NaN until the lag has passed

    @classmethod
    def of(cls, rows: Array, states: int) -> "RecentReadings":
        last = rows.shape[1] - states
        parts = rows[:, FACTS : last - states], rows[:, last - states : last], rows[:, last:]
        return cls(rows[:, 0], rows[:, 1], rows[:, 2], *parts)

    @classmethod
    def unjudged(cls, table: Array) -> "RecentReadings":
        """Of a warm-up's times and values."""
        nothing, size = table[:, :0], len(table)
        return cls(table[:, 0], np.full(size, np.nan), np.zeros(size), table[:, 1:], *[nothing] * 2)

    def states(self) -> IntArray:
        """The best present guess at each reading; -1 in a warm-up."""
        best = np.where(np.isnan(self.smoothed), self.filtered, self.smoothed)
        return best.argmax(1) if best.size else np.full(len(best), -1)


class Glimpse(NamedTuple):
    states: tuple[str, ...]
    channels: tuple[str, ...]
    standing: Array  # whose fields kernels/records/panel.py names
    recent: RecentReadings
    alarm: Record | None = None  # the last one of an alarm that stands
    job: Record | None = None  # the last one of a cycle under way

    @property
    def readings(self) -> int:
        return int(self.standing[at.END])

    @property
    def heard(self) -> float:
        """The time of the last reading that had a value, or NaN."""
        own = self.standing[at.CLOCK :]
        return float(own[clock.NOW]) if own[clock.DATED] else np.nan

    @property
    def stay(self) -> tuple[str | None, int, float]:
        """The filtered state now, with the index and time at which it began.

        If it reaches back to the smoothed readings, they date it. It spans no outage.
        """
        state, first, time = self.standing[at.FILTERED_STAY :][:3].tolist()
        smoothed = self.standing[at.SMOOTHED_STAY :][:3].tolist()
        unsettled = int(self.standing[at.SETTLED]) + 1
        if first <= unsettled and smoothed[0] >= 0:
            if state == smoothed[0]:
                _, first, time = smoothed
            elif 0 < self.readings - unsettled <= len(self.recent.time):
                first, time = unsettled, float(self.recent.time[unsettled - self.readings])
        if self.standing[at.RESUMED] > first:
            first, time = self.standing[at.RESUMED :][:2].tolist()
        return None if state < 0 else self.states[int(state)], int(first), time
