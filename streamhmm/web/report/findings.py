"""What a model makes of a recording: its states, stays, moves and alarms."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamhmm.engine.fleet import Fleet
from streamhmm.formats.tables import Batch
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.model.durations.columns import episodes_of
from streamhmm.model.hmm import HMM
from streamhmm.model.times import steps_of
from streamhmm.presentation import timeline


class ReportedSensor(NamedTuple):
    key: str
    rows: slice
    unit: str  # of its readings' `x`
    alarms: int


class Findings:
    """Columns with a row for each reading, one sensor after another.

    `likeliest` is the model's state, given all the sensor's readings. `state` is its place among
    `states.names`, which for a large model are only the commonest.
    """

    def __init__(
        self,
        model: HMM,
        channels: Sequence[str],
        sequences: Sequence[Batch],
        labels: Sequence[Sequence[Any]] | None,
        sensitivity: float,
    ) -> None:
        self.model, self.channels = model, channels
        self.symbols = timeline.symbols_of(model.raw_emission)
        self.labels = [label for some in labels or () for label in some]

        whole, sizes = Batch.join(sequences), np.array([len(each) for each in sequences])
        self.values = model.encoder.many(whole.values)
        self.sensor = np.repeat(np.arange(len(sizes)), sizes)
        self.live = Fleet(model, sensitivity=sensitivity).update_many(
            self.sensor, whole.values, whole.times
        )
        self.likeliest = np.concatenate(
            [model.smooth(each.values, times=each.times).argmax(axis=1) for each in sequences]
        )
        self.states = timeline.Commonest(model.states, self.likeliest)
        self.state = self.states.places[self.likeliest]
        self.counts = np.bincount(self.state, minlength=len(self.states.names))

        places, units = zip(*(timeline.positions(each.times) for each in sequences), strict=True)
        self.x = np.concatenate(places)
        self._steps = steps_of(whole.times, model.interval or np.inf)
        self._times = whole.times

        first, last = timeline.runs(self.live.alarm, self.live.index == 0)
        self.alarms = np.column_stack([first, last])[self.live.alarm[first]]  # first and last rows
        alarms = np.bincount(self.sensor[self.alarms[:, 0]], minlength=len(sizes))
        self.sensors = [
            ReportedSensor(each.keys[0], slice(end - len(each), end), unit, int(count))
            for each, end, unit, count in zip(sequences, sizes.cumsum(), units, alarms, strict=True)
        ]

    def stays(self) -> list[Array]:
        """For each state the steps of every stay whose start and end were both seen."""
        model, values, times, path = self.model, self.values, self._times, self.likeliest
        parts = [
            episodes_of(model, values[rows], times[rows], path[rows], 0)
            for _, rows, _, _ in self.sensors
        ]
        states = np.concatenate([each.state[each.whole] for each in parts])
        lengths = (
            (each.seconds / model.interval if model.interval else each.readings)[each.whole]
            for each in parts
        )
        steps = np.concatenate(list(lengths), dtype=np.float64)
        return [steps[states == state] for state in self.states.kept]

    def moves(self) -> IntArray:
        """How often each state was followed by each, one step of the chain later."""
        hop, index = self.model.hop, self.live.index
        rows = np.flatnonzero((self._steps == 1) & (index > 0) & (index % hop == 0))
        counts = np.zeros((len(self.counts), len(self.counts)), np.int64)
        np.add.at(counts, (self.state[rows - hop], self.state[rows]), 1)
        return counts
