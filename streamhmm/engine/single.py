"""The path of one reading, where the cost is the call: every buffer is laid out beforehand."""

from __future__ import annotations

import functools
import struct
from typing import Any

import numpy as np

from streamhmm.engine.estimates import Decisions, Estimate, Shape
from streamhmm.engine.settings import LiveProgram
from streamhmm.kernels.block import Batch
from streamhmm.model.times import epoch_seconds

NAN = float("nan")
_PLAIN = frozenset({float, int, np.float64})


class Single:
    def __init__(self, program: LiveProgram) -> None:
        states, channels, settings = program.states, program.channels, program.settings
        model = program.model
        self._encode = model.encoder.one
        self._shape = Shape(states, channels, settings.lag)
        self._plain = model.emission.takes_any_number
        self._names = model.channels or ()
        self._inputs, self._raw = (
            bytearray(8 * (1 + channels)),
            bytearray(self._shape.flags + 1 + channels),
        )
        self._pack = struct.Struct(f"{1 + channels}d").pack_into
        self._no_flags = bytes(channels)
        inputs, address = np.frombuffer(self._inputs), np.zeros(1, np.int64)
        self._address = address.data
        floats = np.frombuffer(self._raw, np.float64, self._shape.flags // 8)
        flags = np.frombuffer(self._raw, np.bool_, offset=self._shape.flags)
        self._batch = Batch(
            groups=1,
            sensors=address,
            starts=np.array([0, 1], np.int64),
            times=inputs,
            values=inputs[1:],
            index=floats.view(np.int64),
            state=floats.view(np.int64)[1:],
            surprise=floats[2:],
            dropped=floats[3:],
            filtered=floats[4:],
            smoothed=floats[4 + states :],
            alarm=flags,
            alarm_channels=flags[1:],
        )
        self._decisions = None
        if settings.viterbi:
            self._decisions = np.zeros((settings.viterbi + 1, 4), np.int64)
            self._decided = np.zeros(1, np.int64)
            self._batch.set(decisions=self._decisions, decided=self._decided)
        self._run = functools.partial(
            program.run_batch.native, program.drive.address, self._batch.address
        )

    def take(self, x: Any, time: Any) -> None:
        """Check a reading and put it in place. Plain numbers skip the general conversion."""
        seconds = (
            NAN
            if time is None
            else time
            if type(time) is float and time - time == 0
            else epoch_seconds(time)
        )
        if self._plain:
            kind = type(x)
            try:
                if kind is np.ndarray:
                    if x.dtype.kind == "f" and x.ndim == 1:
                        return self._pack(self._inputs, 0, seconds, *x.tolist())
                elif kind is float or kind is np.float64 or kind is int:
                    return self._pack(self._inputs, 0, seconds, x)
                elif kind is dict:
                    x_in_order = [x[name] for name in self._names]
                    if _PLAIN.issuperset(map(type, x_in_order)):
                        return self._pack(self._inputs, 0, seconds, *x_in_order)
                elif (kind is list or kind is tuple) and _PLAIN.issuperset(map(type, x)):
                    return self._pack(self._inputs, 0, seconds, *x)
            except (struct.error, KeyError):
                pass  # the general conversion copes, or says what is wrong
        return self._pack(self._inputs, 0, seconds, *self._encode(x).tolist())

    def run(self, address: int) -> Estimate:
        """Run the reading taken last, for the sensor whose row is at the address."""
        self._address[0] = address
        self._run()
        estimate = Estimate(self._raw[:], self._shape)
        if self._raw[-len(self._no_flags) - 1]:
            self._raw[-len(self._no_flags) :] = self._no_flags
        if self._decisions is not None:
            estimate.path = Decisions.from_rows(self._decisions[: self._decided[0]])
            self._decided[0] = 0
        return estimate
