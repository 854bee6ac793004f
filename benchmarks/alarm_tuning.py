"""The scoreboard with each of the alarm's constants halved and doubled, and each rule left out."""

import os
from pathlib import Path

from benchmarks.alarms import OURS
from benchmarks.timing import print_table
from streamhmm.kernels.alarms.tuning import TUNING, Tuning

NEVER = 1e9
LEFT_OUT = {  # the value that takes a constant's rule out
    "clip": NEVER,
    "release": 1,
    "headroom": 0,
    "allowance": 0,
    "doubt": 0,
    "upset": 0,
    "warming": 0,
    "drift": NEVER,
    "stuck": NEVER,
    "margin": NEVER,
    "creep": 1,
    "forgetting": 0,
}


def figures(data):
    for recordings, figure in OURS.values():
        for recording in recordings(data):
            recording.recalibrate()
        yield figure(recordings(data))


def rows(data):
    yield "As shipped", *figures(data)
    for name in Tuning.__annotations__:
        default = TUNING.get(name)
        trials = {"halved": default / 2, "doubled": default * 2, "out": LEFT_OUT.get(name)}
        for change, value in trials.items():
            if value is not None:
                TUNING.set(**{name: value})
                yield f"`{name}` {change}", *figures(data)
        TUNING.set(**{name: default})


def main():
    if data := os.environ.get("STREAMHMM_DATA"):
        print_table(["", *OURS], rows(Path(data)))
    else:
        print("Skipped: STREAMHMM_DATA does not name the folder of real recordings.\n")
