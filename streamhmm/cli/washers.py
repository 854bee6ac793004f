"""The demo's simulated washers, whose jobs take seconds. Time is counted in readings."""

from itertools import islice

import numpy as np

from streamhmm import HMM, fit
from streamhmm.cli.pumps import INTERVAL, Machine

CHANNELS, UNITS = ("power",), ("W",)
WAIT = 3.0  # seconds of rest that end a job: longer than its soak

_WATTS = {"off": (2, 0.3), "washing": (260, 25), "spinning": (640, 40), "heating": (2000, 30)}
_PROGRAMME = [("heating", 45), ("washing", 50), ("off", 15), ("washing", 35), ("spinning", 30)]
_REST, _HISTORY = 110, 3000


def fitted_model() -> HMM:
    labels, readings = zip(*islice(_washer(0, _REST), _HISTORY), strict=True)
    times = INTERVAL * np.arange(_HISTORY)
    model = fit(np.array(readings), labels=labels, times=times, channels=CHANNELS)
    return model.replace(units=UNITS)


def laundry() -> dict[str, Machine]:
    return {"washer1": _washer(1, 20), "washer2": _washer(2, 170)}


def _washer(seed: int, first_rest: int) -> Machine:
    rng, rest = np.random.default_rng(seed), first_rest
    while True:
        for state, length in [("off", rest), *_PROGRAMME]:
            for watts in rng.normal(*_WATTS[state], round(length * rng.uniform(0.92, 1.08))):
                yield state, [round(float(watts), 1)]
        rest = _REST
