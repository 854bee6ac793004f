"""The alarm's stage."""

from __future__ import annotations

from typing import TYPE_CHECKING

from streamhmm.kernels.alarm import raise_alarms
from streamhmm.kernels.block import Stage
from streamhmm.model.program import Program

if TYPE_CHECKING:
    from streamhmm.engine.sensor import Sensor


def add_alarm(program: Program, sensitivity: float, learning: bool) -> None:
    program.stages.append(Stage(run=raise_alarms))


def accept(sensor: Sensor) -> None:
    """Take the present condition as normal."""


def reset_alarm(sensor: Sensor) -> None:
    """Go back to the model's calibration."""
