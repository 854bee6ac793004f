"""A fleet's bulk operations, a sensor at a time, until it has them itself."""

from collections.abc import Collection, Sequence

import msgpack
import numpy as np

from streamhmm.engine import fleet
from streamhmm.engine.estimates import Estimates
from streamhmm.kernels.runtime.layout import Array, IntArray


class Fleet(fleet.Fleet):
    def update_owned(
        self, keys: Sequence[str], owners: IntArray, values: Array, times: Array
    ) -> Estimates:
        return self.update_many(
            np.array([keys[each] for each in owners.tolist()], object), values, times
        )

    def add(self, keys: Sequence[str]) -> None:
        for key in keys:
            self._rows.address(key)

    def save(self, keys: Sequence[str]) -> bytes:
        return bytes(msgpack.packb({key: self.snapshot_of(key) for key in keys}))

    def load(self, data: bytes, only: Collection[str] | None = None) -> None:
        for key, snapshot in msgpack.unpackb(data).items():
            if only is None or key in only:
                self.restore_sensor(key, snapshot)

    def can_take_over(self, earlier: fleet.Fleet) -> bool:
        return self._program.fingerprint == earlier._program.fingerprint

    def take_over(self, earlier: fleet.Fleet, keys: Sequence[str]) -> None:
        for key in keys:
            self.restore_sensor(key, earlier.snapshot_of(key))
            earlier.remove(key)
