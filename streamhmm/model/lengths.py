"""How long each state lasted in the readings that a model was fitted on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamhmm.kernels.alarms.rhythm import RHYTHM_ROWS
from streamhmm.kernels.runtime.layout import Array


@dataclass(frozen=True, eq=False)
class Lengths:
    """Of the stays that were seen from start to end: (K,) each, in steps, and NaN for too few."""

    counts: Array
    means: Array
    deviations: Array
    shortest: Array
    longest: Array
    rhythms: Array  # (RHYTHM_ROWS, K) for the alarms of timing, as kernels/alarms/rhythm.py has it

    def __post_init__(self) -> None:
        for name, given in vars(self).items():
            shape = (RHYTHM_ROWS,) * (name == "rhythms") + (len(self.counts),)
            if not isinstance(given, np.ndarray) or given.shape != shape:
                raise ValueError(f"the lengths' {name} do not have the shape {shape}")
            given.flags.writeable = False


def add_no_stays(content: dict[str, Any]) -> None:
    """Version 1 of the model file had geometric stays, and kept no lengths."""
    content["stays"] = content["lengths"] = None
