"""What `run` makes of real recordings with no model, and what many sensors at once cost."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

SENSORS, READINGS = 1000, 300

# A child's peak memory starts at its parent's, so a small process in between does the measuring.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def run(path, *options):
    """The records, the seconds of processor time, and the megabytes at the peak."""
    command = [sys.executable, "-m", "streamhmm", "run", path, *map(str, options)]
    metered = [sys.executable, "-c", METER, *command]
    *lines, usage = subprocess.run(metered, capture_output=True, check=True).stdout.splitlines()
    return pd.DataFrame(map(json.loads, lines)), *map(float, usage.split())


def recordings(data):
    """Each one's name, file, options and true states."""
    for name, watts in ("fridge", 30), ("washer", 5):
        path = data / f"appliances/{name}.csv"
        yield name, path, [], pd.read_csv(path, sep=";", header=None)[1] > watts
    path = data / "run_log/stats.csv"
    yield "run", path, [], pd.read_csv(path).Stage.isin(["1", "2", "3", "4"])
    path = data / "occupancy/datatraining.txt"
    channels = ["--channels", "Temperature,Humidity,Light,CO2"]
    yield "office", path, channels, pd.read_csv(path).Occupancy


def agreement(states, truth):
    """Percent right, where each state stands for the true one that it most often meets."""
    return 100 * pd.crosstab(states.to_numpy(), truth.to_numpy()).max(axis=1).sum() / len(truth)


def many_sensors(*options):
    rng = np.random.default_rng(0)
    truth = np.cumsum(rng.random((READINGS, SENSORS)) < 0.02, axis=0).ravel() % 2
    keys = np.tile([f"pump{number}" for number in range(SENSORS)], READINGS)
    table = pd.DataFrame({"key": keys, "amps": 6 * truth + rng.normal(size=len(truth))})
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "pumps.csv"), index=False)
        records, seconds, megabytes = run(path, *options)
    found = records.sort_values(["key", "index"]).eval("key + state")
    right = agreement(found, table.assign(truth=truth).sort_values("key", kind="stable").truth)
    print(
        f"{SENSORS:,} sensors of {READINGS} readings, {' '.join(options) or 'no --states'}: "
        f"{right:.1f}% right, "
        f"{seconds:.0f} s of processor time, {megabytes:.0f} MB at the peak\n"
    )


def main():
    if folder := os.environ.get("STREAMHMM_DATA"):
        print("| Recording | `--states` | States | Right | Changes | In alarm |")
        print("|---|---|---|---|---|---|")
        for name, path, options, truth in recordings(Path(folder)):
            for count in ["--states", 2], []:
                records, *_ = run(path, *options, *count)
                changes = (records.state != records.state.shift()).sum() - 1
                print(
                    f"| {name} | {count[1] if count else ''} | {records.state.nunique()} "
                    f"| {agreement(records.state, truth):.2f}% | {changes} "
                    f"| {records.alarm.mean():.1%} |"
                )
        print()
    many_sensors("--states", "2")
    many_sensors()
