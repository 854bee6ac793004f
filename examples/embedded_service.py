"""streamhmm inside a synchronous service: one call a reading, and a snapshot across a restart.

Run it with no arguments. Its two pumps are simulated.
"""

import numpy as np

from streamhmm import HMM, Fleet, Gaussian, OnlineEM

LAG = 5
PUMP = HMM(
    initial=[0.5, 0.5],
    transitions=[[0.98, 0.02], [0.02, 0.98]],
    emission=Gaussian(means=[1.0, 4.0], variances=[0.5, 1.0]),
    states=["idle", "running"],
    channels=["amps"],
)


def handle(fleet, key, reading):
    """What a request handler would do: take one reading, and answer with what is known."""
    try:
        estimate = fleet.update(key, reading)
    except ValueError as error:  # a refused reading changes nothing
        return {"error": str(error)}
    answer = {"index": estimate.index, "now": PUMP.states[estimate.state], "alarm": estimate.alarm}
    if estimate.smoothed is not None:
        answer[f"{LAG} readings ago"] = PUMP.states[np.argmax(estimate.smoothed)]
    return answer


def main():
    fleet = Fleet(PUMP, lag=LAG, learn=OnlineEM())
    for seed, key in enumerate(["pump1", "pump2"]):
        _, readings = PUMP.sample(500, rng=seed)
        for amps in readings.ravel():
            answer = handle(fleet, key, {"amps": amps})
        print(key, answer)
    print("pump1", handle(fleet, "pump1", {"volts": 230}))

    saved = fleet.snapshot()  # bytes, to keep wherever the service keeps its state
    restarted = Fleet.restore(saved)
    print("after a restart: pump1", handle(restarted, "pump1", {"amps": 4.1}))


if __name__ == "__main__":
    main()
