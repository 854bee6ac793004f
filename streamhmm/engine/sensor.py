"""What can be asked of, and done to, one sensor's row between its readings."""

from __future__ import annotations

import numpy as np

from streamhmm.engine.accepting import reset_alarm
from streamhmm.engine.estimates import Drift
from streamhmm.engine.settings import LiveProgram
from streamhmm.engine.windows import hops_of
from streamhmm.features.window import LEVEL
from streamhmm.kernels.inference.edges import Edges
from streamhmm.kernels.inference.stays.survivors import pending_path
from streamhmm.kernels.runtime.layout import Array, IntArray, buffer, within
from streamhmm.kernels.scores.part import MEAN, VARIANCE
from streamhmm.model import inference, long_run
from streamhmm.model.hmm import HMM
from streamhmm.model.results import Forecast
from streamhmm.model.with_window import forecast_by_reading


class Sensor:
    def __init__(self, program: LiveProgram, row: Array) -> None:
        self.program, self.row = program, row
        self.learns = program.settings.learn is not None
        self.parameters = row[program.memory.size :] if self.learns else program.fitted

    def field(self, name: str) -> Array:
        return self.program.memory.view(self.row, name)

    @property
    def count(self) -> int:
        return int(self.field("count")[0])

    def pending(self) -> Array:
        program = self.program
        out = np.empty((min(program.lag, self.count), program.states))
        program.pending(self.row, out)
        return out

    def sample_posterior(self, n: int, rng: np.random.Generator) -> IntArray:
        program, lag, count = self.program, self.program.lag, self.count
        if not (lag and count):
            return np.empty((n, 0), np.int64)
        slots = np.arange(max(0, count - lag), count) % lag
        kept = np.vstack([self.field("window/kept")[slots[1:]], self.field("window/newest")])
        start, size = program.chain.get("transitions"), program.chain.get("size")
        transitions, versions = program.fitted[None, start : start + size], None
        if self.learns:
            transitions = np.vstack([transitions, self._history()])
            versions = self.field("window/versions")[slots].astype(np.int64) + 1
        steps = self.field("window/steps")[slots]
        phases = None
        if program.phasing:
            phases = np.vstack([self.field("window/phases")[slots[1:]], self.field("phases")])
        return inference.draw_paths(
            program, kept, phases, transitions, n, rng, steps=steps, versions=versions
        )

    def _history(self) -> Array:
        """The versions of the transitions that the window may still need, derived forms and all."""
        window, size = self.program.window, self.program.chain.get("size")
        if window is None:
            return np.empty((0, size))
        start = window.get("history")
        return self.row[start : start + window.get("history_size") * size].reshape(-1, size)

    def pending_path(self) -> IntArray:
        bound = self.program.bound
        if not bound:
            raise ValueError("there is no path: start the stream with a bound, such as viterbi=256")
        pointers, oldest = self.field("viterbi/pointers"), int(self.field("viterbi/undecided")[0])
        path, state = np.zeros(self.count - oldest, np.int64), self.field("viterbi/best").argmax()
        if self.program.phasing:
            pending_path(self.program.survivors, self.row, path, len(path))
            return path
        for index in reversed(range(oldest, self.count)):
            path[index - oldest] = state
            state = pointers[index % bound, int(state)]
        return path

    def forecast(self, steps: int) -> Forecast:
        return inference.forecast_from(self.program, self.row, self.parameters, steps)

    def remaining(self) -> float:
        program, left = self.program, long_run.expected_stay(self._edges())
        if program.phasing:
            left = program.phasing.steps_left(self.field("phases"), left)
        belief = program.belief(self.row)
        return float(belief[belief > 0] @ left[belief > 0])

    def _edges(self) -> Edges:
        probabilities = self.program.parameters.view(self.parameters, "transitions")[:-2]
        return self.program.model.chain_edges.with_probabilities(probabilities)

    def model(self) -> HMM:
        start, fields = self.program.model, self.program.parameters.views(self.parameters)
        if np.array_equal(self.parameters, self.program.fitted, equal_nan=True):
            return start
        edges = self._edges()
        return start.replace(
            transitions=edges,
            stays=start.stays and start.stays.with_means(long_run.expected_stay(edges)),
            emission=start.emission.learned(within(fields, "emission/")),
            report=None,
        )

    def drift(self) -> Drift:
        """From the recent readings alone: the anchor would hide most of one state's wear."""
        program, recent = self.program, buffer(len(self.parameters))
        recent[:] = self.parameters
        fields = program.parameters.views(recent)
        for name, values in fields.items():
            if name.endswith(("/recent_means", "/recent_shares")):
                fields[name.replace("/recent_", "/")][...] = values
        program.prepare(recent)
        start = program.summary(program.fitted)
        shift = program.summary(recent)[MEAN] - start[MEAN]
        return Drift(shift, shift / np.sqrt(np.maximum(start[VARIANCE], np.finfo(float).tiny)))

    def set_frozen(self, frozen: bool) -> None:
        self._require_learning()
        self.field("learning/frozen")[0] = frozen

    def reset(self) -> None:
        self._require_learning()
        self.parameters[:] = self.program.fitted
        self.field("learning/values")[:] = np.nan
        reset_alarm(self.program, self.row)

    def _require_learning(self) -> None:
        if not self.learns:
            raise ValueError("the sensor does not learn: start it with learn=OnlineEM()")


