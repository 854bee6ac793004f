"""Runs a live model once a hop, and gives every reading a row of results."""

from __future__ import annotations

from streamhmm.kernels.alarms.findings import (
    ALARM_OFF,
    ALARM_ON,
    CHANNEL,
    EVENT,
    FLAGS,
    KIND,
    NOTICE,
    POSITION,
)
from streamhmm.kernels.alarms.novelty import AVERAGE
from streamhmm.kernels.block import SortedBatch
from streamhmm.kernels.features.hops import TRAILING, Hopper
from streamhmm.kernels.inference.drive import Drive
from streamhmm.kernels.runtime.language import NAN, Routine, call, kernel, routine


class Following(Hopper):
    run: Routine  # (drive, inner)
    drive: Drive
    inner: SortedBatch  # of one row: `features`
    states: int
    lag: int  # in readings
    hop_lag: int
    wait: int  # the most readings that Viterbi keeps back
    beam: int  # whether there is one
    surprise: float  # of the hops that the next reading ends
    dropped: float

    # In the sensor's row.
    filtered: int  # (K,) of the last hop
    flags: int  # (1 + C,) its alarm, and the channels behind that
    cause: int  # (2,) the kind and the feature that it was last told with
    settled: int  # (kept, K) the smoothed rows, by hop
    settled_size: int
    told: int  # the hop whose smoothed row was given last
    decided: int  # the readings that Viterbi has handed out


@routine
def follow_hop(job: Following, position: int, steps: int) -> None:
    inner, sensor, states = job.inner, job.sensor, job.states
    channels, width = job.bank.channels, job.bank.shapes + 2
    inner.sensors[0], inner.steps[0], inner.decided[0] = job.address, steps, 0
    for feature in range(channels * width):
        inner.alarm_channels[feature] = False
    call(job.run, job.drive, inner)
    job.surprise += inner.surprise[0]
    job.dropped += inner.dropped[0]
    settled = sensor + (job.settled + (inner.index[0] - job.hop_lag) % job.kept * job.settled_size)
    for state in range(states):
        sensor[job.filtered + state] = inner.filtered[state]
        if inner.index[0] >= job.hop_lag:
            settled[state] = inner.smoothed[state]

    flags = sensor + job.flags
    changed = flags[0] != (1.0 if inner.alarm[0] else 0.0)
    flags[0] = 1.0 if inner.alarm[0] else 0.0
    for channel in range(channels):
        flag = 0.0
        for feature in range(channel * width, (channel + 1) * width):
            flag = 1.0 if inner.alarm_channels[feature] else flag
        changed, flags[1 + channel] = changed or flag != flags[1 + channel], flag
    if inner.found[0] and _is_news(job, changed):
        _pass_on_finding(job, position)
    for row in range(inner.decided[0]):
        _pass_on_decision(job, position, row)


@kernel
def _is_news(job: Following, changed: bool) -> bool:
    """Windows overlap and have many shapes, so those and the averages set records by chance."""
    event, feature = job.inner.findings[EVENT], int(job.inner.findings[CHANNEL])
    if event >= NOTICE:
        return event < NOTICE + AVERAGE and feature % (job.bank.shapes + 2) < 2
    return changed or event != ALARM_ON


@kernel
def _pass_on_finding(job: Following, position: int) -> None:
    """With flags by channel, though it still names its feature. A reading keeps only its last."""
    batch, channels, width = job.batch, job.bank.channels, job.bank.shapes + 2
    size, found = FLAGS + channels, job.inner.findings
    if not (batch.found[0] and batch.findings[(batch.found[0] - 1) * size + POSITION] == position):
        batch.found[0] += 1
    finding = batch.findings + (batch.found[0] - 1) * size
    for column in range(size):
        finding[column] = found[column] if column < FLAGS else 0.0
    finding[POSITION], cause = position, job.sensor + job.cause
    if found[EVENT] == ALARM_ON:
        cause[0], cause[1] = found[KIND], found[CHANNEL]
    elif found[EVENT] == ALARM_OFF:
        finding[KIND], finding[CHANNEL] = cause[0], cause[1]
    for feature in range(channels * width):
        if found[FLAGS + feature]:
            finding[FLAGS + feature // width] = 1.0


@kernel
def _pass_on_decision(job: Following, position: int, row: int) -> None:
    batch, sensor, decision = job.batch, job.sensor, job.inner.decisions + 4 * row
    stop = min(sensor[job.reaches + decision[1] % job.kept], sensor[job.readings])
    sensor[job.decided] = max(sensor[job.decided], sensor[job.readings] - job.wait)  # if damaged
    while sensor[job.decided] < stop:
        out = batch.decisions + 4 * batch.decided[0]
        out[0], out[1] = position, int(sensor[job.decided])
        out[2], out[3] = decision[2], decision[3]
        batch.decided[0] += 1
        sensor[job.decided] += 1


@routine
def give_rows(job: Following, first: int, size: int) -> None:
    batch, sensor, states, channels = job.batch, job.sensor, job.states, job.bank.channels
    filtered, flags, best = sensor + job.filtered, sensor + job.flags, 0
    for state in range(states):
        best = state if filtered[state] > filtered[best] else best
    hops, start = int(sensor[job.hops]), int(sensor[job.readings])
    newest = hops - 1 - job.hop_lag
    told = max(int(sensor[job.told]), hops + TRAILING + 1 - job.kept)
    smoothed, stop = filtered, -1.0
    for t in range(size):
        position, index = job.positions[first + t], start + t
        if newest >= 0 and (t == 0 or index - job.lag >= stop):
            while told < newest and index - job.lag >= sensor[job.reaches + told % job.kept]:
                told += 1
            smoothed = sensor + (job.settled + told % job.kept * job.settled_size)
            stop = sensor[job.reaches + told % job.kept] if told < newest else start + size
        batch.index[position], batch.state[position] = index, best
        batch.surprise[position], batch.alarm[position] = job.surprise, flags[0] > 0
        if job.beam:
            batch.dropped[position] = job.dropped
        job.surprise = job.dropped = 0.0
        for state in range(states):
            batch.filtered[position * states + state] = filtered[state]
            batch.smoothed[position * states + state] = smoothed[state] if index >= job.lag else NAN
        for channel in range(channels if flags[0] > 0 else 0):
            batch.alarm_channels[position * channels + channel] = flags[1 + channel] > 0
    sensor[job.told] = told
