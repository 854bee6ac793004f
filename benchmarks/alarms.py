"""Alarms on the SKAB pump rig, by its own protocol, beside hmmlearn and the published figures."""

import functools
import logging
import os
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table
from streamhmm import OnlineEM, Stream, fit

TRAINING, CHANNELS, PEER_WINDOW = 400, 8, 10
PUBLISHED = [
    ("Conv-AE, published (it sees future rows)", "0.78", "13.6%", ""),
    ("MSET, published", "0.78", "39.7%", ""),
    ("T² + Q, published", "0.76", "26.6%", ""),
]


def read(path):
    """The channels, then any labels."""
    return np.genfromtxt(path, delimiter=";", skip_header=1)[:, 1:]


def judge(data, detect):
    """F1 and false alarms pooled over the runs, and the share of the healthy run in alarm."""
    runs = [read(path) for path in sorted((data / "skab").glob("*/[0-9]*.csv"))]
    alarms = np.concatenate([detect(run[:, :CHANNELS]) for run in runs])
    faults = np.concatenate([run[TRAINING:, CHANNELS] > 0 for run in runs])
    f1 = 2 * (alarms & faults).sum() / (alarms.sum() + faults.sum())
    healthy = detect(read(data / "skab/anomaly-free/anomaly-free.csv"))
    return f1, alarms[~faults].mean(), healthy.mean()


@functools.cache
def fitted(training):
    return fit(np.frombuffer(training).reshape(TRAINING, CHANNELS))


def frozen(X, learn=None):
    return Stream(fitted(X[:TRAINING].tobytes()), learn=learn).update_many(X[TRAINING:]).alarm


def learning(X):
    return frozen(X, OnlineEM())


def by_hmmlearn(X):
    """An alarm when the last ten rows are less likely than any ten of the training rows."""
    from hmmlearn.hmm import GaussianHMM

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    X = (X - X[:TRAINING].mean(axis=0)) / X[:TRAINING].std(axis=0)
    model = GaussianHMM(2, n_iter=100, random_state=0).fit(X[:TRAINING])
    ends = np.arange(PEER_WINDOW, len(X) + 1)
    scores = np.array([model.score(X[end - PEER_WINDOW : end]) for end in ends])
    return scores[ends > TRAINING] < scores[ends <= TRAINING].min()


def rows(data):
    detectors = {
        "streamhmm, frozen": frozen,
        "streamhmm, learning": learning,
        "hmmlearn, a threshold on the likelihood": by_hmmlearn,
        "Always in alarm": lambda X: np.ones(len(X) - TRAINING, bool),
    }
    for name, detect in detectors.items():
        f1, false_alarms, healthy = judge(data, detect)
        yield name, f"{f1:.3f}", f"{false_alarms:.1%}", f"{healthy:.1%}"
    yield from PUBLISHED


def main():
    if data := os.environ.get("STREAMHMM_DATA"):
        print_table(["Detector", "F1", "False alarms", "Healthy run in alarm"], rows(Path(data)))
    else:
        print("Skipped: STREAMHMM_DATA does not name the folder of real recordings.\n")
