"""Fleets of one model share their scratch, and nothing else."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from streamhmm import Fleet, OnlineEM, Stream
from tests.model.cases import M, identical, table

SETTINGS = {"lag": 4, "learn": OnlineEM(every=16)}


def fed(stream, seed):
    X = M.sample(3000, rng=seed)[1] + seed
    singles = [stream.update(x).filtered for x in X[:50]]
    pieces = [table(stream.update_many(piece)) for piece in np.split(X[50:], [5, 40, 1000])]
    return np.array(singles), pieces, stream.snapshot()


def test_streams_of_one_model_on_several_threads_are_as_if_alone():
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(fed, [Stream(M, **SETTINGS) for _ in range(8)], range(8)))
    for seed, (singles, pieces, snapshot) in enumerate(together):
        alone = fed(Stream(M.replace(), **SETTINGS), seed)
        assert np.array_equal(singles, alone[0])
        for piece, expected in zip(pieces, alone[1], strict=True):
            identical(piece, expected)
        assert snapshot == alone[2]


def test_pausing_one_fleet_leaves_another_learning():
    paused, other = Fleet(M, **SETTINGS), Fleet(M, **SETTINGS)
    paused.pause_learning()
    for fleet in paused, other:
        fleet.update_many("a", M.sample(200, rng=0)[1] + 0.5)
    assert paused.model_of("a") == M
    assert other.model_of("a") != M


def test_a_reading_that_feeds_another_stream_as_it_is_read_mixes_nothing():
    stream, other = Stream(M), Stream(M)

    class Clock(float):
        def __float__(self):
            other.update(3.0)
            return 5.0

    assert stream.update(0.0, Clock(5)).state == 0
    assert other.count() > 0


def test_streams_restored_from_one_snapshot_go_their_own_ways():
    snapshot = Stream(M, **SETTINGS).snapshot()
    restored = [Stream.restore(snapshot) for _ in range(2)]
    for seed, stream in enumerate(restored):
        assert fed(stream, seed)[2] == fed(Stream(M, **SETTINGS), seed)[2]
