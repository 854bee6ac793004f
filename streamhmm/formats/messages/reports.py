"""What sensors have reported, before it is checked, dated or held."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct

from streamhmm.formats.events import Messages
from streamhmm.formats.messages.blocks import Samples
from streamhmm.kernels.intake.desk import INPUT_SHIFT, STAMPED, WAITED
from streamhmm.kernels.runtime.layout import Array, IntArray


class Report(NamedTuple):
    key: str
    values: Any  # a list in the model's order, or with no model a dict; None is absent, NaN missing
    time: float  # its own, or NaN
    origin: str
    arrival: float
    flags: int
    part: bool = False  # whether it is one channel of a reading
    samples: Samples | None = None  # of a block, whose `values` only name its channels


class Reports(Struct):
    """The same as columns."""

    keys: Sequence[str]  # one for each report or, with `owners`, each once
    values: Any  # an array of floats with no absent channel, or a list as in `Report`
    times: Array | Sequence[float]
    origin: Callable[[int], str]
    arrivals: Array | Sequence[float] | float
    flags: IntArray | Sequence[int] | int
    owners: IntArray | None = None
    blocks: dict[int, Samples] | None = None  # by row

    @classmethod
    def of(cls, reports: Sequence[Report]) -> Self:
        keys, values, times, origins, arrivals, flags, _, samples = zip(*reports, strict=True)
        blocks = {row: each for row, each in enumerate(samples) if each} if any(samples) else None
        return cls(keys, values, times, origins.__getitem__, arrivals, flags, None, blocks)

    def key(self, row: int) -> str:
        return self.keys[row if self.owners is None else self.owners[row]]

    def row(self, row: int) -> Any:
        values = self.values[row]
        return values.tolist() if isinstance(values, np.ndarray) else values


def flags_of(messages: Messages) -> int:
    finite = input_number(messages.input) << INPUT_SHIFT if messages.input else 0
    return STAMPED * messages.stamped | WAITED * messages.waited | finite


def input_number(name: str) -> int:
    return zlib.crc32(name.encode())
