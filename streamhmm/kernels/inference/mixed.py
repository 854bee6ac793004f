"""The forward filter of a nearly full wide chain: each step in plain floats, if that is exact.

It is, when the prediction has refilled every state, for then nothing that underflowed can matter.
Otherwise the last belief is worked out again in wide numbers, from its own prediction and scores.
The choice is made for each reading, so it does not depend on where a batch is cut.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import (
    lanes_times_matrix,
    log,
    multiply_rows,
    row_sum,
    row_times_matrix,
    scale,
    split,
    split_exp,
)
from streamhmm.kernels.block import Block
from streamhmm.kernels.inference.chain import advance_wide, is_refilled
from streamhmm.kernels.inference.forward import (
    LIFT,
    Forward,
    absorb_reading,
    exponentiate,
    finish_surprise,
    normalise_block,
    relative_scores,
)
from streamhmm.kernels.inference.wide import store_wide, to_logs, widen
from streamhmm.kernels.runtime.language import (
    LANES,
    Floats,
    Lanes,
    kernel,
    load,
    minimum,
    power_of_two,
    routine_by_width,
    store,
    where,
)

NORMAL_SCORE = -500.0  # from here up, a prediction times its exp has lost no digit


class MixedForward(Forward):
    predictions: (
        Floats  # (n + 1, width) scratch; a row that starts with 0 was taken in wide numbers
    )


@routine_by_width
def forward_mixed(stage: MixedForward, block: Block) -> None:
    chain, width, belief = stage.chain, block.width, block.sensor + stage.belief
    matrix = block.parameters + (chain.transitions + chain.plain_forwards.weights)
    relative_scores(chain, block)
    exponentiate(stage, block.filtered, block.size * width)
    before = stage.predictions + block.size * width
    for j in range(0, width, LANES):
        store(before + j, load(belief + j) * power_of_two(load(belief + (width + j))))
    inverse, head = 1.0 / row_sum(before, width), load(before)
    for t in range(block.size):
        row, predicted = block.filtered + t * width, stage.predictions + t * width
        stage.totals[t] = 1.0
        if width == LANES:
            head = lanes_times_matrix(head, matrix)
            store(predicted, head)
        else:
            row_times_matrix(predicted, before, matrix, width)
        if block.steps[t] != 1 or not is_refilled(chain, predicted):
            _step_wide(stage, block, t)
            head = load(row)
        else:
            if predicted[0] < 1.0:
                scale(predicted, predicted, LIFT, width)
                head, stage.totals[t] = load(predicted), 1 / LIFT
            head *= load(row)
            multiply_rows(row, predicted, row, width)
        before = row
    _widen_belief(stage, block, block.size - 1)
    normalise_block(stage, block, inverse)
    for t in range(block.size if block.kept else 0):
        predicted = stage.predictions + t * width
        for j in range(0, width if predicted[0] else 0, LANES):
            logs = log(load(predicted + j) * stage.inverses[t]) + _relative(block, t, j)
            store(block.kept + (t * width + j), logs)
    finish_surprise(stage, block)


@kernel
def _relative(block: Block, t: int, j: int) -> Lanes:
    return minimum(load(block.scores + (t * block.width + j)) + block.surprise[t], 0.0)


@kernel
def _widen_belief(stage: MixedForward, block: Block, t: int) -> None:
    """Put a(t) in the sensor's row, unless a wide step has."""
    width, predicted = block.width, stage.predictions + t * block.width
    for j in range(0, width if predicted[0] else 0, LANES):
        relative = _relative(block, t, j)
        m, e = split_exp(relative)
        normal, plain = relative > NORMAL_SCORE, load(block.filtered + (t * width + j))
        m, own = split(where(normal, plain, load(predicted + j) * m))
        store_wide(block.sensor + (stage.belief + j), width, (m, own + where(normal, 0.0, e)))


@kernel
def _step_wide(stage: MixedForward, block: Block, t: int) -> None:
    chain, width, steps = stage.chain, block.width, block.steps[t]
    transitions, belief = block.parameters + chain.transitions, block.sensor + stage.belief
    if steps == 0:
        widen(stage.predicted, chain.initial, width)
    else:
        if t:
            _widen_belief(stage, block, t - 1)
        advance_wide(chain, transitions, chain.forwards, stage.predicted, belief, steps)
    absorb_reading(stage, block, t)
    stage.predictions[t * width] = 0.0
    if steps == 0:
        stage.totals[t] *= LIFT  # as a dense chain starts
    if block.kept:
        to_logs(block.kept + t * width, belief, width)
