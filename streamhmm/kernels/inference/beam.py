"""The forward filter with a beam: states far less likely than the best are dropped.

Only the states still alive push their probability along their edges.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import fill, log, normalise, row_max
from streamhmm.kernels.block import Block
from streamhmm.kernels.inference.chain import Chain, advance_wide
from streamhmm.kernels.inference.forward import Forward, absorb_reading, finish_surprise
from streamhmm.kernels.inference.wide import widen
from streamhmm.kernels.runtime.language import (
    LANES,
    Floats,
    any_lane,
    kernel,
    lane_sum,
    load,
    power_of_two,
    routine,
    splat,
    store,
    where,
)


class BeamForward(Forward):
    beam: float  # the least probability kept, as a share of the largest


@routine
def forward_beam(stage: BeamForward, block: Block) -> None:
    chain, width, predicted = stage.chain, block.width, stage.predicted
    transitions, belief = block.parameters + chain.transitions, block.sensor + stage.belief
    for t in range(block.size):
        filtered, steps = block.filtered + t * width, block.steps[t]
        if steps == 0:
            widen(predicted, chain.initial, width)
        elif steps == 1:
            _push(chain, transitions, filtered, belief)
            widen(predicted, filtered, width)
        else:
            advance_wide(chain, transitions, chain.forwards, predicted, belief, steps)
        absorb_reading(stage, block, t)
        prune_belief(stage, block, t)
        if block.kept:
            for j in range(0, width, LANES):
                store(block.kept + (t * width + j), log(load(filtered + j)))
    finish_surprise(stage, block)


@kernel
def prune_belief(stage: BeamForward, block: Block, t: int) -> None:
    width, belief = block.width, block.sensor + stage.belief
    filtered = block.filtered + t * width
    least, dropped = stage.beam * row_max(filtered, width), splat(0.0)
    for j in range(0, width, LANES):
        probabilities = load(filtered + j)
        dropped += where(probabilities < least, probabilities, 0.0)
        store(filtered + j, where(probabilities < least, 0.0, probabilities))
    if block.batch.dropped:
        block.batch.dropped[block.positions[t]] = lane_sum(dropped)
    normalise(filtered, width)
    widen(belief, filtered, width)


@kernel
def _push(chain: Chain, transitions: Floats, out: Floats, belief: Floats) -> None:
    """out = belief A in plain floats, which hold everything that a beam keeps."""
    width = chain.width
    fill(out, 0.0, width)
    for group in range(0, width, LANES):
        plain = load(belief + group) * power_of_two(load(belief + (width + group)))
        if any_lane(plain > 0.0):
            store(belief + group, plain)
            for i in range(group, min(group + LANES, chain.states)):
                if belief[i] > 0.0:
                    for edge in range(chain.row_starts[i], chain.row_starts[i + 1]):
                        out[chain.targets[edge]] += belief[i] * transitions[edge]
