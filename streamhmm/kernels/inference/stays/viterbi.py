"""The likeliest path of states under the stays' law, which that of phases is not.

A *stay* here is a state and the step at which it began, numbered step * width + state. To end at
step t, one that began at e scores its value + log P(length t - e + 1) + the readings' scores. That
log is concave in the length, so once a later stay has overtaken an earlier one it stays ahead. Each
state therefore keeps a queue of the stays that will lead in turn, and when each takes over is
found by bisection. A second queue does the same for stays that have yet to end, with P(at least).

A gap is taken as missing readings, and the path is the likeliest through those too.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import fill, log, row_argmax, row_max
from streamhmm.kernels.block import Block
from streamhmm.kernels.inference.stays.phases import EXIT, LINGER, TICK, Phases, set_rates
from streamhmm.kernels.inference.viterbi import Viterbi, prune, pull
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    Floats,
    Ints,
    kernel,
    load,
    routine,
    routine_by_width,
    store,
    where,
)

ENDED, OPEN = 0, 1  # the queues
FOLD = 1e5  # a sum of scores past this goes into its stays' values, lest it swamp later ones


class PhasedViterbi(Viterbi):
    """`best` is of the open stays."""

    pointers: Floats  # in batch, (steps, width): the stay before each
    phases: Phases
    length: int  # of a table or a queue; a power of two
    # (K, 4, length) by age: log P(exactly) and log P(at least), then both for a stay met midway.
    # The line that they end in is taken out.
    tables: Floats
    slopes: Floats  # (width,) those lines'
    longest_gap: int  # a longer one counts as this
    open_from: int  # the open queues are kept from this step, at least `length` before the end
    rows: Floats  # (5, width) scratch
    clock: int  # (2,) in the sensor's row: the steps so far, and the sequence's first
    sums: int  # (width,) of each state's scores and slopes
    ends: int  # (2 K, 2) each queue's first place and its size
    times: int  # (2 K, length, 2) when each stay began, and when it takes over
    values: int  # (2 K, length)


@kernel
def _score(stage: PhasedViterbi, sensor: Floats, queue: int, place: int, step: int) -> float:
    at = queue * stage.length + (place & stage.length - 1)
    began = sensor[stage.times + 2 * at]
    table = queue + (queue & -2) + 2 * (began == sensor[stage.clock + 1])
    age = min(max(step - int(began), 0), stage.length - 1)
    return sensor[stage.values + at] + stage.tables[table * stage.length + age]


@kernel
def _enqueue(stage: PhasedViterbi, sensor: Floats, queue: int, step: int, value: float) -> None:
    ends, length = sensor + (stage.ends + 2 * queue), stage.length
    first, size, start = int(ends[0]), int(ends[1]), step
    table = stage.tables + (queue + (queue & -2)) * length
    times, end = sensor + (stage.times + 2 * queue * length), step + length - 1
    while size:
        back = first + size - 1
        if value + table[length - 1] <= _score(stage, sensor, queue, back, end):
            ends[1] = size
            return
        low = min(max(int(times[2 * (back & length - 1) + 1]), step), end)
        if value + table[low - step] <= _score(stage, sensor, queue, back, low):
            stride = length
            while stride > 1:  # in quarters, since three trials take no longer than one
                stride, behind = stride + 3 >> 2, 0
                for quarter in range(1, 4):
                    trial = min(low + quarter * stride, end)
                    ahead = _score(stage, sensor, queue, back, trial)
                    behind += value + table[trial - step] <= ahead
                low += stride * behind
            start = low + 1
            break
        size -= 1
    place = first + size & length - 1
    times[2 * place], times[2 * place + 1] = step, start
    sensor[stage.values + queue * length + place], ends[1] = value, min(size + 1, length)


@kernel
def leaders(stage: PhasedViterbi, sensor: Floats, kind: int, scores: Floats, stays: Floats) -> None:
    """Each state's best stay at the latest step, and its score."""
    step, width, mask = int(sensor[stage.clock]) - 1, stage.chain.width, stage.length - 1
    for j in range(stage.chain.states):
        queue = 2 * j + kind
        ends, times = sensor + (stage.ends + 2 * queue), stage.times + 2 * queue * stage.length
        first, size = int(ends[0]), int(ends[1])
        while size > 1 and sensor[times + 2 * (first + 1 & mask) + 1] <= step:
            first, size = first + 1 & mask, size - 1
        ends[0], ends[1] = first, size
        own = _score(stage, sensor, queue, first, step) + sensor[stage.sums + j]
        scores[j], stays[j] = own if size else -INFINITY, sensor[times + 2 * first] * width + j


@kernel
def _add(stage: PhasedViterbi, sensor: Floats, state: int, score: float) -> None:
    total = sensor[stage.sums + state] + score
    sensor[stage.sums + state] = total if abs(total) < FOLD else 0.0
    for queue in range(2 * state, 2 * state + 2 if not abs(total) < FOLD else 0):
        ends, values = sensor + (stage.ends + 2 * queue), stage.values + queue * stage.length
        ends[1] = ends[1] if total > -INFINITY else 0.0
        for place in range(int(ends[0]), int(ends[0] + ends[1])):
            sensor[values + (place & stage.length - 1)] += total


@kernel
def start_block(stage: PhasedViterbi, block: Block) -> None:
    """The last two rows: the slopes, and the log mean stays, which cancel the chain's own."""
    phases, width = stage.phases, block.width
    set_rates(phases, block.parameters + stage.chain.transitions)
    for j in range(0, width, LANES):
        timed, work = load(phases.slack + j) > 0.0, phases.work + j
        slopes = where(timed, load(stage.slopes + j), log(load(work + LINGER * width)))
        ending = load(work + TICK * width) * (1.0 - load(phases.slack + j))
        means = log(load(work + EXIT * width) / ending)
        store(stage.rows + (3 * width + j), slopes)
        store(stage.rows + (4 * width + j), where(timed, means, 0.0))


