"""Gaussian channels that are independent given the state."""

from __future__ import annotations

import math

from streamhmm.kernels.arithmetic import all_finite, log
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import (
    LANES,
    Floats,
    Lanes,
    fma,
    is_finite,
    kernel,
    load,
    routine,
    routine_by_width,
    splat,
    sqrt,
    store,
    where,
)
from streamhmm.kernels.scores.following import Moments, follow_moments
from streamhmm.kernels.scores.part import WILD_DEVIATIONS, Rules, summarise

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
    for first in range(0, part.channels, 4):
        for j in range(0, part.width, LANES):
            if complete:
                _score_four(part, block, scores, first, j, True)
            else:
                _score_four(part, block, scores, first, j, False)


@kernel
def _score_four(
    part: Diagonal, block: Block, scores: Floats, first: int, j: int, complete: bool
) -> None:
    """Four channels at once, whose parameters then stay in registers for the whole block."""
    a, b = _channel(part, block, first, j), _channel(part, block, first + 1, j)
    c, d = _channel(part, block, first + 2, j), _channel(part, block, first + 3, j)
    reading, row = block.values + part.column, scores + j
    for _ in range(block.size):
        (za, ca), (zb, cb) = _term(a, reading, complete), _term(b, reading, complete)
        (zc, cc), (zd, cd) = _term(c, reading, complete), _term(d, reading, complete)
        score = fma(zb, -zb, fma(za, -za, (ca + cb) + (cc + cd)))
        store(row, fma(zd, -zd, fma(zc, -zc, load(row))) + score)
        reading, row = reading + block.channels, row + part.width


@kernel
def _channel(part: Diagonal, block: Block, channel: int, j: int) -> tuple[int, Lanes, Lanes, Lanes]:
    """Its column, means, scales and constants. One past the last adds nothing."""
    if channel >= part.channels:
        return 0, splat(0.0), splat(0.0), splat(0.0)
    at = block.parameters + (channel * part.width + j)
    return channel, load(at + part.means), load(at + part.scales), load(at + part.constants)


@kernel
def _term(
    channel: tuple[int, Lanes, Lanes, Lanes], reading: Floats, complete: bool
) -> tuple[Lanes, Lanes]:
    column, mean, scale, constant = channel
    value = splat(reading[column])
    if complete:
        return (value - mean) * scale, constant
    present = value - value < 1.0
    return where(present, (value - mean) * scale, 0.0), where(present, constant, 0.0)


@routine
def tally_diagonal(part: Diagonal, block: Block, weights: Floats) -> None:
    width = part.width
    for channel in range(part.channels):
        for j in range(0, width, LANES):
            mean = load(block.parameters + (part.means + channel * width + j))
            value, row = block.values + (part.column + channel), weights + j
            count = total = squares = splat(0.0)
            for _ in range(block.size):
                if is_finite(value[0]):
                    weight = load(row)
                    distance = where(weight > 0.0, value[0] - mean, 0.0)
                    count += weight
                    total += weight * distance
                    squares = fma(weight * distance, distance, squares)
                value, row = value + block.channels, row + width
            add_moments(part, block.statistics + (channel * width + j), count, total, squares)


@kernel
def add_moments(part: Moments, at: Floats, count: Lanes, total: Lanes, squares: Lanes) -> None:
    store(at + part.counts, load(at + part.counts) + count)
    store(at + part.sums, load(at + part.sums) + total)
    store(at + part.squares, load(at + part.squares) + squares)


@routine
def adapt_diagonal(part: Moments, parameters: Floats, statistics: Floats, rules: Rules) -> None:
    follow_moments(part, parameters, statistics, rules)
