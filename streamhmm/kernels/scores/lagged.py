"""Autoregressive channels: x - mean = coefficient (y - mean) + noise, with y the value before."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import TINY, log
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    NAN,
    Floats,
    Lanes,
    fma,
    is_finite,
    kernel,
    load,
    maximum,
    minimum,
    routine,
    splat,
    sqrt,
    store,
    where,
)
from streamhmm.kernels.scores.diagonal import Diagonal, add_moments, prepare_cell
from streamhmm.kernels.scores.following import follow_moments
from streamhmm.kernels.scores.part import PERSISTENCE, WILD_DEVIATIONS, Rules, summarise
from streamhmm.kernels.scores.refitting import UNSEEN, Prior, mean_or

PAIR_PLANES = 6  # the count, x, y, x x, x y and y y, each as a distance from the mean
LARGEST_COEFFICIENT = 0.9999  # that learning reaches: at 1 there is no stationary distribution
GRID, ROUNDS = 32, 6  # of the search for a coefficient: each round narrows it sixteen times


class Lagged(Diagonal):
    """The statistics of `Moments` hold the values that had none before them."""

    coefficients: int
    recent_coefficients: int
    anchor_coefficients: int
    leverage: int  # the recent sum of y y, which the recent coefficient stands for
    alone_scales: int  # of the stationary distribution, like the next
    alone_constants: int
    pairs: int  # in the statistics: (PAIR_PLANES, D, width)


@routine
def prepare_lagged(part: Lagged, parameters: Floats) -> None:
    for cell in range(0, part.channels * part.width, LANES):
        prepare_cell(part, parameters, cell)
        at = parameters + cell
        slope = load(at + part.coefficients)
        lone = (1.0 - slope) * (1.0 + slope)
        store(at + part.alone_scales, load(at + part.scales) * sqrt(lone))
        store(at + part.alone_constants, fma(log(lone), 0.5, load(at + part.constants)))
        mean, variance = load(at + part.means), load(at + part.variances) / lone
        summarise(part, parameters, cell, mean, variance, WILD_DEVIATIONS * sqrt(variance))
        store(at + (part.summary + PERSISTENCE * part.summary_plane), slope)


@kernel
def _value_and_last(block: Block, t: int, column: int) -> tuple[float, float]:
    at = block.values + (t * block.channels + column)
    if block.steps[t] != 1:
        return at[0], NAN
    return at[0], at[-block.channels] if t else block.previous[column]


@routine
def score_lagged(part: Lagged, block: Block, scores: Floats) -> None:
    width = part.width
    for channel in range(part.channels):
        for j in range(0, width, LANES):
            at = block.parameters + (channel * width + j)
            mean, slope = load(at + part.means), load(at + part.coefficients)
            for t in range(block.size):
                value, last = _value_and_last(block, t, part.column + channel)
                if not is_finite(value):
                    continue
                if is_finite(last):
                    z = fma(-slope, last - mean, value - mean) * load(at + part.scales)
                    score = fma(z, -z, load(at + part.constants))
                else:
                    z = (value - mean) * load(at + part.alone_scales)
                    score = fma(z, -z, load(at + part.alone_constants))
                row = scores + (t * width + j)
                store(row, load(row) + maximum(score, -INFINITY))  # an overflow gives NaN


@routine
def tally_lagged(part: Lagged, block: Block, weights: Floats) -> None:
    width, plane = part.width, part.channels * part.width
    for channel in range(part.channels):
        for j in range(0, width, LANES):
            mean = load(block.parameters + (part.means + channel * width + j))
            statistics = block.statistics + (channel * width + j)
            for t in range(block.size):
                value, last = _value_and_last(block, t, part.column + channel)
                if not is_finite(value):
                    continue
                w = load(weights + (t * width + j))
                x, y = where(w > 0.0, value - mean, 0.0), where(w > 0.0, last - mean, 0.0)
                if not is_finite(last):
                    add_moments(part, statistics, w, w * x, w * x * x)
                    continue
                at = statistics + part.pairs
                for term in (w, w * x, w * y, w * x * x, w * x * y, w * y * y):
                    store(at, load(at) + term)
                    at += plane


@routine
def adapt_lagged(part: Lagged, parameters: Floats, statistics: Floats, rules: Rules) -> None:
    """Each of mean, variance and coefficient takes the step that is best with the others held."""
    plane = part.channels * part.width
    for cell in range(0, plane, LANES):
        at, tallied, pairs = parameters + cell, statistics + cell, statistics + (part.pairs + cell)
        count, x, y = load(pairs), load(pairs + plane), load(pairs + 2 * plane)
        xx, xy, yy = load(pairs + 3 * plane), load(pairs + 4 * plane), load(pairs + 5 * plane)
        slope = load(at + part.coefficients)
        store(tallied + part.squares, load(tallied + part.squares) * (1.0 - slope * slope))
        errors = maximum(fma(slope, fma(slope, yy, -2.0 * xy), xx), splat(0.0))
        add_moments(part, tallied, count, (x - slope * y) / (1.0 - slope), errors)
        leverage = load(at + part.leverage) / (count / rules.memory + 1.0) + yy
        recent, start = load(at + part.recent_coefficients), load(at + part.anchor_coefficients)
        recent += (xy - recent * yy) / (leverage + TINY)
        recent = minimum(maximum(recent, -LARGEST_COEFFICIENT), LARGEST_COEFFICIENT)
        store(at + part.leverage, leverage)
        store(at + part.recent_coefficients, recent)
        store(at + part.coefficients, fma(start - recent, rules.anchor, recent))
    follow_moments(part, parameters, statistics, rules)


@routine
def run_recursion(values: Floats, means: Floats, slopes: Floats, size: int, channels: int) -> None:
    """Turn noise into readings, in place. All three are (T, D), of `size` floats."""
    for at in range(size):
        values[at] += means[at]
        if at >= channels:
            values[at] += slopes[at] * (values[at - channels] - means[at])


@routine
def refit_lagged(part: Lagged, parameters: Floats, statistics: Floats, prior: Prior) -> None:
    """For a given coefficient the best mean and variance are closed forms: search over it."""
    for cell in range(0, part.channels * part.width, LANES):
        at, tallied = parameters + cell, statistics + cell
        least = prior.least_variances[part.column + cell // part.width]
        best = load(at + part.coefficients)
        top = _solve(part, at, tallied, least, best)[2]
        low, high = splat(-LARGEST_COEFFICIENT), splat(LARGEST_COEFFICIENT)
        for _ in range(ROUNDS):
            spacing, leader, lead = (high - low) / GRID, low, splat(-INFINITY)
            for point in range(GRID + 1):
                slope = minimum(fma(spacing, float(point), low), high)
                score = _solve(part, at, tallied, least, slope)[2]
                leader, lead = where(score > lead, slope, leader), maximum(score, lead)
            best, top = where(lead > top, leader, best), maximum(lead, top)
            low = maximum(leader - spacing, -LARGEST_COEFFICIENT)
            high = minimum(leader + spacing, LARGEST_COEFFICIENT)
        move, variance, _score = _solve(part, at, tallied, least, best)
        store(at + part.means, load(at + part.means) + move)
        store(at + part.variances, variance)
        store(at + part.coefficients, best)


@kernel
def _solve(
    part: Lagged, at: Floats, tallied: Floats, least: float, slope: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """The mean's move and the variance that go with a coefficient, and twice their score."""
    first, plane = tallied + part.pairs, part.channels * part.width
    pairs, x, y = load(first), load(first + plane), load(first + 2 * plane)
    xx, xy, yy = load(first + 3 * plane), load(first + 4 * plane), load(first + 5 * plane)
    alone, lone, rest = load(tallied + part.counts), 1.0 - slope * slope, 1.0 - slope
    pull = rest * (x - slope * y) + lone * load(tallied + part.sums)
    move = pull / (pairs * rest * rest + alone * lone + UNSEEN * UNSEEN)
    errors = xx - 2.0 * slope * xy + slope * slope * yy + lone * load(tallied + part.squares)
    errors -= move * pull
    variance = maximum(mean_or(errors, pairs + alone, load(at + part.variances)), least)
    return move, variance, alone * log(lone) - (pairs + alone) * log(variance) - errors / variance
