"""The accounts of a service's sensors, from the history in its state file."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from math import inf, isnan
from pathlib import Path

import numpy as np
from msgspec.structs import astuple

from streamhmm.engine.recorder.record import Record
from streamhmm.features import Portraits
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.model.hmm import HMM
from streamhmm.presentation import timeline, words
from streamhmm.presentation.markup import html, tag
from streamhmm.service.history.query import Query
from streamhmm.service.history.reader import History, KeptSensor, Thinned
from streamhmm.service.pipeline import Pipeline
from streamhmm.service.state import outside
from streamhmm.web.report.account import (
    MOST_CHANNELS,
    SURPRISE,
    Account,
    Column,
    Envelope,
    Incident,
    Subject,
    Visits,
    jobs_in,
    portrait_columns,
)
from streamhmm.web.report.verdict import FEWEST_READINGS, Reason
from streamhmm.web.report.wording import Wording, figure

DAY = 86_400.0
_MOST_POINTS, _CLOSE_POINTS, _MOST_CLOSER = 3000, 120, 10
_Placed = dict[tuple[str, str], list[tuple[float, Record]]]


@dataclass(eq=False)
class KeptAccount(Account):
    history: History
    sensor: KeptSensor
    shown: timeline.Commonest

    @property
    def about_levels(self) -> str:
        if self.model and self.model.window:
            return "The level, the spread and the frequencies are those that the model has."
        return "A level is the median of the means of a state's stays, each weighed by its length."

    @property
    def closest(self) -> float:
        return 600.0  # the history keeps a stretch a minute

    def levels(self) -> list[Column]:
        if self.model and (known := self.model.portraits):
            blank = Portraits.unknown(len(self.states), len(self.channels))
            at = [self.model.states.index(s) if s in self.model.states else -1 for s in self.states]
            pairs = zip(vars(known).values(), vars(blank).values(), strict=True)
            own = Portraits(*(np.concatenate(pair)[at] for pair in pairs))
            return portrait_columns(own, self.channels, self.model.interval)
        states, weights, means = self._means()
        columns = []
        for name, column in zip(self.channels, means.T, strict=False):
            if (known_here := np.isfinite(column)).any() and not self._symbols(name):
                each = (known_here & (states == state) for state in range(len(self.states)))
                spread = float(np.ptp(column[known_here] / 4))
                cells = [_level(column[own], weights[own], spread) for own in each]
                columns.append((self.titled(name), cells))
        return columns

    def tracks(
        self, channels: Sequence[str], most: int, closer: Sequence[tuple[float, float]]
    ) -> Iterator[Envelope]:
        found = self.history.readings(self.sensor, *self.extent, min(most // 2, _MOST_POINTS))
        for span in closer[-_MOST_CLOSER:] if len(found.start) > _CLOSE_POINTS else ():
            found = _with_finer(found, self.history.readings(self.sensor, *span, _CLOSE_POINTS))
        x = (found.start + found.end) / 2
        reach = np.fmax(found.end - found.start, np.roll(found.end - found.start, 1))
        before = np.roll(found.end, 1)
        parted = self.heard[:, 0].searchsorted([before, found.start], "right")
        joined = (parted[0] == parted[1]) | (found.start - before < reach)
        for name in filter(found.channels.__contains__, channels):
            at = found.channels.index(name)
            mean, low, high = (each[:, at] for each in (found.mean, found.low, found.high))
            yield Envelope(name, x, mean, low, high, joined, self._symbols(name))
        top = np.where(np.isfinite(found.surprise), found.surprise, np.nan).round(2)
        yield Envelope(SURPRISE, x, top, None, None, joined, None)

    def _reasons(self) -> Iterator[Reason]:
        if self.model and self.totals.sum() >= FEWEST_READINGS * (self.model.interval or 0):
            yield from super()._reasons()

    def _symbols(self, channel: str) -> Sequence[str] | None:
        symbols = timeline.symbols_of(self.model.raw_emission) if self.model else []
        return dict(zip(self.channels, symbols, strict=False)).get(channel)

    def _means(self) -> tuple[Array, Array, Array]:
        """The state, the length and the means of each stay, and of the parts of that under way."""
        sensor, channels = self.sensor, self.channels[:MOST_CHANNELS]
        places = dict(zip(sensor.states, self.shown.places.tolist(), strict=True))
        tables = [np.empty((0, 2 + len(channels)))]
        for part in self.history.in_parts("episodes", [sensor], *self.extent):
            rows = [
                [places[each.state or ""], each.seconds, *map((each.means or {}).get, channels)]
                for each in part
            ]
            tables.append(np.array(rows, np.float64))
        if sensor.stay and (start := max(sensor.stay.start, self.extent[0])) < self.extent[1]:
            end = min(sensor.stay.end, self.extent[1])
            found = self.history.readings(sensor, start, end, _CLOSE_POINTS)
            inside = found.start >= start
            means = found.mean[inside if inside.any() else slice(None), : len(channels)]
            heads = [places[sensor.stay.state], (end - start) / max(1, len(means))]
            tables.append(np.column_stack([np.tile(heads, (len(means), 1)), means]))
        table = np.concatenate(tables)
        return table[:, 0], np.fmax(table[:, 1], 1e-9), table[:, 2:]


def subject_of(path: Path, query: Query) -> Subject:
    history, wording = History.of_file(path), Wording("date", query.zone)
    try:
        sensors = query.sensors(history) or history.sensors()
    except LookupError as error:
        raise ValueError(str(error)) from None
    untimed = [each for each in sensors if each.stay and isnan(each.stay.start)]
    since, until = _span(path, sensors, query)
    sensors = [
        each
        for each in sensors
        if not (each.stay and isnan(each.stay.start)) and not (each.forgotten and each.last < since)
    ]
    with closing(outside.inspect(path)) as pipeline:
        accounts = list(_accounts(history, pipeline, sensors, (since, until), wording))
        newcomers = _with_no_history(history, pipeline, query)
    if not accounts:
        raise ValueError(f"{path} has no sensor after {wording.moment(since)}")

    cautions = [f"Only the sensor “{query.key}” is shown (--sensor)."] * bool(query.key)
    cautions += [f"Only the route “{query.route}” is shown (--route)."] * bool(query.route)
    if (cut := history.cut(sensors)) and since <= cut.before:
        before = wording.moment(cut.before)
        cautions.append(f"History before {before} has been dropped, for its {cut.by}.")
    if untimed:
        cautions.append(f"Left out for want of times: {words.counted(len(untimed), 'sensor')}.")
    if newcomers:
        cautions.append(f"Still in a warm-up, and left out: {words.counted(newcomers, 'sensor')}.")
    method = [
        "The states, cycles and alarms are those that the service recorded as it ran.",
        "Totals include the stay under way. Time with no data is in no state and no alarm.",
        "The fit is judged by the alarms and the changes of state, under the model now in force.",
        "A line is the mean of each short stretch, in a band from its lowest to its highest value.",
    ]
    return Subject(path.name, query.zone, accounts, method, cautions)


def _span(path: Path, sensors: Sequence[KeptSensor], query: Query) -> tuple[float, float]:
    """By default a week up to the last reading, unless that is from a clock far ahead."""
    dated = [each for each in sensors if not isnan(each.last)]
    if not dated:
        raise ValueError(f"{path} has no history of readings with times yet")
    lasts = [each.last for each in dated]
    last = max([each for each in lasts if each < time.time() + DAY] or lasts)
    until = last if query.until is None else query.until
    first = min(each.first for each in dated)
    since = max(first, until - 7 * DAY) if query.since is None else query.since
    if since >= until:
        start, end = map(Wording("date", query.zone).moment, (first, last))
        raise ValueError(f"the span holds nothing: {path} has a history from {start} to {end}")
    return since, until


def _accounts(
    history: History,
    pipeline: Pipeline,
    sensors: Sequence[KeptSensor],
    span: tuple[float, float],
    wording: Wording,
) -> Iterator[KeptAccount]:
    cycles, notices, changes = (
        _by_sensor(chain.from_iterable(history.in_parts(of, sensors, *span)))
        for of in ("cycles", "notices", "alarms")
    )
    alarms = defaultdict(list)
    for first, start, end in reversed(history.alarm_spans(sensors, *span)):
        name, end = (first.route or "", first.key), inf if end is None else end
        later = (each for x, each in changes[name] if each.previous and start < x < end)
        alarms[name].append(Incident(start, end, [first, *later]))
    for sensor, stays in zip(sensors, history.stays_of(sensors, *span), strict=True):
        name, (model, called) = (sensor.route, sensor.key), _model_of(pipeline, sensor)
        shown = _shown(sensor.states, called, stays.state)
        dated = ~np.isnan(stays.start)
        starts, ends = (each[dated].clip(*span) for each in (stays.start, stays.end))
        yield KeptAccount(
            f"{sensor.route}/{sensor.key}" if sensor.route else sensor.key,
            wording,
            span,
            model,
            shown.names,
            sensor.channels,
            Visits(starts, ends, shown.places[stays.state[dated]]),
            jobs_in(cycles[name], 1.0),
            alarms[name],
            [Incident(x, x, [each]) for x, each in notices[name]],
            history,
            sensor,
            shown,
        )


def _model_of(pipeline: Pipeline, sensor: KeptSensor) -> tuple[HMM | None, dict[str, str]]:
    """The one in force, if any is, and the names that people have given to its states."""
    try:
        route = pipeline.route_of(sensor.key, sensor.route)
        model = route.fleet_of(sensor.key).model_of(sensor.key)
    except ValueError:
        return None, {}
    called = route.state_names.of(sensor.key, model)
    states = [called.get(state, state) for state in model.states]
    return model.replace(states=states) if called else model, called


def _with_no_history(history: History, pipeline: Pipeline, query: Query) -> int:
    kept = {(sensor.route, sensor.key) for sensor in history.sensors()}
    keys = {name: route.tracker.keys() for name, route in pipeline.routes.items()}
    known = {(name, key) for name in keys for key in keys[name]}
    return sum(query.route in (None, route) and not query.key for route, _ in known - kept)


def _shown(states: Sequence[str], called: dict[str, str], used: IntArray) -> timeline.Commonest:
    """States that were found and numbered go by number, which is their colour on the dashboard."""
    ordered = sorted(states, key=int) if all(map(str.isdecimal, states)) else list(states)
    places = np.array(list(map(ordered.index, states)), np.int64)
    shown = timeline.Commonest([called.get(state, state) for state in ordered], places[used])
    shown.places = shown.places[places]
    return shown


def _by_sensor(records: Iterable[Record]) -> _Placed:
    found: _Placed = defaultdict(list)
    for record in records:
        if record.time:
            found[record.route or "", record.key].append((record.time.timestamp(), record))
    return found


def _with_finer(whole: Thinned, part: Thinned) -> Thinned:
    """The part takes the place of the stretches that lie within it."""
    if not len(part.start):
        return whole
    kept = (whole.start < part.start[0]) | (whole.end > part.end[-1])
    pairs = zip(astuple(whole)[1:], astuple(part)[1:], strict=True)
    columns = [np.concatenate([coarse[kept], fine]) for coarse, fine in pairs]
    order = (columns[0] + columns[1]).argsort()
    return Thinned(whole.channels, *(column[order] for column in columns))


def _level(means: Array, weights: Array, spread: float) -> str:
    if not len(means):
        return ""
    ends = np.quantile(means, [0.1, 0.5, 0.9], weights=weights, method="inverted_cdf")
    low, median, high = (figure(each, spread) for each in ends.tolist())
    return html(median, " ", tag("small", f"{low} to {high}")) if low != high else median
