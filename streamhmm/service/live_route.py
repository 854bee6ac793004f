"""A route at work: its events in, its records out."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from streamhmm.engine.fleet import Fleet
from streamhmm.engine.readings import Readings
from streamhmm.engine.recorder.records import Records
from streamhmm.formats.events import Bookmark, Command, Event, Fitted, Replacement
from streamhmm.model.hmm import HMM
from streamhmm.service.config import Route
from streamhmm.service.intake import stored
from streamhmm.service.intake.intake import Ended, Intake, Reject
from streamhmm.service.intake.ledger import Silent
from streamhmm.service.limits import DEFAULT_LAG
from streamhmm.service.replaying import news_log
from streamhmm.service.state_names import StateNames, check_names
from streamhmm.service.tracking import new_tracker
from streamhmm.service.tracking.tracker import Tracker

log = news_log(__name__)

ACTIONS = ("accept", "freeze", "resume", "reset", "name", "forget")
_MOVED_AT_ONCE, _SENSORS_AT_ONCE = 512, 1024


class LiveRoute:
    """Making one compiles the kernels that it needs for the `types` of record that are wanted."""

    def __init__(self, name: str, route: Route, types: frozenset[str]) -> None:
        self.name, self.route, self.types = name, route, types
        self.intake, self.tracker = Intake(route), self._new_tracker(route)
        self.bookmarks: dict[str, Any] = {}
        self.state_names = StateNames()
        self.readings = 0
        # Called with the keys of sensors that are about to change, if anyone needs to know.
        self.before_change: Callable[[Iterable[str]], None] | None = None
        self.on_forget: Callable[[str], None] = lambda _: None

    def records(
        self, events: Sequence[Event], types: Collection[str], reject: Reject
    ) -> Iterator[Records]:
        return self._track(self.intake.feed(events, reject), types)

    def flush(self, types: Collection[str], reject: Reject) -> Iterator[Records]:
        """The records of what waits for further parts, later times or a fit."""
        yield from self._track(self.intake.flush(reject), types)
        while keys := self.tracker.held():
            yield from self._track(map(Fitted, keys), types)

    def check(self, event: Command | Replacement) -> None:
        """ValueError says why it cannot be done."""
        if isinstance(event, Replacement):
            replaced(self.route, event)
        elif event.action not in ACTIONS:
            raise ValueError(f"{event.action!r:.60} is no command: upgrade the running streamhmm")
        elif event.action == "forget":
            if event.key is not None and event.key not in self.intake.ledger.numbers:
                raise ValueError(f"no sensor has the key {event.key!r:.60}")
        elif event.action == "name":
            check_names(event.names or {}, self.fleet_of(event.key or "").model)
        elif event.action != "accept" and self.route.model and not self.route.learn:
            raise ValueError(f"there is no learning to {event.action}: it is turned off")
        else:
            self.fleet_of(event.key or "")

    def fleet_of(self, key: str) -> Fleet:
        """The engine that holds the sensor, for reading from any thread."""
        if key not in self.tracker:
            raise ValueError(f"no sensor has the key {key!r:.60}")
        return self.tracker.fleet_of(key)

    def change_to(
        self, name: str, route: Route, wanted: frozenset[str], types: Collection[str]
    ) -> Iterator[Records]:
        """Go on under other settings, with all that still holds of each sensor."""
        same_values = _values_of(route) == _values_of(self.route)
        if not same_values:
            yield from self._track(self.intake.flush(lambda _: None), types)
        intake = Intake(route)
        stored.restore(intake, stored.saved(self.intake), same_values=same_values)
        if (name, wanted, _tracking(route)) != (self.name, self.types, _tracking(self.route)):
            self.name, self.types = name, wanted
            earlier, keys = self.tracker, self.tracker.keys()
            tracker = self._new_tracker(route)
            for start in range(0, len(keys), _MOVED_AT_ONCE):
                self._touch(moving := keys[start : start + _MOVED_AT_ONCE])
                yield from tracker.take_over(earlier, moving, types)
            self.tracker = tracker
            earlier.close()
        self.route, self.intake = route, intake

    def _track(self, items: Iterable[object], types: Collection[str]) -> Iterator[Records]:
        for item in items:
            tracker = self.tracker
            match item:
                case Readings():
                    for part in _parts(item):
                        if self.before_change:
                            self._touch(map(part.keys.__getitem__, set(part.owners.tolist())))
                        self.readings += len(part)
                        yield from tracker.update(part, types)
                case Silent(key, time, False):
                    self._touch([key])
                    yield from tracker.stale(key, time)
                case Silent(key):
                    log.info("%.100s: forgotten, after its long silence", key)
                    yield from self._forget([key], types)
                case Ended(keys):
                    self._touch(keys)
                    yield from tracker.finish(keys, types)
                case Fitted(key) if key in tracker:
                    self._touch([key])
                    yield from tracker.release(key, types)
                case Command("forget", key):
                    keys = [*self.intake.ledger.numbers] if key is None else [key]
                    yield from self._forget(keys, types)
                case Command("name", str(key), names):
                    self.state_names.give(key, self.fleet_of(key).model, names or {})
                case Command(action, str(key)):
                    self._touch([key])
                    try:
                        yield from tracker.command(action, key)
                    except (ValueError, KeyError) as error:
                        log.warning("%.100s: cannot %s: %s", key, action, error)
                case Replacement():
                    route = replaced(self.route, item)
                    yield from self.change_to(self.name, route, self.types, types)
                case Bookmark():
                    keep(self.bookmarks, item)

    def _forget(self, keys: list[str], types: Collection[str]) -> Iterator[Records]:
        self._touch(keys)
        modelled = [key for key in keys if self.route.model or self.tracker.last(key)]
        yield from self.tracker.finish(modelled, types)
        for key in keys:
            self.tracker.forget(key)
            self.intake.forget(key)
            self.state_names.pop(key, None)
            self.on_forget(key)

    def _touch(self, keys: Iterable[str]) -> None:
        if self.before_change:
            self.before_change(keys)

    def _new_tracker(self, route: Route) -> Tracker:
        return new_tracker(**_tracking(route), route=self.name or None, types=self.types)


def _parts(readings: Readings) -> Iterable[Readings]:
    """Making or saving thousands of sensors would hold up the first ones' records."""
    size = len(readings)
    if size <= _SENSORS_AT_ONCE or len(readings.keys) <= 4 * _SENSORS_AT_ONCE:
        return [readings]
    return map(readings.at, np.array_split(np.arange(size), -(-size // _SENSORS_AT_ONCE)))


def replaced(route: Route, replacement: Replacement) -> Route:
    model = HMM.from_bytes(replacement.model)
    rest = [name for name in route.rest or () if name in model.states] or None
    usual = route.model.lag_of(DEFAULT_LAG) if route.model else DEFAULT_LAG
    lag = model.lag_of(DEFAULT_LAG) if route.lag == usual else route.lag
    return dataclasses.replace(route, model=model, states=None, rest=rest, lag=lag)


def same_but_for_names(one: HMM | None, other: HMM | None) -> bool:
    if one is None or other is None or len(one.states) != len(other.states):
        return one is other
    return one.replace(states=other.states) == other


def keep(bookmarks: dict[str, Any], bookmark: Bookmark) -> None:
    if bookmark.mark is None:
        bookmarks.pop(bookmark.source, None)
    else:
        bookmarks[bookmark.source] = bookmark.mark


def _tracking(route: Route) -> dict[str, Any]:
    names = "model", "states", "lag", "learn", "sensitivity", "every", "rest", "wait"
    channels = None if route.model else route.channels
    return {name: getattr(route, name) for name in names} | {"channels": channels}


def _values_of(route: Route) -> object:
    """What decides the meaning of a held value."""
    model = route.model
    return route.step, (
        model.channels,
        model.raw_emission.channel_symbols,
    ) if model else route.channels
