"""The accounts of a recording's sensors, from the fleet and the recorder that `run` has."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from functools import cached_property
from itertools import pairwise
from typing import Any, cast

import numpy as np

from streamhmm.engine.readings import Readings
from streamhmm.engine.recorder.record import Record
from streamhmm.features import Portraits
from streamhmm.formats.tables import Batch
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.learning.evaluation import Evaluation
from streamhmm.model.durations.columns import Episodes, episodes_of
from streamhmm.model.hmm import HMM
from streamhmm.model.times import steps_of
from streamhmm.presentation import timeline
from streamhmm.service.config import Route
from streamhmm.service.live_route import LiveRoute
from streamhmm.service.tracking.given import GivenModel
from streamhmm.web.report import verdict
from streamhmm.web.report.account import (
    MOST_CHANNELS,
    SURPRISE,
    Account,
    Column,
    Visits,
    incidents,
    jobs_in,
    portrait_columns,
)
from streamhmm.web.report.distributions import Comparison, draws_of
from streamhmm.web.report.wording import Wording

_TYPES = frozenset(["alarm", "notice", "cycle"])
_READINGS_AT_ONCE = 1 << 16
_READINGS_AROUND = 60  # an alarm


class Recording:
    """Columns with a row for each reading, one sensor after another.

    With `live`, a reading's state is the one that the route gives; else the likeliest given all
    its sensor's readings. Of a large model's states, only the commonest are `shown`.
    """

    def __init__(
        self,
        route: Route,
        channels: Sequence[str],
        sequences: dict[str, Batch],
        labels: Sequence[Sequence[Any]] | None,
        live: bool,
    ) -> None:
        model = self.model = cast(HMM, route.model).replace(channels=channels)
        self.zone, self.live = cast(tzinfo, route.timezone or UTC), live
        whole, sizes = Batch.join([*sequences.values()]), list(map(len, sequences.values()))
        ends = pairwise([0, *np.cumsum(sizes).tolist()])
        self.rows = {key: slice(*bounds) for key, bounds in zip(sequences, ends, strict=True)}
        self.values, self.times = model.encoder.many(whole.values), whole.times
        self.has_value = np.asarray(np.isfinite(self.values).any(axis=1))

        self._axes = {key: timeline.positions(self.times[rows]) for key, rows in self.rows.items()}
        owners = np.repeat(np.arange(len(sizes)), sizes)
        self._follow(route, Readings(list(sequences), owners, self.values, self.times))
        for key, each in () if live else sequences.items():
            self.path[self.rows[key]] = model.smooth(each.values, times=each.times).argmax(axis=1)
        self.shown = timeline.Commonest(model.states, self.path[self.has_value])
        self.draws = None if model.front else draws_of(model, self.shown.kept, MOST_CHANNELS)

        cells = [label for some in labels or () for label in some]
        places = {label: float(at) for at, label in enumerate(sorted(set(cells) - {None}))}
        self.labels = list(map(str, places))
        self.known = np.array([places.get(label, np.nan) for label in cells])

    def _follow(self, route: Route, readings: Readings) -> None:
        tracker = cast(GivenModel, LiveRoute("", replace(route, model=self.model), _TYPES).tracker)
        size, lag = len(readings), route.lag
        self.surprise, lagged = np.empty(size), np.empty(size, np.int64)
        self.records: dict[str, list[Record]] = {key: [] for key in self.rows}
        # The recorder is given a clock where there is none, or a cycle would have no start.
        step = self.model.interval or 1.0
        clock = np.concatenate(
            [x * step if by == "reading" else x for x, by in self._axes.values()]
        )
        for start in range(0, size, _READINGS_AT_ONCE):
            rows = np.arange(start, min(size, start + _READINGS_AT_ONCE))
            estimates = tracker.estimates_for(part := readings.at(rows))
            self.surprise[rows], lagged[rows] = estimates.surprise, estimates.smoothed.argmax(1)
            part.times = clock[rows]
            for record in tracker.recorder.update(part, estimates, _TYPES):
                self.records[record.key].append(record)
        self.path = np.roll(lagged, -lag)
        for key in filter(tracker.__contains__, self.rows if lag else ()):
            last = self.path[self.rows[key]][-lag:]
            last[:] = tracker.fleet.pending(key)[-len(last) :].argmax(axis=1)

    def scores(self, rows: slice = slice(None)) -> Evaluation | None:
        if np.isnan(known := self.known[rows]).all():
            return None
        return Evaluation.of(self.labels, known, self.model.states, self.path[rows])

    def account_of(self, key: str) -> RecordedAccount:
        model, rows = self.model, self.rows[key]
        x, unit = self._axes[key]
        wording = Wording(unit, self.zone, model.interval if unit == "reading" else 1.0)
        episodes = episodes_of(model, self.values[rows], self.times[rows], self.path[rows], 0)
        start, end = episodes.start, episodes.end
        if unit == "reading" or np.isnan(start).any():
            heard, through = x[self.has_value[rows]], episodes.readings.cumsum()
            start = heard[through - episodes.readings]
            steps = episodes.readings if unit == "reading" else heard[through - 1] - start
            end = start + steps
            if unit != "reading":
                start, end = np.fmin(start, episodes.start), np.fmax(end, episodes.end)
        after = np.append(x + (unit == "reading"), end)
        placed = [(float(x[record.index]), record) for record in self.records[key]]
        return RecordedAccount(
            key,
            wording,
            (float(x.min()), float(after.max())) if len(x) else (0.0, 0.0),
            model,
            self.shown.names,
            model.channels or (),
            Visits(start, end, self.shown.places[episodes.state]),
            jobs_in(placed, wording.seconds),
            *incidents(placed),
            self,
            rows,
            x,
            episodes,
        )


@dataclass(eq=False)
class RecordedAccount(Account):
    recording: Recording
    rows: slice
    x: Array
    episodes: Episodes

    @property
    def values(self) -> Array:
        return self.recording.values[self.rows]

    @property
    def state(self) -> IntArray:
        """Each reading's, among those shown; -1 for a reading with no value."""
        recording, rows = self.recording, self.rows
        return np.where(recording.has_value[rows], recording.shown.places[recording.path[rows]], -1)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        recording, state = self.recording, self.state
        if recording.draws is None:
            return []
        values = [self.values[state == each, :MOST_CHANNELS] for each in range(len(self.states))]
        symbols = timeline.symbols_of(recording.model.raw_emission)
        return [
            Comparison(self.channels[at], symbols[at], [own[:, at] for own in values], drawn)
            for at, drawn in enumerate(recording.draws)
        ]

    @property
    def about_levels(self) -> str:
        if self.recording.model.window:
            return "A level is the mean of a state's readings, and a spread their deviation."
        return "A level is the median of a state's readings, over the range of the middle 80%."

    @cached_property
    def closest(self) -> float:
        return _READINGS_AROUND * float(self.totals.sum() / self.episodes.readings.sum())

    def levels(self) -> list[Column]:
        model = self.recording.model
        if not model.window:
            return [(self.titled(each.name), each.levels()) for each in self.comparisons]
        steps = steps_of(self.recording.times[self.rows], model.interval or np.inf)
        seen = Portraits.of(self.values, steps, self.state, len(self.states), model.window)
        return portrait_columns(seen, self.channels, model.interval)

    def tracks(
        self, channels: Sequence[str], most: int, closer: Sequence[tuple[float, float]]
    ) -> Iterator[timeline.Curve | timeline.Strips]:
        recording, order = self.recording, self.x.argsort(kind="stable")
        x, plain = self.x[order], np.zeros(len(order), np.int64)
        symbols = timeline.symbols_of(recording.model.raw_emission)
        for at in map(self.channels.index, channels):
            values = self.values[order, at]
            yield timeline.track(self.channels[at], x, values, plain, symbols[at], most, closer)
        surprise = np.where(self.state < 0, np.nan, recording.surprise[self.rows])[order]
        # An impossible reading is infinitely surprising, and is drawn as high as the highest.
        surprise = np.minimum(surprise, surprise[np.isfinite(surprise)].max(initial=0)).round(2)
        yield timeline.track(SURPRISE, x, surprise, plain, None, most // 2)

    def whole_stays(self) -> list[Array]:
        """For each state, the model's steps in every stay whose start and end were both seen."""
        episodes, step = self.episodes, self.wording.step_of(self.recording.model)
        steps = self.lengths / step if step else episodes.readings.astype(np.float64)
        return [steps[episodes.whole & (episodes.state == at)] for at in self.recording.shown.kept]

    def moves(self) -> IntArray:
        """How often each state was followed by each, one step of the chain later."""
        model, state, count = self.recording.model, self.state, len(self.states)
        steps = steps_of(self.recording.times[self.rows], model.interval or np.inf)
        before, after = state[:: model.hop][:-1], state[:: model.hop][1:]
        seen = (steps[:: model.hop][1:] == 1) & (before >= 0) & (after >= 0)
        return np.bincount((before * count + after)[seen], minlength=count**2).reshape(count, -1)

    def _reasons(self) -> Iterator[verdict.Reason]:
        if self.episodes.readings.sum() < verdict.FEWEST_READINGS:
            return
        yield from super()._reasons()
        if judged := [each for each in self.comparisons if each.can_be_judged]:
            weights = np.array([each.weight for each in judged])
            parts = weights / weights.sum() * [each.misfits.sum() for each in judged]
            yield verdict.of_readings(parts.sum(), judged[parts.argmax()].difference(self.states))
        if scores := self.recording.scores(self.rows):
            yield verdict.of_labels(scores)
