"""Cuts a batch into blocks, scores each, runs the stages on it, and writes out the results."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import copy, copy_row, copy_rows, fill
from streamhmm.kernels.block import Block, SortedBatch, Stage
from streamhmm.kernels.inference.gaps import steps_between
from streamhmm.kernels.runtime.language import (
    LANES,
    NAN,
    Floats,
    Struct,
    call,
    floats_at,
    kernel,
    load,
    prefetch,
    routine_by_width,
    store,
)
from streamhmm.kernels.scores.part import Part

AHEAD = 32  # readings: how early a scattered one is fetched


class Drive(Struct):
    part: Part
    stages: Stage
    block: Block
    capacity: int
    lagless: int  # then the smoothed rows are the filtered ones
    every: int  # no block crosses a multiple of it; 0 if not learning
    interval: float  # 0 to count every reading as one step
    blank: Floats  # (width,) scores before any is added
    gathered: Floats  # (capacity, D) scratch
    count: int  # (1,) in the sensor's row: its readings so far
    time: int  # (1,) the time of its latest reading
    previous: int  # (D,) its latest reading
    parameters: int  # its own parameters, if it learns


@routine_by_width
def drive(job: Drive, batch: SortedBatch) -> None:
    block = job.block
    block.batch = batch
    if batch.found:
        batch.found[0] = 0
    for group in range(batch.groups):
        sensor = floats_at(batch.sensors[group])
        block.sensor, block.previous = sensor, sensor + job.previous
        block.upcoming = floats_at(batch.sensors[min(group + 1, batch.groups - 1)])
        prefetch(block.upcoming)
        prefetch(block.upcoming + job.count)
        block.parameters = sensor + job.parameters if job.every else block.fitted
        start, end = batch.starts[group], batch.starts[group + 1]
        while start < end:
            block.first = int(sensor[job.count])
            block.size = size = min(end - start, job.capacity)
            if job.every:
                block.size = size = min(size, job.every - block.first % job.every)
            _take(job, batch, start)
            call(job.part.score, job.part, block, block.scores)
            stage = job.stages
            while stage:
                call(stage.run, stage, block)
                stage = stage.following
            _report(block, batch)
            if job.lagless:
                _write_rows(block, batch.smoothed, block.filtered)
            copy(block.previous, block.values + (size - 1) * block.channels, block.channels)
            sensor[job.count] += size
            start += size


@kernel
def _take(job: Drive, batch: SortedBatch, start: int) -> None:
    block = job.block
    size, width, channels, sensor = block.size, block.width, block.channels, block.sensor
    if batch.order:
        block.values = job.gathered
        last = batch.starts[batch.groups] - 1
        for t in range(size):
            block.positions[t] = position = batch.order[start + t]
            later = batch.values + batch.order[min(start + t + AHEAD, last)] * channels
            prefetch(later)
            prefetch(later + (channels - 1))
            copy(job.gathered + t * channels, batch.values + position * channels, channels)
    else:
        block.values = batch.values + start * channels
        for t in range(size):
            block.positions[t] = start + t
    if batch.steps:
        copy(block.steps, batch.steps + start, size)
    elif batch.times and job.interval > 0.0:
        for t in range(size):
            time = batch.times[block.positions[t]]
            block.steps[t] = steps_between(sensor[job.time], time, job.interval)
            sensor[job.time] = time
    else:
        sensor[job.time] = NAN
        fill(block.steps, 1.0, (size + LANES - 1) // LANES * LANES)
    if block.first == 0:
        block.steps[0] = 0.0
    fill(block.scores, 0.0, size * width)
    blank = load(job.blank + (width - LANES))
    for end in range(width, size * width + 1 if block.states < width else 0, width):
        store(block.scores + (end - LANES), blank)


@kernel
def _write_rows(block: Block, target: Floats, rows: Floats) -> None:
    states, width = block.states, block.width
    if target and block.batch.order:
        for t in range(block.size):
            copy_row(target + block.positions[t] * states, rows + t * width, states, width)
    elif target:
        copy_rows(
            target + block.positions[0] * states, states, rows, width, block.size, states, width
        )


@kernel
def _report(block: Block, batch: SortedBatch) -> None:
    _write_rows(block, batch.filtered, block.filtered)
    _write_rows(block, batch.kept, block.kept)
    _write_rows(block, batch.scores, block.scores)
    if batch.surprise:
        for t in range(block.size):
            batch.surprise[block.positions[t]] = block.surprise[t]
    if batch.state:
        for t in range(block.size):
            position = block.positions[t]
            batch.index[position] = block.first + t
            batch.state[position] = int(block.likeliest[t])
            batch.alarm[position] = block.alarm[t]
