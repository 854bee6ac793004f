"""Work on many sensors' rows at once, each known by its address."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from streamhmm.engine.settings import LiveProgram
from streamhmm.kernels.inference.chain import prepare_chain
from streamhmm.kernels.inference.rebuild import Rebuilding, rebuild
from streamhmm.kernels.inference.sliding import rebuild_products
from streamhmm.kernels.packing import Extent, Packer, count_slots_in_use
from streamhmm.kernels.runtime.layout import Array, Field, IntArray
from streamhmm.learning.online.settings import RINGS


def extent_of(field: Field, start: int = 0, per_slot: int = 0) -> Extent:
    size = math.prod(field.shape)
    if field.stride == field.shape[-1]:
        return Extent.plain(start + field.offset, size, per_slot)
    return Extent(start + field.offset, size, field.shape[-1], field.stride, per_slot)


class Bulk:
    def __init__(self, program: LiveProgram) -> None:
        self.program, memory, learn = program, program.memory, program.settings.learn
        self._every, self._count = learn.every if learn else 1, memory.fields["count"].offset
        rings = {name: field for name, field in memory.fields.items() if name in RINGS}
        per_slot = {name: math.prod(at.shape) // (self._every + 1) for name, at in rings.items()}
        groups = [("memory", memory, 0), ("parameters", program.parameters, memory.size)]
        stored = [
            (group, name, field, extent_of(field, start, per_slot.get(name, 0)))
            for group, layout, start in groups[: 1 + bool(learn)]
            for name, field in layout.fields.items()
            if not field.derived
        ]
        self.columns = [[group, name, [*f.shape], at.per_slot] for group, name, f, at in stored]
        self.stored = Packer(at for *_, at in stored)
        self.whole = Packer([Extent.plain(0, len(program.template))])

        # What a batch may write over: of the rings and the parameters, only at an M-step.
        changing, start = [], 0
        for name, field in rings.items():
            changing += [Extent.plain(start, field.offset - start)]
            changing += [extent_of(field, 0, per_slot[name])]
            start = field.offset + math.prod(field.shape[:-1]) * field.stride
        own = len(program.template) - memory.size
        changing += [
            Extent.plain(start, memory.size - start),
            Extent.plain(memory.size, own, own),
        ]
        self._changing = Packer(extent for extent in changing if extent.size)

        counted = [(name, field.whole, at[:4]) for _, name, field, at in stored if field.whole]
        self._counted, limits, extents = zip(*counted, strict=True)
        self._rebuilding = Rebuilding(
            counted=len(counted),
            extents=np.array(extents, np.int64),
            limits=np.array(limits, np.float64),
            part=program.part,
            chain=program.chain,
            block=program.block,
            window=program.window,
            prepare_chain=prepare_chain,
            rebuild_products=rebuild_products if program.slides else None,
            count=self._count,
            parameters=memory.size if learn else 0,
        )

    def rows(self, sensors: IntArray) -> Array:
        """A copy."""
        return self.whole.pack(sensors).reshape(len(sensors), len(self.program.template))

    def field(self, sensors: IntArray, name: str) -> Array:
        """A copy, with the sensor as its first axis."""
        field = self.program.memory.fields[name]
        return Packer([extent_of(field)]).pack(sensors).reshape(len(sensors), *field.shape)

    def slots(self, sensors: IntArray, starts: IntArray | None = None) -> IntArray:
        slots = np.empty(len(sensors), np.int64)
        count_slots_in_use(sensors, len(sensors), self._count, self._every, starts, slots)
        return slots

    def undoer(self, sensors: IntArray, starts: IntArray) -> Callable[[], None]:
        """What puts the rows back as they are now, after any part of this batch has run."""
        slots = self.slots(sensors, starts) if self.program.settings.learn else None
        cells = self._changing.pack(sensors, slots)
        return lambda: self._changing.unpack(sensors, slots, cells)

    def rebuild(self, sensors: IntArray) -> None:
        """Refuse rows that would send a kernel astray, and compute their derived fields."""
        program, fault = self.program, np.full(1, -1, np.int64)
        rebuild(self._rebuilding, sensors, len(sensors), fault)
        if fault[0] >= 0:
            raise ValueError(f"{self._counted[fault[0]]!r} is out of range")
        if bound := program.settings.viterbi:
            waiting = self.field(sensors, "count") - self.field(sensors, "viterbi/undecided")
            if ((waiting < 0) | (waiting > bound)).any():
                raise ValueError("its path is longer than the bound")
        if program.settings.learn and not program.model.emission.takes_any_number:
            values = self.field(sensors, "learning/values").reshape(-1, program.channels)
            values = np.where(values == np.inf, np.nan, values)  # the learner's mark of an alarm
            if any(wrong.any() for wrong, _ in program.model.emission.refusals(values)):
                raise ValueError("it holds a reading that the model refuses")
