"""Brings a calibration from version 1 of the model file, whose limits were in deviations, to 2."""

from typing import Any

import numpy as np

from streamhmm.kernels.alarms.tuning import SLOW, TUNING, least_limit

WANDER_MULTIPLE = 5.0  # version 1's allowance was this * slowness^2 * sqrt(wander)


def limits_in_own_units(body: dict[str, Any]) -> None:
    if (old := body["calibration"]) is None:
        return
    units = np.column_stack([old["units"], np.ones(len(old["units"]))]) * old["stretches"]
    limits = old["limits"].copy()
    limits[-1] += least_limit()  # version 1 widened the surprise's by as much as it ran
    squared_slowness = old["allowances"] / np.maximum(WANDER_MULTIPLE * old["wander"] ** 0.5, 1e-9)
    squared_slowness[-1] = 0.0
    body["calibration"] = {
        "usual_surprise": old["usual_surprise"],
        "limits": limits * units,
        "allowances": TUNING.get("allowance")
        * np.minimum(squared_slowness / SLOW**2, 1) ** 2
        * units,
        "longest_runs": old["longest_runs"],
        "ranges": None,
        "readings": int(old["readings"].max()),
        "sampled": old["sampled"],
    }
