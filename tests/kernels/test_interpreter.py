"""The interpreter gives the machine code's results, and stops a kernel that strays."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from streamhmm.kernels.runtime import interpreter
from streamhmm.kernels.runtime.language import Floats, Ints, annotations_of, floats_at, load, store
from streamhmm.kernels.runtime.layout import buffer

PROGRAM = """
import json, sys
import numpy as np
from streamhmm import *
from streamhmm.learning import calibration
calibration.SAMPLE_COUNTS = (4, 4)
model = HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], Gaussian([0, 3], [1, 2]), interval=1)
X = model.sample(90, rng=0)[1] + 40 * (np.arange(90) > 50)[:, None]
fleet = Fleet(model, lag=12, learn=OnlineEM(every=8))
found = fleet.update_many(np.arange(90) % 2, X, np.arange(90) * 0.8)
columns = [found.filtered, found.smoothed[24:], found.surprise, found.alarm, fleet.pending(0)]
print(json.dumps([np.concatenate([*map(np.ravel, columns)]).tolist(), "llvmlite" in sys.modules]))
"""


@pytest.mark.slow
def test_it_gives_what_the_machine_code_gives_and_compiles_nothing():
    def run(setting):
        environment = os.environ | {"STREAMHMM_INTERPRET": setting}
        return json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment))

    (compiled, had_llvm), interpreted = run("0"), run("1")
    assert had_llvm
    assert interpreted == [pytest.approx(compiled, rel=1e-11, abs=1e-11), False]


def double(source: Floats, start: int, rows: Ints, at: int) -> None:
    store(floats_at(rows[0]) + at, load(source + start) * 2.0)


@pytest.mark.parametrize(
    ("source", "start", "shift", "at", "message"),
    [
        (np.ones(6), 3, 0, 0, "reaches 3:7 of 6"),
        (np.ones(6), -1, 0, 0, "reaches -1:3 of 6"),
        (None, 0, 0, 0, "null pointer"),
        (np.ones(6), 0, 0, 5, "reaches 5:9 of 8"),  # into the next sensor's row
        (np.ones(6), 0, -8, 0, "in no buffer"),
    ],
)
def test_a_kernel_that_leaves_its_arrays_is_stopped(source, start, shift, at, message):
    interpreter.enrol(rows := buffer(2, 8))
    address = np.array([rows.ctypes.data])
    with pytest.raises(IndexError, match=message):
        interpreter.run(double, annotations_of(double), source, start, address + shift, at)
    interpreter.run(double, annotations_of(double), np.ones(6), 2, address + 64, 4)
    assert rows.tolist() == [[0] * 8, [0] * 4 + [2] * 4]
