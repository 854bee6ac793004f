"""The alarm's stage."""

from __future__ import annotations

from streamhmm.kernels.alarm import raise_alarms
from streamhmm.kernels.block import Stage
from streamhmm.model.program import Program


def add_alarm(program: Program, sensitivity: float, learning: bool) -> None:
    program.stages.append(Stage(run=raise_alarms))
