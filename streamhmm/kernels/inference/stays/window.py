"""The fixed-lag smoother with stays: L steps back a reading, the nth of them over n phases."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import copy
from streamhmm.kernels.block import Block
from streamhmm.kernels.inference.backward import from_kept
from streamhmm.kernels.inference.stays.forward import PhasedForward
from streamhmm.kernels.inference.stays.phases import posterior, set_rates, start_back, step_back
from streamhmm.kernels.inference.window import (
    LagWindow,
    remember,
    smoothed_row,
    transitions_at,
    version_in_force,
)
from streamhmm.kernels.runtime.language import NAN, Floats, kernel, routine, routine_by_width


class PhasedWindow(LagWindow):
    forward: PhasedForward
    phases: int  # (L, size) those of each row of `kept`
    ratios: int  # (L, width) a(t) / p(t)


@kernel
def _walk_back(
    window: PhasedWindow, block: Block, slot: int, count: int, out: Floats, all: bool
) -> None:
    """As the plain window's."""
    phases, sensor, width, states = window.forward.phases, block.sensor, block.width, block.states
    row, version = window.backward.posteriors, NAN
    start_back(phases)
    if all:
        from_kept(window.chain, row, sensor + window.newest)
        copy(out + count * states, row, states)
    for left in range(count - 1, -1, -1):
        transitions = transitions_at(window, block, slot)
        if (window.history_size or all) and version != transitions[window.chain.edges + 1]:
            version = transitions[window.chain.edges + 1]
            set_rates(phases, transitions)
        ratio, kept = sensor + (window.ratios + slot * width), sensor + (window.kept + slot * width)
        step_back(phases, transitions, ratio, sensor[window.steps + slot])
        if all or left == 0:
            posterior(phases, row, kept, sensor + (window.phases + slot * phases.size))
            copy(out + left * states, row, states)
        slot = slot - 1 if slot else window.lag - 1


@routine_by_width
def smooth(window: PhasedWindow, block: Block) -> None:
    forward, sensor, width = window.forward, block.sensor, block.width
    version, slot = version_in_force(window, block), block.first % window.lag
    size = forward.phases.size
    for t in range(block.size):
        remember(window, block, t, slot, version)
        copy(sensor + (window.phases + slot * size), forward.trail + t * size, size)
        copy(sensor + (window.ratios + slot * width), forward.ratios + t * width, width)
        out, due = smoothed_row(block, t, window.lag)
        if due:
            _walk_back(window, block, slot, window.lag, out, False)
        slot = slot + 1 if slot + 1 < window.lag else 0


@routine
def smooth_pending(window: PhasedWindow, block: Block, readings: int, out: Floats) -> None:
    _walk_back(window, block, (readings - 1) % window.lag, min(readings, window.lag) - 1, out, True)
