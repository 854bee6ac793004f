"""Gaussian channels that are independent given the state."""

from __future__ import annotations

import math

from streamhmm.kernels.arithmetic import Load, all_finite, log, spread
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import (
    LANES,
    SPAN,
    Floats,
    Lanes,
    fma,
    is_finite,
    kernel,
    load,
    load_span,
    maximum,
    routine,
    routine_by_width,
    sqrt,
    store,
    where,
)
from streamhmm.kernels.scores.following import Moments, follow_moments
from streamhmm.kernels.scores.part import WILD_DEVIATIONS, Rules, summarise
from streamhmm.kernels.scores.refitting import Prior, mean_or

HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2
SQRT_HALF = math.sqrt(0.5)


class Diagonal(Moments):
    """A channel scores constant - ((x - mean) scale)^2."""

    scales: int
    constants: int


@kernel
def prepare_cell(part: Diagonal, parameters: Floats, cell: int) -> None:
    at = parameters + cell
    variance = load(at + part.variances)
    store(at + part.scales, SQRT_HALF / sqrt(variance))
    store(at + part.constants, fma(log(variance), -0.5, -HALF_LOG_TWO_PI))
    mean = load(at + part.means)
    summarise(part, parameters, cell, mean, variance, WILD_DEVIATIONS * sqrt(variance))


@routine
def prepare_diagonal(part: Diagonal, parameters: Floats) -> None:
    for cell in range(0, part.channels * part.width, LANES):
        prepare_cell(part, parameters, cell)


@routine_by_width
def score_diagonal(part: Diagonal, block: Block, scores: Floats) -> None:
    complete = all_finite(block.values, block.size * block.channels)
    whole = part.width // SPAN * SPAN
    for first in range(0, part.channels, 4):
        for j in range(0, whole if complete else 0, SPAN):
            _score_four(load_span, part, block, scores, first, j, True)
        for j in range(whole, part.width if complete else 0, LANES):
            _score_four(load, part, block, scores, first, j, True)
        for j in range(0, 0 if complete else part.width, LANES):
            _score_four(load, part, block, scores, first, j, False)


@kernel
def _score_four(
    read: Load, part: Diagonal, block: Block, scores: Floats, first: int, j: int, complete: bool
) -> None:
    """Four channels at once, whose parameters then stay in registers for the whole block."""
    a, b = _channel(read, part, block, first, j), _channel(read, part, block, first + 1, j)
    c, d = _channel(read, part, block, first + 2, j), _channel(read, part, block, first + 3, j)
    reading, row = block.values + part.column, scores + j
    for _ in range(block.size):
        (za, ca), (zb, cb) = _term(a, reading, complete), _term(b, reading, complete)
        (zc, cc), (zd, cd) = _term(c, reading, complete), _term(d, reading, complete)
        score = fma(zb, -zb, fma(za, -za, (ca + cb) + (cc + cd)))
        store(row, fma(zd, -zd, fma(zc, -zc, read(row))) + score)
        reading, row = reading + block.channels, row + part.width


@kernel
def _channel(
    read: Load, part: Diagonal, block: Block, channel: int, j: int
) -> tuple[int, Lanes, Lanes, Lanes]:
    """Its column, means, scales and constants. One past the last adds nothing."""
    if channel >= part.channels:
        zero = spread(0.0, read(block.parameters + part.means))
        return 0, zero, zero, zero
    at = block.parameters + (channel * part.width + j)
    return channel, read(at + part.means), read(at + part.scales), read(at + part.constants)


@kernel
def _term(
    channel: tuple[int, Lanes, Lanes, Lanes], reading: Floats, complete: bool
) -> tuple[Lanes, Lanes]:
    column, mean, scale, constant = channel
    value = spread(reading[column], mean)
    if complete:
        return (value - mean) * scale, constant
    present = value - value < 1.0
    return where(present, (value - mean) * scale, 0.0), where(present, constant, 0.0)


@routine
def tally_diagonal(part: Diagonal, block: Block, weights: Floats) -> None:
    whole, complete = (
        part.width // SPAN * SPAN,
        all_finite(block.values, block.size * block.channels),
    )
    for channel in range(part.channels):
        for j in range(0, whole, SPAN):
            _tally(load_span, part, block, weights, channel, j, complete)
        for j in range(whole, part.width, LANES):
            _tally(load, part, block, weights, channel, j, complete)


@kernel
def _tally(
    read: Load, part: Diagonal, block: Block, weights: Floats, channel: int, j: int, complete: bool
) -> None:
    cell = channel * part.width + j
    mean = read(block.parameters + (part.means + cell))
    value, row = block.values + (part.column + channel), weights + j
    count = total = squares = spread(0.0, mean)
    for _ in range(block.size):
        if complete or is_finite(value[0]):
            weight = read(row)
            distance = where(weight > 0.0, value[0] - mean, 0.0)
            count += weight
            total += weight * distance
            squares += weight * distance * distance  # a fused sum would keep the next waiting
        value, row = value + block.channels, row + part.width
    _add(read, part, block.statistics + cell, count, total, squares)


@kernel
def add_moments(part: Moments, at: Floats, count: Lanes, total: Lanes, squares: Lanes) -> None:
    _add(load, part, at, count, total, squares)


@kernel
def _add(read: Load, part: Moments, at: Floats, count: Lanes, total: Lanes, squares: Lanes) -> None:
    store(at + part.counts, read(at + part.counts) + count)
    store(at + part.sums, read(at + part.sums) + total)
    store(at + part.squares, read(at + part.squares) + squares)


@routine
def adapt_diagonal(part: Moments, parameters: Floats, statistics: Floats, rules: Rules) -> None:
    follow_moments(part, parameters, statistics, rules)


@routine
def refit_diagonal(part: Moments, parameters: Floats, statistics: Floats, prior: Prior) -> None:
    for cell in range(0, part.channels * part.width, LANES):
        at, tallied = parameters + cell, statistics + cell
        count, least = (
            load(tallied + part.counts),
            prior.least_variances[part.column + cell // part.width],
        )
        move = mean_or(load(tallied + part.sums), count, 0.0)
        square = mean_or(load(tallied + part.squares), count, load(at + part.variances))
        store(at + part.means, load(at + part.means) + move)
        store(at + part.variances, maximum(square - move * move, least))
