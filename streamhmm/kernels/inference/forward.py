"""The forward filter: a(t) = (a(t-1) A^n) * p(reading t | state) / c(t), surprise = -log c(t).

Scores are taken relative to the best among the states that can be reached, so a wild reading
cannot underflow them all. A reading that none of those can produce counts as missing.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import (
    LN2,
    copy,
    exp,
    exp_with,
    four_row_maxima,
    four_row_sums,
    log,
    multiply_rows,
    row_sum,
    scale,
    split_exp,
)
from streamhmm.kernels.block import Block, Stage
from streamhmm.kernels.inference.chain import Chain, advance_dense, advance_wide
from streamhmm.kernels.inference.wide import normalise_wide, to_logs, widen
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    SPAN,
    Floats,
    Lanes,
    any_lane,
    fma,
    kernel,
    lane,
    lane_max,
    load,
    load_span,
    maximum,
    minimum,
    prefetch,
    routine,
    routine_by_width,
    splat,
    store,
    where,
)

LIFT = 2.0**600


class Forward(Stage):
    chain: Chain
    belief: int  # the latest a(t): a wide row, or in a dense chain one not yet normalised
    exp_series: Floats
    predicted: Floats  # a wide row of scratch
    totals: Floats  # (n,) scratch: c(t) = totals[t] exp(-block.surprise[t]) until the end
    inverses: Floats  # (n,) scratch


@routine_by_width
def forward_dense(stage: Forward, block: Block) -> None:
    """Only the product with A waits for the reading before, and the exps fill that wait.

    The recursion does not divide. It lets the belief shrink, and now and then lifts it by an
    exact power of two.
    """
    chain, width, predicted = stage.chain, block.width, stage.predicted
    transitions, belief = block.parameters + chain.transitions, block.sensor + stage.belief
    relative_scores(chain, block)
    together = SPAN // width if width == LANES else 1  # rows whose exps are taken at once
    exponentiate(stage, block.filtered, together * width)
    before, head, matrix = belief, load(belief), transitions + chain.forwards.weights
    for t in range(block.size):
        row, steps, stage.totals[t] = block.filtered + t * width, block.steps[t], 1.0
        if t % together % 2 == 0:  # two short rows share a cache line
            _fetch_ahead(block, t)
        if t % together == 0 and t + together < block.size:
            exponentiate(stage, row + together * width, together * width)
        if width == LANES and steps == 1:
            if not any_lane(head > 1.0):
                head, stage.totals[t] = head * LIFT, 1 / LIFT
            head = _step_in_registers(head, matrix, load(row))
            store(row, head)
        else:
            if steps == 0:
                scale(predicted, chain.initial, LIFT, width)
            else:
                advance_dense(chain, transitions, chain.forwards, predicted, before, steps)
            if predicted[0] < 1.0 and steps != 0:  # it is at least 1e-30 of their sum
                scale(predicted, predicted, LIFT, width)
                stage.totals[t] = 1 / LIFT
            multiply_rows(row, predicted, row, width)
            head = load(row)
        before = row
    inverse = 1.0 / row_sum(belief, width)
    copy(belief, before, width)
    normalise_block(stage, block, inverse)
    finish_surprise(stage, block)


@kernel
def normalise_block(stage: Forward, block: Block, inverse: float) -> None:
    """`inverse` is that of the sum of the belief before the block."""
    size, width, rows, inverses = block.size, block.width, block.filtered, stage.inverses
    for t in range(0, size, LANES):
        store(inverses + t, 1.0 / four_row_sums(rows + t * width, width))
    for t in range(size):
        scale(rows + t * width, rows + t * width, inverses[t], width)
    for t in range(size if block.batch.surprise else 0):
        stage.totals[t] *= (inverse if block.steps[t] != 0 else 1 / LIFT) / inverses[t]
        inverse = inverses[t]


@kernel
def _step_in_registers(row: Lanes, matrix: Floats, e: Lanes) -> Lanes:
    """(row A) * e for a row of one vector, with e folded into A so that less waits for the row."""
    a, b = load(matrix) * e, load(matrix + LANES) * e
    c, d = load(matrix + 2 * LANES) * e, load(matrix + 3 * LANES) * e
    return fma(lane(row, 1), b, lane(row, 0) * a) + fma(lane(row, 3), d, lane(row, 2) * c)


@kernel
def exponentiate(stage: Forward, row: Floats, width: int) -> None:
    whole = width // SPAN * SPAN
    for j in range(0, whole, SPAN):
        store(row + j, exp_with(load_span(row + j), stage.exp_series))
    for j in range(whole, width, LANES):
        store(row + j, exp(load(row + j)))


@kernel
def _fetch_ahead(block: Block, t: int) -> None:
    """The recursion leaves memory idle, so it fetches this result's place and a later reading."""
    batch, position = block.batch, block.positions[t]
    rows = batch.filtered if batch.filtered else batch.kept
    if rows:
        for j in range(0, block.width, 8):
            prefetch(rows + (position * block.states + j))
    prefetch(block.values + (block.size + t) * block.channels)


