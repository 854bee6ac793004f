"""Ctrl-C and forks, in the middle of a call."""

import itertools
import os
import signal
import threading

import numpy as np
import pytest

from streamhmm import Fleet, OnlineEM, Stays
from streamhmm.engine import batches
from tests.model.cases import M, identical, table

X = M.sample(9000, rng=0)[1] + 0.5
SETTINGS = {"lag": 30, "learn": OnlineEM(every=16), "viterbi": 8}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("sensors", [5, 700, 3000])
@pytest.mark.parametrize("model", [M, M.replace(stays=Stays([10, 12], [4, 4]))], ids=["", "stays"])
def test_ctrl_c_stops_a_batch_early_and_undoes_it_whole(model, threads, sensors, monkeypatch):
    keys = np.random.default_rng(0).integers(0, sensors, len(X))
    fleet, untouched = Fleet(model, threads=threads, **SETTINGS), Fleet(model, **SETTINGS)
    for each in fleet, untouched:
        each.update_many(keys // 2, X)
    readings, calls, heard = X + 20 * (keys % 3 == 0)[:, None], itertools.count(), threading.Event()

    def handler(*_):
        heard.set()
        raise KeyboardInterrupt

    def clock():
        """Each piece seems to take a second, and Ctrl-C comes after some."""
        if (call := next(calls)) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        if call >= 3:
            heard.wait()
        return call

    before = signal.signal(signal.SIGINT, handler)
    with monkeypatch.context() as patch:
        patch.setattr(batches, "perf_counter", clock)
        kits = [fleet._shelf.take() for _ in range(fleet.threads)]
        for kit in kits:
            kit.program.piece = 3000
        fleet._shelf.idle.extend(kits)
        with pytest.raises(KeyboardInterrupt):
            fleet.update_many(keys, readings)
    signal.signal(signal.SIGINT, before)
    assert fleet.snapshot() == untouched.snapshot()
    identical(table(fleet.update_many(keys, X)), table(untouched.update_many(keys, X)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("threads", [1, 2])
def test_a_child_forked_while_a_thread_is_in_a_fleet_finds_it_whole(threads):
    fleet, keys, done = (
        Fleet(M, threads=threads, **SETTINGS),
        np.arange(len(X)) % 2,
        threading.Event(),
    )
    fleet.update_many(keys, X)

    def feed():
        while not done.is_set():
            fleet.update_many(keys, X)

    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        for _ in range(5):
            if not (child := os.fork()):
                signal.alarm(30)
                os._exit(int(fleet.update_many(keys, X).index[0] % (len(X) // 2) != 0))
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
    finally:
        done.set()
        feeder.join()