class WindowedSensor(Sensor):
    """It answers by reading, from what its chain says by hop."""

    def __init__(self, program: LiveProgram, row: Array) -> None:
        super().__init__(program, row)
        self._chain, self._hop = Sensor(program, row), program.model.hop

    @property
    def count(self) -> int:
        return int(self.field("front/readings")[0])

    def _back_from(self, first: int) -> IntArray:
        """For the readings from `first` on, their hops: the last is -1."""
        return hops_of(self.program.memory.views(self.row), max(first, 0)) - self._chain.count

    def pending(self) -> Array:
        if not self._chain.count:
            return np.tile(self.field("front/filtered"), (min(self.count, self._lag), 1))
        waiting = self._chain.pending()
        settled = np.roll(self.field("front/settled"), len(waiting) - self._chain.count, axis=0)
        return np.vstack([settled, waiting])[self._back_from(self.count - self._lag)]

    def sample_posterior(self, n: int, rng: np.random.Generator) -> IntArray:
        paths = self._chain.sample_posterior(n, rng)
        if not paths.shape[1]:
            paths = rng.choice(self.program.states, (n, 1), p=self.field("front/filtered"))
        return paths[:, self._back_from(self.count - self._lag).clip(-paths.shape[1])]

    def pending_path(self) -> IntArray:
        if not len(path := self._chain.pending_path()):
            best = self.field("viterbi/best" if self._chain.count else "front/filtered")
            path = np.array([best.argmax()], np.int64)
        rows: IntArray = self._back_from(int(self.field("front/decided")[0])).clip(-len(path))
        return path[rows]

    def forecast(self, steps: int) -> Forecast:
        ahead = self._chain.forecast(steps // self._hop + 1).probabilities
        phase, portraits = int(self.field("front/phase")[0]), self.program.model.portraits
        assert portraits
        now = self.field("front/filtered")
        return forecast_by_reading(now, ahead, self._hop, phase, steps, portraits)

    def remaining(self) -> float:
        return self._chain.remaining() * self._hop

    def drift(self) -> Drift:
        """The shift of each channel's level, and the deviations of its feature that moved most."""
        found, shape = (
            self._chain.drift(),
            (self.program.states, self.program.model.channel_count, -1),
        )
        deviations = found.deviations.reshape(shape)
        furthest = np.take_along_axis(deviations, abs(deviations).argmax(2)[..., None], 2)
        return Drift(found.shift.reshape(shape)[..., LEVEL], furthest[..., 0])

    @property
    def _lag(self) -> int:
        return self.program.settings.lag


def sensor_of(program: LiveProgram, row: Array) -> Sensor:
    return (WindowedSensor if program.model.front else Sensor)(program, row)
