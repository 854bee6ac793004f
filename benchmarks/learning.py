"""Online EM left running through drift and trouble, beside the frozen model that hmmlearn runs."""

import functools
import os
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table
from streamhmm import HMM, Gaussian, OnlineEM, Stream, fit
from streamhmm.formats.tables import Batch, Table, TableOptions

MEANS = np.array([0.0, 3.0, 6.0])
DRIFT_LENGTH, AFTERWARDS = 200_000, 5000


def typed(means=MEANS, variance=1.0, stay=0.99):
    transitions = np.full((3, 3), (1 - stay) / 2) + np.eye(3) * (stay - (1 - stay) / 2)
    return HMM(np.full(3, 1 / 3), transitions, Gaussian(means, np.full(3, variance)))


@functools.cache
def fitted():
    return fit(draw(20_000, seed=1)[1], 3, emission="gaussian")


def draw(size, seed):
    states, X = typed().sample(size, rng=seed)
    return states, X[:, 0]


def drifting(kind, seed=2):
    states, X = draw(DRIFT_LENGTH, seed)
    progress = np.linspace(0, 1, DRIFT_LENGTH)
    moved = {"all": X + 5 * progress, "top": X + 5 * progress * (states == 2)}
    return states, moved.get(kind, X * (1 + progress))


def trouble(kind, seed=3):
    rng = np.random.default_rng(seed)
    if kind == "glitches":
        X = draw(100_000, seed)[1]
        return np.where(rng.random(len(X)) < 0.005, rng.choice([-1000.0, 1000.0], len(X)), X)
    if kind == "stuck":
        return np.full(100_000, 1.2)
    return rng.normal(0, 1, 500_000) if kind == "idle" else rng.normal(20, 1, 20_000)


def right_after_drift(model, kind, learn):
    """The share of filtered states that are right in the last quarter."""
    states, X = drifting(kind)
    right = Stream(model, learn=learn).update_many(X).state == states
    return right[-DRIFT_LENGTH // 4 :].mean()


def through_trouble(model, kind, learn):
    """The share right afterwards, and the alarms during the trouble and after it."""
    stream, (states, X) = Stream(model, learn=learn), draw(AFTERWARDS, seed=5)
    stream.update_many(draw(5000, seed=4)[1])
    during, after = stream.update_many(trouble(kind)), stream.update_many(X)
    return (after.state == states).mean(), during.alarm, after.alarm


def loss_from_a_bad_start(learn):
    """Nats a reading below the true model, on fresh data."""
    stream, fresh = Stream(typed([1, 2.2, 7.5], 3.0, 0.8), learn=learn), draw(100_000, seed=7)[1]
    stream.update_many(draw(100_000, seed=6)[1])
    return (typed().log_likelihood(fresh) - stream.model.log_likelihood(fresh)) / len(fresh)


def right_in_the_office(data, learn):
    """In the last of ten passes over the three files."""
    names, options = ("datatest", "datatraining", "datatest2"), TableOptions(labels="Occupancy")
    files = [Batch.join(list(Table(data / "occupancy" / f"{name}.txt", options))) for name in names]
    model = fit(files[1].values, labels=files[1].labels, times=files[1].times)
    stream, whole = Stream(model, learn=learn), Batch.join(files)
    for _ in range(10):
        states = stream.update_many(whole.values, whole.times).state
    return (np.array(model.states)[states] == whole.labels).mean()


def rows():
    drifts = {"all": "All means drift by 5", "top": "The top mean drifts by 5"}
    troubles = {
        "idle": "After 500,000 readings in one state",
        "stuck": "After a value stuck for 100,000",
        "fault": "After a fault at 20 for 20,000",
        "glitches": "After 0.5% glitches at ±1,000",
    }
    runs = [(typed(), OnlineEM()), (fitted(), OnlineEM()), (fitted(), None)]
    for kind, title in (drifts | {"gain": "The gain doubles"}).items():
        shares = [f"{right_after_drift(model, kind, learn):.2%}" for model, learn in runs]
        yield title, *shares, "95%" if kind == "gain" else "98.5%"
    for kind, title in troubles.items():
        shares = [f"{through_trouble(model, kind, learn)[0]:.2%}" for model, learn in runs]
        yield title, *shares, "within 1 point of frozen"
    losses = [f"{loss_from_a_bad_start(learn):.4f}" for learn in (OnlineEM(), None)]
    yield "A bad start: nats a reading lost", losses[0], "", losses[1], "0.01"
    if data := os.environ.get("STREAMHMM_DATA"):
        shares = [f"{right_in_the_office(Path(data), learn):.2%}" for learn in (OnlineEM(), None)]
        yield "The office, tenth pass", "", *shares, "97%"


def main():
    print_table(["The stream", "Typed, learning", "Fitted, learning", "Frozen", "Target"], rows())
