"""The hidden Markov model."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.emissions import checks
from streamhmm.emissions.base import Emission, Immutable
from streamhmm.kernels.inference.edges import Edges
from streamhmm.kernels.runtime.files import write_atomically
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.model import arguments, inference, long_run
from streamhmm.model.calibration import Calibration
from streamhmm.model.durations.columns import Cycles, Episodes, cycles_of, episodes_of
from streamhmm.model.durations.jobs import Jobs
from streamhmm.model.durations.rules import cycle_follower, rest_names
from streamhmm.model.durations.workload import Workload, workload_of
from streamhmm.model.file import MODEL_FILE
from streamhmm.model.from_hmmlearn import converted
from streamhmm.model.lengths import Lengths
from streamhmm.model.readings import Encoder
from streamhmm.model.report import FitReport
from streamhmm.model.results import Forecast, ForwardBackward, PrunedFilter, PrunedPath
from streamhmm.model.stays import Stays
from streamhmm.model.times import all_epoch_seconds, steps_of
from streamhmm.presentation.describe import describe, describe_in_html
from streamhmm.presentation.plot import plot

Seed: TypeAlias = "int | np.random.Generator | None"

LARGEST_FILE = 1 << 30


class HMM(Immutable):
    """A chain of K hidden states, and the distribution of a reading in each.

    `initial` is (K,), the first reading's state distribution. `transitions` is (K, K), dense or
    scipy.sparse, and each row sums to 1. `interval` is the seconds that a step lasts, and
    `every` the seconds between readings where a device's last value is held on a clock, for up to
    `patience` seconds of silence. `fit` sets the last four: online EM never forgets an `anchored`
    model's own parameters.

    X is (T, D) as an array or nested lists, 1-D for one channel, or a data frame; `times` gives
    each reading's epoch seconds or datetime.
    """

    initial: Array
    edges: Edges
    emission: Emission
    states: arguments.Names
    channels: arguments.Names | None
    interval: float | None
    every: float | None
    patience: float | None
    stays: Stays | None
    chain_edges: Edges  # the transitions, with each mean stay on the diagonal
    lengths: Lengths | None
    anchored: bool
    calibration: Calibration | None
    report: FitReport | None
    jobs: Jobs | None

    def __init__(
        self,
        initial: ArrayLike,
        transitions: Any,
        emission: Emission,
        *,
        states: Iterable[str] | None = None,
        channels: Iterable[str] | None = None,
        interval: float | None = None,
        every: float | None = None,
        patience: float | None = None,
        stays: Stays | None = None,
        lengths: Lengths | None = None,
        anchored: bool = False,
        calibration: Calibration | None = None,
        report: FitReport | None = None,
        jobs: Jobs | None = None,
    ) -> None:
        start = checks.distributions("initial", checks.shaped("initial", initial, "states"))
        count, edges = len(start), arguments.edges_of(transitions, len(start))
        if not isinstance(emission, Emission):
            raise ValueError(f"emission is a {type(emission).__name__}, not a family like Gaussian")
        if emission.state_count != count:
            raise ValueError(
                f"the emission has {emission.state_count} states, but initial has {count}"
            )
        if channels is not None:
            channels = arguments.names("channels", channels, emission.channel_count)
        if not isinstance(stays, Stays | None):
            raise ValueError(
                f"stays is {stays!r:.40}, but must be Stays(means, deviations) or None"
            )
        if lengths is not None and len(lengths.counts) != count:
            raise ValueError(f"lengths has {len(lengths.counts)} states, but there are {count}")
        self._hold(
            initial=start,
            edges=edges,
            emission=emission,
            states=arguments.names("states", range(count) if states is None else states, count),
            channels=channels,
            interval=None if interval is None else arguments.seconds("interval", interval),
            every=None if every is None else arguments.seconds("every", every),
            patience=None if patience is None else arguments.seconds("patience", patience),
            stays=stays,
            chain_edges=stays.on_diagonal(edges) if stays else edges,
            lengths=lengths,
            anchored=bool(anchored),
            calibration=calibration,
            report=report,
            jobs=jobs,
        )

    @functools.cached_property
    def transitions(self) -> Array:
        return checks.read_only(self.edges.matrix())

    @property
    def channel_count(self) -> int:
        return self.emission.channel_count

    @functools.cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.emission, self.channels)

    @functools.cached_property
    def workload(self) -> Workload:
        """The channel that shows a machine at work, if any does, and its load at rest."""
        return workload_of(inference.moments(self), self.chain_edges)

    @functools.cached_property
    def programs(self) -> threading.local:
        """The batch algorithms' set-ups, which hold scratch and so are kept for each thread."""
        return threading.local()

    def encode(self, x: Any) -> Array:
        """One reading as floats, or ValueError if the model would refuse it."""
        return self.encoder.one(x)

    def _readings(self, X: Any, times: Any) -> inference.Series:
        values = self.encoder.many(X)
        seconds = None if times is None else all_epoch_seconds(times, len(values))
        if seconds is None or self.interval is None:
            return inference.Series(values)
        return inference.Series(values, steps_of(seconds, self.interval))

    def log_likelihood(self, X: Any, *, times: Any = None) -> float:
        """log p(X), in nats."""
        return inference.log_likelihood(self, self._readings(X, times))

    @overload
    def filter(self, X: Any, *, times: Any = None, beam: None = None) -> Array: ...
    @overload
    def filter(self, X: Any, *, times: Any = None, beam: float) -> PrunedFilter: ...
    def filter(
        self, X: Any, *, times: Any = None, beam: float | None = None
    ) -> Array | PrunedFilter:
        """(T, K): row t is P(state t | the readings to t).

        With a `beam`, states less likely than that share of the best are dropped as it goes, and
        the result is the pair (filtered, dropped).
        """
        readings, width = self._readings(X, times), arguments.beam_width(beam)
        if beam is None:
            return inference.filtered(self, readings)
        dropped = np.empty(len(readings.values))
        return PrunedFilter(inference.filtered(self, readings, width, dropped=dropped), dropped)

    def smooth(self, X: Any, lag: int | None = None, *, times: Any = None) -> Array:
        """(T, K): row t is P(state t | all the readings), or those to t + lag."""
        readings = self._readings(X, times)
        if lag is None or arguments.whole("lag", lag) >= len(readings.values) - 1:
            return inference.smoothed(self, readings)
        if lag == 0:
            return inference.filtered(self, readings)
        return inference.smoothed_at_lag(self, readings, int(lag))

    @overload
    def viterbi(self, X: Any, *, times: Any = None, beam: None = None) -> IntArray: ...
    @overload
    def viterbi(self, X: Any, *, times: Any = None, beam: float) -> PrunedPath: ...
    def viterbi(
        self, X: Any, *, times: Any = None, beam: float | None = None
    ) -> IntArray | PrunedPath:
        """(T,): the likeliest path. With a `beam`, as in `filter`, the pair (path, dropped)."""
        readings, width = self._readings(X, times), arguments.beam_width(beam)
        if beam is None:
            return inference.viterbi(self, readings)
        dropped = np.empty(len(readings.values))
        return PrunedPath(inference.viterbi(self, readings, width, dropped), dropped)

    def forward_backward(self, X: Any, *, times: Any = None) -> ForwardBackward:
        """The textbook's variables, the posteriors and the expected transition counts."""
        return inference.forward_backward(self, self._readings(X, times))

    def sample(self, n: int, rng: Seed = None) -> tuple[IntArray, NDArray[Any]]:
        """A path of n states, and its (n, D) readings."""
        generator = np.random.default_rng(rng)
        path = inference.sample_states(self, arguments.whole("n", n), generator)
        return path, self.encoder.decode(self.emission.draw(path, generator))

    def sample_posterior(self, X: Any, n: int, rng: Seed = None, *, times: Any = None) -> IntArray:
        """(n, T): paths drawn given the readings."""
        count, generator = arguments.whole("n", n), np.random.default_rng(rng)
        return inference.sample_posterior(self, self._readings(X, times), count, generator)

    def forecast(self, X: Any, steps: int, *, times: Any = None) -> Forecast:
        """The states and the readings' moments for each of the `steps` after X."""
        return inference.forecast(self, self._readings(X, times), arguments.whole("steps", steps))

    def episodes(self, X: Any, lag: int | None = None, *, times: Any = None) -> Episodes:
        """Each stay in one smoothed state. With a service's `lag`, its `episode` records."""
        return episodes_of(self, *self._timed_path(X, times, lag), lag or 0)

    def cycles(
        self, X: Any, *, times: Any = None, rest: Sequence[str] | None = None, wait: Any = None
    ) -> Cycles:
        """Each job's start and finish, as they would be told live.

        `rest` names the resting states, and `wait` is the seconds of rest that end a job. Both are
        learned unless they are given.
        """
        return self._cycles(X, times, rest, wait)[0]

    def time_left(
        self, X: Any, *, times: Any = None, rest: Sequence[str] | None = None, wait: Any = None
    ) -> Array:
        """(T,): the seconds until the job ends. 0 with no job; NaN until one has finished."""
        return self._cycles(X, times, rest, wait)[1]

    def _cycles(self, X: Any, times: Any, rest: Any, wait: Any) -> tuple[Cycles, Array, Array]:
        follower = cycle_follower(self, rest_names(rest, self.states), wait)
        return cycles_of(self, follower, *self._timed_path(X, times, 0))

    def _timed_path(self, X: Any, times: Any, lag: int | None) -> tuple[Array, Array, IntArray]:
        """The readings as floats, their epoch seconds or NaN, and their smoothed states."""
        X, times = (list(each) if isinstance(each, Iterator) else each for each in (X, times))
        values = self.encoder.many(X)
        size = len(values)
        seconds = np.full(size, np.nan) if times is None else all_epoch_seconds(times, size)
        return values, seconds, self.smooth(X, lag, times=times).argmax(axis=1)

    def stationary(self) -> Array:
        """(K,): each state's share of the time in the long run, starting from `initial`."""
        return long_run.stationary(self.initial, self.chain_edges.matrix())

    def expected_stay(self) -> Array:
        """(K,): the mean number of steps that a stay in each state lasts."""
        return long_run.expected_stay(self.chain_edges)

    def replace(self, **changes: Any) -> HMM:
        """A model with some of the arguments changed."""
        return HMM(**self._arguments() | changes)

    def _arguments(self) -> dict[str, Any]:
        names = ("initial", "emission", "states", "channels", "interval", "every", "patience")
        fitted = ("stays", "lengths", "anchored", "calibration", "report", "jobs")
        given = {name: getattr(self, name) for name in (*names, *fitted)}
        return given | {"transitions": self.edges}

    def to_bytes(self) -> bytes:
        """What `save` writes."""
        edges = self.edges
        content = self._arguments() | {
            "transitions": [edges.row_starts, edges.targets, edges.probabilities],
            "stays": self.stays and [self.stays.means, self.stays.deviations],
            "lengths": self.lengths and vars(self.lengths),
            "calibration": self.calibration and vars(self.calibration),
            "report": self.report and vars(self.report),
            "jobs": self.jobs and vars(self.jobs),
        }
        return MODEL_FILE.seal(content)

    @staticmethod
    def from_bytes(data: bytes, name: str = "the model") -> HMM:
        with MODEL_FILE.opened(data, name) as content:
            content["transitions"] = Edges(*content["transitions"])
            content["stays"] = content["stays"] and Stays(*content["stays"])
            for field, kind in (
                ("lengths", Lengths),
                ("calibration", Calibration),
                ("report", FitReport),
                ("jobs", Jobs),
            ):
                if content[field] is not None:
                    content[field] = kind(**content[field])
            return HMM(**content)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. A crash leaves the old file or the new one."""
        write_atomically(Path(path), self.to_bytes())

    @staticmethod
    def from_hmmlearn(model: Any) -> HMM:
        """The same model, from a Gaussian, GMM, categorical or Poisson one of hmmlearn's."""
        return HMM(*converted(model), anchored=True)

    def describe(self) -> str:
        """The model as tables of text."""
        return describe(self)

    __str__ = describe
    _repr_html_ = describe_in_html

    def plot(self, X: Any, *, times: Any = None) -> Any:
        """A matplotlib figure of the smoothed states, over each channel coloured by them."""
        values, seconds, path = self._timed_path(X, times, None)
        if not len(values):
            raise ValueError("X has no readings to plot")
        return plot(self, values, seconds, path)

    def __repr__(self) -> str:
        family, states, channels = (
            type(self.emission).__name__,
            len(self.states),
            self.channel_count,
        )
        return f"<HMM of {states} states, {family} on {channels} channel{'s' * (channels > 1)}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HMM) and self.to_bytes() == other.to_bytes()

    def __hash__(self) -> int:
        return hash((self.states, self.emission))

    def __reduce__(self) -> tuple[Any, tuple[bytes]]:
        """Copies, and other processes, get the model through its file format."""
        return HMM.from_bytes, (self.to_bytes(),)


def load(path: str | os.PathLike[str]) -> HMM:
    """The model that `HMM.save` wrote."""
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size > LARGEST_FILE:
            raise ValueError(f"{os.fspath(path)} is over 1 GB, which no model file is")
        return HMM.from_bytes(file.read(), f"the model file {os.fspath(path)}")
