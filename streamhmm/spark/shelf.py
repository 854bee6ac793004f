"""Some of a bucket's sensors, compressed together, so that idle ones are carried along unopened."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamhmm.engine.readings import Readings
from streamhmm.engine.recorder.rule import Memories
from streamhmm.model import storage

SENSORS = 128  # on a shelf

_CODEC = pa.Codec("lz4_raw")  # Spark takes far longer over a byte of state than this does
_REST = storage.Format("Spark shelf", fields=("lengths", "steps", "memories"), upgrades={2: []})

Compressed = tuple[bytes, int]  # with its size before


class Opened(NamedTuple):
    engine: bytes  # from `Fleet.save`, before the readings in `log`
    log: Readings  # sensor by sensor; its keys are the shelf's
    sensitivity: float  # under which those readings were taken
    memories: Memories  # the recorder's, after them


class Shelf(NamedTuple):
    keys: list[str]
    sensitivity: float
    engine: Compressed
    values: bytes  # of the log, as little-endian floats, which would not compress
    rest: Compressed

    @classmethod
    def of(cls, opened: Opened) -> Shelf:
        engine, log, sensitivity, memories = opened
        rest = {
            "lengths": np.bincount(log.owners, minlength=len(log.keys)),
            # The bits of regular times differ by equal steps, which compress to nothing.
            "steps": np.diff(log.times.view(np.int64), prepend=0),
            "memories": memories,
        }
        values, sealed = log.values.astype("<f8", copy=False).tobytes(), _REST.seal(rest)
        return cls(list(log.keys), sensitivity, _compressed(engine), values, _compressed(sealed))

    def open(self) -> Opened:
        with _REST.opened(_CODEC.decompress(*self.rest, asbytes=True), "the checkpoint") as rest:
            memories = Memories(*rest["memories"])
            owners = np.arange(len(self.keys)).repeat(rest["lengths"])
            times = rest["steps"].cumsum().view(np.float64)
            values = np.frombuffer(self.values, "<f8").reshape(len(times), len(memories.channels))
        log = Readings(self.keys, owners, values, times)
        return Opened(
            _CODEC.decompress(*self.engine, asbytes=True), log, self.sensitivity, memories
        )


def _compressed(data: bytes) -> Compressed:
    return _CODEC.compress(data, asbytes=True), len(data)
