"""What the pages draw of the past: the history, with the last seconds from the board."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from math import inf, isfinite, nan
from typing import NamedTuple

import numpy as np

from streamhmm.engine.recorder.record import Record
from streamhmm.kernels.durations.clock import LEAST_OUTAGE
from streamhmm.kernels.records import panel as at
from streamhmm.kernels.runtime.layout import Array
from streamhmm.service.history.reader import AlarmSpan, History, KeptSensor, Stay, Strip
from streamhmm.web import spans
from streamhmm.web.contact import Contact
from streamhmm.web.curves import Points
from streamhmm.web.glimpse import Glimpse
from streamhmm.web.panel import SensorName, name_of
from streamhmm.web.spans import Bar
from streamhmm.web.views import Plain, Views, routed

BINS = 1000  # about one a pixel
MOST_MARKS = 2000  # alarms or cycles in one chart
_INSTANT = 1e-3  # seconds: the history's spans leave out their ends
LISTED = 200  # episodes, cycles or alarms on a sensor's page


class Wish(NamedTuple):
    """The span that a page asks for. What it leaves open is chosen."""

    seconds: float | None
    until: float | None


@dataclass(frozen=True)
class Past:
    views: Views

    def timeline(self, names: Sequence[SensorName], wish: Wish) -> Plain:
        """Each sensor's states, alarms and cycles, over one span."""
        sensors = {name: self.views.glimpse(name) for name in names}
        kept = {(each.route, each.key): each for each in self.views.history.sensors_named(names)}
        nows = (self._now(name, sensor, kept.get(name)) for name, sensor in sensors.items())
        if not (clocks := sorted(filter(isfinite, nows))):
            return _by_reading(sensors)
        now = clocks[len(clocks) // 2]  # whatever one device's clock says
        until = now if wish.until is None else wish.until
        firsts = [each.first for each in kept.values()]
        firsts += [t for name in sensors.keys() - kept for t in sensors[name].recent.time[:1]]
        first = float(np.fmin.reduce([*firsts, until]))
        since = until - (wish.seconds or spans.covering(until - first))
        history, listed = self.views.history, list(kept.values())
        strips = dict(zip(kept, history.timeline(listed, since, until, BINS), strict=True))
        alarms, cycles = defaultdict(list), defaultdict(list)
        for span in history.alarm_spans(listed, since, until, MOST_MARKS):
            alarms[name_of(span.record)].append(span)
        for record in self._latest("cycles", listed, since, until, MOST_MARKS):
            cycles[name_of(record)].append(record)
        lanes = [
            routed(name[0])
            | {"key": name[1]}
            | self._states(name, sensor, strips.get(name), since, until)
            | _events(sensor, alarms[name], cycles[name], until)
            for name, sensor in sensors.items()
        ]
        return {"dated": True, "since": since, "until": until, "now": now, "sensors": lanes}

    def sensor(self, name: SensorName, wish: Wish) -> Plain:
        """All that a sensor's page shows of one span."""
        sensor, history = self.views.glimpse(name), self.views.history
        kept = next(iter(listed := history.sensors_named([name])), None)
        if not isfinite(now := self._now(name, sensor, kept)):
            x = np.arange(len(sensor.recent.time), dtype=float)
            x += sensor.readings - len(x) if sensor.states else 0
            extent = {"since": float(x[0]), "until": float(x[-1])} if len(x) else {}
            curves = {"dated": False, "curves": Points.of(sensor.recent, x).drawn(1.0)}
            return curves | extent | _numbered(sensor, x) | _labels(sensor)
        since, until = self._span(name, sensor, kept, wish, now)
        strip = next(iter(history.timeline(listed, since, until, BINS)), None)
        alarms = history.alarm_spans(listed, since, until, MOST_MARKS)
        cycles = self._latest("cycles", listed, since, until, MOST_MARKS)
        episodes = history.records(
            "episodes", listed, since, until, newest_first=True, limit=LISTED
        )
        points = Points.of(sensor.recent, sensor.recent.time)
        if kept and not (len(points.start) and points.start[0] <= since):
            points = self._thinned(kept, sensor, since, until).then(points)
        return (
            {"dated": True, "since": since, "until": until, "now": now}
            | self._states(name, sensor, strip, since, until, exactly=True)
            | _events(sensor, alarms, cycles, until)
            | _labels(sensor)
            | {
                "earlier": self._data_before(kept, since),
                "curves": points.near(since, until).drawn(self._step(name)),
                "episodes": episodes.records,
                "episode_count": episodes.total,
                "finished": [record for record in cycles if not record.running][:LISTED],
                "notices": self._latest("notices", listed, since, until, LISTED),
                "told": self._timed(alarms[:LISTED]),
            }
        )

    def alarms(self, route: str | None, text: str, offset: int, limit: int, notices: bool) -> Plain:
        """A page of the past alarms or notices, the newest first."""
        history, sensors = self.views.history, None
        if route or text:
            sensors = history.sensors_named(self.views.find(text, route, urgent_first=False))
        if notices:
            page = history.records(
                "notices", sensors, newest_first=True, offset=offset, limit=limit + 1
            )
            found = [_told(AlarmSpan(each, *[_seconds(each.time)] * 2)) for each in page.records]
        else:
            found = self._timed(history.alarm_spans(sensors, limit=offset + limit + 1)[offset:])
        cut = history.cut(sensors) if len(found) <= limit else None
        return {"listed": found[:limit], "more": len(found) > limit, "cut": cut and cut._asdict()}

    def _timed(self, alarms: Sequence[AlarmSpan]) -> list[Plain]:
        """With the seconds that each lasted. As in the report, time with no data adds nothing."""
        history, found = self.views.history, []
        sensors = history.sensors_named({name_of(alarm.record) for alarm in alarms})
        reached = {(each.route, each.key): each.stay.end for each in sensors if each.stay}
        for alarm in alarms:
            name, start, end = name_of(alarm.record), alarm.start, alarm.end
            seconds = None if end is None else end - start
            if end is not None and end - start > LEAST_OUTAGE:
                settled = reached.get(name, -inf) >= end
                seconds = _with_data(history, name, start, end, settled) or seconds
            found.append(_told(alarm) | {"seconds": seconds})
        return found

    def _now(self, name: SensorName, sensor: Glimpse, kept: KeptSensor | None) -> float:
        """On the sensor's own clock; in a replay, its last reading's time. NaN if it has none."""
        now, last = Contact.of(self.views.routes[name[0]], name[1]).now, _last_time(sensor, kept)
        return max(now, last) if isfinite(now + last) else last

    def _step(self, name: SensorName) -> float:
        fleet = self.views.fleet(name)
        return (fleet is not None and fleet.model.interval) or 0.0

    def _span(
        self, name: SensorName, sensor: Glimpse, kept: KeptSensor | None, wish: Wish, now: float
    ) -> tuple[float, float]:
        if wish.seconds:
            until = now if wish.until is None else wish.until
            return until - wish.seconds, until
        until = float(np.fmin(_last_time(sensor, kept), now if wish.until is None else wish.until))
        stays = self._recent_bars(name, sensor, _edge(kept))
        if kept:
            ended = self._latest("episodes", [kept], None, until, spans.MOST_STAYS + 1)
            stays += [Bar(_seconds(each.start), _seconds(each.end), "") for each in ended]
            stays += [Bar(kept.stay.start, kept.stay.end, "")] if kept.stay else []
        if not (sensor.states and stays):  # with no states, it is one stay but for its outages
            path = np.zeros(len(sensor.recent.time), np.int64)
            stays += spans.bars_of_readings(sensor.recent.time, path, [""], 0.0)
            stays += [Bar(kept.first, kept.last, "")] if kept and len(path) < 2 else []
        until = min(until, max((bar.end for bar in stays if bar.start <= until), default=inf))
        return min(spans.readable_start(stays, until), until - 1), until

    def _states(
        self,
        name: SensorName,
        sensor: Glimpse,
        strip: Strip | None,
        since: float,
        until: float,
        exactly: bool = False,
    ) -> Plain:
        """The bars, and the seconds and starts in each state."""
        edge, stay = (_edge(strip.sensor), strip.sensor.stay) if strip else (-inf, None)
        recent = self._recent_bars(name, sensor, -inf)
        seconds, starts = defaultdict[str, float](float), Counter[str]()
        if stay and (turn := _turn(stay, recent)) < edge:
            recent[-1] = recent[-1]._replace(end=max(recent[-1].end, edge))
            seconds[stay.state] -= max(min(edge, until) - max(turn, since), 0.0)
            edge = turn
        bars = spans.clipped(spans.clipped(recent, edge, inf), since, until)
        for start, end, state in bars:
            seconds[state] += end - start
            starts[state] += start > since and (start > edge or bool(stay and state != stay.state))
        if strip and len(states := strip.sensor.states):
            for state, own, count in zip(states, strip.seconds.sum(0), strip.starts, strict=True):
                seconds[state] += float(own)
                starts[state] += int(count)
            if exactly and strip.starts.sum() <= MOST_MARKS:
                stays = self.views.history.stays(strip.sensor, since, until)
                earlier = spans.bars_of(stays.start, stays.end, stays.state, states)
            else:
                edges = np.linspace(since, until, BINS + 1)
                path = np.where(strip.seconds.any(axis=1), strip.seconds.argmax(axis=1), -1)
                earlier = spans.bars_of(edges[:-1], edges[1:], path, states)
            bars = spans.joined(spans.clipped(earlier, since, min(edge, until)), bars)
        return {"bars": bars, "seconds": seconds, "starts": starts}

    def _recent_bars(self, name: SensorName, sensor: Glimpse, since: float) -> list[Bar]:
        recent, step = sensor.recent, self._step(name)
        times = np.where(np.isnan(recent.values).all(axis=1), nan, recent.time)  # blanks are gaps
        bars = spans.bars_of_readings(times, recent.states(), sensor.states, step)
        return spans.clipped(bars, since, inf)

    def _thinned(self, kept: KeptSensor, sensor: Glimpse, since: float, until: float) -> Points:
        found = self.views.history.readings(kept, since, until + _INSTANT, BINS)
        blank = np.full((len(found.start), len(sensor.states)), nan)

        def own(table: Array) -> Array:
            """With the channels that the sensor has now."""
            places = [[*found.channels, each].index(each) for each in sensor.channels]
            return np.column_stack([table, np.full(len(table), nan)])[:, places]

        values = map(own, (found.mean, found.low, found.high))
        return Points(found.start, found.end, *values, found.surprise, blank, blank)  # type: ignore[call-arg]

    def _latest(
        self, of: str, sensors: list[KeptSensor], since: float | None, until: float, most: int
    ) -> list[Record]:
        page = self.views.history.records(of, sensors, since, until, newest_first=True, limit=most)
        return page.records

    def _data_before(self, kept: KeptSensor | None, since: float) -> float | None:
        """When the last episode ended, if an outage lies between it and the span."""
        before = self._latest("episodes", [kept], None, since - _INSTANT, 1) if kept else []
        if kept and kept.stay and kept.stay.start < since <= kept.stay.end:
            return None
        return next((end for each in before if (end := _seconds(each.end)) < since - 1), None)


def _seconds(moment: datetime | None) -> float:
    return moment.timestamp() if moment else nan


def _edge(kept: KeptSensor | None) -> float:
    """How far the history's states go."""
    edge = nan if kept is None else kept.stay.end if kept.stay else kept.last
    return edge if isfinite(edge) else -inf


@lru_cache(maxsize=MOST_MARKS)
def _with_data(history: History, name: SensorName, start: float, end: float, _: bool) -> float:
    """In seconds. The last argument has it counted again once the history has come so far."""
    strips = history.timeline(history.sensors_named([name]), start, end, 1)
    return float(sum(strip.seconds.sum() for strip in strips))


def _turn(stay: Stay, recent: Sequence[Bar]) -> float:
    """When the readings left the stay under way, to which the history gives the unsmoothed ones."""
    others = (bar.start for bar in recent if bar.state != stay.state and bar.start > stay.start)
    return next(others, inf)


def _last_time(sensor: Glimpse, kept: KeptSensor | None = None) -> float:
    """One late reading does not set it back. After a restart, the history has the one before."""
    times = [*sensor.recent.time[-2:], sensor.standing[at.LATEST]]
    if kept and kept.stay and len(sensor.recent.time) < 2 and times[-1] < kept.stay.start:
        times.append(kept.stay.end)
    return float(np.fmax.reduce(times))


def _labels(sensor: Glimpse) -> Plain:
    return {"states": sensor.states, "channels": sensor.channels}


def _told(span: AlarmSpan) -> Plain:
    record, fields = span.record, ("key", "index", "kind", "channels", "message")
    words = {name: getattr(record, name) for name in fields}
    return routed(record.route) | words | {"start": span.start, "end": span.end}


def _events(
    sensor: Glimpse, alarms: Sequence[AlarmSpan], cycles: Iterable[Record], until: float
) -> Plain:
    """Alarms as (start, end, sentence, channels) and cycles as (start, end, finished), in order."""
    standing = until if sensor.alarm else _last_time(sensor)
    marks = {
        start: (standing if end is None else end, record.message, record.channels)
        for record, start, end in alarms
    }
    if (alarm := sensor.alarm) and alarm.start:
        marks.setdefault(_seconds(alarm.start), (until, alarm.message, alarm.channels))
    jobs = {_seconds(c.start): (_seconds(c.end), True) for c in cycles if not c.running}
    if sensor.job:
        jobs.setdefault(_seconds(sensor.job.start), (_last_time(sensor), False))
    return {
        name: sorted((start, *rest) for start, rest in found.items() if start <= until)
        for name, found in (("alarms", marks), ("cycles", jobs))
    }


def _numbered(sensor: Glimpse, x: Array) -> Plain:
    """Without times, readings stand in for seconds."""
    recent, counts = sensor.recent, sensor.standing[at.COUNTS :].tolist()
    return {
        "bars": spans.bars_of_readings(x, recent.states(), sensor.states, 1.0),
        "alarms": spans.bars_of_readings(x, np.where(recent.alarm > 0, 0, -1), ["alarm"], 1.0),
        "seconds": dict(zip(sensor.states, counts, strict=True)),
    }


def _by_reading(sensors: Mapping[SensorName, Glimpse]) -> Plain:
    """The axis counts back from each sensor's last reading."""
    lanes = [
        routed(route) | {"key": key} | _numbered(each, np.arange(1.0 - len(each.recent.time), 1))
        for (route, key), each in sensors.items()
    ]
    longest = max((len(sensor.recent.time) for sensor in sensors.values()), default=0)
    return {"dated": False, "since": min(1 - longest, -1), "until": 0, "sensors": lanes}
