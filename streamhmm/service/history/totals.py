"""The time that sensors have spent in each state, period by period."""

import time
from datetime import datetime, tzinfo
from math import inf
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from streamhmm.kernels.history import under_way
from streamhmm.kernels.history.tally import Tally, tally_episodes
from streamhmm.kernels.runtime.layout import Array
from streamhmm.service.history.periods import edges_of
from streamhmm.service.history.register import COUNTERS
from streamhmm.service.history.rows import EPISODES
from streamhmm.service.history.sensors import KeptSensor, Selection

MOST_CELLS = 5_000_000  # sensors times periods times states
_DIGITS = 6  # of seconds: epoch times hold no more
_LEAST_GAP = 1e-3  # seconds; less is the rounding of many episodes


class Total(Struct, frozen=True, omit_defaults=True, gc=False):
    key: str
    state: str | None  # None for time with no data
    start: datetime | None  # of the period; None if the sensor's readings have no times
    end: datetime | None
    seconds: float
    starts: int  # the episodes that began in it
    route: str | None = None
    name: str | None = None  # that people have given to the state


class Strip(NamedTuple):
    sensor: KeptSensor
    seconds: Array  # (bins, states); what a row lacks of the bin's width had no data
    starts: Array  # (states,)


class Lifetime(NamedTuple):
    """Since a sensor was first heard, whatever has been cut. Neither figure ever falls."""

    sensor: KeptSensor
    seconds: Array  # (states,)
    starts: Array


def lifetimes(chosen: Selection) -> list[Lifetime]:
    columns, counters = chosen.catalog.columns[chosen.members], chosen.standings[:, COUNTERS:]
    sums = np.zeros((2, len(chosen.sensors), columns.shape[1]))
    width = min(counters.shape[1] // 2, columns.shape[1])
    cells = chosen.owners[chosen.members, None], columns[:, :width]
    for figure, own in enumerate(sums):
        np.add.at(own, cells, counters[:, figure::2][:, :width])
    stays = chosen.stays[chosen.staying]
    cells = np.flatnonzero(chosen.staying), stays[:, under_way.STATE].astype(np.int64)
    sums[0][cells] += np.nan_to_num(stays[:, under_way.SETTLED])
    sums[1][cells] += 1
    return [
        Lifetime(sensor, *sums[:, place, : len(sensor.states)])
        for place, sensor in enumerate(chosen.sensors)
    ]


def strips(chosen: Selection, since: float, until: float, bins: int) -> list[Strip]:
    spans = np.tile([float(since), float(until)], (len(chosen.sensors), 1))
    seconds, starts = _tallied(chosen, np.linspace(since, until, bins + 1), spans)
    return [
        Strip(sensor, own[:, : len(sensor.states)], began[: len(sensor.states)])
        for sensor, own, began in zip(chosen.sensors, seconds, starts.sum(axis=1), strict=True)
    ]


def totals(
    chosen: Selection,
    since: float | None,
    until: float | None,
    by: str | None,
    zone: tzinfo,
) -> list[Total]:
    spans = _spans(chosen, since, until)
    timed = spans[spans[:, 0] < spans[:, 1]]
    edges = np.array([timed.min(), timed.max()] if len(timed) else [0.0, 0.0])
    if by is not None:
        first = edges[0] if since is None else since
        edges = np.array(edges_of(by, first, edges[1], zone, anchored=since is not None))
    whole = since is None and until is None and by is None
    seconds, starts = _tallied(chosen, edges, spans, untimed=whole)

    covered = np.diff(np.clip(edges, spans[:, :1], spans[:, 1:]), axis=1)
    gaps = covered - seconds.sum(axis=2)
    seconds = np.dstack([seconds, np.where(gaps >= _LEAST_GAP, gaps, 0)]).round(_DIGITS)
    starts = np.dstack([starts, np.zeros_like(gaps)]).astype(np.int64)
    periods, owners, states = np.nonzero(((seconds != 0) | (starts > 0)).transpose(1, 0, 2))

    names, given = np.full((2, len(chosen.sensors), seconds.shape[2]), None, object)
    for place, sensor in enumerate(chosen.sensors):
        names[place, : len(sensor.states)] = sensor.states
        if sensor.names:
            given[place, : len(sensor.states)] = list(map(sensor.names.get, sensor.states))
    if by is None:
        bounds = [
            _moments(spans[:, end], spans[:, 0] < spans[:, 1], zone)[owners] for end in (0, 1)
        ]
    else:
        shown = np.clip(edges, -inf if since is None else since, inf if until is None else until)
        moments = _moments(shown, np.isfinite(shown), zone)
        bounds = [moments[periods], moments[periods + 1]]
    columns = (
        np.array([sensor.key for sensor in chosen.sensors], object)[owners],
        names[owners, states],
        *bounds,
        seconds[owners, periods, states],
        starts[owners, periods, states],
        np.array([sensor.route or None for sensor in chosen.sensors], object)[owners],
        given[owners, states],
    )
    return list(map(Total, *(column.tolist() for column in columns)))


def _spans(chosen: Selection, since: float | None, until: float | None) -> Array:
    """The time that each sensor answers for: in it, what no episode covers had no data.

    That leaves out the future, what has been cut, and a wait that is no outage yet.
    """
    present = min(chosen.catalog.newest if until is None else inf, time.time())
    starts = chosen.first if since is None else np.maximum(since, chosen.kept_from)
    over = chosen.forgotten | chosen.staying & (present <= chosen.stays[:, under_way.OVERDUE])
    ends = np.where(over, chosen.last, np.fmax(chosen.last, present))
    ends = np.minimum(ends, inf if until is None else until)
    spans = np.column_stack([starts, ends])
    spans[~(starts < ends) | np.isnan(chosen.last)] = 0.0
    return spans


def _tallied(
    chosen: Selection,
    edges: Array,
    spans: Array,
    untimed: bool = False,
) -> tuple[Array, Array]:
    """The seconds and the starts, each (sensors, periods, states)."""
    columns = chosen.catalog.columns
    shape = len(chosen.sensors), len(edges) - 1, columns.shape[1]
    if np.prod(shape) > MOST_CELLS:
        raise ValueError(
            f"{shape[0]:,} sensors in {shape[1]:,} periods are too many for one answer: "
            "give longer periods, a shorter span or a key"
        )
    seconds, starts = np.zeros((2, *shape))
    job = Tally(periods=shape[1], states=shape[2], untimed=untimed, edges=edges, spans=spans)
    job.set(sensors=chosen.owners, columns=columns, seconds=seconds, starts=starts)
    span = (-inf, inf) if untimed else edges[[0, -1]].tolist()
    for _, heads in chosen.heads(EPISODES, *span):
        tally_episodes(job, len(heads), heads)
    tally_episodes(job, len(heads := chosen.heads_under_way()), heads)
    return seconds, starts


def _moments(times: Array, known: Any, zone: tzinfo) -> Array:
    pairs = zip(times.tolist(), known.tolist(), strict=True)
    return np.array([datetime.fromtimestamp(t, zone) if ok else None for t, ok in pairs], object)
