"""One channel's readings to its features. features/window.py gives the arithmetic.

Tests are counted in whole numbers and readings are summed in order, so no cut changes a bit.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import fill, log
from streamhmm.kernels.runtime.language import (
    LANES,
    NAN,
    Floats,
    Ints,
    Lanes,
    Struct,
    fma,
    is_finite,
    kernel,
    lane,
    load,
    splat,
    store,
    sum_of_each,
    where,
)

HOPS = 8  # in a window
RUN = 64  # the most readings that are taken at once
STRIDE = RUN + LANES  # of a row of `signals`, whose column LANES - 1 is the reading before the run
COUNT, SUM, SQUARES, SHAPES = 0, 1, 2, LANES  # what is kept of a hop
FURTHEST = 1e100  # in standard units: its square is still a number
LEAST_VARIANCE = 1e-6
LEAST_PRESENT = 0.49


class Bank(Struct):
    """C channels, J resonators, N tests and D shapes. Tests and shapes are padded to LANES."""

    channels: int
    hop: int
    resonators: int
    tests: int
    shapes: int
    slot: int  # SHAPES + D, padded
    centres: Floats  # (C,)
    scales: Floats
    log_scales: Floats
    limits: Floats  # (C, 2)
    poles: Floats  # (J, 2)
    places: Ints  # (C, N, 3) of each test's rows in `signals`
    weights: Floats  # (C, N, 4), with the threshold last
    projection: Floats  # (C, D, N)
    taper: Floats  # (HOPS,)
    signals: Floats  # scratch: (1 + 2J, STRIDE)
    present: Floats  # (RUN,) 1 or 0
    totals: Floats  # (slot,)

    # In the sensor's row, each with the channel as its first axis.
    last: int  # the latest column of `signals`; it starts with NaN before any reading
    last_size: int
    sums: int  # (LANES,) of the hop under way
    yeses: int  # (N,) likewise
    ring: int  # (HOPS, slot)


@kernel
def absorb(bank: Bank, sensor: Floats, channel: int, values: Floats, size: int) -> None:
    """A run of (size, C) readings within one hop."""
    last, sums = (
        sensor + (bank.last + channel * bank.last_size),
        sensor + (bank.sums + channel * LANES),
    )
    signals, rows = bank.signals + LANES, 1 + 2 * bank.resonators
    for row in range(rows):
        signals[row * STRIDE - 1] = last[row]
    centre, scale = bank.centres[channel], bank.scales[channel]
    low, high = bank.limits[2 * channel], bank.limits[2 * channel + 1]
    count, total, squares, held = sums[COUNT], sums[SUM], sums[SQUARES], last[0]
    for t in range(size):
        value, change = values[t * bank.channels + channel], 0.0
        bank.present[t] = 0.0
        if is_finite(value):
            x = min(max((value - centre) / scale, -FURTHEST), FURTHEST)
            count, total, squares = count + 1, total + x, squares + x * x
            clipped = min(max(x, low), high)
            change = clipped - held if held == held else 0.0
            held, bank.present[t] = clipped, 1.0
        signals[t] = held
        for j in range(bank.resonators):
            z, a, b = signals + ((1 + 2 * j) * STRIDE + t), bank.poles[2 * j], bank.poles[2 * j + 1]
            real, imaginary = z[-1], z[STRIDE - 1]
            z[0], z[STRIDE] = a * real - b * imaginary + change, a * imaginary + b * real
    for row in range(rows):
        last[row] = signals[row * STRIDE + size - 1]
    if count == sums[COUNT]:
        return
    sums[COUNT], sums[SUM], sums[SQUARES] = count, total, squares
    store(bank.present + size, splat(0.0))
    for test in range(channel * bank.tests, (channel + 1) * bank.tests, LANES):
        a0, a1 = _yeses(bank, test, size), _yeses(bank, test + 1, size)
        a2, a3 = _yeses(bank, test + 2, size), _yeses(bank, test + 3, size)
        yeses = sensor + (bank.yeses + test)
        store(yeses, load(yeses) + sum_of_each(a0, a1, a2, a3))


@kernel
def _yeses(bank: Bank, test: int, size: int) -> Lanes:
    places, weights, signals = bank.places + 3 * test, bank.weights + 4 * test, bank.signals
    x, y, z = signals + places[0], signals + places[1], signals + places[2]
    a, b, c, threshold = weights[0], weights[1], weights[2], weights[3]
    yeses = splat(0.0)
    for t in range(0, size, LANES):
        mixed = fma(c, load(z + t), fma(b, load(y + t), a * load(x + t)))
        yeses = yeses + where(mixed > threshold, load(bank.present + t), 0.0)
    return yeses


@kernel
def close_hop(bank: Bank, sensor: Floats, channel: int, number: int, features: Floats) -> None:
    """Push the hop of this number into the ring, and give the window's D + 2 features."""
    ring, totals = sensor + (bank.ring + channel * HOPS * bank.slot), bank.totals
    newest, sums = ring + number % HOPS * bank.slot, sensor + (bank.sums + channel * LANES)
    tests = bank.tests
    yeses = sensor + (bank.yeses + channel * tests)
    for shape in range(0, bank.slot - SHAPES, LANES):
        rows = bank.projection + (channel * (bank.slot - SHAPES) + shape) * tests
        a = b = c = d = splat(0.0)
        for test in range(0, tests, LANES):
            counts, at = load(yeses + test), rows + test
            a, b = fma(counts, load(at), a), fma(counts, load(at + tests), b)
            c, d = fma(counts, load(at + 2 * tests), c), fma(counts, load(at + 3 * tests), d)
        store(newest + (SHAPES + shape), sum_of_each(a, b, c, d))
    store(newest, load(sums))
    store(sums, splat(0.0))
    fill(yeses, 0.0, tests)

    for column in range(0, bank.slot, LANES):
        total = splat(0.0)
        for age in range(HOPS):
            earlier = ring + ((number + HOPS - age) % HOPS * bank.slot + column)
            total = fma(bank.taper[age], load(earlier), total)
        store(totals + column, total)
    if totals[COUNT] == 0:  # start afresh, so that a long gap need not be walked through
        last = sensor + (bank.last + channel * bank.last_size)
        fill(last, 0.0, bank.last_size)
        last[0] = NAN
    share = 1 / totals[COUNT] if totals[COUNT] >= LEAST_PRESENT * bank.hop else NAN
    mean = totals[SUM] * share
    features[0], features[1] = bank.centres[channel] + bank.scales[channel] * mean, NAN
    if share == share:
        variance = max(totals[SQUARES] * share - mean * mean, 0.0) + LEAST_VARIANCE
        features[1] = bank.log_scales[channel] + 0.5 * lane(log(splat(variance)), 0)
    for shape in range(bank.shapes):
        features[2 + shape] = totals[SHAPES + shape] * share
