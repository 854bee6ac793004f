"""The hidden Markov model."""

from __future__ import annotations

import dataclasses
import functools
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.emissions import checks
from streamhmm.emissions.base import Emission, Immutable
from streamhmm.emissions.gaussian import Gaussian
from streamhmm.features import Portraits, Window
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
from streamhmm.model.sequences import Sequences, are_several
from streamhmm.model.stays import Stays
from streamhmm.model.times import all_epoch_seconds, steps_of, times_of
from streamhmm.model.units import checked_units
from streamhmm.model.with_window import ByReading, checked_portraits, forecast_by_reading
from streamhmm.presentation.describe import describe, describe_in_html
from streamhmm.presentation.plot import plot

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    # A model that was fitted or loaded may have any family's parameters.
    Family = TypeVar("Family", bound=Emission, covariant=True, default=Any)
else:
    from typing import TypeVar

    Family = TypeVar("Family")

Seed: TypeAlias = "int | np.random.Generator | None"
Tables: TypeAlias = "list[NDArray[Any]]"  # or the rows of one, which a checker cannot tell apart

LARGEST_FILE = 1 << 30


class HMM(Immutable, Generic[Family]):
    """A chain of K hidden states, and the distribution of a reading in each.

    `initial` is (K,), the first reading's state distribution. `transitions` is (K, K), dense or
    scipy.sparse, and each row sums to 1. `interval` is the seconds that a step lasts, and
    `every` the seconds between readings where a device's last value is held on a clock, for up to
    `patience` seconds of silence. `fit` sets the last four: online EM never forgets an `anchored`
    model's own parameters. Numbers that files and messages give with a unit are converted to the
    channels' `units`, of which "" is unknown.

    With a `window`, the chain takes one step a hop and the emission is of the window's features,
    while every method takes raw readings. Log-likelihoods count for `weight`, or the window's.

    X is (T, D) as an array or nested lists, 1-D for one channel, or a data frame; `times` gives
    each reading's epoch seconds or datetime, as a DatetimeIndex does. `log_likelihood`, `filter`,
    `smooth` and `viterbi` also take a list of 2-D arrays or frames, and give a result for each.
    """

    initial: Array
    edges: Edges
    emission: Family
    states: arguments.Names
    channels: arguments.Names | None
    units: tuple[str, ...] | None
    interval: float | None
    every: float | None
    patience: float | None
    stays: Stays | None
    chain_edges: Edges  # the transitions, with each mean stay on the diagonal
    lengths: Lengths | None
    anchored: bool
    calibration: Calibration | None
    report: FitReport | Any  # None unless it was fitted, which a checker cannot know
    jobs: Jobs | None
    front: Window | None
    portraits: Portraits | None
    weight: float

    def __init__(
        self,
        initial: ArrayLike,
        transitions: Any,
        emission: Family,
        *,
        states: Iterable[str] | None = None,
        channels: Iterable[str] | None = None,
        units: Iterable[str] | None = None,
        interval: float | None = None,
        every: float | None = None,
        patience: float | None = None,
        stays: Stays | None = None,
        lengths: Lengths | None = None,
        anchored: bool = False,
        calibration: Calibration | None = None,
        report: FitReport | None = None,
        jobs: Jobs | None = None,
        window: Window | None = None,
        portraits: Portraits | None = None,
        weight: float = 1.0,
    ) -> None:
        start = checks.distributions("initial", checks.shaped("initial", initial, "states"))
        count, edges = len(start), arguments.edges_of(transitions, len(start))
        if not isinstance(emission, Emission):
            raise ValueError(f"emission is a {type(emission).__name__}, not a family like Gaussian")
        if emission.state_count != count:
            raise ValueError(
                f"the emission has {emission.state_count} states, but initial has {count}"
            )
        portraits = checked_portraits(window, emission, portraits)
        if channels is not None:
            channels = arguments.names("channels", channels, (window or emission).channel_count)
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
            units=checked_units(units, (window or emission).channel_count),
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
            front=window,
            portraits=portraits,
            weight=window.weight if window else arguments.positive("weight", weight),
        )

    @functools.cached_property
    def transitions(self) -> Array:
        return checks.read_only(self.edges.matrix())

    @property
    def channel_count(self) -> int:
        return (self.front or self.emission).channel_count

    @property
    def window(self) -> int | None:
        """The readings in a window, if the model has one."""
        return self.front.size if self.front else None

    @property
    def delay(self) -> int:
        """The readings by which `filter` trails a change."""
        return self.front.delay if self.front else 0

    @property
    def hop(self) -> int:
        """The readings in one step of the chain."""
        return self.front.hop if self.front else 1

    def lag_of(self, hops: int) -> int:
        """The lag, in readings, that covers the delay and so many steps of the chain."""
        return (
            min(self.delay + (hops + 1) * self.hop, arguments.LONGEST_LAG) if self.front else hops
        )

    @property
    def plain(self) -> HMM:
        """The model of the window's features, whose step is a hop; with no window, this one."""
        return self._of_features if self.front else self

    @functools.cached_property
    def _of_features(self) -> HMM:
        of_readings = dict.fromkeys(
            ("window", "portraits", "channels", "units", "every", "patience")
        )
        return self.replace(**of_readings, interval=self.interval and self.interval * self.hop)

    @functools.cached_property
    def raw_emission(self) -> Emission:
        """What takes the readings. Behind a window, a bell curve stands in for each state's."""
        if not self.portraits:
            return self.emission
        variances = np.nan_to_num(self.portraits.spreads**2, nan=1.0).clip(1e-200, 1e200)
        return Gaussian(np.nan_to_num(self.portraits.levels), variances)

    @functools.cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.raw_emission, self.channels)

    @functools.cached_property
    def workload(self) -> Workload:
        """The channel that shows a machine at work, if any does, and its load at rest."""
        return Workload() if self.front else workload_of(inference.moments(self), self.chain_edges)

    @functools.cached_property
    def programs(self) -> threading.local:
        """The batch algorithms' set-ups, which hold scratch and so are kept for each thread."""
        return threading.local()

    def encode(self, x: Any) -> Array:
        """One reading as floats, or ValueError if the model would refuse it."""
        return self.encoder.one(x)

    def _readings(self, X: Any, times: Any) -> inference.Series:
        values, times = self.encoder.many(X), times_of(X, times)
        seconds = None if times is None else all_epoch_seconds(times, len(values))
        if seconds is None or self.interval is None:
            return inference.Series(values)
        return inference.Series(values, steps_of(seconds, self.interval))

    def _rows(self, X: Any, times: Any) -> ByReading:
        return ByReading(self._readings(X, times), self.front)

    def _for_each(self, X: Any, times: Any, method: Any, joined: Any, **options: Any) -> list[Any]:
        """Several sequences, by one call of `joined` unless each needs its own of the method."""
        sequences = Sequences(X, times)
        if self.front or any(value is not None for value in options.values()):
            return sequences.each(lambda X, times: method(X, times=times, **options))
        return sequences.split(joined(self, sequences.joined(self._readings)))

    @overload
    def log_likelihood(self, X: Tables, *, times: Any = None) -> Any: ...
    @overload
    def log_likelihood(self, X: Any, *, times: Any = None) -> float: ...
    def log_likelihood(self, X: Any, *, times: Any = None) -> Any:
        """log p(X), in nats."""
        if are_several(X):
            sequences = Sequences(X, times)
            if self.front:
                return np.array(sequences.each(lambda X, t: self.log_likelihood(X, times=t)))
            return 0.0 - sequences.sums(inference.surprises(self, sequences.joined(self._readings)))
        return inference.log_likelihood(self.plain, self._rows(X, times).series)

    @overload
    def filter(self, X: Tables, *, times: Any = None, beam: float | None = None) -> Any: ...
    @overload
    def filter(self, X: Any, *, times: Any = None, beam: None = None) -> Array: ...
    @overload
    def filter(self, X: Any, *, times: Any = None, beam: float) -> PrunedFilter: ...
    def filter(self, X: Any, *, times: Any = None, beam: float | None = None) -> Any:
        """(T, K): row t is P(state t | the readings to t).

        With a `beam`, states less likely than that share of the best are dropped as it goes, and
        the result is the pair (filtered, dropped).
        """
        if are_several(X):
            return self._for_each(X, times, self.filter, inference.filtered, beam=beam)
        rows, width = self._rows(X, times), arguments.beam_width(beam)
        if beam is None:
            filtered: Array = rows.latest(inference.filtered(self.plain, rows.series), self.initial)
            return filtered
        dropped = np.empty(len(rows.series.values))
        filtered = inference.filtered(self.plain, rows.series, width, dropped=dropped)
        return PrunedFilter(rows.latest(filtered, self.initial), rows.summed(dropped))

    @overload
    def smooth(self, X: Tables, lag: int | None = None, *, times: Any = None) -> Any: ...
    @overload
    def smooth(self, X: Any, lag: int | None = None, *, times: Any = None) -> Array: ...
    def smooth(self, X: Any, lag: int | None = None, *, times: Any = None) -> Any:
        """(T, K): row t is P(state t | all the readings), or those to t + lag."""
        if are_several(X):
            return self._for_each(X, times, self.smooth, inference.smoothed, lag=lag)
        rows, lag = self._rows(X, times), None if lag is None else arguments.whole("lag", lag)
        later = self.front.hop_lag(lag) if self.front and lag else lag
        if later is None or later >= len(rows.series.values) - 1:
            smoothed = inference.smoothed(self.plain, rows.series)
        elif later == 0:
            smoothed = inference.filtered(self.plain, rows.series)
        else:
            smoothed = inference.smoothed_at_lag(self.plain, rows.series, later)
        return np.asarray(rows.nearest(smoothed, self.initial, lag))

    @overload
    def viterbi(self, X: Tables, *, times: Any = None, beam: float | None = None) -> Any: ...
    @overload
    def viterbi(self, X: Any, *, times: Any = None, beam: None = None) -> IntArray: ...
    @overload
    def viterbi(self, X: Any, *, times: Any = None, beam: float) -> PrunedPath: ...
    def viterbi(self, X: Any, *, times: Any = None, beam: float | None = None) -> Any:
        """(T,): the likeliest path. With a `beam`, as in `filter`, the pair (path, dropped)."""
        if are_several(X):
            return self._for_each(X, times, self.viterbi, inference.viterbi, beam=beam)
        rows, width = self._rows(X, times), arguments.beam_width(beam)
        dropped = None if beam is None else np.zeros(len(rows.series.values))
        steps = inference.viterbi(self.plain, rows.series, width, dropped)
        path: IntArray = rows.nearest(steps, self.initial.argmax())
        return path if dropped is None else PrunedPath(path, rows.summed(dropped))

    def forward_backward(self, X: Any, *, times: Any = None) -> ForwardBackward:
        """The textbook's variables, the posteriors and the expected transition counts."""
        rows, blank = self._rows(X, times), np.zeros(len(self.states))
        found = inference.forward_backward(self.plain, rows.series)
        with np.errstate(divide="ignore"):
            log_alpha = rows.nearest(found.log_alpha, np.log(self.initial))
        log_beta, gamma = (
            rows.nearest(found.log_beta, blank),
            rows.nearest(found.gamma, self.initial),
        )
        return dataclasses.replace(found, log_alpha=log_alpha, log_beta=log_beta, gamma=gamma)

    def sample(self, n: int, rng: Seed = None) -> tuple[IntArray, NDArray[Any]]:
        """A path of n states, and its (n, D) readings."""
        if self.front:
            raise ValueError(
                "a model with a window knows features of readings, and cannot draw any"
            )
        generator = np.random.default_rng(rng)
        path = inference.sample_states(self, arguments.whole("n", n), generator)
        return path, self.encoder.decode(self.emission.draw(path, generator))

    def sample_posterior(self, X: Any, n: int, rng: Seed = None, *, times: Any = None) -> IntArray:
        """(n, T): paths drawn given the readings."""
        count, generator = arguments.whole("n", n), np.random.default_rng(rng)
        rows = self._rows(X, times)
        paths = inference.sample_posterior(self.plain, rows.series, count, generator)
        if not self.front:
            return paths
        before = generator.choice(len(self.states), count, p=self.initial)
        return np.ascontiguousarray(rows.nearest(paths.T, before).T)

    def forecast(self, X: Any, steps: int, *, times: Any = None) -> Forecast:
        """The states and the readings' moments for each of the `steps` after X."""
        readings, steps = self._readings(X, times), arguments.whole("steps", steps)
        if not self.portraits:
            return inference.forecast(self, readings, steps)
        hops = ByReading(readings, self.front).series
        now = np.vstack([self.initial, inference.filtered(self.plain, hops)])[-1]
        ahead = inference.forecast(self.plain, hops, steps // self.hop + 1).probabilities
        elapsed = len(readings.values) if readings.steps is None else readings.steps.clip(1).sum()
        return forecast_by_reading(now, ahead, self.hop, int(elapsed), steps, self.portraits)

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
        values, times = self.encoder.many(X), times_of(X, times)
        size = len(values)
        seconds = np.full(size, np.nan) if times is None else all_epoch_seconds(times, size)
        return values, seconds, self.smooth(X, lag, times=times).argmax(axis=1)

    def stationary(self) -> Array:
        """(K,): each state's share of the time in the long run, starting from `initial`."""
        return long_run.stationary(self.initial, self.chain_edges.matrix())

    def expected_stay(self) -> Array:
        """(K,): the mean number of steps that a stay in each state lasts."""
        return long_run.expected_stay(self.chain_edges) * self.hop

    def replace(self, **changes: Any) -> HMM:
        """A model with some of the arguments changed."""
        return HMM(**self._arguments() | changes)

    def _arguments(self) -> dict[str, Any]:
        names = ("initial", "emission", "states", "channels", "interval", "every", "patience")
        fitted = (
            "units",
            "stays",
            "lengths",
            "anchored",
            "calibration",
            "report",
            "jobs",
            "portraits",
        )
        given = {name: getattr(self, name) for name in (*names, *fitted)}
        return given | {"transitions": self.edges, "window": self.front, "weight": self.weight}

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
            "window": self.front and vars(self.front),
            "portraits": self.portraits and vars(self.portraits),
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
                ("window", Window),
                ("portraits", Portraits),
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
