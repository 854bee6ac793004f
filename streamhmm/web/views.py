"""A running service as the plain values that the API sends."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from math import isnan
from typing import Any

import numpy as np

from streamhmm.engine.estimates import Drift
from streamhmm.formats.terminal import printable
from streamhmm.service.live_route import LiveRoute
from streamhmm.service.runner import Runner
from streamhmm.service.tracking.cold_start import ColdStart
from streamhmm.web.board import Board
from streamhmm.web.history import History
from streamhmm.web.sensor import Sensor

TIMELINE_READINGS = 300
_RECENT_REJECTIONS = 5

Plain = dict[str, Any]


@dataclass(frozen=True)
class Views:
    board: Board
    runner: Runner

    @property
    def _route(self) -> LiveRoute:
        return next(iter(self.runner.pipeline.routes.values()))

    def restore(self) -> None:
        """List the sensors that a state file brought back. Call it before the run."""
        for key in [*self._route.tracker.keys()]:
            if last := self._route.tracker.last(key):
                self.board.restore(last, stale=self._route.intake.is_stale(key))

    def find(self, text: str = "") -> list[str]:
        self._enrol_warm_ups()
        return self.board.find(text)

    def status(self) -> Plain:
        self._enrol_warm_ups()
        pipeline = self.runner.pipeline
        return {
            "sensors": self.board.count,
            "in_alarm": len(self.board.in_alarm),
            "stale": len(self.board.stale),
            "readings": pipeline.readings,
            "rejections": pipeline.rejections.count,
            "recent_rejections": [
                {name: printable(letter[name] or "") for name in ("time", "origin", "reason")}
                for letter in list(pipeline.rejections.recent)[-_RECENT_REJECTIONS:]
            ],
            "connections": self.connections(),
        }

    def connections(self) -> Mapping[str, bool]:
        """By name, each source, and each sink that has a connection."""
        listening = self.runner.ready.is_set()
        sinks = [sink for sink in self.runner.pipeline.sinks if sink.outbox is not None]
        ends: list[Any] = [*self.runner.sources, *sinks]
        return {printable(end.name): bool(getattr(end, "connected", listening)) for end in ends}

    def summary(self, key: str) -> Plain:
        sensor = self.board.copy_of(key)
        return self._summary(sensor, self._drift(key)) | {"timeline": _timeline(sensor.history)}

    def detail(self, key: str) -> Plain:
        """KeyError if there is no such sensor."""
        self._enrol_warm_ups()
        sensor, drift = self.board.copy_of(key), self._drift(key)
        self.board.watch(key)
        history, columns = sensor.history, sensor.history.columns()
        recipe = self._route.route
        return self._summary(sensor, drift) | {
            "channels": history.channels,
            "symbols": recipe.model and recipe.model.emission.channel_symbols,
            "lag": recipe.lag,
            "counts": [sensor.counts.get(state, 0) for state in history.states],
            "history": {name: column.T.tolist() for name, column in columns._asdict().items()}
            | {"state": columns.states().tolist() if history.cells else []},
            "learned": drift and {name: part.tolist() for name, part in vars(drift).items()},
        }

    def _summary(self, sensor: Sensor, drift: Drift | None) -> Plain:
        state, first, since = sensor.stay
        return {
            "key": sensor.key,
            "state": state,
            "states": sensor.history.states,
            "confidence": sensor.confidence,
            "readings": sensor.index + 1 or self._warm_up_readings(sensor.key),
            "time": _moment(sensor.time),
            "since": _moment(since),
            "since_is_exact": first > sensor.restored,
            "seconds_in_state": sensor.time - since if sensor.time >= since else None,
            "readings_in_state": sensor.index + 1 - first,
            "alarm": sensor.key in self.board.in_alarm,
            "alarm_channels": sensor.alarm_channels,
            "stale": sensor.key in self.board.stale,
            "drift": drift and float(np.fmax.reduce(abs(drift.deviations), axis=None)),
        }

    def _drift(self, key: str) -> Drift | None:
        try:
            return self._route.fleet_of(key).drift(key) if self._route.route.learn else None
        except (ValueError, KeyError):  # in a warm-up, or between two models
            return None

    def _warm_up_readings(self, key: str) -> int:
        tracker = self._route.tracker
        return len(tracker._sensors[key].waiting) if isinstance(tracker, ColdStart) else 0

    def _enrol_warm_ups(self) -> None:
        if (
            not self._route.route.model
            and len(keys := self._route.tracker.keys()) > self.board.count
        ):
            self.board.enrol(keys)


def _timeline(history: History) -> list[tuple[int, bool, int]]:
    """The latest readings as runs: a state's position, whether in alarm, and how many readings."""
    if not history.cells:
        return []
    columns = history.columns()
    codes = (2 * columns.states() + (columns.alarm > 0))[-TIMELINE_READINGS:]
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    runs = zip(codes[starts].tolist(), np.diff(starts, append=len(codes)).tolist(), strict=True)
    return [(code // 2, code % 2 == 1, length) for code, length in runs]


def _moment(seconds: float) -> datetime | None:
    return None if isnan(seconds) else datetime.fromtimestamp(seconds, UTC)
