"""A running service as it is now, in the plain values that the API sends."""

from collections import Counter
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamhmm.engine.estimates import Drift
from streamhmm.engine.fleet import Fleet
from streamhmm.engine.recorder.record import Record, moment
from streamhmm.formats.meters import meter
from streamhmm.kernels.records import panel as at
from streamhmm.learning.discovery.schedule import WARM_UP
from streamhmm.presentation.describe import portrayed
from streamhmm.presentation.terminal import printable
from streamhmm.service.history.reader import History
from streamhmm.service.live_route import LiveRoute
from streamhmm.service.runner import Runner
from streamhmm.web.board import Board
from streamhmm.web.contact import Contact
from streamhmm.web.glimpse import Glimpse, RecentReadings
from streamhmm.web.legend import LegendEntry, legend_of, levels_of
from streamhmm.web.panel import SensorName

TIMELINE_READINGS = 300
_LATEST = 5  # rejections
_EMPTY = History(nullcontext)  # under --no-history, pages have only the latest readings

Plain = dict[str, Any]


@dataclass(frozen=True)
class Views:
    board: Board
    runner: Runner

    @property
    def routes(self) -> Mapping[str, LiveRoute]:
        """Without a config there is one, called "", and no answer names it."""
        return self.runner.pipeline.routes

    @property
    def history(self) -> History:
        return self.runner.pipeline.history or _EMPTY

    def find(
        self, text: str = "", route: str | None = None, *, urgent_first: bool = True
    ) -> list[SensorName]:
        warming, wanted = self._warming_up(), text.strip().casefold()
        matching = warming if wanted == "warming up" else self._in_state_named(wanted)
        names = self.board.find(text, warming, matching, urgent_first=urgent_first)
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
            "connections": self.connections(),
            "stuck": self.runner.stuck,
            "history": self.runner.pipeline.history is not None,
            "busy_seconds": self.runner.busy_for,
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
        sensor = self.glimpse(name)
        summary = self._summary(name, sensor, self._drift(name))
        return summary | {"timeline": _timeline(sensor.recent) if sensor.states else []}

    def detail(self, name: SensorName, *, readings: bool = True) -> Plain:
        sensor, drift, route = self.glimpse(name), self._drift(name), self.routes[name[0]]
        self.board.watch(name)
        recent, model, fleet = sensor.recent, route.route.model, self.fleet(name)
        units = (model and model.units) or ()
        detail = self._summary(name, sensor, drift) | {
            "channels": sensor.channels,
            "symbols": model and model.raw_emission.channel_symbols,
            "units": model and model.units,
            "meter": meter(sensor.channels, dict(zip(sensor.channels, units, strict=False))),
            "lag": fleet.lag if fleet is not None else route.route.lag,
            "learns": bool(route.route.learn or not model),
            "counts": sensor.standing[at.COUNTS :].astype(int).tolist(),
            "learned": drift and {part: each.tolist() for part, each in vars(drift).items()},
        }
        with suppress(KeyError):  # between two models
            if fleet is not None:
                means, deviations = levels_of(fleet.model_of(name[1]))
                detail |= {"levels": means.tolist(), "spreads": deviations.tolist()}
                detail["portraits"] = list(portrayed(fleet.model))
                if fleet.model.stays and (step := fleet.model.interval):
                    detail["stay_left"] = step * fleet.remaining(name[1])
        if readings:
            columns = {part: column.T.tolist() for part, column in recent._asdict().items()}
            detail["history"] = columns | {"state": recent.states().tolist()}
        return detail

    def glimpse(self, name: SensorName) -> Glimpse:
        """In a warm-up, it has the readings that wait. Before its first value it has no state."""
        sensor, live = self.board.glimpse(name), self.routes[name[0]]
        if Contact.of(live, name[1]).never_gave_a_value(sensor.readings, bool(live.route.step)):
            sensor.standing[[at.FILTERED_STAY, at.CONFIDENCE]] = -1, np.nan
        if not sensor.states and (runs := live.tracker.warm_up(name[1])):
            channels = max((run.fields for run in reversed(runs)), key=len)
            table = np.concatenate([run.under(channels) for run in runs])
            return sensor._replace(channels=channels, recent=RecentReadings.unjudged(table))
        return sensor

    def legend(self, name: SensorName) -> list[LegendEntry]:
        if (fleet := self.fleet(name)) is None:
            return []
        route, model = self.routes[name[0]], fleet.model
        return legend_of(model, route.route.rest, route.state_names.of(name[1], model))

    def fleet(self, name: SensorName) -> Fleet | None:
        try:
            return self.routes[name[0]].fleet_of(name[1])
        except (ValueError, KeyError):  # in a warm-up
            return None

    def _summary(self, name: SensorName, sensor: Glimpse, drift: Drift | None) -> Plain:
        (route, key), (state, first, since) = name, sensor.stay
        live, time = self.routes[route], float(sensor.standing[at.LATEST])
        exact, contact = bool(first > sensor.standing[at.RESTORED]), Contact.of(live, key)
        alarm, job, legend = sensor.alarm, sensor.job, self.legend(name)
        if not sensor.states and len(sensor.recent.time):
            time = float(sensor.recent.time[-1])
        lasted = sensor.heard - since
        summary: Plain = {
            "key": key,
            "state": state,
            "states": sensor.states,
            "legend": legend,
            "confidence": float(sensor.standing[at.CONFIDENCE]),
            "readings": sensor.readings or live.tracker.waiting(key),
            "time": moment(time),
            "reported": moment(contact.reported),
            "valued": moment(contact.gave_a_value) if state else None,
            "silent_seconds": contact.silent_seconds,
            "since": moment(since),
            "since_is_exact": exact,
            "seconds_in_state": max(lasted, 0.0) if np.isfinite(lasted) else None,
            "readings_in_state": sensor.readings - first,
            "alarm": alarm is not None,
            "alarm_channels": (alarm and alarm.channels) or (),
            "stale": bool(sensor.standing[at.STALE]),
            "frozen": self._is_frozen(name),
            "drift": drift and float(np.fmax.reduce(abs(drift.deviations), axis=None)),
        }
        if not (legend or live.route.model):
            summary["warm_up"] = WARM_UP
        if alarm:
            summary |= {"alarm_kind": alarm.kind, "alarm_message": alarm.message}
            summary["alarm_since"] = alarm.start
        if job:
            summary["cycle"] = {"start": job.start, "remaining": _remaining(job, time)}
        return routed(route) | summary

    def _is_frozen(self, name: SensorName) -> bool:
        try:
            return self.routes[name[0]].tracker.is_frozen(name[1])
        except KeyError:  # it has had no reading
            return False

    def _drift(self, name: SensorName) -> Drift | None:
        route, key = self.routes[name[0]], name[1]
        try:
            return route.fleet_of(key).drift(key) if route.route.learn else None
        except (ValueError, KeyError):  # in a warm-up, or between two models
            return None

    def _in_state_named(self, text: str) -> list[SensorName]:
        return [
            (route, key)
            for route, live in self.routes.items()
            for key, (_, names) in (list(live.state_names.items()) if text else ())
            for state, name in names.items()
            if name.casefold() == text and self.board.glimpse((route, key)).stay[0] == state
        ]

    def _warming_up(self) -> list[SensorName]:
        own = {name: route.tracker for name, route in self.routes.items() if not route.route.model}
        names = [(route, key) for route, tracker in own.items() for key in tracker.keys()]  # noqa: SIM118
        return [name for name in names if name not in self.board]


def routed(route: str | None) -> Plain:
    return {"route": route} if route else {}


def _remaining(job: Record, now: float) -> float | None:
    """A record comes only when the whole minutes change."""
    gone = now - job.time.timestamp() if job.time else 0.0
    return job.remaining and max(job.remaining - gone, 0.0)


def _timeline(recent: RecentReadings) -> list[tuple[int, bool, int]]:
    """The latest readings as runs: a state's position, whether in alarm, and how many readings."""
    codes = (2 * recent.states() + (recent.alarm > 0))[-TIMELINE_READINGS:]
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    runs = zip(codes[starts].tolist(), np.diff(starts, append=len(codes)).tolist(), strict=True)
    return [(code // 2, code % 2 == 1, length) for code, length in runs]
