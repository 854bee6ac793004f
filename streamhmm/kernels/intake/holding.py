"""The last values of a device that reports only on change, repeated on a steady clock.

Steps are `every` seconds apart from its first report, and each has the latest values.
"""

from __future__ import annotations

from streamhmm.kernels.intake.desk import (
    FIELDS,
    ROW,
    START,
    STEPS,
    UNCHANGED,
    UNUSED,
    Desk,
    add_run,
)
from streamhmm.kernels.runtime.language import Floats, kernel

MOST_STEPS = 100_000  # that one value is ever held for
_ROUNDING = 1e-5  # seconds; epoch times are exact to about a hundredth of this
_LATE = 2.0  # seconds by which a report may miss its step before the steps start again from it


@kernel
def next_step(desk: Desk, sensor: Floats) -> float:
    """NaN if nothing is held."""
    return sensor[START] + sensor[STEPS] * desk.every


@kernel
def steps_before(desk: Desk, sensor: Floats, time: float) -> int:
    steps = (time - _ROUNDING - sensor[START]) / desk.every - sensor[STEPS]
    return int(steps) + 1 if steps > 0 else 0


@kernel
def take_steps(desk: Desk, owner: int, count: int) -> None:
    sensor = desk.sensors + owner * FIELDS
    if count:
        add_run(desk, owner, count, sensor[START], sensor[STEPS], desk.held + owner * desk.channels)
        sensor[STEPS], sensor[UNUSED] = sensor[STEPS] + count, 0.0


@kernel
def use_the_last_report(desk: Desk, owner: int) -> None:
    """One more step, if it would otherwise never count."""
    take_steps(desk, owner, int(desk.sensors[owner * FIELDS + UNUSED]))


@kernel
def hold(desk: Desk, owner: int, row: int, time: float, afresh: bool) -> None:
    """Take a report, once the steps before it are taken or, `afresh`, given up."""
    sensor, held = desk.sensors + owner * FIELDS, desk.held + owner * desk.channels
    if afresh or not time >= next_step(desk, sensor) - desk.every - _LATE:
        use_the_last_report(desk, owner)
        sensor[START], sensor[STEPS] = time, 0.0
    values = desk.values + row * desk.channels
    for channel in range(desk.channels):
        if values[channel] != UNCHANGED:
            held[channel] = values[channel]
    sensor[UNUSED], sensor[ROW] = 1.0, float(row)
    if next_step(desk, sensor) <= time + _ROUNDING:
        take_steps(desk, owner, 1)
