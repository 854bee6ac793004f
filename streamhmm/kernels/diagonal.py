"""Gaussian channels that are independent given the state."""

from __future__ import annotations

import math

from streamhmm.kernels.arithmetic import log
from streamhmm.kernels.block import Block
from streamhmm.kernels.following import Moments, follow_moments
from streamhmm.kernels.language import (
    LANES,
    Floats,
    Lanes,
    fma,
    is_finite,
    kernel,
    load,
    routine,
    splat,
    sqrt,
    store,
    where,
)
from streamhmm.kernels.part import WILD_DEVIATIONS, Rules, summarise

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


@routine
def score_diagonal(part: Diagonal, block: Block, scores: Floats) -> None:
    width = part.width
    for channel in range(part.channels):
        for j in range(0, width, LANES):
            at = block.parameters + (channel * width + j)
            mean, scale = load(at + part.means), load(at + part.scales)
            constant = load(at + part.constants)
            value, row = block.values + (part.column + channel), scores + j
            for _ in range(block.size):
                if is_finite(value[0]):
                    z = (value[0] - mean) * scale
                    store(row, load(row) + fma(z, -z, constant))
                value, row = value + block.channels, row + width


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
