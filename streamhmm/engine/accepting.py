"""What a user can do to one sensor's alarm."""

from __future__ import annotations

import numpy as np

from streamhmm.engine.alarms import families
from streamhmm.engine.settings import LiveProgram
from streamhmm.kernels.alarms.findings import CYCLING, DRIFT, LONG_STAY
from streamhmm.kernels.alarms.stage import ACCEPTED, DOUBTFUL, STANDING
from streamhmm.kernels.alarms.tuning import TUNING, least_limit
from streamhmm.kernels.runtime.layout import Array, within
from streamhmm.kernels.scores.part import MEAN
from streamhmm.learning.timing import excuse_timing, reset_timing

LEARNED = ("centres", "limits", "origins", "drifted", "patience", "accepted", "ranges", "average")


def reset_alarm(program: LiveProgram, row: Array) -> None:
    """Forget what was learned and accepted. An alarm that is on goes on."""
    for name in LEARNED:
        field = f"alarm/{name}"
        program.memory.view(row, field)[:] = program.memory.view(program.template, field)
    if program.timing:
        reset_timing(program, row, program.timing)


def accept(program: LiveProgram, row: Array) -> None:
    """End the alarm, and take the offsets that its signals have had during it as normal too."""
    fields, release = within(program.memory.views(row), "alarm/"), TUNING.get("release")
    kinds, (means, variances, counts) = fields["kinds"], fields["condition"]
    if not kinds.any():
        return
    if program.model.front:
        program.memory.view(row, "front/flags")[:] = 0.0
    if program.timing and kinds[-1] in (LONG_STAY, CYCLING):
        excuse_timing(program, row, program.timing)
        kinds[-1] = 0.0
    off = (counts > 0) & ((kinds > DRIFT) | (fields["distance"] > release))
    fields["accepted"][:, off] = means[off], least_limit() * np.sqrt(variances[off])
    fields["patience"][:] = np.maximum(fields["patience"], fields["repeats"])
    fields["status"][[STANDING, DOUBTFUL, ACCEPTED]] = 0, 0, np.isfinite(fields["accepted"]).any()
    if program.settings.learn:
        drifted = fields["drifted"] > release
        fields["origins"][:, drifted] = fields["centres"][:, drifted]
        fields["drifted"][:] = 0.0
        if off[:-1].any():
            visited = fields["visits"] >= min(TUNING.get("window"), fields["visits"].max())
            levels = np.where(np.outer(visited, off), fields["centres"] + means, np.nan)
            _move_means(program, row, levels[:, :-1])
    for name in ("level", "distance", "kinds", "condition"):
        fields[name][:] = 0.0


def _move_means(program: LiveProgram, row: Array, levels: Array) -> None:
    """Anchor and all, to the (K, D) levels but for NaN: else they are too far to be learned."""
    parameters = row[program.memory.size :]
    shifts = np.nan_to_num(levels - program.summary(parameters)[MEAN])
    fields = program.parameters.views(parameters)
    for _, prefix, span in families(program.model.emission):
        for name in within(fields, prefix):
            if name.rpartition("/")[2] == "means":
                stem = prefix + name.removesuffix("means")
                means = fields[stem + "means"]  # a mixture has one for each component
                shift = np.tile(shifts[:, span].T, means.shape[1] // program.states)
                moved = means + shift
                for kind in ("means", "recent_means", "anchor_means"):
                    np.copyto(fields[stem + kind], moved, where=shift != 0)
    program.prepare(parameters)
    program.memory.view(row, "learning/values")[:] = np.nan  # it is of the old normal