@kernel
def relative_scores(chain: Chain, block: Block) -> None:
    """score - best into the filtered rows, and minus the best into the surprise."""
    size, width, scores, rows = block.size, block.width, block.scores, block.filtered
    for t in range(0, size, LANES):
        if any_lane(load(block.steps + t) < 1.0):
            _bar_impossible_starts(chain, block, t, min(t + LANES, size))
        store(block.surprise + t, -four_row_maxima(scores + t * width, width))
    for t in range(size):
        offset = block.surprise[t]
        for j in range(t * width, t * width + width, LANES):
            store(rows + j, minimum(load(scores + j) + offset, 0.0))  # 0 if all are impossible


@kernel
def _bar_impossible_starts(chain: Chain, block: Block, first: int, end: int) -> None:
    for t in range(first, end):
        scores = block.scores + t * block.width
        for j in range(0, block.width if block.steps[t] == 0 else 0, LANES):
            store(scores + j, where(load(chain.initial + j) > 0.0, load(scores + j), -INFINITY))


@routine
def forward_wide(stage: Forward, block: Block) -> None:
    chain, width = stage.chain, block.width
    transitions, belief = block.parameters + chain.transitions, block.sensor + stage.belief
    for t in range(block.size):
        if block.steps[t] == 0:
            widen(stage.predicted, chain.initial, width)
        else:
            steps = block.steps[t]
            advance_wide(chain, transitions, chain.forwards, stage.predicted, belief, steps)
        absorb_reading(stage, block, t)
        if block.kept:
            to_logs(block.kept + t * width, belief, width)
    finish_surprise(stage, block)


@kernel
def absorb_reading(stage: Forward, block: Block, t: int) -> None:
    """From the wide prediction to the wide belief and the filtered row."""
    width, predicted, belief = block.width, stage.predicted, block.sensor + stage.belief
    scores, bests = block.scores + t * width, splat(-INFINITY)
    for j in range(0, width, LANES):
        reachable = load(predicted + (width + j)) > -INFINITY
        bests = maximum(where(reachable, load(scores + j), -INFINITY), bests)
    best = lane_max(bests)
    for j in range(0, width, LANES):
        relative = load(scores + j) - best if best > -INFINITY else splat(0.0)
        m, e = split_exp(where(relative < 0.0, relative, 0.0))
        store(belief + j, load(predicted + j) * m)
        store(belief + (width + j), load(predicted + (width + j)) + e)
    stage.totals[t], top = normalise_wide(belief, block.filtered + t * width, width)
    block.surprise[t] = -best - top * LN2


@kernel
def finish_surprise(stage: Forward, block: Block) -> None:
    for t in range(0, block.size if block.batch.surprise else 0, LANES):
        store(block.surprise + t, load(block.surprise + t) - log(load(stage.totals + t)))
