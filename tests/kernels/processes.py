"""Programs that run in a process of their own, which tells what it compiled."""

import json
import os
import subprocess
import sys

REPORT = """
import json, sys
from streamhmm.kernels.runtime import cache
compiled = []
cache.on_compile.append(compiled.append)
{}
print(json.dumps([result, compiled, "numba" in sys.modules]))
"""
ONE_KERNEL = """
import numpy as np
from streamhmm.model.times import steps_of
result = steps_of(np.array([0.0, 5, 1e300]), 1.0).tolist()
"""
RIGHT = [0, 5, 2**53]


def run(program, cache=None, **options):
    """The program's `result`, the kernels that it compiled, and whether it loaded numba."""
    environment = os.environ | ({"STREAMHMM_CACHE_DIR": str(cache)} if cache else {})
    command = [sys.executable, "-c", REPORT.format(program)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def refusal(program, **options):
    """The last line that it writes as it fails."""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, **options
    )
    assert done.returncode == 1, done.stderr
    return done.stderr.splitlines()[-1]
