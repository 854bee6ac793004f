"""Memory grows with the job, and with nothing else."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from streamhmm import HMM, Fleet, Gaussian, OnlineEM, Stream
from tests.model.cases import CHAINS, M


def traced(work):
    """The bytes still held after the second run, and the most held during it."""
    work()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("chain", ["dense", "zeros"])
@pytest.mark.parametrize("lag", [None, 50])
@pytest.mark.parametrize("timed", [False, True])
def test_smoothing_takes_less_than_twice_its_input_and_output(chain, lag, timed):
    transitions = CHAINS[chain](np.random.default_rng(0), 4)
    model = HMM([0.25] * 4, transitions, Gaussian([0, 1, 2, 3], 1), interval=1)
    X, times = model.sample(100_000, rng=0)[1], np.arange(100_000) * 1.1 if timed else None
    _, peak = traced(lambda: model.smooth(X, lag, times=times))
    assert X.nbytes + peak < 2 * (X.nbytes + 4 * X.nbytes)


def test_a_learning_sensor_takes_memory_by_its_transitions_that_are_not_zero():
    def each_sensor(states):
        ring = (np.eye(states) + np.roll(np.eye(states), 1, axis=1)) / 2
        model = HMM(np.full(states, 1 / states), ring, Gaussian(np.arange(states), 1))
        settings = {"lag": 16, "learn": OnlineEM(every=8)}  # a short ring would not hide a matrix
        return traced(lambda: Fleet(model, **settings).add(range(8)))[1] / 8

    assert each_sensor(256) < 4.2 * each_sensor(64)


def test_a_stream_does_not_grow():
    stream = Stream(M.replace(interval=1), lag=40, learn=OnlineEM(), viterbi=64)
    X, size = M.sample(1000, rng=0)[1], len(stream.snapshot())

    def feed():
        for _ in range(100):
            stream.update_many(X, np.arange(1000) * 1.3)
        for x in X:
            stream.update(x)

    held, _ = traced(feed)
    assert held < 30_000
    assert len(stream.snapshot()) == size


def test_sensors_that_come_and_go_leave_nothing_behind():
    fleet = Fleet(M, lag=40, learn=OnlineEM())

    def churn():
        for key in range(1000):
            fleet.update(key, 1.0)
            fleet.remove(key)

    assert traced(churn)[0] < 30_000


def test_a_sparse_chain_never_takes_the_room_of_a_dense_one():
    states = 3000
    transitions = sparse.diags([0.5, 0.5, 0.5], [0, 1, 1 - states], (states, states))

    def run():
        model = HMM(np.full(states, 1 / states), transitions, Gaussian(np.arange(states), 1))
        model.smooth(range(10)), model.viterbi(range(10)), model.sample(10), model.to_bytes()
        Stream(model, lag=4, learn=OnlineEM(every=4)).update_many(range(10))

    assert traced(run)[1] < 8 * states**2 / 4
