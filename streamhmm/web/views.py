"""A running service as the plain values that the API sends."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamhmm.engine.estimates import Drift
from streamhmm.engine.fleet import Fleet
from streamhmm.engine.recorder.record import Record, moment
from streamhmm.kernels.records import panel as at
from streamhmm.presentation.describe import portrayed
from streamhmm.presentation.terminal import printable
from streamhmm.service.live_route import LiveRoute
from streamhmm.service.runner import Runner
from streamhmm.web.board import Board
from streamhmm.web.glimpse import Glimpse, RecentReadings
from streamhmm.web.panel import SensorName

TIMELINE_READINGS = 300
_LATEST = 5  # rejections and notices

Plain = dict[str, Any]


@dataclass(frozen=True)
class Views:
    board: Board
    runner: Runner

    @property
    def routes(self) -> Mapping[str, LiveRoute]:
        """Without a config there is one, called "", and no answer names it."""
        return self.runner.pipeline.routes

    def restore(self) -> None:
        """List the sensors that a state file brought back. Call it before the run."""
        for route in self.routes.values():
            for last in filter(None, map(route.tracker.last, route.tracker.keys())):
                labels = route.route.model and route.route.model.channels
                self.board.restore(last, labels or (), stale=route.intake.is_stale(last.key))

    def find(self, text: str = "", route: str | None = None) -> list[SensorName]:
        names = self.board.find(text, self._warming_up())
        return names if route is None else [name for name in names if name[0] == route]

    def named(self, key: str, route: str | None) -> list[SensorName]:
        """The sensors that have this key, in one route or in all."""
        return [
            (name, key)
            for name, each in self.routes.items()
            if route in (None, name) and ((name, key) in self.board or key in each.tracker)
        ]

    def counts(self) -> dict[str, dict[str, int]]:
        """By route."""
        warming, alarmed, stale = (
            Counter(route for route, _ in names)
            for names in (self._warming_up(), self.board.in_alarm(), self.board.stale())
        )
        return {
            name: {
                "sensors": self.board.sensors[name] + warming[name],
                "in_alarm": alarmed[name],
                "stale": stale[name],
                "readings": route.readings,
            }
            for name, route in self.routes.items()
        }

    def status(self) -> Plain:
        counts, rejections = self.counts(), self.runner.pipeline.rejections
        totals = {
            what: sum(each[what] for each in counts.values())
            for what in next(iter(counts.values()))
        }
        status: Plain = {
            "rejections": rejections.count,
            "recent_rejections": [
                {name: printable(letter[name] or "") for name in ("time", "origin", "reason")}
                for letter in list(rejections.recent)[-_LATEST:]
            ],
            "recent_notices": list(map(_notice, self.board.latest_notices()[-_LATEST:])),
            "connections": self.connections(),
            "stuck": self.runner.stuck,
        }
        return totals | status | ({} if "" in counts else {"routes": counts})

    def connections(self) -> Mapping[str, bool]:
        """By name, each source, and each sink that has a connection."""
        listening, connections = self.runner.ready.is_set(), dict[str, bool]()
        sinks = [sink for sink in self.runner.pipeline.sinks if sink.connected is not None]
        ends: list[Any] = [*self.runner.sources, *sinks]
        for end in ends:  # two routes may have sources of one name
            name, up = printable(end.name), bool(getattr(end, "connected", listening))
            connections[name] = up and connections.get(name, True)
        return connections

    def summary(self, name: SensorName) -> Plain:
        sensor = self.board.glimpse(name)
        summary = self._summary(name, sensor, self._drift(name))
        return summary | {"timeline": _timeline(sensor.recent)}

    def detail(self, name: SensorName) -> Plain:
        sensor, drift, route = self.board.glimpse(name), self._drift(name), self.routes[name[0]]
        self.board.watch(name)
        recent, model = sensor.recent, route.route.model
        fleet = self._fleet(name)
        notices = [n for n in self.board.latest_notices() if (n.route or "", n.key) == name]
        return self._summary(name, sensor, drift) | {
            "channels": sensor.channels,
            "symbols": model and model.raw_emission.channel_symbols,
            "lag": fleet.lag if fleet is not None else route.route.lag,
            "portraits": list(portrayed(fleet.model)) if fleet is not None else [],
            "counts": sensor.standing[at.COUNTS :].astype(int).tolist(),
            "history": {part: column.T.tolist() for part, column in recent._asdict().items()}
            | {"state": recent.states().tolist()},
            "learned": drift and {part: each.tolist() for part, each in vars(drift).items()},
            "notices": list(map(_notice, notices[-_LATEST:])),
        }

    def _summary(self, name: SensorName, sensor: Glimpse, drift: Drift | None) -> Plain:
        (route, key), (state, first, since), alarm = name, sensor.stay, sensor.alarm
        time, lasted = float(sensor.standing[at.LATEST]), sensor.heard - since
        summary: Plain = {
            "key": key,
            "state": state,
            "states": sensor.states,
            "confidence": float(sensor.standing[at.CONFIDENCE]),
            "readings": sensor.readings or self.routes[route].tracker.waiting(key),
            "time": moment(time),
            "since": moment(since),
            "since_is_exact": bool(first > sensor.standing[at.RESTORED]),
            "seconds_in_state": max(lasted, 0.0) if np.isfinite(lasted) else None,
            "readings_in_state": sensor.readings - first,
            "alarm": alarm is not None,
            "alarm_channels": (alarm and alarm.channels) or (),
            "stale": bool(sensor.standing[at.STALE]),
            "drift": drift and float(np.fmax.reduce(abs(drift.deviations), axis=None)),
        }
        if alarm:
            summary |= {"alarm_kind": alarm.kind, "alarm_message": alarm.message}
        return _routed(route) | summary

    def _fleet(self, name: SensorName) -> Fleet | None:
        try:
            return self.routes[name[0]].fleet_of(name[1])
        except (ValueError, KeyError):  # in a warm-up
            return None

    def _drift(self, name: SensorName) -> Drift | None:
        route, key = self.routes[name[0]], name[1]
        try:
            return route.fleet_of(key).drift(key) if route.route.learn else None
        except (ValueError, KeyError):  # in a warm-up, or between two models
            return None

    def _warming_up(self) -> list[SensorName]:
        own = {name: route.tracker for name, route in self.routes.items() if not route.route.model}
        names = [(route, key) for route, tracker in own.items() for key in tracker.keys()]  # noqa: SIM118
        return [name for name in names if name not in self.board]


def _routed(route: str | None) -> Plain:
    return {"route": route} if route else {}


def _notice(record: Record) -> Plain:
    fields = "key", "index", "time", "kind", "channels", "message"
    return _routed(record.route) | {name: getattr(record, name) for name in fields}


def _timeline(recent: RecentReadings) -> list[tuple[int, bool, int]]:
    """The latest readings as runs: a state's position, whether in alarm, and how many readings."""
    codes = (2 * recent.states() + (recent.alarm > 0))[-TIMELINE_READINGS:]
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    runs = zip(codes[starts].tolist(), np.diff(starts, append=len(codes)).tolist(), strict=True)
    return [(code // 2, code % 2 == 1, length) for code, length in runs]
