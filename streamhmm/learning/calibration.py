"""Calibrates the alarm, from healthy readings or from a model's own samples."""

from __future__ import annotations

import numpy as np

from streamhmm.kernels.alarms.tuning import REVIEW, SLOW, TUNING, least_limit
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.kernels.scores.part import MEAN, REACH, VARIANCE, WILD_DEVIATIONS
from streamhmm.model.calibration import Calibration
from streamhmm.model.hmm import HMM
from streamhmm.model.inference import Series
from streamhmm.model.program import Program

EXCURSION = 4  # readings: a shorter one is a glitch
FAULTY_SHARE = 0.0005  # of the readings: so many may be faults that nobody took out
GLITCH_SHARE = 0.05  # and so many may be single wild ones
NOISE_REACH = 4.0  # standard deviations
MEDIAN_STEP = 0.954  # between readings of Gaussian noise, in its standard deviations
SURPRISE_UNIT = 0.5  # nats: what a reading one standard deviation away adds
SHORTEST_RUN = 5.0  # the least that a longest run is taken to be
FEW_READINGS = 32  # of a state: too few to tell how it behaves
SAMPLE_LENGTH = 64
SAMPLE_COUNTS = (64, 256)


def calibrate(model: HMM, readings: Series, sampled: bool = False) -> Calibration:
    """What the alarm's signals do on readings that are taken to be healthy."""
    count, values = len(model.initial), readings.values
    states, surprise, summary = _follow(model, readings)
    units = np.fmin(summary[REACH] / WILD_DEVIATIONS, np.sqrt(summary[VARIANCE]))
    signals, runs = [], []
    with np.errstate(all="ignore"):
        for column, mean, unit in zip(values.T, summary[MEAN].T, units.T, strict=True):
            seen = np.isfinite(column)
            signals.append(_signal(column[seen], states[seen], mean, unit))
            runs.append(_longest_runs(column[seen], states[seen], count))
        seen = np.isfinite(values).all(axis=1) & np.isfinite(surprise)
        surprise, state = surprise[seen], states[seen]
        usual = _usual_surprise(surprise, state, count)
        excess = np.maximum(surprise - usual[state], 0.0)
        judged, nats = excess, 1.0
        # A broken correlation shows only as a little surprise, but so does a stay that runs over.
        if getattr(model.emission, "covariances", None) is not None and not model.stays:
            squares = (values[seen] - summary[MEAN][state]) ** 2 / summary[VARIANCE][state]
            judged, nats = np.maximum(excess - np.nansum(squares, axis=1), 0.0), SURPRISE_UNIT
        limit, allowance, _ = _signal(judged, state, np.zeros(count), np.full(count, nats))
        signals.append((limit, allowance, _ranges(excess, excess / limit[state])))
    limits, allowances, ranges = (np.array(each).T for each in zip(*signals, strict=True))
    allowances[:, -1], ranges[::2, -1] = 0.0, -1.0  # no surprise is too small
    return Calibration(usual, limits, allowances, np.array(runs).T, ranges, len(values), sampled)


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
    program.add_likeliest()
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
    values: Array, states: IntArray, means: Array, units: Array
) -> tuple[Array, Array, list[float]]:
    """One signal's limit and allowance in each state, and its ranges."""
    tuning, count = TUNING.get, len(means)
    sizes = np.bincount(states, minlength=count)

    def by_state(figures: Array) -> Array:
        return np.bincount(states, figures, count) / np.maximum(sizes, 1)

    deviations = np.nan_to_num((values - means[states]) / units[states])
    # A quantised channel's next step may be many of its family's deviations away.
    most = max(WILD_DEVIATIONS, np.quantile(np.append(abs(deviations), 0), 1 - GLITCH_SHARE))
    tamed = np.clip(deviations, -most, most)
    level = _average(tamed, tuning("window"), 0.0)
    usual = by_state(tuning("noise") * abs(tamed) + tuning("wander") * abs(level))
    reached = tuning("headroom") * _furthest_excursions(abs(deviations), states, count)
    # The share of the variance that averaging leaves: 1/19 for noise, 1 for a slow signal.
    slowness = np.minimum(by_state(level**2) / np.maximum(by_state(tamed**2), 0.5), 1.0)
    limits = np.maximum(np.maximum(usual, reached), least_limit())
    allowances = tuning("allowance") * np.minimum(slowness / SLOW, 1) ** 4
    limits += tuning("doubt") * slowness**4 * np.maximum(1 - sizes / tuning("settling"), 0) ** 2
    if not (len(values) and np.isfinite(means).any()):
        return limits * units, 0.0 * units, [np.nan] * 8
    return limits * units, allowances * units, _ranges(values, deviations / limits[states])


def _ranges(values: Array, deviations: Array) -> list[float]:
    """What notices start from. The deviations are in limits."""
    if not len(values):
        return [np.nan] * 8
    tuning = TUNING.get
    level = _average(np.clip(deviations, -tuning("clip"), tuning("clip")), tuning("window"), 0.0)
    average = _average(values, REVIEW, _median(values))
    # A deviation within the limit is no news, even on a channel that never moved.
    ranges = _range(values, values, 1) + _range(np.append(deviations, [-1.0, 1.0]), deviations, 1)
    ranges += _range(average, values, REVIEW)
    return ranges + _range(np.append(level, [-0.1, 0.1]), deviations, tuning("window"))


def _range(figure: Array, averaged: Array, window: float) -> list[float]:
    """What the figure has shown, and at least what the noise in `averaged` is bound to make it."""
    steps = abs(np.diff(averaged, append=averaged[0]))
    noise = _median(steps) / MEDIAN_STEP / (2 * window - 1) ** 0.5
    middle, reach = _median(figure), NOISE_REACH * noise
    return [min(figure.min(), middle - reach), max(figure.max(), middle + reach)]


def _median(values: Array) -> float:
    """Sorting is several times as fast as `np.median`."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def _average(values: Array, window: float, start: float) -> Array:
    """As the kernels keep it: average += (value - average) / window."""
    average, keep, back = (values - start) / window, 1 - 1 / window, 1
    while keep > 1e-9:  # each pass doubles the readings that are summed
        average[back:] += keep * average[:-back]
        keep, back = keep * keep, 2 * back
    return start + average


def _furthest_excursions(sizes: Array, states: IntArray, count: int) -> Array:
    """How far each state's readings went and stayed: a family leaves out a fridge's lamp."""
    lasting, furthest = sizes.copy(), np.zeros(count)
    lasting[: EXCURSION - 1] = 0.0
    for back in range(1, EXCURSION):
        np.minimum(lasting[back:], sizes[:-back], out=lasting[back:])
    for state in np.unique(states[lasting > 1.0]):
        furthest[state] = np.quantile(lasting[states == state], 1 - FAULTY_SHARE, method="higher")
    return furthest


def _longest_runs(values: Array, states: IntArray, count: int) -> Array:
    """For each state, the most of its readings that lie within one run of an unchanged value."""
    run = np.cumsum(np.diff(values, prepend=np.nan) != 0)
    pairs, lengths = np.unique(run * count + states, return_counts=True)
    longest, sizes = np.zeros(count, np.int64), np.bincount(states, minlength=count)
    np.maximum.at(longest, pairs % count, lengths)
    runs = np.where(2 * longest > sizes, np.inf, np.maximum(longest, SHORTEST_RUN))
    known = sizes >= FEW_READINGS
    return np.where(known, runs, runs[known].max() if known.any() else np.inf)
