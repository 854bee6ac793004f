"""What a model remembers of the jobs that it was fitted on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamhmm.kernels.durations import jobs
from streamhmm.kernels.runtime.layout import Array


@dataclass(frozen=True, eq=False)
class Jobs:
    """Every sensor starts from these. The tables are those of kernels/durations/jobs.py."""

    channel: int  # that shows the load
    finished: Array
    pauses: Array

    def __post_init__(self) -> None:
        shapes = (jobs.JOBS, jobs.JOB_SIZE), (jobs.PAUSES, jobs.PAUSE_SIZE)
        for table, shape in zip((self.finished, self.pauses), shapes, strict=True):
            if table.shape != shape or not np.isfinite(table).all():
                raise ValueError(f"a table of jobs is not {shape} finite numbers")
            table.flags.writeable = False

    @property
    def seconds(self) -> Array:
        """The lengths of the last jobs, the newest first."""
        lengths = self.finished[:, jobs.LENGTH]
        return lengths[lengths > 0]


def add_no_jobs(content: dict[str, Any]) -> None:
    """Version 1 of the model file knew of none, nor of patience: sensors learn both as they go."""
    content["jobs"] = content["patience"] = None
