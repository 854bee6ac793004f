"""What the alarm knows of a healthy sensor."""

from dataclasses import dataclass

import numpy as np

from streamhmm.kernels.runtime.layout import Array


@dataclass(frozen=True, eq=False)
class Calibration:
    """The alarm watches D + 1 signals: the channels, then the surprise above what is usual.

    Limits are in deviations, which kernels/alarm.py defines. The fields are the model file's.
    """

    usual_surprise: Array  # (K,) NaN for a state that was never seen
    units: Array  # (K, D) the size of one deviation
    stretches: Array  # (K, D + 1) from 1: widens a deviation where the model's tails are too thin
    limits: Array  # (D + 1,) on the level; 0 for a channel that has no mean
    wander: Array  # (D + 1,) the level's mean square
    allowances: Array  # (D + 1,) added to the limit while a slow signal's range is little known
    readings: Array  # (D + 1,) how many it rests on
    longest_runs: Array  # (K, D) of an unchanged value; infinite where that is all there was
    sampled: bool  # from the model's own samples, not from a sensor

    def __post_init__(self) -> None:
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    def fits(self, states: int, channels: int) -> bool:
        cells, signals = (states, channels), (channels + 1,)
        shapes = [(states,), cells, (states, *signals), *[signals] * 4, cells, ()]
        return [np.shape(field) for field in vars(self).values()] == shapes
