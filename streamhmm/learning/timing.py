"""The stage of the alarms of timing, and the rhythms that it finds in a fit's readings."""

from __future__ import annotations

import math

import numpy as np

from streamhmm.kernels.alarms import rhythm as rows
from streamhmm.kernels.alarms.cycling import LEAST_RETURNS
from streamhmm.kernels.alarms.findings import VERDICT_SIZE
from streamhmm.kernels.alarms.timing import time_stays
from streamhmm.kernels.runtime.layout import Array, buffer, padded, within
from streamhmm.model.hmm import HMM
from streamhmm.model.inference import Series
from streamhmm.model.program import Program

DAY = 86_400.0
# A day must have been seen before a rhythm is trusted, or at a quick clock so many steps.
MOST_AWAITED = 8192.0
ROOM = 2.0  # longest stays, beyond the longest, at a sensitivity of 1
GROWTH = 1.2  # the most that learning adds to a longest stay that was regular when it was fitted
TYPED_STAYS, TYPED_DEVIATIONS = 1000.0, 3.0  # what a typed law is worth, and its longest stay


def add_timing(
    program: Program, model: HMM, sensitivity: float, learns: bool
) -> rows.Timing | None:
    """None where nothing is regular, or can come to be."""
    if program.states == 1 or not (learns or model.lengths or model.stays):
        return None
    fitted = buffer(rows.RHYTHM_ROWS, program.width)
    fitted[:, : program.states] = model.lengths.rhythms if model.lengths else _typed_rhythms(model)
    time, typical, scatter, longest = (
        fitted[: rows.MOST_QUICK].reshape(2, rows.SIDE_ROWS, -1).swapaxes(0, 1)
    )
    held = (time >= rows.ENOUGH_STAYS * typical) & (typical > 0) & (scatter <= rows.MOST_SCATTER)
    if not (learns or held.any()):
        return None
    stage, day = (
        _stage(program, fitted, learns),
        DAY / model.interval if model.interval else math.inf,
    )
    stage.set(
        judges=True,
        ceilings=np.where(held, GROWTH * longest, math.inf),
        multiple=1 + ROOM / sensitivity,
        slowest=day / 4,
        least_time=min(day, MOST_AWAITED) if model.interval or not model.lengths else 0.0,
    )
    return stage


def excuse_timing(program: Program, row: Array, stage: rows.Timing) -> None:
    """The stays that are too long now, and the states that cycle, are held to no length."""
    fields, states = within(program.memory.views(row), "timing/"), np.arange(program.states)
    watch, rhythm = fields["watch"], fields.get("rhythm", stage.get("fitted"))
    side = (watch[rows.SIDE] > 0).astype(np.int64)
    longest = rhythm[side * rows.SIDE_ROWS + rows.LONGEST, states]
    bits = (watch[rows.AGE] > stage.get("multiple") * longest) << side
    cycling = watch[rows.QUICK] >= LEAST_RETURNS
    # While it cycles, its visits are too brief to end a stay.
    bits |= cycling * (2 * rows.CYCLING_BIT - 1)
    watch[rows.EXCUSED] = watch[rows.EXCUSED].astype(np.int64) | bits


def reset_timing(program: Program, row: Array, stage: rows.Timing) -> None:
    program.memory.view(row, "timing/watch")[rows.EXCUSED] = 0.0
    program.memory.view(row, "timing/rhythm")[:] = stage.get("fitted")[:, : program.states]


def rhythms_of(model: HMM, readings: Series) -> Array:
    """(RHYTHM_ROWS, K): what a stream would have learned from these readings."""
    program = Program(model, gaps=readings.has_gaps)
    program.add_forward(keep=False)
    program.add_likeliest()
    stage = _stage(program, buffer(rows.RHYTHM_ROWS, program.width), learns=True)
    stage.set(ceilings=np.full((2, program.width), math.inf), multiple=1e300)
    program.finish()
    assert readings.steps is not None
    closed = np.vstack([readings.values, np.full(program.channels, np.nan)])
    sensor = program.run(closed, np.append(readings.steps, 0.0))
    return program.memory.view(sensor, "timing/rhythm").copy()


def _stage(program: Program, fitted: Array, learns: bool) -> rows.Timing:
    reserve, states = program.memory.reserve, program.states
    stage = rows.Timing(
        run=time_stays.at_width(program.width),
        width=padded(states),
        fitted=fitted,
        learns=learns,
        rhythm=program.memory.add("timing/rhythm", fitted[:, :states]) if learns else 0,
        watch=reserve("timing/watch", rows.WATCH_ROWS, states),
        last=reserve("timing/last", 2),
        verdicts=buffer(program.capacity, VERDICT_SIZE),
        numbers=np.arange(program.width, dtype=np.float64),
        urgency=buffer(program.width),
    )
    program.stages.append(stage)
    return stage


def _typed_rhythms(model: HMM) -> Array:
    """From the law of its stays. The time out of a state is known only if all others have one."""
    table = np.zeros((rows.RHYTHM_ROWS, len(model.states)))
    if model.stays is None:
        return table
    means, shares = model.expected_stay(), model.stationary()
    spread = model.stays.with_means(means).deviations / means
    with np.errstate(divide="ignore", invalid="ignore"):
        sides = [(means / shares - means, np.full(len(means), spread.max())), (means, spread)]
    certain = np.diff(model.edges.row_starts) - (model.transitions.diagonal() > 0) == 1
    for side, (mean, ratio) in enumerate(sides):
        known = np.isfinite(mean * ratio) & (side == rows.IN or certain.all())
        time = TYPED_STAYS * np.nanmax(np.where(np.isfinite(means), means, 0)) * shares
        figures = [
            time if side else time.sum() - time,
            mean,
            ratio**2,
            mean * (1 + TYPED_DEVIATIONS * ratio),
        ]
        table[side * rows.SIDE_ROWS :][: rows.SIDE_ROWS, known] = np.array(figures)[:, known]
    return table
