"""Brings the fields of sensors that an earlier release stored up to this one's.

Every store of sensors comes through here: snapshots, state files and Spark's buckets.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from streamhmm.engine.alarm_upgrade import alarms_in_limits
from streamhmm.engine.settings import LiveProgram
from streamhmm.kernels.runtime.layout import Fields

# A step changes, in place, the groups "memory" and, if the sensors learn, "parameters". Each
# array's first axis is the sensor. A field that no program reserves any longer is passed over.
Step = Callable[[dict[str, Fields], LiveProgram], None]


def started_afresh(*prefixes: str) -> Step:
    """A step that gives the fields whose names start so the values that a new sensor has."""

    def step(groups: dict[str, Fields], program: LiveProgram) -> None:
        count = len(groups["memory"]["count"])
        for group, fields in program.stored_fields(program.template).items():
            for name, start in fields.items():
                if name.startswith(prefixes):
                    groups[group][name] = np.repeat(start[None], count, axis=0)

    return step


STEPS: dict[int, list[Step]] = {  # by the version that they lead to
    2: [alarms_in_limits, started_afresh("timing/")],
}
VERSION = max(STEPS)


def upgraded(groups: dict[str, Fields], program: LiveProgram, version: int) -> dict[str, Fields]:
    groups = {group: dict(fields) for group, fields in groups.items()}
    for later in range(version + 1, VERSION + 1):
        for step in STEPS[later]:
            step(groups, program)
    return groups
