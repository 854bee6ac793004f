"""How time and memory grow with the lag, the stream, the sensors and the threads."""

import os
import resource
import time
import tracemalloc

import numpy as np

from benchmarks.timing import print_table, race
from benchmarks.workloads import model_of, readings_of
from streamhmm import Fleet, OnlineEM, Stream

SENSORS, LONG_STREAM = 100_000, 100_000_000


def lag_and_length():
    model = model_of(4, 3)
    X = readings_of(model, 2_000_000)
    short, long = Stream(model, lag=256), Stream(model, lag=4096)
    runs = {
        "short": lambda: short.update_many(X[:200_000]),
        "long": lambda: long.update_many(X[:200_000]),
        "tenfold": lambda: short.update_many(X),
    }
    seconds = race(runs)
    yield "Time at lag 4,096 over lag 256", f"{seconds['long'] / seconds['short']:.2f}", "1.5"
    yield "Time for ten times the readings", f"{seconds['tenfold'] / seconds['short']:.1f}", "11"


def resident_bytes():
    with open("/proc/self/statm") as counts:
        return int(counts.read().split()[1]) * resource.getpagesize()


def long_stream():
    model = model_of(4, 3)
    X, stream = readings_of(model, 10_000), Stream(model, lag=16, learn=OnlineEM())
    for _ in range(100):
        stream.update_many(X)
    before = resident_bytes()
    while stream.count() < LONG_STREAM:
        stream.update_many(X)
    grown = max(0, resident_bytes() - before) / 1000
    yield "Resident KB gained over 100 million readings", f"{grown:,.0f}", "flat"


def many_sensors():
    model = model_of(4, 3)
    X = readings_of(model, SENSORS)
    for learn, name, target in ((None, "", "3"), (OnlineEM(), ", learning", "24")):
        fleet = Fleet(model, lag=16, learn=learn)
        tracemalloc.start()
        fleet.update_many([f"sensor{number}" for number in range(SENSORS)], X)
        size = tracemalloc.get_traced_memory()[0] / SENSORS / 1000
        tracemalloc.stop()
        yield f"KB for each of 100,000 sensors at lag 16{name}", f"{size:.2f}", target


def threads(cores):
    model = model_of(16, 8)
    X = readings_of(model, 500_000)
    keys = np.random.default_rng(0).integers(1000, size=len(X))
    pinned = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    for lag in (0, 16):
        fleets = {count: Fleet(model, lag=lag, threads=count) for count in (1, 2)}
        runs = {n: lambda fleet=fleet: fleet.update_many(keys, X) for n, fleet in fleets.items()}
        seconds = race(runs, 15, time.perf_counter)
        title = f"Speed-up on two threads, K = 16, 1,000 keys, lag {lag}"
        yield title, f"{seconds[1] / seconds[2]:.2f}", "1.6"
    os.sched_setaffinity(0, pinned)


def latency():
    model = model_of(4, 3)
    readings = list(readings_of(model, 200_000))
    for lag in (16, 4096):
        update, taken = Stream(model, lag=lag, learn=OnlineEM()).update, []
        for x in readings:
            start = time.perf_counter_ns()
            update(x)
            taken.append(time.perf_counter_ns() - start)
        median, tail = np.percentile(taken, [50, 99.9]) / 1000
        title = f"µs for `update`, learning, lag {lag:,}: median and 99.9th percentile"
        yield title, f"{median:.1f} and {tail:.1f}", ""


def small_calls():
    model, calls = model_of(4, 3), range(500)
    stream, few = Stream(model, lag=16), readings_of(model, 4)
    runs = {
        "new": lambda: [Stream(model, lag=16) for _ in calls],
        "few": lambda: [stream.update_many(few) for _ in calls],
    }
    new, few_rows = (1e6 * seconds / len(calls) for seconds in race(runs, 50).values())
    yield "µs for a model's second `Stream`, and each after it", f"{new:.0f}", "120"
    yield "µs for `update_many` on four readings", f"{few_rows:.1f}", "6.4"


def main(cores):
    parts = [lag_and_length(), long_stream(), many_sensors(), threads(cores), latency()]
    parts.append(small_calls())
    print_table(["At K = 4, D = 3", "Measured", "Target"], (row for part in parts for row in part))
