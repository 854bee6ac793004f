"""Readings of many sensors, as columns."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from streamhmm.kernels.runtime.layout import Array, IntArray


class Readings(Struct):
    """T readings that have been checked. Reading t is of the sensor `keys[owners[t]]`.

    Passing the same `keys` each time saves looking them up. It may grow, but a key in it is
    replaced only after its sensor has been forgotten.
    """

    keys: Sequence[str]  # may hold many more than are used
    owners: IntArray  # (T,)
    values: Array  # (T, D) encoded; NaN is missing
    times: Array  # (T,) epoch seconds; NaN where there is none
    # With no model and no channels: by owner, the names of that sensor's first columns.
    fields: Sequence[Sequence[str]] | Mapping[int, Sequence[str]] | None = None

    def __len__(self) -> int:
        return len(self.owners)

    def at(self, rows: IntArray) -> "Readings":
        values = self.values.take(rows, axis=0)
        return Readings(self.keys, self.owners[rows], values, self.times[rows], self.fields)
