"""A bare install's size, and its first start. To save the build, give this module a wheel."""

import compileall
import os
import resource
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from benchmarks.timing import print_table, race

FIRST_START = """
from streamhmm import HMM, Gaussian, OnlineEM, Stream
model = HMM([0.5, 0.5], [[0.95, 0.05], [0.05, 0.95]], Gaussian([1.0, 4.0], [1.0, 1.0]))
assert Stream(model, lag=10, learn=OnlineEM()).update([4.2]).filtered[1] > 0.9
"""
PEAK = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def pip(*arguments):
    command = [sys.executable, "-I", "-m", "pip", "--quiet", *map(str, arguments)]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": ""})


def children_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main(wheel=None):
    with tempfile.TemporaryDirectory() as scratch:
        if wheel is None:
            pip("wheel", "--no-deps", "--wheel-dir", scratch, Path(__file__).parents[1])
            (wheel,) = Path(scratch).glob("*.whl")
        venv.create(bare := Path(scratch, "bare"), symlinks=True)
        pip("--python", bare / "bin/python", "install", "--no-compile", wheel)
        size = sum(path.stat().st_size for path in (bare / "lib").rglob("*") if path.is_file())
        compileall.compile_dir(bare / "lib", quiet=2)  # as pip does by default
        peaks = {}

        def start(python, program):
            empty = {"STREAMHMM_CACHE_DIR": tempfile.mkdtemp(dir=scratch)}
            command = [python, "-I", "-c", program + PEAK]
            peaks[program] = 1024 * int(subprocess.check_output(command, env=os.environ | empty))

        runs = {
            "ours": lambda: start(bare / "bin/python", FIRST_START),
            "peer": lambda: start(sys.executable, "import hmmlearn.hmm"),
        }
        ours, peer = race(runs, clock=children_seconds).values()
    rows = [
        ["A bare install, without bytecode", f"{size / 1e6:.0f} MB", "150 MB"],
        ["Its first start, to a learning stream's first estimate", f"{ours:.2f} s", ""],
        ["The same, as a share of importing `hmmlearn.hmm`", f"{ours / peer:.2f}", "0.33"],
        ["Its memory", f"{peaks[FIRST_START] / 1e6:.0f} MB", "50 MB"],
    ]
    print_table(["Install", "Measured", "At most"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
