"""What the dashboard remembers, against the model's own batch inference."""

import tracemalloc

import numpy as np
import pytest
from streamhmm.service.tracker import Tracker

from streamhmm.formats.events import Readings
from streamhmm.formats.records import READING, Record
from streamhmm.web.board import MOST_WATCHED, Board
from streamhmm.web.history import FEWEST_READINGS, MOST_READINGS


def fed(model, amps, lag, batch=7):
    board, tracker = Board(), Tracker(model, lag=lag)
    keys = ["a"] * len(amps)
    readings = Readings(keys, np.reshape(amps, (-1, 1)), np.arange(len(amps), dtype=float), keys)
    for start in range(0, len(amps), batch):
        board.write(tracker.update(readings[start : start + batch], board.types))
    return board.copy_of("a")


def record(key, index, kind=READING, alarm=False, values=(1.0,), **probabilities):
    probabilities = probabilities or {"idle": 1.0, "running": 0.0}
    state, facts = max(probabilities, key=probabilities.get), (0.0, alarm, None, ("amps",))
    return Record(kind, key, index, None, state, probabilities, *facts, list(values))


def kept(board, key):
    return len(board.copy_of(key).history.columns().time)


@pytest.mark.parametrize("lag", [0, 5])
@pytest.mark.parametrize("batch", [1, 7, 4096])
def test_the_history_holds_each_readings_own_probabilities(pump, lag, batch):
    X = pump.sample(MOST_READINGS + 200, rng=0)[1]
    sensor = fed(pump, X, lag, batch)
    columns, smoothed = sensor.history.columns(), pump.smooth(X, lag=lag)
    smoothed[len(X) - lag :] = np.nan
    np.testing.assert_array_equal(columns.values, X[200:])
    np.testing.assert_allclose(columns.filtered, pump.filter(X)[200:], atol=1e-9)
    np.testing.assert_allclose(columns.smoothed, smoothed[200:], atol=1e-9)
    assert sensor.counts["running"] == (smoothed[:, 1] > 0.5).sum()


def test_a_lag_longer_than_the_history_leaves_it_unsmoothed(pump):
    sensor = fed(pump, pump.sample(3 * MOST_READINGS, rng=0)[1], lag=MOST_READINGS + 50)
    assert np.isnan(sensor.history.columns().smoothed).all()


def test_a_stay_is_the_last_run_of_the_best_guesses(pump):
    X = pump.sample(150, rng=3)[1]
    for count in range(1, len(X)):
        guesses = pump.filter(X[:count]).argmax(1)
        settled = max(count - 4, 0)
        guesses[:settled] = pump.smooth(X[:count], lag=4).argmax(1)[:settled]
        first = np.flatnonzero(np.diff(guesses, prepend=-1))[-1]
        assert fed(pump, X[:count], 4, 50).stay == (pump.states[guesses[-1]], first, first)


def test_the_histories_share_a_budget_but_a_watched_one_is_whole():
    board, keys = Board(budget=640_000), [str(number) for number in range(100)]
    board.watch("0")
    for index in range(1100):
        board.write([record(key, index) for key in keys])
    assert kept(board, "0") == MOST_READINGS
    assert 75 <= kept(board, "1") <= 100  # of 64 bytes each
    for key in keys[1 : MOST_WATCHED + 1]:
        board.watch(key)
    assert kept(board, "0") <= 100


def test_sensors_that_fell_silent_give_up_room_to_new_ones():
    board = Board(budget=640_000)
    board.write([record("early", index) for index in range(500)])
    board.write([record(str(number), 0) for number in range(1000)])
    assert kept(board, "early") == FEWEST_READINGS


def test_memory_does_not_grow_with_the_readings():
    board, sizes = Board(), []
    tracemalloc.start()
    for start in range(0, 20_000, 2000):
        board.write([record("a", start + t, idle=t % 2, running=0.5) for t in range(2000)])
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[1] < 10_000


def test_a_model_with_a_further_state_keeps_the_past_and_any_other_starts_afresh():
    board = Board()
    board.write([record("a", 0, low=0.2, high=0.8), record("a", 1, low=0, middle=1, high=0)])
    columns = board.copy_of("a").history.columns()
    assert columns.filtered.tolist() == [[0.2, 0, 0.8], [0, 1, 0]]
    assert np.isnan(columns.smoothed).all()
    board.write([record("a", 2, on=1.0)])
    assert board.copy_of("a").history.columns().filtered.tolist() == [[1]]


def test_alarms_come_first_then_stale_sensors_then_keys_in_natural_order():
    board = Board()
    board.write([record(key, 0) for key in ("p10", "P2", "p1", "z", "q")])
    board.write([record("z", 0, "alarm", alarm=True), record("q", 0, "stale")])
    assert board.find() == ["z", "q", "p1", "P2", "p10"]
    board.write([record("z", 1, "alarm"), record("q", 1, values=[np.nan])])
    assert board.find() == ["q", "p1", "P2", "p10", "z"]
    board.write([record("q", 2, idle=0.0, running=1.0), record("a", 0)])
    assert board.find() == ["a", "p1", "P2", "p10", "q", "z"]
    assert (board.find(" P1"), board.find("Running"), board.alarms) == (["p1", "p10"], ["q"], 1)


def test_a_numbered_state_is_found_as_the_pages_name_it():
    board = Board()
    board.write([record("a", 0, **{"0": 1, "1": 0}), record("b", 0, **{"0": 0, "1": 1})])
    assert board.find("State 1") == board.find("1") == ["b"]
