"""The accuracy of `fit` on real recordings, beside hmmlearn and the published figures."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from hmmlearn.hmm import GaussianHMM, PoissonHMM

from streamhmm import HMM, fit

PUBLISHED_EARTHQUAKES = {2: -341.8787, 3: -328.5275}  # Zucchini and MacDonald
OFFICE_CHANNELS = ["Temperature", "Humidity", "Light", "CO2", "HumidityRatio"]


def hmmlearn(readings, states, emission="gaussian", **_):
    """Its defaults, but for iterations enough to converge. streamhmm then runs its model."""
    kind = PoissonHMM if emission == "poisson" else GaussianHMM
    table = np.reshape(readings, (len(readings), -1))
    return HMM.from_hmmlearn(kind(states, n_iter=1000, random_state=0).fit(table))


def office(data, fitter, labelled):
    """Percent of filtered states right, on datatest and on datatest2."""
    names = ("datatraining", "datatest", "datatest2")
    tables = [pd.read_csv(data / f"occupancy/{name}.txt") for name in names]
    (train, labels), *tests = [(t[OFFICE_CHANNELS].to_numpy(), t.Occupancy) for t in tables]
    model = fitter(train, 2, labels=labels if labelled else None)
    occupied = model.emission.means[:, OFFICE_CHANNELS.index("Light")].argmax()
    return [_percent(model.filter(X).argmax(axis=1) == occupied, truth) for X, truth in tests]


def run_log(data, fitter):
    """Percent of filtered states right. Running is the lower pace."""
    table = pd.read_csv(data / "run_log/stats.csv")
    model = fitter(pace := table.Pace.to_numpy(), 2)
    running = model.filter(pace).argmax(axis=1) == model.emission.means.argmin()
    return _percent(running, table.Stage.isin(["1", "2", "3", "4"]))


def fridge(data, fitter):
    """At lag 10: percent agreement with a 30 W threshold, and the changes of state."""
    watts = pd.read_csv(data / "appliances/fridge.csv", sep=";", header=None)[1].to_numpy()
    model = fitter(watts, 2)
    on = model.smooth(watts, 10).argmax(axis=1) == model.emission.means.argmax()
    return _percent(on, watts > 30), np.count_nonzero(np.diff(on))


def earthquakes(data, fitter, states):
    """The log-likelihood of a Poisson model."""
    counts = pd.read_csv(data / "earthquakes.csv")["count"].to_numpy()
    return fitter(counts, states, emission="poisson", initial="free").log_likelihood(counts)


def _percent(told, truth):
    return 100 * np.mean(told == truth)


def main():
    if not (folder := os.environ.get("STREAMHMM_DATA")):
        print("Accuracy: skipped, as STREAMHMM_DATA does not name the folder of real recordings.")
        return
    data, both = Path(folder), (fit, hmmlearn)
    pair = "{:.1f} / {:.1f}".format
    rows = {
        "Office, from labels: % right": [pair(*office(data, fit, True)), "", ""],
        "Office, no labels: % right": [*(pair(*office(data, f, False)) for f in both), ""],
        "Interval run: % right": [*(f"{run_log(data, f):.1f}" for f in both), ""],
        "Fridge: % agreement / changes": [
            *("{:.1f} / {}".format(*fridge(data, f)) for f in both),
            "",
        ],
    }
    for states, published in PUBLISHED_EARTHQUAKES.items():
        found = [*(earthquakes(data, f, states) for f in both), published]
        rows[f"Earthquakes, {states} states: log-likelihood"] = [f"{each:.4f}" for each in found]
    print("| Recording | streamhmm | hmmlearn | Published |\n|---|---|---|---|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
