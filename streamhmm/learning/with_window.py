"""The last step of a fit whose states were found in a window's features."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamhmm.features import Portraits, Window
from streamhmm.learning.calibration import calibrate
from streamhmm.model import inference
from streamhmm.model.hmm import HMM
from streamhmm.model.inference import Series


def with_window(
    plain: HMM,
    window: Window,
    readings: Series,
    channels: Sequence[str] | None = None,
    interval: float | None = None,
) -> HMM:
    """A model of raw `readings` that are `interval` seconds apart, from one of their features."""
    model = plain.replace(window=window, channels=channels, interval=interval, portraits=None)
    hops, size = window.features(*readings), len(readings.values)
    features = Series(hops.values, hops.steps)
    path = np.append(inference.viterbi(model.plain, features), -1)[hops.nearest(size)]
    return model.replace(
        calibration=calibrate(model.plain, features),
        portraits=Portraits.of(*readings, path, len(model.states), window.size),
    )
