"""Brings the alarms of sensors stored in version 1, which kept them in deviations, to version 2."""

from __future__ import annotations

import numpy as np

from streamhmm.engine.alarms import calibration_of, is_short
from streamhmm.engine.settings import LiveProgram
from streamhmm.kernels.alarms.findings import LEVEL, PATTERN, STUCK
from streamhmm.kernels.alarms.stage import ACCEPTED, DOUBTFUL, STANDING
from streamhmm.kernels.alarms.tuning import TUNING, least_limit
from streamhmm.kernels.runtime.layout import Array, Fields, within
from streamhmm.kernels.scores.part import MEAN, VARIANCE
from streamhmm.model.calibration_upgrade import WANDER_MULTIPLE


def alarms_in_limits(groups: dict[str, Fields], program: LiveProgram) -> None:
    """An alarm that was on stays on, and what was accepted or learned stays normal."""
    memory = groups["memory"]
    old, sensors = within(memory, "alarm/"), len(memory["count"])
    started = within(program.memory.views(program.template), "alarm/")
    new = {name: np.repeat(start[None], sensors, axis=0) for name, start in started.items()}
    for name in ("last", "repeats", "patience", "hold", "wait"):
        new[name] = old[name]
    limits = np.where(old["limit"] > 0, old["limit"], 1.0)  # 0 for a channel with no mean
    new["level"], new["distance"] = old["level"] / limits, old["distance"] / limits

    means, deviations = _moments(groups, program)
    if program.settings.learn:
        own = np.isfinite(means) & (means != _moments({"memory": memory}, program)[0])
        new["centres"] = np.where(own, means, new["centres"])
        wander = WANDER_MULTIPLE * np.sqrt(old["wander"])[:, None] * deviations
        new["limits"] = np.where(wander > new["limits"], wander, new["limits"])
        # An accepted step and a warm-up moved the means too, and are not wear.
        meant = np.isfinite(old["accepted"][:, :1]) | is_short(calibration_of(program))
        new["origins"] = np.where(meant, new["centres"], new["origins"])

    def residuals(values: Array) -> Array:
        """From the nearest state: version 1 kept the values themselves."""
        each = values[:, None] - means
        nearest = np.nan_to_num(abs(each), nan=np.inf).argmin(axis=1)
        return np.take_along_axis(each, nearest[:, None], axis=1)[:, 0]

    counts, values, variances = old["condition"].swapaxes(0, 1)
    on = old["hold"] > 0
    new["condition"] = np.stack([np.nan_to_num(residuals(values)), variances, counts], 1)
    new["condition"] *= on[:, None]
    values, spreads = old["accepted"].swapaxes(0, 1)
    new["accepted"] = np.stack([residuals(values), least_limit() * spreads], 1)
    new["experience"] = old["in_range"]
    if calibration_of(program).sampled:  # the changes in the state that zero belongs to
        state = np.nan_to_num(abs(means), nan=np.inf).argmin(axis=1)
        new["experience"] = np.take_along_axis(old["changes"], state[:, None], axis=1)[:, 0]

    kinds = np.where(old["repeats"] > TUNING.get("stuck") * old["patience"], STUCK, LEVEL) * on
    kinds[:, -1] = PATTERN * (on[:, -1] & ~on[:, :-1].any(axis=1))
    new["kinds"], status = kinds.astype(float), new["status"]
    status[:, STANDING], status[:, DOUBTFUL] = kinds.max(axis=1), on.any(axis=1)
    status[:, ACCEPTED] = np.isfinite(new["accepted"]).any(axis=(1, 2))
    memory.update({f"alarm/{name}": field for name, field in new.items()})


def _moments(groups: dict[str, Fields], program: LiveProgram) -> tuple[Array, Array]:
    """Each sensor's means and standard deviations, (sensors, K, D + 1); the surprise's are 0, 1."""
    learned = within(groups.get("parameters", {}), "emission/")
    sensors = len(groups["memory"]["count"])
    rows = np.tile(program.fitted, (sensors if learned else 1, 1))
    for name, view in within(program.parameters.views(rows), "emission/").items():
        view[...] = learned.get(name, view)
    for row in rows:
        program.prepare(row)
    summary = program.parameters.view(rows, "emission/summary").swapaxes(2, 3)
    moments = np.zeros((2, sensors, program.states, program.channels + 1))
    moments[1] = 1.0
    moments[..., :-1] = np.stack([summary[:, MEAN], np.sqrt(summary[:, VARIANCE])])
    return moments[0], moments[1]
