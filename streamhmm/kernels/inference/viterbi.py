"""The Viterbi recursion: d(t)[j] = max over i of (d(t-1)[i] + log A^n[i, j]) + score(t)[j].

Each d(t) is lowered to keep its best near 0. Ties go to the lowest state.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import Load, exp, fill, log, row_argmax, row_max
from streamhmm.kernels.block import Block, Stage
from streamhmm.kernels.inference.chain import Chain
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    SPAN,
    Bytes,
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
    store_bytes,
    where,
)


class Viterbi(Stage):
    chain: Chain
    best: int  # (width,) the latest d(t)
    log_beam: float  # minus infinity for none
    scratch: Floats  # two rows
    dropped: Floats  # in batch, (T,) or null


class BatchViterbi(Viterbi):
    trail: Bytes  # (T, digits, width): each state's best state before, in base 256
    digits: int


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
def _best_of_four(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> tuple[Lanes, Lanes]:
    """And which it is. Taken in pairs, so that few comparisons wait for each other."""
    low, high = maximum(b, a), maximum(d, c)
    return maximum(high, low), where(high > low, where(d > c, 3.0, 2.0), where(b > a, 1.0, 0.0))


@kernel
def _step_in_registers(best: Lanes, logs: Floats, scores: Lanes) -> tuple[Lanes, Lanes]:
    """The same step for a dense row of one vector: d and the pointers."""
    a, b = load(logs) + lane(best, 0), load(logs + LANES) + lane(best, 1)
    c, d = load(logs + 2 * LANES) + lane(best, 2), load(logs + 3 * LANES) + lane(best, 3)
    arrived, pointers = _best_of_four(a, b, c, d)
    return arrived + _gain(scores, lane_max(scores), lane_max(best)), pointers


@kernel
def pull(chain: Chain, logs: Floats, best: Floats, arrived: Floats, pointers: Floats) -> None:
    width = chain.width
    whole = width // SPAN * SPAN
    for j in range(0, whole, SPAN):
        _pull_strip(load_span, logs + j, best, arrived + j, pointers + j, width)
    for j in range(whole, width, LANES):
        _pull_strip(load, logs + j, best, arrived + j, pointers + j, width)


@kernel
def _pull_strip(
    read: Load, logs: Floats, best: Floats, arrived: Floats, pointers: Floats, width: int
) -> None:
    top, source = _from_four(read, logs, best, width)
    for i in range(4, width, 4):
        other, which = _from_four(read, logs + i * width, best + i, width)
        top, source = maximum(other, top), where(other > top, which + i, source)
    store(arrived, top)
    store(pointers, source)


@kernel
def _from_four(read: Load, logs: Floats, best: Floats, width: int) -> tuple[Lanes, Lanes]:
    a, b = read(logs) + best[0], read(logs + width) + best[1]
    return _best_of_four(a, b, read(logs + 2 * width) + best[2], read(logs + 3 * width) + best[3])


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
def viterbi(stage: BatchViterbi, block: Block) -> None:
    chain, width, pointers = stage.chain, block.width, stage.scratch + block.width
    best, logs = block.sensor + stage.best, block.parameters + (chain.transitions + chain.logs)
    t = 0
    while t < block.size:
        if width == LANES and not chain.wide:
            t = _run_in_registers(stage, block, best, logs, t)
        if t < block.size:
            position = block.first + t
            prefetch(block.values + (block.size + t) * block.channels)
            dropped = viterbi_step(stage, block, t, pointers)
            for digit in range(stage.digits):
                out = stage.trail + (position * stage.digits + digit) * width
                for j in range(0, width, LANES):
                    store_bytes(out + j, load(pointers + j), 8 * digit)
            if stage.dropped:
                stage.dropped[position] = dropped
            t += 1


@kernel
def _run_in_registers(stage: BatchViterbi, block: Block, best: Floats, logs: Floats, t: int) -> int:
    """Over single steps from reading t. Returns the first reading that it left."""
    head, trail = load(best), stage.trail + block.first * LANES
    while t < block.size and block.steps[t] == 1:
        prefetch(block.values + (block.size + t) * block.channels)
        head, sources = _step_in_registers(head, logs, load(block.scores + t * LANES))
        store_bytes(trail + t * LANES, sources, 0)
        t += 1
    store(best, head)
    return t


@routine
def trace_path(stage: BatchViterbi, sensor: Floats, path: Ints, size: int) -> None:
    width, digits = stage.chain.width, stage.digits
    state, t = row_argmax(sensor + stage.best, width), size - 1
    while t >= 0:
        path[t], row = state, stage.trail + (t * digits * width + state)
        while digits == 1 and t > 0 and row[0] == state:  # predicted, so no load waits for the last
            t, row = t - 1, row + -width
            path[t] = state
        t, state = t - 1, 0
        for digit in range(digits):
            state += row[digit * width] << 8 * digit
