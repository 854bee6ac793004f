"""Cuts a batch into blocks, scores each, runs the stages on it, and writes out the results."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import copy, copy_row, fill, row_argmax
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
    routine_by_width,
    store,
)
from streamhmm.kernels.scores.part import Part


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
        for t in range(size):
            block.positions[t] = position = batch.order[start + t]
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
        for t in range(size):
            block.steps[t] = 1.0
    if block.first == 0:
        block.steps[0] = 0.0
    blank, scores = load(job.blank + (width - LANES)), block.scores
    for row in range(0, size * width, width):
        fill(scores + row, 0.0, width - LANES)
        store(scores + (row + width - LANES), blank)


@kernel
def _write_rows(block: Block, target: Floats, rows: Floats) -> None:
    if target:
        for t in range(block.size):
            row, out = rows + t * block.width, target + block.positions[t] * block.states
            copy_row(out, row, block.states, block.width)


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
            batch.state[position] = row_argmax(block.filtered + t * block.width, block.width)
            batch.alarm[position] = block.alarm[t]
