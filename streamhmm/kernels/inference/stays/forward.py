"""The filter with stays: the plain one, but that its prediction goes through the phases."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import copy, exp, multiply_rows, row_sum, scale
from streamhmm.kernels.block import Block
from streamhmm.kernels.inference.beam import BeamForward, prune_belief
from streamhmm.kernels.inference.forward import absorb_reading, finish_surprise, relative_scores
from streamhmm.kernels.inference.stays.phases import Phases, divide, predict, set_rates
from streamhmm.kernels.inference.wide import to_logs, widen_logs
from streamhmm.kernels.runtime.language import LANES, Floats, kernel, load, routine_by_width, store


class PhasedForward(BeamForward):
    phases: Phases
    present: int  # the latest phases, in the sensor's row
    row: Floats  # (2, width) scratch
    trail: Floats  # (n + 1, size) for the window, the phases before each reading; or null
    ratios: Floats  # (n, width) with `trail`: a(t) / p(t)
    period: int  # the phases before each reading whose index is a multiple are noted; 0 for none
    marks: Floats  # where they all go; if null, the latest goes to
    mark: int  # this place in the sensor's row


@routine_by_width
def forward(stage: PhasedForward, block: Block) -> None:
    chain, phases, width, row = stage.chain, stage.phases, block.width, stage.row
    transitions, belief = block.parameters + chain.transitions, block.sensor + stage.belief
    now, stride = block.sensor + stage.present, phases.size if stage.trail else 0
    set_rates(phases, transitions)
    if stage.trail:
        copy(stage.trail, now, stride)
        now = stage.trail
    if chain.wide:
        to_logs(row, belief, width)
    else:
        copy(row, belief, width)
        relative_scores(chain, block)
        for j in range(0, block.size * width, LANES):
            store(block.filtered + j, exp(load(block.filtered + j)))
    due = -block.first % stage.period if stage.period else -1
    for t in range(block.size):
        if t == due:
            number, due = (block.first + t) // stage.period, due + stage.period
            mark = stage.marks + number * phases.size if stage.marks else block.sensor + stage.mark
            copy(mark, now, phases.size)
        predict(phases, transitions, row, now + stride, now, block.steps[t])
        now += stride
        copy(row + width, row, width)
        _absorb(stage, block, t)
        if stage.trail:
            divide(phases, stage.ratios + t * width, row, row + width)
    if not chain.wide:
        copy(belief, row, width)
    if stage.trail:
        copy(block.sensor + stage.present, now, stride)
    finish_surprise(stage, block)


@kernel
def _absorb(stage: PhasedForward, block: Block, t: int) -> None:
    """From p(t) to a(t), in `stage.row`."""
    width, row, filtered = block.width, stage.row, block.filtered + t * block.width
    if stage.chain.wide:
        widen_logs(stage.predicted, row, width)
        absorb_reading(stage, block, t)
        if stage.beam > 0.0:
            prune_belief(stage, block, t)
        to_logs(row, block.sensor + stage.belief, width)
        if block.kept:
            copy(block.kept + t * width, row, width)
    else:
        multiply_rows(row, row, filtered, width)
        stage.totals[t] = total = row_sum(row, width)
        scale(row, row, 1.0 / total, width)
        copy(filtered, row, width)
