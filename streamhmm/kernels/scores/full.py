"""A Gaussian with a full covariance, through its Cholesky factor L: one state in each lane.

With the present channels ordered first, L's top left gives their exact marginal, and its other
rows give the mean and covariance of the missing ones given those, which the E-step needs.
A factor is (D D + 1, width): L with its diagonal inverted, then the log-density's constant.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import TINY, all_finite, copy, log
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    Floats,
    Ints,
    Lanes,
    fma,
    is_finite,
    kernel,
    load,
    maximum,
    routine,
    splat,
    sqrt,
    store,
    where,
)
from streamhmm.kernels.scores.diagonal import HALF_LOG_TWO_PI
from streamhmm.kernels.scores.flooring import find_lift, root_of
from streamhmm.kernels.scores.following import Moments, average_in, follow_moments
from streamhmm.kernels.scores.part import WILD_DEVIATIONS, Rules, summarise
from streamhmm.kernels.scores.refitting import UNSEEN, Prior

LEAST_PIVOT = 1e-20  # as a share of the starting one: keeps rounding and the padding from zero
TOGETHER = 16  # readings that are tallied at once


class Full(Moments):
    covariances: int  # (D, D, width), like the next two
    recent_covariances: int
    anchor_covariances: int
    pivots: int  # (D, width) each channel's starting variance given the earlier channels
    factor: int
    products: int  # in the statistics: (D, D, width), the lower triangle
    order: Ints  # (D,) scratch: the present channels, then the missing
    partial: Floats  # scratch: the factor in that order
    scratch: Floats  # (D, LANES)
    distances: Floats  # (D, TOGETHER, width) scratch
    counted: Floats  # (TOGETHER, width) scratch: the weights, or zero for a reading with no value
    matrices: Floats  # (2, D, D) scratch


@kernel
def _factorise(part: Full, parameters: Floats, factor: Floats, present: int, floor: float) -> None:
    """With a floor, a pivot below that share of its start is raised, in the covariance too."""
    width, size, order = part.width, part.channels, part.order
    for j in range(0, width, LANES):
        matrix, lower, constant = parameters + (part.covariances + j), factor + j, splat(0.0)
        for a in range(size):
            for b in range(a + 1):
                entry = matrix + (order[a] * size + order[b]) * width
                rest, at = load(entry), lower + (a * size + b) * width
                for c in range(b):
                    left = load(lower + (a * size + c) * width)
                    rest = fma(-left, load(lower + (b * size + c) * width), rest)
                if b < a:
                    store(at, rest * load(lower + (b * size + b) * width))
                    continue
                start = load(parameters + (part.pivots + order[a] * width + j))
                pivot = maximum(rest, start * max(floor, LEAST_PIVOT))
                if floor > 0.0:
                    store(entry, load(entry) + (pivot - rest))
                store(at, 1.0 / sqrt(pivot))
                if a < present:
                    constant += fma(log(pivot), -0.5, -HALF_LOG_TWO_PI)
        store(lower + size * size * width, constant)


@kernel
def _factorise_all(part: Full, parameters: Floats, floor: float) -> None:
    for channel in range(part.channels):
        part.order[channel] = channel
    _factorise(part, parameters, parameters + part.factor, part.channels, floor)


@routine
def prepare_full(part: Full, parameters: Floats) -> None:
    _factorise_all(part, parameters, 0.0)
    for channel in range(part.channels):
        for j in range(0, part.width, LANES):
            cell = channel * part.width + j
            mean = load(parameters + (part.means + cell))
            variance = load(
                parameters + (part.covariances + channel * part.channels * part.width + cell)
            )
            summarise(part, parameters, cell, mean, variance, WILD_DEVIATIONS * sqrt(variance))


@kernel
def _factor_for(part: Full, block: Block, reading: Floats, before: int) -> tuple[Floats, int]:
    """The factor for a reading, and its count of present channels; `before` is the last count."""
    present, same = 0, True
    for channel in range(part.channels):
        if is_finite(reading[channel]):
            same &= part.order[present] == channel
            part.order[present] = channel
            present += 1
    if present == part.channels:
        return block.parameters + part.factor, present
    if not (same and present == before):
        placed = present
        for channel in range(part.channels):
            if not is_finite(reading[channel]):
                part.order[placed] = channel
                placed += 1
        _factorise(part, block.parameters, part.partial, present, 0.0)
    return part.partial, present


@kernel
def _whiten(part: Full, means: Floats, lower: Floats, reading: Floats, present: int) -> Lanes:
    """Solve L z = x - mean into the scratch, for LANES states. Returns z z."""
    width, size, z, squares = part.width, part.channels, part.scratch, splat(0.0)
    for a in range(present):
        row = lower + a * size * width
        rest = reading[part.order[a]] - load(means + part.order[a] * width)
        for b in range(a):
            rest = fma(-load(row + b * width), load(z + b * LANES), rest)
        rest *= load(row + a * width)
        store(z + a * LANES, rest)
        squares = fma(rest, rest, squares)
    return squares


@routine
def score_full(part: Full, block: Block, scores: Floats) -> None:
    width, present = part.width, -1
    for t in range(block.size):
        reading = block.values + (t * block.channels + part.column)
        factor, present = _factor_for(part, block, reading, present)
        for j in range(0, width, LANES):
            squares = _whiten(
                part, block.parameters + (part.means + j), factor + j, reading, present
            )
            score = fma(squares, -0.5, load(factor + (part.channels * part.channels * width + j)))
            at = scores + (t * width + j)
            store(at, load(at) + maximum(score, -INFINITY))  # an overflow gives NaN


@routine
def tally_full(part: Full, block: Block, weights: Floats) -> None:
    """A few readings at a time: first their distances from the means, and then the sums."""
    width, size, present = part.width, part.channels, -1
    complete = all_finite(block.values, block.size * block.channels)
    for first in range(0, block.size, TOGETHER):
        count = min(TOGETHER, block.size - first)
        readings = block.values + (first * block.channels + part.column)
        copy(part.counted, weights + first * width, count * width)
        for a in range(size):
            for j in range(0, width, LANES):
                mean = load(block.parameters + (part.means + a * width + j))
                for t in range(count):
                    weighs, distance = (
                        load(part.counted + (t * width + j)) > 0.0,
                        readings[t * block.channels + a] - mean,
                    )
                    store(_distances(part, a, j) + t * width, where(weighs, distance, 0.0))
        for t in range(0 if complete else count):
            reading = readings + t * block.channels
            factor, present = _factor_for(part, block, reading, present)
            for j in range(0, width if present < size else 0, LANES):
                _fill_in(part, block, t, j, factor + j, reading, present)
        for j in range(0, width, LANES):
            for a in range(size):
                _add_up(part, block.statistics + j, count, a, j)


@kernel
def _distances(part: Full, channel: int, j: int) -> Floats:
    return part.distances + (channel * TOGETHER * part.width + j)


@kernel
def _fill_in(
    part: Full, block: Block, t: int, j: int, lower: Floats, reading: Floats, present: int
) -> None:
    """The missing values' expected distances; their covariance goes straight into the sums."""
    width, size, order = part.width, part.channels, part.order
    if not present:
        store(part.counted + (t * width + j), splat(0.0))
    weight = load(part.counted + (t * width + j))
    _whiten(part, block.parameters + (part.means + j), lower, reading, present)
    for a in range(present, size):
        distance = splat(0.0)
        for c in range(present):
            distance += load(lower + (a * size + c) * width) * load(part.scratch + c * LANES)
        store(_distances(part, order[a], j) + t * width, where(weight > 0.0, distance, 0.0))
        for b in range(present, a + 1 if present else 0):
            at = block.statistics + (part.products + (order[a] * size + order[b]) * width + j)
            for c in range(present, b + 1):
                left = load(lower + (a * size + c) * width)
                right = load(lower + (b * size + c) * width)
                term = (1.0 / left if a == c else left) * (1.0 / right if b == c else right)
                store(at, load(at) + weight * term)


