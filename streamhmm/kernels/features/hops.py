"""Cuts each sensor's readings into hops, and hands on each hop's features.

A gap is that many missing readings. Hop h's window is centred where hop h - 3 starts, so it
speaks for the readings from the middle of hop h - 4 to the middle of hop h - 3: its *reach*.
"""

from __future__ import annotations

from streamhmm.kernels.block import SortedBatch
from streamhmm.kernels.features.bank import HOPS, RUN, STRIDE, Bank, absorb, close_hop
from streamhmm.kernels.inference.gaps import steps_between
from streamhmm.kernels.runtime.language import (
    LANES,
    NAN,
    Floats,
    Ints,
    Routine,
    Struct,
    call,
    floats_at,
    kernel,
    routine,
)

TRAILING = HOPS // 2 - 1  # the hops between one's middle and the hop whose reach ends there


class Hopper(Struct):
    bank: Bank
    interval: float  # 0 to count every reading as one step
    on_hop: Routine  # (hopper, position, steps): it must count the hop
    on_readings: Routine  # (hopper, first, size), of `positions`; or null
    batch: SortedBatch
    sensor: Floats
    address: int  # the same
    positions: Ints  # (RUN,) in the batch
    values: Floats  # (RUN, C)
    nothing: Floats  # (RUN, C) all NaN
    features: Floats  # (C, D + 2)
    trace: Floats  # (C, 1 + 2J, T) for the bank's signals, or null
    kept: int  # the length of a ring by hop

    # In the sensor's row.
    readings: int  # so far, like the next
    hops: int
    phase: int  # the steps into the hop under way
    time: int
    reaches: int  # (kept,) the reading at which each hop's reach ends


class Collector(Hopper):
    rows: Floats  # (any, C (D + 2))
    steps: Floats
    ends: Ints
    stops: Ints
    filled: Ints  # (1,)


@routine
def cut_hops(job: Hopper, batch: SortedBatch) -> None:
    channels, hop = job.bank.channels, job.bank.hop
    job.batch = batch
    if batch.found:
        batch.found[0] = 0
    for group in range(batch.groups):
        job.address = batch.sensors[group]
        job.sensor = sensor = floats_at(job.address)
        at, end, missing, walked = batch.starts[group], batch.starts[group + 1], -1, 0
        while at < end:
            position, phase, leap = _position(batch, at), int(sensor[job.phase]), 1
            if missing < 0:
                missing, walked = int(_steps_to(job, position)) - 1, 0
            if walked > HOPS and missing >= hop:  # nothing is left in the window
                leap = missing // hop
                missing -= (leap - 1) * hop
            size = min(hop - phase, missing if missing else end - at, hop if leap > 1 else RUN)
            taken = 0 if missing else _gather(job, at, size)
            size, missing = (size, missing - size) if missing else (taken, -1)
            if phase <= hop // 2 < phase + size:
                slot = (int(sensor[job.hops]) + TRAILING) % job.kept
                sensor[job.reaches + slot] = sensor[job.readings] + min(hop // 2 - phase, taken)
            for channel in range(channels if leap == 1 else 0):
                absorb(job.bank, sensor, channel, job.values if taken else job.nothing, size)
                if job.trace:
                    _trace(job, channel, at, taken, end)
            closes = phase + size == hop
            sensor[job.phase] = 0 if closes else phase + size
            before = max(taken - 1, 0) if closes else taken
            _hand_on(job, 0, before)
            if closes:
                for channel in range(channels):
                    features = job.features + channel * (job.bank.shapes + 2)
                    close_hop(job.bank, sensor, channel, int(sensor[job.hops]), features)
                call(job.on_hop, job, job.positions[before] if taken else position, leap)
                _hand_on(job, before, taken - before)
                walked += 1
            at += taken


@kernel
def _position(batch: SortedBatch, at: int) -> int:
    return batch.order[at] if batch.order else at


@kernel
def _steps_to(job: Hopper, position: int) -> float:
    batch = job.batch
    if batch.steps:
        return max(batch.steps[position], 1.0)
    if batch.times and job.interval > 0.0:
        return steps_between(job.sensor[job.time], batch.times[position], job.interval)
    return 1.0


@kernel
def _gather(job: Hopper, at: int, most: int) -> int:
    """The readings up to the next gap. Return how many they are."""
    batch, channels = job.batch, job.bank.channels
    for t in range(most):
        job.positions[t] = position = _position(batch, at + t)
        if t and _steps_to(job, position) > 1.0:
            return t
        job.sensor[job.time] = batch.times[position] if batch.times else NAN
        for channel in range(channels):
            job.values[t * channels + channel] = batch.values[position * channels + channel]
    return most


@kernel
def _hand_on(job: Hopper, first: int, size: int) -> None:
    if size and job.on_readings:
        call(job.on_readings, job, first, size)
    job.sensor[job.readings] += size


@kernel
def _trace(job: Hopper, channel: int, at: int, size: int, length: int) -> None:
    rows = 1 + 2 * job.bank.resonators
    for row in range(rows):
        for t in range(size):
            signal = job.bank.signals[row * STRIDE + LANES + t]
            job.trace[(channel * rows + row) * length + at + t] = signal


@routine
def collect(job: Collector, position: int, steps: int) -> None:
    row, width = job.filled[0], job.bank.channels * (job.bank.shapes + 2)
    number = int(job.sensor[job.hops])
    for column in range(width):
        job.rows[row * width + column] = job.features[column]
    job.steps[row], job.ends[row] = steps if number else 0, position
    job.stops[row] = int(job.sensor[job.reaches + number % job.kept])
    job.sensor[job.hops] += 1
    job.filled[0] += 1
