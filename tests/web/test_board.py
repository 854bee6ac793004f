"""What the dashboard remembers, against the model's own batch inference."""

import itertools
import tracemalloc

import numpy as np
import pytest

from streamhmm import HMM, Gaussian
from streamhmm.engine.readings import Readings
from streamhmm.formats.records import Record
from streamhmm.kernels.records.panel import COUNTS
from streamhmm.service.tracking import new_tracker
from streamhmm.web.board import MOST_WATCHED, Board
from streamhmm.web.panel import FEWEST_READINGS, MOST_READINGS


def feeder(board, model, lag=0, route=None):
    """A function that gives the board the records of readings a second apart."""
    tracker, seconds = (
        new_tracker(model, lag=lag, route=route, types=board.types),
        itertools.count(),
    )

    def feed(keys, amps, times=None):
        names, owners = np.unique(keys, return_inverse=True)
        times = np.fromiter(seconds if times is None else times, float, len(keys))
        readings = Readings(names.tolist(), owners, np.reshape(amps, (-1, 1)).astype(float), times)
        for records in tracker.update(readings, board.types):
            board.write(records)

    feed.tracker = tracker
    return feed


def fed(model, amps, lag, batch=7):
    feed = feeder(board := Board(), model, lag)
    for start in range(0, len(amps), batch):
        feed(["a"] * len(some := amps[start : start + batch]), some)
    return board.glimpse(("", "a"))


def amps_kept(board, key, route=""):
    return board.glimpse((route, key)).recent.values[:, 0].tolist()


def found(board, text=""):
    return [key for _, key in board.find(text)]


@pytest.mark.parametrize("lag", [0, 5])
@pytest.mark.parametrize("batch", [1, 7, 4096])
def test_the_history_holds_each_readings_own_probabilities(pump, lag, batch):
    X = pump.sample(MOST_READINGS + 200, rng=0)[1]
    sensor = fed(pump, X, lag, batch)
    columns, smoothed = sensor.recent, pump.smooth(X, lag=lag)
    smoothed[len(X) - lag :] = np.nan
    np.testing.assert_array_equal(columns.values, X[200:])
    np.testing.assert_allclose(columns.filtered, pump.filter(X)[200:], atol=1e-9)
    np.testing.assert_allclose(columns.smoothed, smoothed[200:], atol=1e-9)
    assert sensor.standing[COUNTS + 1] == (smoothed[:, 1] > 0.5).sum()


def test_a_lag_longer_than_the_history_leaves_it_unsmoothed(pump):
    sensor = fed(pump, pump.sample(3 * MOST_READINGS, rng=0)[1], lag=MOST_READINGS + 50)
    assert np.isnan(sensor.recent.smoothed).all()


def test_a_stay_is_the_last_run_of_the_best_guesses(pump):
    X = pump.sample(150, rng=3)[1]
    for count in range(1, len(X), 2):
        guesses = pump.filter(X[:count]).argmax(1)
        settled = max(count - 4, 0)
        guesses[:settled] = pump.smooth(X[:count], lag=4).argmax(1)[:settled]
        first = np.flatnonzero(np.diff(guesses, prepend=-1))[-1]
        assert fed(pump, X[:count], 4, 50).stay == (pump.states[guesses[-1]], first, first)


@pytest.mark.parametrize("lag", [0, 5])
@pytest.mark.parametrize("blanks", [0, 20])
@pytest.mark.parametrize(("silence", "first"), [(86_400, 50), (120, 50), (80, 0)])
def test_a_stay_spans_what_an_episode_does(pump, lag, blanks, silence, first):
    model, gap = pump.replace(interval=10), 98 + np.arange(1, blanks + 1)
    times = np.r_[0:100:2, gap, 98 + silence : 198 + silence : 2]
    amps = np.where(np.isin(times, gap), np.nan, 6)
    feed = feeder(board := Board(), model, lag)
    feed(["a"] * 50, amps[:50], times[:50])
    board.write([Record("stale", "a", 49, None)])  # which goes by another clock, and ends no stay
    feed(["a"] * (50 + blanks), amps[50:], times[50:])
    start = model.episodes(amps, times=times).start[-1]
    assert board.glimpse(("", "a")).stay[1:] == (first and first + blanks, start)
    feed(["a"], [np.nan], [10**6])
    assert board.glimpse(("", "a")).heard == times[-1]


