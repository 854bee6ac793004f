"""Stays, live."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamhmm import HMM, Fleet, Gaussian, OnlineEM, Stays, Stream
from tests.model.test_stays import close, model_of, readings_of
from tests.oracle.durations import Durations

KINDS = ["dense", "ring", "mixed"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_stream_is_exact(kind):
    model = model_of(kind)
    X, times = readings_of(model, 40, gaps=True)
    oracle, stream = Durations(model, X, times), Stream(model, lag=6)
    estimates = stream.update_many(X, times)
    close(estimates.filtered, oracle.filtered)
    close(np.vstack([estimates.smoothed[6:], stream.pending()]), oracle.smoothed(6))
    close(stream.remaining(), oracle.remaining())
    close(stream.forecast(5).probabilities, model.forecast(X, 5, times=times).probabilities)
    paths = stream.sample_posterior(4000, rng=0)
    assert_allclose(np.eye(3)[paths].mean(axis=0), stream.pending(), atol=0.03)


def test_less_remains_as_a_stay_goes_on():
    stays = Stays([np.nan, 103], [np.nan, 12])
    washer = HMM([1, 0], [[0.99, 0.01], [1, 0]], Gaussian([0, 500], [1, 100]), stays=stays)
    stream, left, running = Stream(washer), [], []
    assert stream.remaining() == pytest.approx(100)
    stream.update(0.0)
    for minutes in (5, 45, 50):
        stream.update_many(np.full(minutes, 500.0))
        left.append(stream.remaining())
        running.append(stream.forecast(30).probabilities[-1, 1])
    assert_allclose(left, [99, 54, 11.5], atol=1)
    assert running[0] > 0.999 > running[1] > 0.9
    assert running[2] < 0.25


def test_a_plain_model_has_its_mean_stay_left():
    stream = Stream(HMM([1, 0], [[0.9, 0.1], [0, 1]], Gaussian([0, 100], [1, 1])))
    assert stream.remaining() == pytest.approx(10)
    stream.update_many([0.0, 100.0])
    assert stream.remaining() == np.inf


@pytest.mark.parametrize("kind", KINDS)
def test_cuts_and_snapshots_change_no_bit(kind):
    model = model_of(kind)
    X, times = readings_of(model, 700, gaps=True)
    settings = {"lag": 20, "learn": OnlineEM(every=16 if kind == "ring" else 300), "viterbi": 40}
    whole = Stream(model, **settings).update_many(X, times)
    stream, parts = Stream(model, **settings), []
    for part in np.split(np.arange(700), [1, 2, 15, 16, 17, 299, 333, 601]):
        parts.append(stream.update_many(X[part], times[part]))
        stream = Stream.restore(stream.snapshot())
    for name in ("filtered", "smoothed", "surprise"):
        assert_array_equal(np.concatenate([getattr(p, name) for p in parts]), getattr(whole, name))
    assert_array_equal(np.concatenate([p.path.state for p in parts]), whole.path.state)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("bound", [1, 12, 400])
@pytest.mark.parametrize("kind", [*KINDS, "apart"])
def test_online_viterbi_marks_exact_only_what_the_batch_gives(kind, bound, gaps):
    model = model_of(kind)
    X, times = readings_of(model, 600, gaps)
    expected, stream = model.viterbi(X, times=times), Stream(model, viterbi=bound)
    path = stream.update_many(X, times).path
    assert_array_equal(path.index, np.arange(len(path.index)))
    assert_array_equal(path.state[path.exact], expected[path.index[path.exact]])
    assert_array_equal(stream.pending_path(), expected[len(path.index) :])
    assert len(path.index) >= len(X) - bound
    assert bound < 400 or (path.exact.all() and len(path.index) > 450)


@pytest.mark.parametrize("every", [64, 600])
def test_online_em_learns_the_levels_and_the_mean_stays(every):
    moves, start = [[0, 1], [1, 0]], Stays([40, 20], [8, 4])
    model = HMM([0.5, 0.5], moves, Gaussian([0, 3], [1, 1]), stays=start)
    truth = model.replace(emission=Gaussian([0.3, 3.3], [1, 1]), stays=Stays([50, 16], [10, 3]))
    stream = Stream(model, learn=OnlineEM(every=every))
    stream.update_many(truth.sample(40_000, rng=0)[1])
    learned = stream.model
    assert_allclose(learned.emission.means.ravel(), [0.3, 3.3], atol=0.1)
    assert_allclose(learned.stays.means, [50, 16], rtol=0.05)
    assert_array_equal(learned.stays.clocks.counts, start.clocks.counts)


def test_sensors_keep_their_phases_under_another_lag():
    model = model_of("dense")
    X = readings_of(model)[0]
    earlier, later = Fleet(model, lag=8), Fleet(model, lag=5)
    earlier.update_many("a", X[:43])
    later.take_over(earlier, ["a"])
    close(later.update_many("a", X[43:]).smoothed, model.smooth(X, 5)[38:-5])


def test_a_sensor_is_not_restored_under_other_stays():
    model = model_of("dense")
    fleet = Fleet(model)
    fleet.update("a", 0.0)
    other = Fleet(model.replace(stays=Stays(model.stays.means, model.stays.deviations * 1.01)))
    with pytest.raises(ValueError, match="another model"):
        other.restore_sensor("a", fleet.snapshot_of("a"))
