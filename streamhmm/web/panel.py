"""The standings and histories of sensors that have the same states and channels, as arrays."""

import numpy as np

from streamhmm.engine.recorder.record import Record
from streamhmm.engine.recorder.records import Records
from streamhmm.kernels.records import panel as at
from streamhmm.kernels.records.panel import PanelArrays, post_records
from streamhmm.kernels.records.table import FACTS
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.web.glimpse import Glimpse, RecentReadings

MOST_READINGS, FEWEST_READINGS = 1000, 16
_RESERVE = 4  # times the memory that is needed; what is never written costs nothing
_MOVED_AT_ONCE = 128  # sensors

SensorName = tuple[str, str]  # its route, which is "" without a config, and its key


def name_of(record: Record) -> SensorName:
    return record.route or "", record.key


class Panel:
    """A sensor's history takes up to `room` bytes."""

    def __init__(self, states: tuple[str, ...], channels: tuple[str, ...], room: int) -> None:
        self.states, self.channels = states, channels
        self.names: list[SensorName] = []  # by slot
        self._blank = np.zeros(at.COUNTS + len(states))
        self._blank[[at.SETTLED, at.RESTORED, at.FILTERED_STAY, at.SMOOTHED_STAY]] = -1
        self._blank[[at.LATEST, at.CONFIDENCE, at.FILTERED_STAY + 2]] = np.nan
        self._width = FACTS + len(channels) + 2 * len(states)
        self._arrays = PanelArrays(states=len(states), channels=len(channels))
        self.standings = np.empty((0, len(self._blank)))
        self._histories = np.empty((0, self._capacity(room), self._width))
        self._cells, self._written = np.empty(0), 0  # the histories' memory, and how much was used
        self._resize(1, self._capacity(room))

    def add(self, name: SensorName) -> int:
        if (slot := len(self.names)) == len(self.standings):
            self._resize(2 * slot, self._histories.shape[1])
        self.names.append(name)
        self.standings[slot] = self._blank
        return slot

    def remove(self, slot: int) -> SensorName | None:
        """The last sensor takes the slot, and is returned."""
        moved, last = self.names.pop(), len(self.names)
        if slot == last:
            return None
        self.names[slot] = moved
        self.standings[slot], self._histories[slot] = self.standings[last], self._histories[last]
        return moved

    def post(self, records: Records, slots: IntArray) -> None:
        table = np.ascontiguousarray(records.table)
        values = None if records.values is None else np.ascontiguousarray(records.values)
        self._arrays.set(interval=records.names.interval or 0.0)
        post_records(self._arrays, len(table), table, values, slots)

    def where(self, field: int, value: float) -> list[SensorName]:
        slots = np.flatnonzero(self.standings[: len(self.names), field] == value)
        return [self.names[slot] for slot in slots.tolist()]

    def glimpse(self, slot: int) -> Glimpse:
        standing, capacity = self.standings[slot].copy(), self._histories.shape[1]
        end = int(standing[at.END])
        kept = np.arange(max(int(standing[at.OLDEST]), end - capacity), end)
        recent = RecentReadings.of(self._histories[slot, kept % capacity], len(self.states))
        return Glimpse(self.states, self.channels, standing, recent)

    def take_over(self, slot: int, earlier: Glimpse) -> None:
        """Keep a sensor's past if this model only has further states, and else what it can."""
        standing = self.standings[slot]
        moved = np.array([old == new for old in earlier.states for new in self.states], float)
        moved = moved.reshape(len(earlier.states), len(self.states))
        standing[: at.COUNTS] = earlier.standing[: at.COUNTS]
        standing[at.COUNTS :] = earlier.standing[at.COUNTS :] @ moved
        for stay in at.FILTERED_STAY, at.SMOOTHED_STAY:
            if standing[stay] >= 0:
                row = moved[int(standing[stay])]
                standing[stay] = row.argmax() if row.any() else -1
        if earlier.readings and standing[at.FILTERED_STAY] < 0:  # its next stay has no known start
            standing[at.RESTORED] = earlier.readings
        standing[at.OLDEST] = earlier.readings
        if earlier.channels == self.channels and moved.any(axis=1).all():
            *facts, filtered, smoothed = earlier.recent
            self.recall(slot, np.column_stack([*facts, filtered @ moved, smoothed @ moved]))

    def recall(self, slot: int, rows: Array) -> None:
        """Make these the sensor's latest readings."""
        end, capacity = int(self.standings[slot, at.END]), self._histories.shape[1]
        self.standings[slot, at.OLDEST] = oldest = end - min(len(rows), capacity)
        self._histories[slot, np.arange(oldest, end) % capacity] = rows[-capacity:]

    def shrink(self, room: int) -> None:
        if self._capacity(room) < self._histories.shape[1]:
            self._resize(len(self.standings), self._capacity(room))

    def _capacity(self, room: int) -> int:
        return min(max(room // (8 * self._width), FEWEST_READINGS), MOST_READINGS)

    def _resize(self, slots: int, capacity: int) -> None:
        """In place if it can, since it is fresh memory that takes the time, once it is written."""
        count, earlier = len(self.names), self._histories
        before, size = earlier.shape[1], capacity * self._width
        self._written = max(self._written, count * before * self._width)
        if slots * size > len(self._cells) or 2 * count * size < self._written:
            self._cells, self._written = np.empty(_RESERVE * slots * size), 0
        self._histories = self._cells[: slots * size].reshape(slots, capacity, self._width)
        self.standings = np.resize(self.standings, (slots, len(self._blank)))
        self._arrays.set(capacity=capacity, standings=self.standings, histories=self._histories)
        if capacity == before and self._written:
            return
        for first in range(0, count, _MOVED_AT_ONCE):  # each moves towards the start
            marks = self.standings[first : min(count, first + _MOVED_AT_ONCE)]
            ends, oldest = marks[:, [at.END, at.OLDEST]].astype(np.int64).T
            kept = np.minimum(ends - oldest, capacity)
            owners = np.repeat(np.arange(len(kept)), kept)
            indexes = np.arange(len(owners)) + (ends - kept.cumsum())[owners]
            moved = earlier[first + owners, indexes % before]
            self._histories[first + owners, indexes % capacity] = moved
