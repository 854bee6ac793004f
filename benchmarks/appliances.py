"""Simulated appliances, whose jobs are known. Each job is a list of (minutes, watts)."""

import numpy as np

DAY = 86_400


def kettle(rng):
    return [(rng.uniform(2, 5), 2200)]


def oven(rng):
    """Heats up, and is then held there by a thermostat."""
    bursts = [
        [(rng.uniform(3, 5), 0), (rng.uniform(1, 2), 2400)] for _ in range(rng.integers(4, 15))
    ]
    return [(rng.uniform(8, 13), 2400), *(part for burst in bursts for part in burst)]


def dryer(rng):
    """Heats, cools, and then tumbles every few minutes until the door is opened."""
    heat = [(rng.uniform(30, 50), 2500), *[(2, 220), (4, 2500)] * rng.integers(2, 8), (8, 220)]
    return heat + [(4, 0), (1, 200)] * rng.integers(0, 7)


def washer(rng):
    """Soaks for a quarter of an hour, and its drum stops between turns."""

    def turning(minutes):
        turns = rng.uniform(0.2, 0.5, 2 * minutes)
        return [part for turn in turns for part in [(turn, 160), (0.15, 0)]]

    first = [(2, 40), *turning(5), (rng.uniform(8, 16), 2000), *turning(10)]
    return [*first, (rng.uniform(13, 16), 0), *turning(rng.integers(45, 60)), (8, 500)]


def dishwasher(rng):
    """Two programmes. Each dries with all off, and then drains."""
    middle = rng.choice([10, 70]) * rng.uniform(0.9, 1.1)
    washing = [(1, 35), (1, 0), (middle / 5, 60), (rng.uniform(9, 13), 2000), (middle, 60)]
    return [*washing, (rng.uniform(9, 13), 2000), (rng.uniform(11, 14), 0), (1.5, 40)]


APPLIANCES = [kettle, oven, dryer, washer, dishwasher]


def simulate(appliance, days, seed, *, step=10, standby=2.0):
    """Times, watts, and each job's first reading and the one after its last."""
    rng = np.random.default_rng(seed)
    times = np.arange(0, days * DAY, step, dtype=float)
    watts, jobs, now = np.zeros(len(times)), [], rng.uniform(0.2, 6) * 3600
    while now < times[-1] - 5 * 3600:
        minutes, levels = np.transpose(appliance(rng))
        edges = np.searchsorted(times, now + 60 * np.cumsum([0, *minutes]))
        watts[edges[0] : edges[-1]] = np.repeat(levels, np.diff(edges))
        jobs.append((edges[0], edges[-1]))
        now = times[edges[-1]] + rng.uniform(1, 8 if appliance is kettle else 24) * 3600
    watts = watts * rng.normal(1, 0.02, len(times)) + standby * rng.normal(1, 0.1, len(times))
    return times + 1_767_571_200, watts.round(1), jobs
