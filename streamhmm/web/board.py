"""The sink that remembers every sensor's recent past, within a budget, for the server to read."""

import re
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from math import isnan

from streamhmm.formats.records import READING, Record
from streamhmm.transports.sink import Sink
from streamhmm.web.history import History
from streamhmm.web.sensor import Sensor

HISTORY_BYTES = 128 << 20
MOST_WATCHED = 64
_DIGITS = re.compile("[0-9]+")


class Board(Sink):
    """The pipeline's thread writes, and the server's takes copies: no browser is waited for."""

    types = frozenset([READING, "smoothed", "alarm", "stale"])

    def __init__(self, budget: int = HISTORY_BYTES) -> None:
        self.alarms = 0  # that have started
        self.in_alarm: set[str] = set()
        self.stale: set[str] = set()
        self._sensors: dict[str, Sensor] = {}
        self._order: list[tuple[str, str]] = []  # sorted when it is read, by the server alone
        self._watched: deque[str] = deque(maxlen=MOST_WATCHED)
        self._budget = self._room = budget
        self._lock = threading.Lock()

    @property
    def count(self) -> int:
        return len(self._sensors)

    def write(self, records: Sequence[Record]) -> None:
        with self._lock:
            for record in records:
                self._take(record)
            self._trim({record.key for record in records})

    def restore(self, last: Record, *, stale: bool) -> None:
        """List a sensor of an earlier run, by its last record."""
        with self._lock:
            self._sensors[last.key] = sensor = Sensor(last.key, History(tuple(last.probabilities)))
            sensor.note(last)
            sensor.restored = last.index
            for keys, belongs in (self.in_alarm, last.alarm), (self.stale, stale):
                if belongs:
                    keys.add(last.key)

    def enrol(self, keys: Iterable[str]) -> None:
        """List these sensors, though they may have no record yet."""
        with self._lock:
            for key in keys:
                self._sensor(key)

    def watch(self, key: str) -> None:
        """Keep a full history of a sensor that someone looks at, however many there are."""
        with self._lock:
            if key not in self._watched:
                displaced = list(self._watched)[:1]
                self._watched.append(key)
                self._trim(displaced)

    def copy_of(self, key: str) -> Sensor:
        with self._lock:
            return self._sensors[key].copy()

    def find(self, text: str = "") -> list[str]:
        """The keys that hold the text, or whose state it names: alarms, then stale, then others."""
        sensors, text = self._sensors, text.strip().casefold()
        self._order += [(_natural(key), key) for key in list(sensors)[len(self._order) :]]
        self._order.sort()
        keys = [key for _, key in self._order]
        if text:
            names = text, text.removeprefix("state ")  # pages put that word before a number
            keys = [
                key
                for key in keys
                if text in key.casefold() or (sensors[key].filtered.state or "").casefold() in names
            ]
        for first in self.stale, self.in_alarm:
            if first:
                keys.sort(key=first.__contains__, reverse=True)  # stable
        return keys

    def _sensor(self, key: str) -> Sensor:
        return self._sensors.get(key) or self._sensors.setdefault(key, Sensor(key))

    def _take(self, record: Record) -> None:
        key, sensor = record.key, self._sensor(record.key)
        if record.type == READING:
            sensor.read(record)
            if key in self.stale and not all(map(isnan, record.values or ())):
                self.stale.remove(key)
        elif record.type == "smoothed":
            sensor.smooth(record)
        elif record.type == "stale":
            self.stale.add(key)
        elif record.alarm:
            self.alarms += 1
            self.in_alarm.add(key)
            sensor.alarm_channels = record.channels or ()
        else:
            self.in_alarm.discard(key)
            sensor.alarm_channels = ()

    def _trim(self, keys: Iterable[str]) -> None:
        """Each sensor's room shrinks in steps, so that trimming them all is rare."""
        if self._room * len(self._sensors) > self._budget:
            self._room, keys = self._budget * 3 // (4 * len(self._sensors)), self._sensors
        watched = set(self._watched)
        for key in keys:
            self._sensors[key].history.trim(self._budget if key in watched else self._room)


def _natural(key: str) -> str:
    """Sorts pump2 before pump10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(12), key.casefold())
