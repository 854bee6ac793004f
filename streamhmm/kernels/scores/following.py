"""The online M-steps that families share: for a mean and a variance, and for shares of a whole.

Each parameter has a recent value, a running average over its own state's readings, and an
anchor, its starting value. The one in force lies between them.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import TINY
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    Floats,
    Lanes,
    fma,
    kernel,
    load,
    maximum,
    splat,
    store,
)
from streamhmm.kernels.scores.part import Part, Rules

LINE_TOLERANCE = 0.25  # standard deviations: how near every state's move must lie to the line
GAIN_TOLERANCE = 0.3  # two states always lie on a line, so their variances must bear it out
GAIN_RIDGE = 0.1  # holds the gain at 1 where the states' means are too close to tell it
LEAST_ANCHOR = 0.01  # of shares: what was possible at the start stays so


class Moments(Part):
    """A family with a mean and a variance for each channel and state: planes of (D, width)."""

    means: int
    variances: int
    weights: int  # how many readings the recent values stand for
    recent_means: int
    recent_variances: int
    anchor_means: int
    anchor_variances: int
    gains: Floats  # (D,) scratch: each channel's common gain
    counts: int  # in the statistics, like the next two
    sums: int  # of the distances from the mean in force
    squares: int


class Shares(Part):
    """A family with `choices` probabilities that sum to 1: (groups, choices, width)."""

    choices: int
    shares: int
    weights: int  # (groups, width)
    recent_shares: int
    anchor_shares: int
    counts: int  # in the statistics, shaped like `shares`


@kernel
def grow_weight(weight: Floats, count: Lanes, rules: Rules) -> Lanes:
    """Forget in proportion to the readings received, add them, and return the new weight."""
    grown = load(weight) / (count / rules.memory + 1.0) + count
    store(weight, grown)
    return grown + TINY


@kernel
def average_in(recent: Floats, total: Lanes, count: Lanes, weight: Lanes) -> Lanes:
    value = load(recent) + (total - count * load(recent)) / weight
    store(recent, value)
    return value


@kernel
def follow_moments(part: Moments, parameters: Floats, statistics: Floats, rules: Rules) -> None:
    width, anchor = part.width, rules.anchor
    for channel in range(part.channels):
        row = parameters + channel * width
        for j in range(0, width, LANES):
            at, tallied = row + j, statistics + (channel * width + j)
            count, recent = load(tallied + part.counts), load(at + part.recent_means)
            weight = grow_weight(at + part.weights, count, rules)
            total = fma(count, load(at + part.means) - recent, load(tallied + part.sums))
            store(at + part.recent_means, recent + total / weight)
            average_in(at + part.recent_variances, load(tallied + part.squares), count, weight)
        offset, gain = _common_drift(part, row) if anchor > 0.0 else (0.0, 1.0)
        part.gains[channel] = gain
        for j in range(0, width, LANES):
            at = row + j
            start, recent = load(at + part.anchor_means), load(at + part.recent_means)
            moved = fma(start - row[part.anchor_means], gain - 1.0, start + offset)
            store(at + part.means, fma(moved - recent, anchor, recent))
            start, recent = load(at + part.anchor_variances), load(at + part.recent_variances)
            variance = fma(start * (gain * gain) - recent, anchor, recent)
            store(at + part.variances, maximum(variance, start * rules.variance_floor))


@kernel
def _common_drift(part: Moments, row: Floats) -> tuple[float, float]:
    """The drift that all states share on one channel: the move at state 0's mean, and a gain.

    That is a line through their moves if one fits, and else the smallest move common to all.
    """
    start, recent = row + part.anchor_means, row + part.recent_means
    start_variance, variance = row + part.anchor_variances, row + part.recent_variances
    total = centre = move = 0.0
    least, most = INFINITY, -INFINITY
    for j in range(part.states):
        weight = 1.0 / start_variance[j]
        total += weight
        centre += weight * (start[j] - start[0])
        move += weight * (recent[j] - start[j])
        least, most = min(least, recent[j] - start[j]), max(most, recent[j] - start[j])
    centre, move = centre / total, move / total
    spread, slope = GAIN_RIDGE, 0.0
    for j in range(part.states):
        distance = start[j] - start[0] - centre
        spread += distance * distance / start_variance[j]
        slope += distance * (recent[j] - start[j] - move) / start_variance[j]
    slope /= spread
    gain, fits = 1.0 + slope, slope > -1.0
    for j in range(part.states):
        miss = recent[j] - start[j] - move - slope * (start[j] - start[0] - centre)
        fits &= miss * miss <= LINE_TOLERANCE**2 * variance[j]
        if part.states == 2:
            fits &= abs(variance[j] / (start_variance[j] * gain * gain) - 1.0) < GAIN_TOLERANCE
    if fits:
        return move - slope * centre, gain
    return max(least, 0.0) + min(most, 0.0), 1.0


@kernel
def follow_shares(
    part: Shares, parameters: Floats, statistics: Floats, rules: Rules, groups: int
) -> None:
    width, anchor = part.width, max(rules.anchor, LEAST_ANCHOR)
    for group in range(groups):
        for j in range(0, width, LANES):
            first = group * part.choices * width + j
            count = splat(0.0)
            for cell in range(first, first + part.choices * width, width):
                count += load(statistics + (part.counts + cell))
            weight = grow_weight(parameters + (part.weights + group * width + j), count, rules)
            for cell in range(first, first + part.choices * width, width):
                at, total = parameters + cell, load(statistics + (part.counts + cell))
                recent = maximum(average_in(at + part.recent_shares, total, count, weight), 0.0)
                store(at + part.shares, fma(load(at + part.anchor_shares) - recent, anchor, recent))
