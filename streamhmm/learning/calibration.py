"""Calibrates the alarm, from healthy readings or from a model's own samples."""

from __future__ import annotations

import numpy as np

from streamhmm.kernels.alarms.alarm import WANDER_MULTIPLE, WINDOW
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.kernels.scores.part import MEAN, REACH, VARIANCE, WILD_DEVIATIONS
from streamhmm.model.calibration import Calibration
from streamhmm.model.hmm import HMM
from streamhmm.model.inference import Series
from streamhmm.model.program import Program

LEAST_LIMIT = 1.75  # deviations: a smaller shift is not worth an alarm, however sure
LEAST_SURPRISE_LIMIT = 1.0  # nats
HEADROOM = 1.25  # of a limit over what the healthy readings reached
EXCURSION = 5  # readings: a shorter one cannot raise an alarm
USUAL_EXCURSION = 3.0  # deviations
FAULTY_SHARE = 0.002  # of the readings: so many may be faults that nobody took out
GLITCH_SHARE = 0.05  # and so many may be single wild ones
WILD = 100.0  # deviations: no reading counts for more
SHORTEST_RUN = 5.0  # the least that a longest run is taken to be
FEW_READINGS = 32  # of a state: too few to tell how long its values last
SAMPLE_LENGTH = 64
SAMPLE_COUNTS = (64, 256)

_WEIGHTS = (1 - 1 / WINDOW) ** np.arange(4 * WINDOW) / WINDOW


def calibrate(model: HMM, readings: Series, sampled: bool = False) -> Calibration:
    """What the alarm's signals do on readings that are taken to be healthy."""
    count, values = len(model.initial), readings.values
    states, surprise, summary = _follow(model, readings)
    units = np.fmin(summary[REACH] / WILD_DEVIATIONS, np.sqrt(summary[VARIANCE]))
    signals, runs = [], []
    with np.errstate(all="ignore"):
        for column, mean, unit in zip(values.T, summary[MEAN].T, units.T, strict=True):
            seen = np.isfinite(column)
            value, state = column[seen], states[seen]
            least = LEAST_LIMIT if np.isfinite(mean).any() else 0.0
            signals.append(_signal((value - mean[state]) / unit[state], state, count, least))
            runs.append(_longest_runs(value, state, count))
        seen = np.isfinite(values).all(axis=1) & np.isfinite(surprise)
        surprise, state = surprise[seen], states[seen]
        usual = _usual_surprise(surprise, state, count)
        excess = np.maximum(surprise - usual[state], 0.0)
        signals.append(_signal(excess, state, count, LEAST_SURPRISE_LIMIT))
    stretches, limits, wander, allowances, sizes = map(np.array, zip(*signals, strict=True))
    return Calibration(
        usual, units, stretches.T, limits, wander, allowances, sizes, np.array(runs).T, sampled
    )


def calibrate_from_samples(model: HMM) -> Calibration:
    """From short sequences that start in every state, so that rare states are seen too."""
    edges, rng, count = model.chain_edges, np.random.default_rng(0), len(model.initial)
    sequences = int(np.clip(count, *SAMPLE_COUNTS))
    paths = np.empty((SAMPLE_LENGTH, sequences), np.int64)
    paths[0] = np.arange(sequences) * count // sequences
    cumulative = np.cumsum(edges.probabilities)  # state i's edges span i to i + 1
    for t, uniforms in enumerate(rng.random((SAMPLE_LENGTH - 1, sequences))):
        state = paths[t]
        edge = cumulative.searchsorted(state + uniforms)
        edge = np.minimum(
            np.maximum(edge, edges.row_starts[state]), edges.row_starts[state + 1] - 1
        )
        paths[t + 1] = edges.targets[edge]
    values = np.ascontiguousarray(model.emission.draw(paths.T.ravel(), rng), np.float64)
    steps = np.where(np.arange(len(values)) % SAMPLE_LENGTH, 1.0, 0.0)
    anywhere = model.replace(initial=np.full(count, 1 / count))
    return calibrate(anywhere, Series(values, steps), sampled=True)


