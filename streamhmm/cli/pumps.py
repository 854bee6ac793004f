"""The demo's simulated pumps, and what befalls them. Time is counted in readings."""

from collections.abc import Callable, Iterator
from itertools import count, islice

import numpy as np

from streamhmm import HMM, OnlineEM, fit

CHANNELS = ("amps", "vibration")
INTERVAL, LAG, HISTORY = 0.1, 5, 3000
LEARNING = OnlineEM(every=16, memory=50)  # far quicker than the default: a month in a minute
DRIFTING, DRIFT = "pump2", range(50, 450)
FAULTY, FAULT = "pump3", range(150, 450)
REPEAT = 900  # the fault comes back this often

_LEVELS = {"idle": (1.0, 0.5), "running": (4.0, 2.0), "straining": (5.5, 3.0)}
_NOISE = (0.6, 0.5)  # enough for one reading to mislead, so that smoothing has work to do
_MORE_AMPS, _MORE_VIBRATION = 1.0, 4.0

Pump = Iterator[tuple[str, list[float]]]  # true states and their readings, without end


def fitted_model() -> HMM:
    labels, readings = zip(*islice(_pump(seed=0), HISTORY), strict=True)
    return fit(np.array(readings), labels=labels, channels=CHANNELS, emission="gaussian")


def plant() -> dict[str, Pump]:
    return {
        "pump1": _pump(1),
        DRIFTING: _pump(2, lambda t: (np.interp(t, (DRIFT.start, DRIFT.stop), (0, _MORE_AMPS)), 0)),
        FAULTY: _pump(3, lambda t: (0, _MORE_VIBRATION * (t % REPEAT in FAULT))),
        "pump4": _pump(4),
        "pump5": _pump(5),
    }


def _pump(seed: int, trouble: Callable[[int], tuple[float, float]] = lambda _: (0, 0)) -> Pump:
    rng, state, clock = np.random.default_rng(seed), "running" if seed % 2 else "idle", count()
    while True:
        for t in islice(clock, rng.integers(15, 60)):
            yield state, (rng.normal(_LEVELS[state], _NOISE) + trouble(t)).round(2).tolist()
        state = str(rng.choice(["idle", "straining"])) if state == "running" else "running"
