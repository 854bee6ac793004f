"""A motor's vibration at 1 kHz, and models of it whose windows are drawn by hand."""

import functools

import numpy as np

from streamhmm import HMM, Gaussian
from streamhmm.features import Window
from streamhmm.learning.with_window import with_window
from streamhmm.model.inference import Series


def vibration(*tones, each=2000, seed=0):
    """Equally loud, under noise of half their amplitude."""
    phase = 2 * np.pi * np.cumsum(np.repeat(tones, each)) / 1000
    return (np.sin(phase) + np.random.default_rng(seed).normal(0, 0.5, len(phase)))[:, None]


def drawn_window(hop, channels=1, tests=30, shapes=5):
    rng = np.random.default_rng(1)
    poles = np.exp((1j - 0.15) * 2 * np.pi * np.array([0.02, 0.035, 0.06, 0.1, 0.18, 0.3]))
    return Window(
        hop,
        centres=rng.normal(0, 0.1, channels),
        scales=rng.uniform(0.8, 1.2, channels),
        limits=[[-2.5, 2.5]] * channels,
        poles=np.column_stack([poles.real, poles.imag]),
        rows=rng.integers(0, 13, (channels, tests, 3)),
        weights=rng.normal(size=(channels, tests, 3)),
        thresholds=rng.normal(0, 2, (channels, tests)),
        projection=rng.normal(size=(channels, tests, shapes)),
    )


@functools.cache
def motor(*tones, hop=16, tests=64, shapes=6):
    window = drawn_window(hop, tests=tests, shapes=shapes)
    each = [window.features(vibration(tone, each=500 * hop)).values[8:] for tone in tones]
    emission = Gaussian([rows.mean(0) for rows in each], [rows.var(0) for rows in each])
    count = len(tones)
    names = [f"{tone} Hz" for tone in tones]
    plain = HMM([1 / count] * count, 0.99 * np.eye(count) + 0.01 / count, emission, states=names)
    readings = Series(vibration(*tones * 4, each=200 * hop))
    return with_window(plain.replace(anchored=True), window, readings, ["shake"], 0.001)