@kernel
def _add_up(part: Full, statistics: Floats, count: int, a: int, j: int) -> None:
    width, own, weights = part.width, _distances(part, a, j), part.counted + j
    at = statistics + a * width
    counts, sums = load(at + part.counts), load(at + part.sums)
    for row in range(0, count * width, width):
        counts, sums = counts + load(weights + row), sums + load(weights + row) * load(own + row)
    store(at + part.counts, counts)
    store(at + part.sums, sums)
    for b in range(a + 1):
        other, at = (
            _distances(part, b, j),
            statistics + (part.products + (a * part.channels + b) * width),
        )
        total = load(at)
        for row in range(0, count * width, width):
            total += load(weights + row) * load(own + row) * load(other + row)
        store(at, total)


@routine
def adapt_full(part: Full, parameters: Floats, statistics: Floats, rules: Rules) -> None:
    width, size = part.width, part.channels
    for a in range(size):
        diagonal = statistics + (part.products + a * (size + 1) * width)
        copy(statistics + (part.squares + a * width), diagonal, width)
    follow_moments(part, parameters, statistics, rules)
    for j in range(0, width, LANES):
        count, weight = load(statistics + (part.counts + j)), load(parameters + (part.weights + j))
        for a in range(size):
            for b in range(a + 1):
                entry = (a * size + b) * width + j
                at, total = parameters + entry, load(statistics + (part.products + entry))
                recent = average_in(at + part.recent_covariances, total, count, weight + TINY)
                start = load(at + part.anchor_covariances) * (part.gains[a] * part.gains[b])
                value = fma(start - recent, rules.anchor, recent)
                store(at + part.covariances, value)
                store(parameters + (part.covariances + (b * size + a) * width + j), value)
    _factorise_all(part, parameters, rules.variance_floor)


@routine
def refit_full(part: Full, parameters: Floats, statistics: Floats, prior: Prior) -> None:
    """The likeliest matrices that are no narrower, in any direction, than the least variances."""
    width, size, scaled = part.width, part.channels, part.matrices
    least, units = prior.least_variances + part.column, part.scratch
    for a in range(size):
        units[a] = root_of(least[a])
    for j in range(part.states):
        matrix, tallied = parameters + (part.covariances + j), statistics + j
        count, sums = tallied[part.counts], tallied + part.sums
        for a in range(size):
            parameters[part.pivots + a * width + j] = least[a]
            move = sums[a * width] / count if count > UNSEEN else 0.0
            parameters[part.means + a * width + j] += move
            for b in range(a + 1):
                entry, mirrored = (a * size + b) * width, (b * size + a) * width
                if count > UNSEEN:
                    matrix[entry] = (
                        tallied[part.products + entry] - move * sums[b * width]
                    ) / count
                matrix[mirrored] = matrix[entry]
                scaled[a * size + b] = scaled[b * size + a] = matrix[entry] / (units[a] * units[b])
        if find_lift(scaled, scaled + size * size, size):
            for cell in range(size * size):
                matrix[cell * width] += scaled[cell] * (units[cell // size] * units[cell % size])
