"""A short sequence's cost is Python's, so it goes through buffers that are laid out beforehand."""

from __future__ import annotations

import numpy as np

from streamhmm.kernels.inference.sweep import new_sweep, sweep
from streamhmm.kernels.runtime.layout import Array
from streamhmm.model.program import Program, batch_of

CELLS = 4096  # of a result: copying more would cost what laying out does


class ShortRun:
    """`result` names the one that is wanted. The "kept" rows are smoothed in place."""

    def __init__(self, program: Program, result: str) -> None:
        most = CELLS // max(program.states, program.channels)
        self._template, self._sensor = program.memory.new_row(), program.memory.new_row()
        self._values = np.zeros((most, program.channels))
        self._rows = np.zeros(most if result == "surprise" else (most, program.states))
        batch = batch_of(self._sensor, self._values, **{result: self._rows})
        self._starts = batch.get("starts").data
        self._run = program.run_batch.bound(program.drive, batch)
        self._sweep = new_sweep(program.chain, program.channels) if result == "kept" else None
        if self._sweep:
            self._sweep.set(kept=self._rows, stride=program.states, posteriors=self._rows)
            self._back = sweep.at_width(program.width).bound(self._sweep, program.fitted)

    def __call__(self, values: Array) -> Array:
        """For readings that fill at most CELLS. The next call writes over the result."""
        self._starts[1] = size = len(values)
        self._values[:size], self._sensor[:] = values, self._template
        self._run()
        if self._sweep:
            self._sweep.set(size=size)
            self._back()
        return self._rows[:size]
