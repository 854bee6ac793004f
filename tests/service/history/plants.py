"""Machines whose states are plain from their readings, and services that follow them."""

from contextlib import closing, contextmanager

import numpy as np

from streamhmm import HMM, Gaussian, Route
from streamhmm.service.history.limits import Limits
from streamhmm.service.state.durable import DurablePipeline

LEVELS = {"off": 0.0, "idle": 200.0, "running": 2000.0}
MACHINE = HMM(
    np.full(3, 1 / 3),
    0.85 * np.eye(3) + 0.05,
    Gaussian(list(LEVELS.values()), [1.0, 4.0, 25.0]),
    states=list(LEVELS),
    channels=["watts"],
)


def recording(start, count, step=60, seed=0, outages=()):
    """Times, states' names and values. An outage is (the reading before it, its seconds)."""
    rng = np.random.default_rng(seed)
    states = np.repeat(rng.integers(0, 3, count), rng.integers(2, 40, count))[:count]
    times = start + step * np.arange(count)
    for position, seconds in outages:
        times[position + 1 :] += seconds
    values = (np.array(list(LEVELS.values()))[states] + rng.normal(0, 1, count)).round(2)
    return times.tolist(), [MACHINE.states[state] for state in states], values[:, None]


@contextmanager
def service(path, model=MACHINE, sinks=(), limits=None, name="", **fields):
    """Leaving the block is a kill, unless `finish` has been called."""
    routes = {name: Route(["a source"], model, **fields)}
    with closing(DurablePipeline(path, routes, sinks, history=limits or Limits())) as pipeline:
        yield pipeline
