"""The demo's simulated pumps, and what befalls them. Time is counted in readings."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice

import numpy as np

from streamhmm import HMM, OnlineEM, fit

CHANNELS = ("amps", "vibration", "temperature")
INTERVAL, LAG, HISTORY = 0.1, 5, 3000
LEARNING = OnlineEM(every=16, memory=50)  # far quicker than the default: a month in a minute
DRIFTING, DRIFT = "pump2", range(50, 450)
FAULTY, FAULT = "pump3", range(150, 450)

_FAULT_PERIOD = 900
_LEVELS = {"idle": (1.0, 0.5, 60.0), "running": (4.0, 2.0, 60.0), "straining": (5.5, 3.0, 60.0)}
_NOISE = (0.6, 0.5, 1.0)  # enough for one reading to mislead, so that smoothing has work to do

Machine = Iterator[tuple[str, list[float]]]  # true states and their readings, without end


def fitted_model() -> HMM:
    labels, readings = zip(*islice(_pump(seed=0), HISTORY), strict=True)
    return fit(np.array(readings), labels=labels, channels=CHANNELS, emission="gaussian")


def plant() -> dict[str, Machine]:
    troubles = {DRIFTING: _drift, FAULTY: _overheating}
    return {f"pump{n}": _pump(n, troubles.get(f"pump{n}")) for n in range(1, 6)}


def _drift(t: int) -> Sequence[float]:
    return np.interp(t, (DRIFT.start, DRIFT.stop), (0, 1)), 0, 0


def _overheating(t: int) -> Sequence[float]:
    times = FAULT.start, FAULT.start + 30, FAULT.stop, FAULT.stop + 20
    return 0, 0, np.interp(t % _FAULT_PERIOD, times, (0, 6, 7, 0))


def _pump(seed: int, trouble: Callable[[int], Sequence[float]] | None = None) -> Machine:
    rng, state, clock = np.random.default_rng(seed), "running" if seed % 2 else "idle", count()
    while True:
        for t in islice(clock, int(rng.integers(15, 60))):
            reading = rng.normal(_LEVELS[state], _NOISE) + (trouble(t) if trouble else 0)
            yield state, reading.round(2).tolist()
        state = str(rng.choice(["idle", "straining"])) if state == "running" else "running"
