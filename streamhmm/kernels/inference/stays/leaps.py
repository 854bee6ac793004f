"""The chain unfolded to a state for each phase, and a gap too long to walk: by its squares."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import TINY, copy, exp, fill, log, row_max
from streamhmm.kernels.inference.stays.phases import LAST, MOST_PHASE, Phases, set_rates
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    Floats,
    Ints,
    Routine,
    call,
    kernel,
    lane,
    lane_sum,
    load,
    routine,
    splat,
    store,
)

SQUARES = 54  # enough for the longest gap


class Unfolded(Phases):
    """A state's phases have consecutive numbers, from its phase 0."""

    firsts: Ints  # (K + 1,) each state's first number
    span: int  # the numbers, padded
    moves: int  # between phases; each is a weight times a rate, times the chain's edge if any
    cells: Ints  # (moves,) each one's place in a (span, span) matrix
    weights: Floats
    rates: Ints  # places in `work`
    edges: Ints  # or -1
    log_product: Routine
    squares: Floats  # (SQUARES, span, span) logs of the powers 1, 2, 4, ...
    known: int  # how many of them are filled
    source: Floats  # the transitions that they are of
    flat: Floats  # (2, span, LANES) scratch
    scratch: Floats  # for log_product


@kernel
def _move(job: Unfolded, transitions: Floats, move: int) -> float:
    along = transitions[job.edges[move]] if job.edges[move] >= 0 else 1.0
    return job.weights[move] * job.work[job.rates[move]] * along


@routine
def unfold(job: Unfolded, transitions: Floats, out: Floats) -> None:
    """The probability of each move between phases."""
    set_rates(job, transitions)
    for move in range(job.moves):
        out[move] = _move(job, transitions, move)


@kernel
def _log(x: float) -> float:
    return lane(log(splat(x)), 0)


@kernel
def _exp(x: float) -> float:
    return lane(exp(splat(x)), 0)


@kernel
def _square(job: Unfolded, transitions: Floats, bit: int) -> Floats:
    span, area = job.span, job.span * job.span
    for edge in range(job.chain.edges):
        job.known = job.known if job.source[edge] == transitions[edge] else 0
    if job.known == 0:
        copy(job.source, transitions, job.chain.edges)
        fill(job.squares, -INFINITY, area)
        for move in range(job.moves):
            job.squares[job.cells[move]] = _log(_move(job, transitions, move))
        job.known = 1
    while job.known <= bit:
        root, square = job.squares + (job.known - 1) * area, job.squares + job.known * area
        call(job.log_product, square, root, root, span, span, span, job.scratch)
        for row in range(0, job.firsts[job.chain.states] * span, span):
            sums = splat(0.0)
            for j in range(row, row + span, LANES):
                sums += exp(load(square + j))
            excess = _log(lane_sum(sums))  # rounding, which each squaring would double
            for j in range(row, row + span, LANES):
                store(square + j, load(square + j) - excess)
        job.known += 1
    return job.squares + bit * area


@routine
def leap(
    job: Unfolded, transitions: Floats, row: Floats, phases: Floats, steps: int, forwards: int
) -> None:
    """In place. Backwards, the logs are a column: the first of a matrix that is LANES wide."""
    span, stride, wide = job.span, 1 if forwards else LANES, job.chain.wide
    flat, other = job.flat, job.flat + span * LANES
    fill(flat, -INFINITY, span * LANES)
    for i in range(job.chain.states):
        own, level = phases + (_lane_of(job, i) + LAST), row[i] if wide else _log(row[i])
        for k in range(job.firsts[i + 1] - job.firsts[i]):
            flat[(job.firsts[i] + k) * stride] = level + _log(own[k * LANES])
    for bit in range(SQUARES):
        if steps >> bit & 1:
            square = _square(job, transitions, bit)
            if forwards:
                call(job.log_product, other, flat, square, 1, span, span, job.scratch)
            else:
                call(job.log_product, other, square, flat, span, span, LANES, job.scratch)
            flat, other = other, flat
    for i in range(job.chain.states):
        count, logs = job.firsts[i + 1] - job.firsts[i], flat + job.firsts[i] * stride
        own, w = phases + _lane_of(job, i), job.entering + _lane_of(job, i)
        level = logs[0]
        if forwards:
            fill(other, -INFINITY, span)
            copy(other, logs, count)
            level, total = row_max(other, span), 0.0
            for k in range(count):
                total += _exp(logs[k] - level)
            level += _log(total + TINY)
        own[0] = 0.0 if forwards else w[LAST]
        for k in range(count):
            at = LAST + k * LANES
            own[at] = min(_exp(logs[k * stride] - level), MOST_PHASE) if k or forwards else 1.0
            own[0] += own[at] * (1.0 if forwards else w[at]) if k else 0.0
        row[i] = level if wide else _exp(level)


@kernel
def _lane_of(phases: Phases, state: int) -> int:
    return state // LANES * LANES * (phases.depth + 2) + state % LANES
