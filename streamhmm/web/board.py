"""The sink that remembers every sensor's recent past, within a budget, for the server to read."""

import heapq
import re
import threading
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from math import isnan, nan
from operator import itemgetter

import numpy as np
from msgspec.structs import replace

from streamhmm.engine.recorder.records import FEW, Records
from streamhmm.formats.records import READING, Record
from streamhmm.kernels.durations import clock
from streamhmm.kernels.records import panel as at
from streamhmm.kernels.records.table import SENSOR
from streamhmm.kernels.runtime.layout import Array
from streamhmm.transports.sink import Sink
from streamhmm.web.glimpse import Glimpse
from streamhmm.web.panel import Panel, SensorName, name_of

HISTORY_BYTES = 128 << 20
MOST_WATCHED = 64
_ALARM_WORDS, _STALE_WORDS = ("alarm", "alarms", "in alarm"), ("silent", "stale")
_DIGITS = re.compile("[0-9]+")

_Labels = tuple[tuple[str, ...], tuple[str, ...]]  # a model's states and channels


class Board(Sink):
    """The pipeline's thread writes, and the server's takes copies: no browser is waited for."""

    types = frozenset([READING, "smoothed", "alarm", "notice", "stale", "cycle", "progress"])

    def __init__(self, budget: int = HISTORY_BYTES) -> None:
        self.sensors: Counter[str] = Counter()  # by route, like the next two
        self.alarms: Counter[str] = Counter()  # that have started
        self.notices: Counter[str] = Counter()
        self._in_alarm: dict[SensorName, Record] = {}  # whose `start` is the alarm's, if known
        self._jobs: dict[SensorName, Record] = {}  # the last word of each cycle under way
        self._panels: dict[tuple[_Labels, bool], Panel] = {}  # watched sensors have their own
        self._places: dict[SensorName, tuple[Panel, int]] = {}
        self._order: dict[SensorName, str] = {}  # sorted when it is read, by the server alone
        self._ordered: tuple[int, list[SensorName]] | None = None  # what that was made from
        self._changes = 0  # of who is listed
        self._watched: deque[SensorName] = deque(maxlen=MOST_WATCHED)
        self._budget = self._room = budget
        self._lock = threading.Lock()

    def __contains__(self, name: SensorName) -> bool:
        return name in self._places

    def open(self) -> None:
        at.post_records.address  # noqa: B018 (compiled now, not at the first reading)

    def write(self, records: Sequence[Record]) -> None:
        records = Records.of(records)
        with self._lock:
            if len(records.table):
                self._post(records)
            for record in records.rare:
                self._note(record)

    def forget(self, route: str | None, key: str) -> None:
        with self._lock:
            self._in_alarm.pop(name := (route or "", key), None)
            self._jobs.pop(name, None)
            self._changes += 1
            if name in self._places:
                self._remove(name)

    def restore(self, last: Record, channels: tuple[str, ...], stale: bool) -> None:
        """List a sensor of an earlier run, by its last record."""
        name, states = name_of(last), tuple(last.probabilities)
        time = last.time.timestamp() if last.time else nan
        with self._lock:
            panel, slot = self._place(name, (states, tuple(channels)))
            standing = panel.standings[slot]
            standing[at.END] = standing[at.OLDEST] = last.index + 1
            standing[at.RESTORED], standing[at.LATEST] = last.index, time
            standing[at.CONFIDENCE], standing[at.STALE] = last.confidence, stale
            standing[at.FILTERED_STAY :][:3] = states.index(last.state or ""), last.index, time
            own = standing[at.CLOCK :]
            own[[clock.HEARD, clock.DATED, clock.NOW]] = (1, 1, time) if last.time else (1, 0, 0)
            if last.alarm:
                what = ", ".join(last.channels or ()) or "the sensor"
                message = f"{what}, since before the service restarted"
                self._in_alarm[name] = replace(last, message=message)

    def restore_stay(self, name: SensorName, since: float, lag: int) -> None:
        """The history knows when a restored sensor's state began."""
        panel, slot = self._places[name]
        standing = panel.standings[slot]
        if not isnan(since):
            standing[at.FILTERED_STAY + 2] = since
            standing[at.SMOOTHED_STAY :][:3] = standing[at.FILTERED_STAY :][:3]
            standing[at.SETTLED], standing[at.RESTORED] = max(standing[at.END] - 1 - lag, -1), -1

    def restore_unsmoothed(self, name: SensorName, readings: Array, smoothed: Array) -> None:
        """Its last readings, as smoothed so far. What the filter said of them is not kept."""
        panel, slot = self._places[name]
        panel.recall(slot, np.column_stack([readings, np.full_like(smoothed, nan), smoothed]))

    def restore_word(self, record: Record) -> None:
        """And the last word of its alarm, or of its cycle under way."""
        if name_of(record) in self._places:
            (self._jobs if record.running else self._in_alarm)[name_of(record)] = record

    def watch(self, name: SensorName) -> None:
        """Keep a full history of a sensor that someone looks at, however many there are."""
        with self._lock:
            if name not in self._watched:
                displaced = list(self._watched)[:1]
                self._watched.append(name)
                for each in filter(self._places.__contains__, [*displaced, name]):
                    panel, _ = self._places[each]
                    self._place(each, (panel.states, panel.channels))

    def glimpse(self, name: SensorName) -> Glimpse:
        """A blank one of a sensor that has had no record."""
        with self._lock:
            if name not in self._places:
                return (blank := Panel((), (), 0)).glimpse(blank.add(name))
            panel, slot = self._places[name]
            alarm, job = self._in_alarm.get(name), self._jobs.get(name)
            return panel.glimpse(slot)._replace(alarm=alarm, job=job)

    def in_alarm(self) -> list[SensorName]:
        return list(self._in_alarm)

    def stale(self) -> list[SensorName]:
        with self._lock:
            return [name for panel in self._panels.values() for name in panel.where(at.STALE, 1)]

    def find(
        self,
        text: str = "",
        others: Iterable[SensorName] = (),
        matching: Iterable[SensorName] = (),
        *,
        urgent_first: bool = True,
    ) -> list[SensorName]:
        """Those whose key holds the text, or whose state, route or condition it names.

        First come those in alarm, and then the stale ones. `others` have had no record yet,
        and `matching` are found whatever their keys.
        """
        names, stale, alarmed = self._in_order(list(others)), self.stale(), self.in_alarm()
        if text := text.strip().casefold():
            found = self._in_states({text, text.removeprefix("state ")})  # as pages name numbers
            found.update(matching, alarmed * (text in _ALARM_WORDS), stale * (text in _STALE_WORDS))
            names = [
                name
                for name in names
                if text in name[1].casefold() or text == name[0].casefold() or name in found
            ]
        for first in map(set, (stale, alarmed) if urgent_first else ()):
            if first:
                names.sort(key=first.__contains__, reverse=True)  # stable
        return names

    def urgent(self, most: int) -> list[SensorName]:
        """The first of `find` that are in alarm or stale, without a look at the others."""
        alarmed = heapq.nsmallest(most, self.in_alarm(), key=self._sort_key)
        stale = (name for name in self.stale() if name not in self._in_alarm)
        return alarmed + heapq.nsmallest(most - len(alarmed), stale, key=self._sort_key)

    def _sort_key(self, name: SensorName) -> str:
        return self._order.get(name) or _natural(name)

    def _in_order(self, others: list[SensorName]) -> list[SensorName]:
        if self._ordered != (listed := (self._changes, others)):
            order = {name: self._sort_key(name) for name in [*self._places, *others]}
            self._order, self._ordered = dict(sorted(order.items(), key=itemgetter(1))), listed
        return list(self._order)

    def _in_states(self, wanted: set[str]) -> set[SensorName]:
        with self._lock:
            return {
                name
                for panel in self._panels.values()
                for position, state in enumerate(panel.states)
                if state.casefold() in wanted
                for name in panel.where(at.FILTERED_STAY, position)
            }

    def _post(self, records: Records) -> None:
        column, names, route = records.table[:, SENSOR], records.names, records.route or ""
        sensors = np.unique(column).tolist() if len(column) >= FEW else set(column.tolist())
        numbers = list(map(int, sensors))
        own = [(route, key) for key in names.keys[numbers].tolist()]
        labels = names.states, names.channels
        fitting = self._panels.get((labels, False)), self._panels.get((labels, True))
        places = list(map(self._places.get, own))
        if moving := [n for n, p in zip(own, places, strict=True) if not p or p[0] not in fitting]:
            self._make_room(sum(name not in self._places for name in moving))
            for name in moving:
                self._place(name, labels)
            places = list(map(self._places.get, own))
        slots = np.empty(len(names.keys), np.int64)
        for panel in {place[0] for place in places if place}:
            slots[numbers] = [place[1] if place and place[0] is panel else -1 for place in places]
            panel.post(records, slots)

    def _note(self, record: Record) -> None:
        name = route, _ = name_of(record)
        if record.type == "stale":
            panel, slot = self._places.get(name) or self._place(name, ((), ()))
            panel.standings[slot, at.STALE] = 1
        elif record.type == "notice":
            self.notices[route] += 1
        elif record.running:
            self._jobs[name] = record
        elif record.type != "alarm":
            self._jobs.pop(name, None)
        elif record.alarm:
            earlier = self._in_alarm.get(name)  # with one, only its channels have changed
            self.alarms[route] += not earlier
            self._in_alarm[name] = replace(record, start=earlier.start if earlier else record.time)
        else:
            self._in_alarm.pop(name, None)

    def _place(self, name: SensorName, labels: _Labels) -> tuple[Panel, int]:
        """Put the sensor in the panel for these labels, with what still holds of its past."""
        earlier = self._remove(name) if name in self._places else None
        self._make_room(1)
        watched = name in self._watched
        if not (panel := self._panels.get((labels, watched))):
            panel = Panel(*labels, self._budget if watched else self._room)
            self._panels[labels, watched] = panel
        self._places[name] = place = panel, panel.add(name)
        self.sensors[name[0]] += 1
        self._changes += not earlier
        if earlier:
            panel.take_over(place[1], earlier)
        return place

    def _remove(self, name: SensorName) -> Glimpse:
        panel, slot = self._places[name]
        glimpse = panel.glimpse(slot)
        if moved := panel.remove(slot):
            self._places[moved] = panel, slot
        del self._places[name]
        self.sensors[name[0]] -= 1
        if not panel.names:
            self._panels = {labels: each for labels, each in self._panels.items() if each.names}
        return glimpse

    def _make_room(self, newcomers: int) -> None:
        """Each sensor's room shrinks in steps, so that copying them all is rare."""
        if self._room * (count := len(self._places) + newcomers) > self._budget:
            self._room = self._budget * 3 // (4 * count)
            for (_, watched), panel in self._panels.items():
                if not watched:
                    panel.shrink(self._room)


def _natural(name: SensorName) -> str:
    """Sorts pump2 before pump10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(12), "\0".join(name).casefold())
