"""The Viterbi recursion: d(t)[j] = max over i of (d(t-1)[i] + log A^n[i, j]) + score(t)[j].

Each d(t) is lowered to keep its best near 0. Ties go to the lowest state.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import copy_row, exp, fill, log, row_argmax, row_max
from streamhmm.kernels.block import Block, Stage
from streamhmm.kernels.inference.chain import Chain
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    SPAN,
    Floats,
    Ints,
    Lanes,
    any_lane,
    call,
    kernel,
    lane,
    lane_max,
    lane_sum,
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

AHEAD = 16  # readings: how early a row of pointers is fetched


class Viterbi(Stage):
    chain: Chain
    best: int  # (width,) the latest d(t)
    log_beam: float  # minus infinity for none
    scratch: Floats  # two rows
    pointers: Floats  # in batch, (T, K): each state's best state before
    dropped: Floats  # in batch, (T,) or null


@kernel
def viterbi_step(stage: Viterbi, block: Block, t: int, pointers: Floats) -> float:
    """Move d on by reading t and fill `pointers`. Returns the share that the beam dropped."""
    chain, width, steps = stage.chain, block.width, block.steps[t]
    best, arrived = block.sensor + stage.best, stage.scratch
    transitions = block.parameters + chain.transitions
    if steps == 0:
        fill(pointers, float(row_argmax(best, width)), width)  # where the sequence before ends
        for j in range(0, width, LANES):
            store(arrived + j, log(load(chain.initial + j)))
    elif steps == 1 and chain.wide and (stage.log_beam > -INFINITY or not chain.plain_forwards):
        _push(chain, transitions + chain.logs, best, arrived, pointers)
    else:
        logs = transitions + chain.matrix_logs
        if steps > 1:
            call(chain.powers.find, chain, transitions, int(steps))
            logs = chain.powers.logs
        pull(chain, logs, best, arrived, pointers)
    scores, tops = block.scores + t * width, splat(-INFINITY)
    if steps > 0 and not chain.wide:
        top, before = row_max(scores, width), row_max(best, width)
        for j in range(0, width, LANES):
            store(best + j, load(arrived + j) + _gain(load(scores + j), top, before))
        return 0.0
    for j in range(0, width, LANES):
        tops = maximum(where(load(arrived + j) > -INFINITY, load(scores + j), -INFINITY), tops)
    top = lane_max(tops)
    if top > -INFINITY:
        for j in range(0, width, LANES):
            store(arrived + j, maximum(load(arrived + j) + (load(scores + j) - top), -INFINITY))
    top = row_max(arrived, width)
    for j in range(0, width, LANES):
        store(best + j, load(arrived + j) - top)
    return prune(best, width, stage.log_beam) if stage.log_beam > -INFINITY else 0.0


@kernel
def _gain(scores: Lanes, top: float, best_before: float) -> Lanes:
    """In a dense chain the best moves little, so the last one can lower d, with no wait for it."""
    return minimum(scores - top, 0.0) - best_before  # the minimum is 0 if all are impossible


@kernel
def _step_in_registers(best: Lanes, logs: Floats, scores: Lanes) -> tuple[Lanes, Lanes]:
    """The same step for a dense row of one vector: d and the pointers."""
    a, b = load(logs) + lane(best, 0), load(logs + LANES) + lane(best, 1)
    c, d = load(logs + 2 * LANES) + lane(best, 2), load(logs + 3 * LANES) + lane(best, 3)
    low, high = maximum(b, a), maximum(d, c)
    pointers = where(high > low, where(d > c, 3.0, 2.0), where(b > a, 1.0, 0.0))
    return maximum(high, low) + _gain(scores, lane_max(scores), lane_max(best)), pointers


@kernel
def pull(chain: Chain, logs: Floats, best: Floats, arrived: Floats, pointers: Floats) -> None:
    width, j = chain.width, 0
    while j + SPAN <= width:
        top: Lanes = load_span(logs + j) + best[0]
        source = where(top > INFINITY, top, 0.0)
        for i in range(1, width):
            candidate = load_span(logs + (i * width + j)) + best[i]
            top, source = maximum(candidate, top), where(candidate > top, i, source)
        store(arrived + j, top)
        store(pointers + j, source)
        j += SPAN
    while j < width:
        highest, origin = load(logs + j) + best[0], splat(0.0)
        for i in range(1, width):
            other = load(logs + (i * width + j)) + best[i]
            highest, origin = maximum(other, highest), where(other > highest, i, origin)
        store(arrived + j, highest)
        store(pointers + j, origin)
        j += LANES


@kernel
def _push(chain: Chain, logs: Floats, best: Floats, arrived: Floats, pointers: Floats) -> None:
    """Only the states still alive follow their edges."""
    fill(arrived, -INFINITY, chain.width)
    for group in range(0, chain.width, LANES):
        if any_lane(load(best + group) > -INFINITY):
            for i in range(group, group + LANES):
                if best[i] > -INFINITY:
                    for edge in range(chain.row_starts[i], chain.row_starts[i + 1]):
                        j, candidate = chain.targets[edge], best[i] + logs[edge]
                        if candidate > arrived[j]:
                            arrived[j], pointers[j] = candidate, i


@kernel
def prune(best: Floats, width: int, log_beam: float) -> float:
    total = dropped = splat(0.0)
    for j in range(0, width, LANES):
        logs = load(best + j)
        if any_lane(logs > -INFINITY):
            total += exp(logs)
            dropped += where(logs < log_beam, exp(logs), 0.0)
            store(best + j, where(logs < log_beam, -INFINITY, logs))
    return lane_sum(dropped) / lane_sum(total)


@routine_by_width
def viterbi(stage: Viterbi, block: Block) -> None:
    chain, pointers = stage.chain, stage.scratch + block.width
    best, logs = block.sensor + stage.best, block.parameters + (chain.transitions + chain.logs)
    head = load(best)
    for t in range(block.size):
        out = stage.pointers + block.positions[t] * block.states
        for j in range(0, block.width, 8):
            prefetch(out + (AHEAD * block.states + j))
        prefetch(block.values + (block.size + t) * block.channels)
        if block.width == LANES and block.steps[t] == 1 and not chain.wide:
            head, sources = _step_in_registers(head, logs, load(block.scores + t * LANES))
            store(best, head)
            store(pointers, sources)
            dropped = 0.0
        else:
            dropped = viterbi_step(stage, block, t, pointers)
            head = load(best)
        copy_row(out, pointers, block.states, block.width)
        if stage.dropped:
            stage.dropped[block.positions[t]] = dropped


@routine
def trace_path(stage: Viterbi, sensor: Floats, path: Ints, size: int) -> None:
    state = row_argmax(sensor + stage.best, stage.chain.width)
    states, t = stage.chain.states, size - 1
    while t >= 0:
        row, stays = stage.pointers + (t * states + state), float(state)
        path[t] = state
        while t > 0 and row[0] == stays:  # predicted, so no load waits for the one before
            prefetch(row + -AHEAD * states)
            t, row = t - 1, row + -states
            path[t] = state
        t, state = t - 1, int(row[0])