def test_the_histories_share_a_budget_but_a_watched_one_is_whole(pump):
    board, keys = Board(budget=640_000), [str(number) for number in range(100)]
    board.watch(("", "0"))
    feeder(board, pump)(keys * 1100, np.arange(110_000) / 1e5)
    assert amps_kept(board, "0") == [n / 1e5 for n in range(0, 110_000, 100)][-MOST_READINGS:]
    assert 75 <= len(amps_kept(board, "1")) <= 100  # of 64 bytes each
    for key in keys[1 : MOST_WATCHED + 1]:
        board.watch(("", key))
    assert 75 <= len(amps_kept(board, "0")) <= 100
    for key in keys:
        assert amps_kept(board, key)[-2:] == [(n + int(key)) / 1e5 for n in (109_800, 109_900)]


def test_sensors_that_fell_silent_give_up_room_to_new_ones(pump):
    feed = feeder(board := Board(budget=640_000), pump)
    feed(["early"] * 500, np.arange(500))
    feed([str(number) for number in range(1000)], np.ones(1000))
    assert amps_kept(board, "early") == list(range(500 - FEWEST_READINGS, 500))


def test_memory_does_not_grow_with_the_readings(pump):
    feed, sizes = feeder(Board(), pump), []
    tracemalloc.start()
    for _ in range(10):
        feed(["a"] * 2000, [1, 4] * 1000)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[2] < 10_000


def model_of(**means):
    even = np.full((len(means), len(means)), 1 / len(means))
    emission = Gaussian(list(means.values()), [0.01] * len(means))
    return HMM(even[0], even, emission, states=list(means), channels=["amps"])


def test_a_model_with_a_further_state_keeps_the_past_and_any_other_starts_afresh():
    earlier = feeder(board := Board(), model_of(low=0, high=9))
    earlier(["a"], [9])
    for means, amps, filtered in [
        ({"low": 0, "middle": 5, "high": 9}, 5, [[0, 0, 1], [0, 1, 0]]),
        ({"on": 1}, 1, [[1]]),
    ]:
        feed = feeder(board, model_of(**means))
        feed.tracker.take_over(earlier.tracker, ["a"], ())
        feed(["a"], [amps])
        assert board.glimpse(("", "a")).recent.filtered.round(6).tolist() == filtered
        earlier = feed


def test_alarms_come_first_then_stale_sensors_then_keys_in_natural_order(pump):
    feed = feeder(board := Board(), pump)
    feed(["p10", "P2", "p1", "z", "q"], [1] * 5)
    alarm = Record("alarm", "z", 0, None, alarm=True)
    board.write([alarm, alarm, Record("stale", "q", 0, None)])
    assert found(board) == ["z", "q", "p1", "P2", "p10"]
    board.write([Record("alarm", "z", 1, None, alarm=False)])
    feed(["q"], [np.nan])
    assert found(board) == ["q", "p1", "P2", "p10", "z"]
    feed(["q", "a"], [6, 1])
    assert found(board) == ["a", "p1", "P2", "p10", "q", "z"]
    assert (found(board, " P1"), found(board, "Running")) == (["p1", "p10"], ["q"])
    assert board.alarms == {"": 1}


def test_a_numbered_state_is_found_as_the_pages_name_it():
    feeder(board := Board(), model_of(**{"0": 0, "1": 5}))(["a", "b"], [0, 5])
    assert found(board, "State 1") == found(board, "1") == ["b"]


def test_a_forgotten_sensor_leaves_the_others_and_its_namesake_as_they_were(pump):
    board = Board()
    feeder(board, pump, route="east")(["a", "b", "c"], [1, 2, 3])
    feeder(board, pump, route="west")(["a"], [4])
    board.forget("east", "a")
    assert board.find() == [("east", "b"), ("east", "c"), ("west", "a")]
    assert [amps_kept(board, key, route) for route, key in board.find()] == [[2], [3], [4]]
