"""How long each state lasted in the readings that a model was fitted on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamhmm.kernels.runtime.layout import Array


@dataclass(frozen=True, eq=False)
class Lengths:
    """Each field is (K,), in steps, and NaN where no stay was seen from its start to its end."""

    counts: Array  # of such stays
    means: Array
    deviations: Array
    shortest: Array
    longest: Array

    def __post_init__(self) -> None:
        for name, given in vars(self).items():
            if not isinstance(given, np.ndarray) or given.shape != self.counts.shape[:1]:
                raise ValueError(f"the lengths' {name} are not a number for each state")
            given.flags.writeable = False


def add_no_stays(content: dict[str, Any]) -> None:
    """Version 1 of the model file had geometric stays, and kept no lengths."""
    content["stays"] = content["lengths"] = None
