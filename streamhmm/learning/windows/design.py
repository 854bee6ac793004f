"""A front end for given readings: random tests, and the directions in which their rates move."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from streamhmm.features import Window
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.learning.batch.training import Training
from streamhmm.learning.windows.signs import drifts

OVERLAP = 8  # hops in a window
TESTS, TERMS, SHAPES = 128, 3, 12  # for each channel


class View(NamedTuple):
    """Some readings as one front end sees them."""

    front: Window
    features: Array  # (T, C, 2 + SHAPES) of each whole window: level, log spread and shapes
    centres: IntArray  # the reading in the middle of each
    drifting: list[bool]  # the channels whose level says nothing of the state

    @property
    def points(self) -> Array:
        """The shapes alone, which are in units of their noise."""
        return self.features[..., 2:].copy().reshape(len(self.features), -1)


def filled(values: Array) -> Array:
    """A missing value repeats the last."""
    present = np.isfinite(values)
    rows = np.where(present, np.arange(len(values))[:, None], present.argmax(axis=0))
    return np.take_along_axis(values, np.maximum.accumulate(rows), axis=0)


def view_of(training: Training, hop: int, seed: int) -> View:
    values = filled(training.values)
    drifting = [drifts(column - column[0], OVERLAP * hop) for column in values.T]
    parts, columns = [], []
    for at, is_drifting in enumerate(drifting):
        front = _tests(values[:, [at]], hop, is_drifting, np.random.default_rng(seed))
        features, _, ends, _ = front.features(training.values[:, [at]], training.steps)
        projection = _directions(features[:, 2:])
        parts.append(_changed(front, projection=projection[None]))
        columns.append(np.hstack([features[:, :2], features[:, 2:] @ projection]))
    own = ("centres", "scales", "limits", "rows", "weights", "thresholds", "projection")
    front = _changed(front, **{n: np.concatenate([getattr(p, n) for p in parts]) for n in own})
    joined = np.stack(columns, axis=1)
    whole = np.isfinite(joined).all(axis=(1, 2)) & (ends >= OVERLAP * hop - 1)
    return View(front, joined[whole], ends[whole] - OVERLAP * hop // 2, drifting)


def _changed(front: Window, **changes: Any) -> Window:
    return Window(**vars(front) | changes)


def _tests(values: Array, hop: int, drifting: bool, rng: np.random.Generator) -> Window:
    """For one channel, with each test's rate as a feature. Its resonators are an octave apart."""
    centre, scale = values.mean(axis=0), values.std(axis=0)
    scale[np.ptp(values) == 0] = abs(centre) / 1000 + (centre == 0)
    low, high = (np.array([values.min(), values.max()]) - centre) / scale
    periods = 3 * 2.0 ** np.arange(max(3, 1 + int(np.log2(OVERLAP * hop / 6))))
    poles = np.exp((1j - 0.5) * 2 * np.pi / periods)
    rows = rng.integers(int(drifting), 1 + 2 * len(poles), (1, TESTS, TERMS))
    front = Window(
        hop=hop,
        centres=centre,
        scales=scale,
        limits=np.array([[2 * low - high - 1, 2 * high - low + 1]]),
        poles=np.column_stack([poles.real, poles.imag]),
        rows=rows,
        weights=rng.normal(size=rows.shape),
        thresholds=np.zeros((1, TESTS)),
        projection=np.eye(TESTS)[None],
        weight=1 / OVERLAP,
    )
    bank = front.bank(values)[0]
    weights = front.weights[0] / (bank.std(axis=1) + 1e-6)[rows[0]]
    sample = bank[:, rng.integers(len(values), size=2048)] if len(values) > 2048 else bank
    sums = np.sort((weights[..., None] * sample[rows[0]]).sum(axis=1))
    shares = (np.arange(TESTS) + 0.5) / TESTS  # each test says no for such a share of the time
    thresholds = sums[np.arange(TESTS), (shares * sums.shape[1]).astype(np.int64)] + 1e-4
    return _changed(front, weights=weights[None], thresholds=thresholds[None])


def _directions(rates: Array) -> Array:
    """The main axes of the rates, in units of their noise: what changes from window to window."""
    changes = (rates[OVERLAP:] - rates[:-OVERLAP]) / np.sqrt(2)
    whole = np.flatnonzero(np.isfinite(changes[:, 0]))
    if not len(whole):
        return np.zeros((TESTS, SHAPES))
    whole = whole[:: len(whole) // 8192 + 1]
    changes, centred = changes[whole], rates[whole] - rates[whole].mean(axis=0)
    noise = np.sqrt((changes**2).mean(axis=0) + 0.01 * centred.var(axis=0) + 1e-8)
    axes = np.linalg.eigh((scaled := centred / noise).T @ scaled)[1][:, -SHAPES:] / noise[:, None]
    variances, turned = np.linalg.eigh((along := changes @ axes).T @ along / len(along))
    return np.asarray(axes @ turned / np.sqrt(variances + 0.2 * variances.mean() + 1e-3))
