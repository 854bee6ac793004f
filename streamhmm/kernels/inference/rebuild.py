"""Checks restored rows against what the kernels assume, and computes their derived fields."""

from __future__ import annotations

from streamhmm.kernels.block import Block
from streamhmm.kernels.inference.chain import Chain
from streamhmm.kernels.inference.sliding import Sliding
from streamhmm.kernels.runtime.language import (
    Floats,
    Ints,
    Routine,
    Struct,
    call,
    floats_at,
    kernel,
    routine,
)
from streamhmm.kernels.scores.part import Part


class Rebuilding(Struct):
    counted: int  # the fields that kernels count or index by
    extents: Ints  # (counted, 4): each one's offset, size, length and stride
    limits: Floats  # (counted, 2)
    part: Part
    chain: Chain
    block: Block
    window: Sliding  # null without a lag
    prepare_chain: Routine
    rebuild_products: Routine  # null unless the window slides
    count: int  # (1,) in the sensor's row
    parameters: int  # its own parameters; 0 if it does not learn


@routine
def rebuild(job: Rebuilding, sensors: Ints, count: int, fault: Ints) -> None:
    """It stops at a field that is out of range, and puts its number in `fault`."""
    chain, window = job.chain, job.window
    for each in range(count):
        sensor = floats_at(sensors[each])
        for field in range(job.counted):
            if not _in_range(sensor, job.extents + 4 * field, job.limits + 2 * field):
                fault[0] = field
                return
        if job.parameters:
            parameters = sensor + job.parameters
            call(job.prepare_chain, chain, parameters + chain.transitions)
            call(job.part.prepare, job.part, parameters)
            for version in range(window.history_size if window else 0):
                call(job.prepare_chain, chain, sensor + (window.history + version * chain.size))
        if job.rebuild_products:
            job.block.sensor = sensor
            call(job.rebuild_products, window, job.block, int(sensor[job.count]))


@kernel
def _in_range(sensor: Floats, extent: Ints, limits: Floats) -> bool:
    for line in range(extent[1] // extent[2]):
        values = sensor + (extent[0] + line * extent[3])
        for j in range(extent[2]):
            if not (limits[0] <= values[j] <= limits[1] and values[j] == int(values[j])):
                return False
    return True