def _follow(model: HMM, readings: Series) -> tuple[IntArray, Array, Array]:
    """Each reading's likeliest state and surprise, as a stream sees them; the model's summary."""
    program, size = Program(model, gaps=readings.has_gaps), len(readings.values)
    program.add_forward(keep=False)
    program.finish()
    states, surprise = np.empty(size, np.int64), np.empty(size)
    unwanted = {"index": np.empty(size, np.int64), "alarm": np.empty(size, bool)}
    program.run(*readings, state=states, surprise=surprise, **unwanted)
    return states, surprise, program.summary(program.fitted)


def _usual_surprise(surprise: Array, states: IntArray, count: int) -> Array:
    """Each state's median, which wild readings do not move."""
    sizes = np.bincount(states, minlength=count)
    ordered = np.append(surprise[np.lexsort((surprise, states))], np.nan)
    return np.where(sizes > 0, ordered[np.cumsum(sizes) - (sizes + 1) // 2], np.nan)


def _signal(
    deviations: Array, states: IntArray, count: int, least_limit: float
) -> tuple[Array, float, float, float, float]:
    """One signal's stretches, limit, wander, allowance and number of readings."""
    size, deviations = float(max(len(states), 1)), np.nan_to_num(deviations)
    stretches = _stretches(abs(deviations), states, count)
    deviations = np.clip(deviations / stretches[states], -WANDER_MULTIPLE, WANDER_MULTIPLE)
    square = float(deviations @ deviations) / size
    if square == 0:
        return stretches, least_limit, 0.0, 0.0, size
    level = np.convolve(deviations, _WEIGHTS)[: len(states)]
    distance = np.convolve(abs(deviations), _WEIGHTS)[: len(states)]
    # The share of the variance that averaging leaves: 1/19 for noise, 1 for a slow signal.
    slowness = float(level @ level) / size / square
    # A slow channel may have shown only part of the range that the model gives it.
    wander = slowness * max(square, 1.0 if least_limit == LEAST_LIMIT else 0.0)
    usual_range = WANDER_MULTIPLE * wander**0.5
    reached = _highest(distance, FAULTY_SHARE)
    limit = max(least_limit, usual_range, HEADROOM * reached)
    return stretches, limit, wander, usual_range * slowness**2, size


def _highest(values: Array, ignored_share: float) -> float:
    rank = len(values) - 1 - int(ignored_share * len(values))
    return float(np.partition(values, rank)[rank]) if len(values) else 0.0


def _stretches(sizes: Array, states: IntArray, count: int) -> Array:
    """What brings each state's deviations, and its lasting excursions, to their usual size.

    A family fits the bulk of the readings, and may leave out a quantised channel's next step or
    a fridge's lamp.
    """
    tamed = np.minimum(sizes, min(_highest(sizes, GLITCH_SHARE), WILD))
    squares = np.bincount(states, tamed**2, count) / np.bincount(states, minlength=count)
    lasting, stretches = sizes.copy(), np.fmax(np.sqrt(squares), 1.0)
    lasting[: EXCURSION - 1] = 0.0
    for back in range(1, EXCURSION):
        np.minimum(lasting[back:], sizes[:-back], out=lasting[back:])
    for state in np.flatnonzero(np.bincount(states[lasting > USUAL_EXCURSION])):
        furthest = _highest(lasting[states == state], FAULTY_SHARE)
        stretches[state] = max(stretches[state], furthest / USUAL_EXCURSION)
    return stretches


def _longest_runs(values: Array, states: IntArray, count: int) -> Array:
    """For each state, the most of its readings that lie within one run of an unchanged value."""
    run = np.cumsum(np.diff(values, prepend=np.nan) != 0)
    pairs, lengths = np.unique(run * count + states, return_counts=True)
    longest, sizes = np.zeros(count, np.int64), np.bincount(states, minlength=count)
    np.maximum.at(longest, pairs % count, lengths)
    runs = np.where(2 * longest > sizes, np.inf, np.maximum(longest, SHORTEST_RUN))
    known = sizes >= FEW_READINGS
    return np.where(known, runs, runs[known].max() if known.any() else np.inf)
