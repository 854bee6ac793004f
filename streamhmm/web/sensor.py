"""What the dashboard knows of one sensor, all of it from records."""

from dataclasses import dataclass, field, replace
from math import nan
from typing import NamedTuple, Self

from streamhmm.formats.records import Record
from streamhmm.web.history import History


class Stay(NamedTuple):
    """A state, and the reading at which it began."""

    state: str | None = None
    first: int = 0
    time: float = nan


_NO_STAY = Stay()


@dataclass(slots=True)
class Sensor:
    key: str
    history: History = field(default_factory=History)
    index: int = -1  # of the latest reading, as are the next two
    time: float = nan
    confidence: float = nan
    alarm_channels: tuple[str, ...] = ()
    filtered: Stay = _NO_STAY
    smoothed: Stay = _NO_STAY
    settled: int = -1  # the index of the last smoothed reading
    restored: int = -1  # the index of the last reading of an earlier run
    counts: dict[str, int] = field(default_factory=dict)  # of smoothed readings, by state

    @property
    def stay(self) -> Stay:
        """The filtered state now. If it reaches back to the smoothed readings, they date it."""
        now, before = self.filtered, self.smoothed
        if now.first > self.settled + 1 or not self.counts:
            return now
        if now.state == before.state:
            return before
        first, times = self.settled + 1, self.history.columns().time
        if 0 < self.history.end - first <= len(times):
            return Stay(now.state, first, float(times[first - self.history.end]))
        return now

    def note(self, record: Record) -> None:
        """Take a filtered record as the latest."""
        self.index, self.time = record.index, _seconds(record)
        self.confidence = record.confidence
        if record.state != self.filtered.state:
            self.filtered = Stay(record.state, self.index, self.time)

    def read(self, reading: Record) -> None:
        self.note(reading)
        names = tuple(reading.probabilities), reading.channels or ()
        if names != (self.history.states, self.history.channels):
            self.history = self.history.under(*names)
        self.history.add(reading, self.time)

    def smooth(self, record: Record) -> None:
        self.history.smooth(record)
        self.settled = record.index
        self.counts[state] = self.counts.get(state := record.state or "", 0) + 1
        if record.state != self.smoothed.state:
            self.smoothed = Stay(record.state, record.index, _seconds(record))

    def copy(self) -> Self:
        return replace(self, history=self.history.copy(), counts=self.counts.copy())


def _seconds(record: Record) -> float:
    return record.time.timestamp() if record.time else nan
