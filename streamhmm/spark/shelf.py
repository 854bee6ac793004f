"""Some of a bucket's sensors, compressed together, so that idle ones are carried along unopened."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamhmm.engine.readings import Readings
from streamhmm.engine.recorder.rule import Memories
from streamhmm.model import storage

SENSORS = 128  # on a shelf

_CODEC = pa.Codec("lz4_raw")  # Spark takes far longer over a byte of state than this does
_FORMAT = storage.Format(
    "Spark shelf",
    fields=("sensitivity", "engine", "lengths", "steps", "memories"),
    upgrades={2: []},
)


class Opened(NamedTuple):
    engine: bytes  # from `Fleet.save`, before the readings in `log`
    log: Readings  # sensor by sensor; its keys are the shelf's
    sensitivity: float  # under which those readings were taken
    memories: Memories  # the recorder's, after them


class Shelf(NamedTuple):
    keys: list[str]
    size: int  # of `packed`, once it is decompressed
    packed: bytes
    values: Any  # of the log, as little-endian floats, which would not compress

    @classmethod
    def of(cls, opened: Opened) -> Shelf:
        engine, log, sensitivity, memories = opened
        sealed = _FORMAT.seal(
            {
                "sensitivity": sensitivity,
                "engine": engine,
                "lengths": np.bincount(log.owners, minlength=len(log.keys)),
                # The bits of regular times differ by equal steps, which compress to nothing.
                "steps": np.diff(log.times.view(np.int64), prepend=0),
                "memories": memories,
            }
        )
        values = log.values.astype("<f8", copy=False).tobytes()
        return cls(list(log.keys), len(sealed), _CODEC.compress(sealed, asbytes=True), values)

    def open(self) -> Opened:
        sealed = _CODEC.decompress(self.packed, self.size, asbytes=True)
        with _FORMAT.opened(sealed, "the checkpoint") as body:
            memories = Memories(*body["memories"])
            owners = np.arange(len(self.keys)).repeat(body["lengths"])
            times = body["steps"].cumsum().view(np.float64)
            values = np.frombuffer(self.values, "<f8").reshape(len(times), len(memories.channels))
            log = Readings(self.keys, owners, values, times)
            return Opened(body["engine"], log, body["sensitivity"], memories)
