"""The report's time and size, and its verdicts on appliances' own models and on each other's."""

import os
import re
import tempfile
from collections import Counter
from contextlib import chdir, redirect_stderr
from io import StringIO
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import print_table, race
from streamhmm import HMM, Gaussian, fit
from streamhmm.cli.main import main as streamhmm
from streamhmm.web.report.verdict import VERDICTS

READINGS, TRAINING = 1_000_000, 3 * 8640
PUMP = HMM([0.5, 0.5], [[0.99, 0.01], [0.02, 0.98]], Gaussian([1, 9], [1, 1]), channels=["amps"])


def cost(sensors):
    rows, amps = np.arange(READINGS), PUMP.sample(READINGS, rng=0)[1][:, 0].round(2)
    key, time = divmod(rows, READINGS // sensors)
    pd.DataFrame({"key": key, "time": 1_772_582_400 + time, "amps": amps}).to_csv("x", index=False)
    PUMP.save("model")
    given = ["x", "--model", "model", "--key", "key"]
    runs = {
        "report": lambda: streamhmm(["report", *given, "-o", "page"]),
        "run": lambda: streamhmm(["run", *given, "--emit", "episode", "--to", os.devnull]),
    }
    seconds, size = race(runs, rounds=2), Path("page").stat().st_size
    ratio = seconds["report"] / seconds["run"]
    return f"{sensors:,}", f"{seconds['report']:.1f}", f"{ratio:.1f}", f"{size / 1e6:.1f}"


def verdicts(plugs):
    for plug in plugs:
        frame = pd.read_csv(plug)
        frame[TRAINING:].to_csv(f"{plug.stem}.csv", index=False)
        known = frame[:TRAINING]
        fit(known[["power"]], times=known["time"]).save(f"{plug.stem}.model")
    counts = {True: Counter(), False: Counter()}
    for data, model in product(plugs, plugs):
        streamhmm(["report", f"{data.stem}.csv", "--model", f"{model.stem}.model", "-o", "page"])
        verdict = re.search("<h2>The model (fits.*?)<", Path("page").read_text())[1]
        counts[data == model][verdict] += 1
    for own, name in (True, "Its own"), (False, "Another appliance's"):
        yield name, *(counts[own][verdict] for verdict in VERDICTS)


def main():
    data = os.environ.get("STREAMHMM_DATA")
    plugs = sorted(Path(data).resolve().glob("plugs/*.csv.gz")) if data else []
    with tempfile.TemporaryDirectory() as folder, chdir(folder), redirect_stderr(StringIO()):
        print_table(["Sensors", "Seconds", "Times run's", "MB"], map(cost, (1, 1000)))
        if plugs:
            print_table(["Model", *VERDICTS], verdicts(plugs))
        else:
            print("For the verdicts, set STREAMHMM_DATA to the folder of recordings.\n")
