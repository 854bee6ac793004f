"""Managing sensors, and sharing them between threads."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamhmm import HMM, Fleet, Gaussian, OnlineEM, Stream
from tests.model.cases import M, close, identical, table

X = M.sample(4000, rng=0)[1] + 0.5
SETTINGS = {"lag": 30, "learn": OnlineEM(every=16)}


def test_any_rows_of_the_fields_restore_their_sensors():
    fleet, other = Fleet(M, **SETTINGS), Fleet(M, **SETTINGS)
    fleet.update_many(np.arange(len(X)) % 40, X)
    fields = {
        group: {name: rows[[2, 0]] for name, rows in arrays.items()}
        for group, arrays in fleet.fields_of([5, 6, 7]).items()
    }
    other.restore_fields([7, 5], fields)
    keys = np.resize([5, 7], len(X))
    identical(table(other.update_many(keys, X)), table(fleet.update_many(keys, X)))


def test_the_fields_hold_only_the_readings_that_are_still_to_be_learned_from():
    fleet = Fleet(M, **SETTINGS)
    fleet.update_many("a", X[: 2 * 16 + 3])
    values = fleet.fields_of(["a"])["memory"]["learning/values"].reshape(17, -1)
    assert_array_equal(values[:4], X[31:35])
    assert np.isnan(values[4:]).all()


def test_a_removed_sensor_starts_afresh_and_leaves_the_others_alone():
    fleet = Fleet(M, **SETTINGS)
    fleet.update_many(np.arange(len(X)) % 40, X)
    kept = fleet.snapshot_of(8)
    fleet.remove(7)
    assert (len(fleet), 7 in fleet, fleet.count(8)) == (39, False, 100)
    with pytest.raises(KeyError, match="7"):
        fleet.pending(7)
    identical(table(fleet.update_many(7, X)), table(Stream(M, **SETTINGS).update_many(X)))
    assert fleet.snapshot_of(8) == kept


def test_a_sensor_moves_to_another_fleet():
    first, second = Fleet(M, **SETTINGS), Fleet(M, **SETTINGS)
    first.update_many("a", X[:101])
    second.restore_sensor("b", first.snapshot_of("a"))
    identical(table(second.update_many("b", X)), table(first.update_many("a", X)))
    with pytest.raises(ValueError, match="another lag"):
        Fleet(M, learn=SETTINGS["learn"]).restore_sensor("a", first.snapshot_of("a"))


def test_a_sensor_of_another_shape_of_model_is_refused():
    first, other = Fleet(M), Fleet(M.replace(emission=Gaussian([[0, 1], [3, 4]], 1)))
    first.update("a", 1)
    with pytest.raises(ValueError, match="snapshot"):
        other.restore_sensor("a", first.snapshot_of("a"))
    assert not other.keys()


def test_the_model_changes_only_at_multiples_of_every_and_not_while_frozen():
    stream = Stream(M, **SETTINGS)
    stream.update_many(X[:15])
    assert stream.model == M
    stream.update(X[15])
    learned = stream.model
    assert learned != M
    stream.freeze()
    stream.update_many(X[:100])
    assert stream.model == learned
    stream.resume()
    stream.update_many(X[:100])
    assert stream.model != learned
    stream.reset()
    assert (stream.model, stream.count()) == (M, 216)


def test_settings_may_be_small_numpy_integers():
    results = []
    for whole in (int, np.uint8):
        stream = Stream(M, lag=whole(255), learn=OnlineEM(every=whole(255)), viterbi=whole(255))
        results.append(table(stream.update_many(X)))
    identical(*results)


@pytest.mark.parametrize("shares", [[0.25] * 4, [0.97, 0.01, 0.01, 0.01], [0.01, 0.01, 0.01, 0.97]])
def test_sharing_a_batch_between_threads_changes_not_a_bit(shares):
    model, readings = M.replace(interval=1), np.tile(X, (25, 1))
    keys, times = np.random.default_rng(0).choice(4, len(readings), p=shares), np.arange(100_000)
    fleets = [Fleet(model, **SETTINGS, viterbi=8, threads=count) for count in (1, 3)]
    alone, shared = (fleet.update_many(keys, readings, times) for fleet in fleets)
    identical(table(shared), table(alone))
    assert_array_equal(list(vars(shared.path).values()), list(vars(alone.path).values()))
    assert fleets[0].snapshot() == fleets[1].snapshot()


@pytest.fixture
def threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        yield pool
    sys.setswitchinterval(interval)


def test_threads_that_share_a_stream_take_turns(threads):
    stream = Stream(M, **SETTINGS)

    def feed(piece):
        stream.pending()
        return table(stream.update(piece[0]), stream.update_many(piece[1:]))

    pieces = list(threads.map(feed, np.split(X, 400)))
    results = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    order = np.argsort(results["index"])
    expected = table(Stream(M, **SETTINGS).update_many(X[order]))
    identical({name: column[order] for name, column in results.items()}, expected)


def test_threads_that_share_a_fleet_keep_their_sensors_apart(threads):
    fleet = Fleet(M, **SETTINGS)

    def feed(key):
        singles = [fleet.update(key, x) for x in X[:100] + key / 10]
        Fleet.restore(fleet.snapshot())
        return table(*singles, fleet.update_many(key, X[100:] + key / 10))

    for key, results in enumerate(threads.map(feed, range(12))):
        identical(results, table(Stream(M, **SETTINGS).update_many(X + key / 10)))


def test_threads_may_share_a_model(threads):
    for key, rows in enumerate(threads.map(lambda key: M.smooth(X + key), range(12))):
        assert_array_equal(rows, M.smooth(X + key))


def test_surprise_sums_to_minus_the_log_likelihood():
    close(Stream(M).update_many(X).surprise.sum(), -M.log_likelihood(X))


def test_a_sensor_moves_only_to_a_fleet_of_the_same_model():
    def model(mean):
        return HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], Gaussian([0, mean], [1, 1]))

    fleet = Fleet(model(3), learn=OnlineEM())
    fleet.update("pump", 1.0)
    fleet.freeze("pump")
    with pytest.raises(ValueError, match="another model"):
        Fleet(model(4), learn=OnlineEM()).restore_sensor("pump", fleet.snapshot_of("pump"))
    retuned = Fleet(model(3).replace(states=["off", "on"]), learn=OnlineEM(), sensitivity=2)
    retuned.restore_sensor("pump", fleet.snapshot_of("pump"))
    assert retuned.is_frozen("pump")
    assert retuned.update("pump", 1.0).index == 1


def test_results_and_the_model_cannot_be_changed_through_each_other():
    for estimate in (Stream(M).update(0.0), Stream(M).update_many([0.0])):
        assert_array_equal(estimate.smoothed, estimate.filtered)
        assert not np.shares_memory(estimate.smoothed, estimate.filtered)
    with pytest.raises(ValueError, match="read-only"):
        M.edges.probabilities[:2] = 0.5