@kernel
def _arrive(stage: PhasedViterbi, block: Block, pointers: Floats, starts: bool) -> None:
    """Begin a stay in each state, after the best one to end."""
    chain, width, sensor, step = stage.chain, block.width, block.sensor, block.sensor[stage.clock]
    ending, stays, arrived = stage.rows, stage.rows + width, stage.rows + 2 * width
    logs, sources = block.parameters + (chain.transitions + chain.logs), stage.scratch
    leaders(stage, sensor, OPEN if starts else ENDED, ending, stays)
    top = row_max(ending, width)
    if starts:
        fill(sources, float(row_argmax(ending, width)), width)
        sensor[stage.clock + 1] = step
        for j in range(0, width, LANES):
            store(arrived + j, log(load(chain.initial + j)))
    else:
        for j in range(0, width, LANES):
            store(ending + j, load(ending + j) + (load(stage.rows + (4 * width + j)) - top))
        if chain.wide:
            _follow_edges(stage, logs, ending, arrived, sources)
        else:
            pull(chain, logs, ending, arrived, sources)
    for j in range(chain.states):
        _add(stage, sensor, j, -INFINITY if starts else stage.rows[3 * width + j] - top)
        pointers[j] = stays[int(sources[j])]
        if step == stage.open_from and not starts:
            _open_last(stage, sensor, j)
        for kind in range(2 if starts or step >= stage.open_from else 1):
            if arrived[j] > -INFINITY:
                _enqueue(
                    stage, sensor, 2 * j + kind, int(step), arrived[j] - sensor[stage.sums + j]
                )
    sensor[stage.clock] += 1


@kernel
def _open_last(stage: PhasedViterbi, sensor: Floats, state: int) -> None:
    """Of the stays so far, only the last to take over can lead once all have outrun the tables."""
    ended, opened = 2 * state + ENDED, 2 * state + OPEN
    ends = sensor + (stage.ends + 2 * ended)
    source = ended * stage.length + (int(ends[0] + ends[1]) - 1 & stage.length - 1)
    target, began = opened * stage.length, sensor[stage.times + 2 * source]
    sensor[stage.times + 2 * target] = sensor[stage.times + 2 * target + 1] = began
    sensor[stage.values + target] = sensor[stage.values + source]
    sensor[stage.ends + 2 * opened], sensor[stage.ends + 2 * opened + 1] = 0.0, min(ends[1], 1.0)


@kernel
def _follow_edges(
    stage: PhasedViterbi, logs: Floats, ending: Floats, arrived: Floats, sources: Floats
) -> None:
    chain = stage.chain
    fill(arrived, -INFINITY, chain.width)
    for i in range(chain.states):
        for edge in range(chain.row_starts[i], chain.row_starts[i + 1]):
            j, candidate = chain.targets[edge], ending[i] + logs[edge]
            if j != i and candidate > arrived[j]:
                arrived[j], sources[j] = candidate, i


@kernel
def steps_to(stage: PhasedViterbi, block: Block, t: int) -> int:
    return int(min(max(block.steps[t], 1.0), stage.longest_gap)) if block.sensor[stage.clock] else 1


@kernel
def advance(stage: PhasedViterbi, block: Block, t: int, pointers: Floats, read: bool) -> float:
    """One of the steps to reading t; if `read`, the last. Returns the share that a beam dropped."""
    sensor, scores, top = block.sensor, block.scores + t * block.width, -INFINITY
    _arrive(stage, block, pointers, block.steps[t] == 0 or sensor[stage.clock] == 0)
    for j in range(block.states if read else 0):
        top = max(top, scores[j] if sensor[stage.ends + 4 * j + 1] else -INFINITY)
    for j in range(block.states if top > -INFINITY else 0):
        _add(stage, sensor, j, min(scores[j] - top, 0.0))
    if not (read and stage.log_beam > -INFINITY):
        return 0.0
    best = sensor + stage.best
    leaders(stage, sensor, OPEN, best, stage.rows + block.width)
    top = row_max(best, block.width)
    for j in range(block.states):
        best[j] -= top
    dropped = prune(best, block.width, stage.log_beam)
    for j in range(block.states):
        _add(stage, sensor, j, 0.0 if best[j] > -INFINITY else -INFINITY)
    return dropped


@routine_by_width
def viterbi(stage: PhasedViterbi, block: Block) -> None:
    start_block(stage, block)
    for t in range(block.size):
        dropped = 0.0
        for left in range(steps_to(stage, block, t), 0, -1):
            pointers = stage.pointers + int(block.sensor[stage.clock]) * block.width
            dropped = advance(stage, block, t, pointers, left == 1)
        if stage.dropped:
            stage.dropped[block.positions[t]] = dropped


@kernel
def best_stay(stage: PhasedViterbi, sensor: Floats) -> int:
    """The one that the likeliest path so far ends in."""
    width, best, stays = stage.chain.width, sensor + stage.best, stage.rows + stage.chain.width
    leaders(stage, sensor, OPEN, best, stays)
    return int(stays[row_argmax(best, width)])


@routine
def trace_path(stage: PhasedViterbi, sensor: Floats, path: Ints, steps: int) -> None:
    stay, width = best_stay(stage, sensor), stage.chain.width
    while steps > 0:
        for step in range(stay // width, steps):
            path[step] = stay % width
        stay, steps = int(stage.pointers[stay]), stay // width
