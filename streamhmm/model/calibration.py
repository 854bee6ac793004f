"""What the alarm knows of a healthy sensor."""

from dataclasses import dataclass

import numpy as np

from streamhmm.kernels.runtime.layout import Array


@dataclass(frozen=True, eq=False)
class Calibration:
    """The alarm watches D + 1 signals: the channels, then the surprise above what is usual.

    Limits are in each signal's own units. The fields are the model file's.
    """

    usual_surprise: Array  # (K,) NaN for a state that was never seen
    limits: Array  # (K, D + 1) on the distance from the state's mean; NaN for a channel with none
    allowances: Array  # (K, D + 1) added while a slow channel's range is little known
    longest_runs: Array  # (K, D) of an unchanged value; infinite where that is all there was
    ranges: Array | None  # (8, D + 1) as kernels/alarms/novelty.py lists them; None if not known
    readings: int  # how many it rests on
    sampled: bool  # from the model's own samples, not from a sensor

    def __post_init__(self) -> None:
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    def fits(self, states: int, channels: int) -> bool:
        signals = (states, channels + 1)
        ranges = () if self.ranges is None else (8, channels + 1)
        shapes = [(states,), signals, signals, (states, channels), ranges, (), ()]
        return [np.shape(field) for field in vars(self).values()] == shapes
