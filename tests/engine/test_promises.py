"""The six promises, live."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamhmm import Fleet, OnlineEM, Stream
from tests.model.cases import (
    FAMILIES,
    M,
    cases,
    close,
    follows_posterior,
    identical,
    table,
    takes_reals,
)
from tests.oracle.trellis import Trellis, spelt_out

LAGS = (0, 1, 2, 3, 4, 5, 8, 11, 16, 27, 50, 61, 120)
REALS = ["gaussian", "full", "student", "mixture", "full mixture", "autoregressive"]


def learning(case):
    return OnlineEM(every=case.pick(1, 2, 5, 8, 13, 32), memory=case.pick(10, 1000))


def equals_oracle(stream, results, oracle):
    lag, size = stream.lag, len(oracle.filtered)
    assert_array_equal(results["index"], np.arange(size))
    assert_array_equal(results["state"], results["filtered"].argmax(axis=1))
    close(results["filtered"], oracle.filtered)
    close(results["surprise"], oracle.surprise)
    assert np.isnan(results["smoothed"][:lag]).all()
    close(np.vstack([results["smoothed"][lag:], stream.pending()]), oracle.smoothed(lag))
    assert results["alarm"][oracle.surprise == np.inf].all()


@cases(11)
def test_a_stream_is_exact(case):
    oracle = Trellis(case.model, case.X, case.times)
    for lag in case.rng.choice(LAGS, 2):
        stream = Stream(case.model, lag=lag)
        equals_oracle(stream, table(stream.update_many(case.X, case.times)), oracle)


@cases(12, ["gaussian"], size=1000, sizes=[2, 3, 4, 5])
def test_a_lag_of_hundreds_is_exact(case):
    stream = Stream(case.model, lag=case.pick(256, 301, 515))
    results = table(stream.update_many(case.X, case.times))
    equals_oracle(stream, results, Trellis(case.model, case.X, case.times))


@cases(22, ["gaussian"], size=40, sizes=[24, 32, 48, 64, 67], gaps=(2, 70))
def test_many_states_are_exact(case):
    stream, oracle = Stream(case.model, lag=7), Trellis(case.model, case.X, case.times)
    equals_oracle(stream, table(stream.update_many(case.X, case.times)), oracle)
    close(case.model.smooth(case.X, times=case.times), oracle.smoothed())
    path = case.model.viterbi(case.X, times=case.times)
    close(oracle.path_score(path), oracle.path_score(oracle.viterbi()))


@pytest.mark.parametrize("transitions", [[[0.9, 0.1], [0.2, 0.8]], [[0.9, 0.1], [1, 0]]])
@pytest.mark.parametrize("lag", [2, 33])
def test_no_error_builds_up_over_a_long_stream(transitions, lag):
    model = M.replace(transitions=transitions)
    X = model.sample(300_000, rng=0)[1]
    results, oracle = Stream(model, lag=lag).update_many(X), Trellis(model, X[-400:])
    close(
        results.smoothed[-100:], oracle.smoothed(lag)[-100 - lag : -lag]
    )  # the start is forgotten
    close(model.smooth(X)[-100:], oracle.smoothed()[-100:])


@cases(13)
def test_cutting_and_snapshots_change_not_a_bit(case):
    learn = case.pick(None, learning(case), learning(case))
    settings = {"lag": case.pick(*LAGS), "learn": learn, "beam": case.pick(None, None, 1e-6)}
    whole, single, cut = (Stream(case.model, **settings) for _ in range(3))
    expected = table(whole.update_many(case.X, case.times))
    identical(table(*[single.update(x, case.time(t)) for t, x in enumerate(case.X)]), expected)
    parts = []
    for rows in case.cuts():
        parts.append(cut.update_many(case.X[rows], case.time(rows)))
        for ask in (cut.pending, cut.drift, lambda cut=cut: cut.sample_posterior(2)):
            ask()  # changes nothing
        cut = case.pick(lambda same: same, copy.copy)(Stream.restore(cut.snapshot()))
    identical(table(*parts), expected)
    for stream in (single, cut):
        assert_array_equal(stream.pending(), whole.pending())
        assert stream.model == whole.model


@cases(23, ["gaussian"], size=150, sizes=[9, 16, 37])
def test_posteriors_that_step_back_together_get_the_bits_of_one_alone(case):
    settings = {"lag": case.pick(3, 21), "learn": case.pick(None, OnlineEM(every=13))}
    whole, single = Stream(case.model, **settings), Stream(case.model, **settings)
    expected = table(whole.update_many(case.X, case.times))
    identical(table(*[single.update(x, case.time(t)) for t, x in enumerate(case.X)]), expected)


@cases(14, ["gaussian", "autoregressive", "product"], size=700)
def test_each_sensor_of_a_fleet_is_a_stream_of_its_own(case):
    settings = {"lag": case.pick(*LAGS), "learn": case.pick(None, learning(case))}
    names = case.pick(["a", "b", "é", ""], [0, -5, 2**40, 7], [1, "1", 2**63, "pump"])
    owners = case.rng.choice(4, len(case.X), p=[0.6, 0.2, 0.15, 0.05])
    keys, fleet, parts = [names[n] for n in owners], Fleet(case.model, **settings), []
    for rows in case.cuts():
        if rows.stop - rows.start == 1:
            parts.append(fleet.update(keys[rows.start], case.X[rows.start], case.time(rows.start)))
        else:
            given = np.array(keys[rows], np.int64) if names[0] == 0 else keys[rows]
            parts.append(fleet.update_many(given, case.X[rows], case.time(rows)))
        fleet = case.pick(fleet, Fleet.restore(fleet.snapshot()))
    assert fleet.keys() == list(dict.fromkeys(keys))
    for number, key in enumerate(names):
        rows, stream = owners == number, Stream(case.model, **settings)
        expected = table(stream.update_many(case.X[rows], case.time(rows)))
        identical({name: column[rows] for name, column in table(*parts).items()}, expected)
        assert_array_equal(fleet.pending(key), stream.pending())
        assert fleet.model_of(key) == stream.model


def replay(case, stream, interrupt=0.0):
    """The results, and the oracle under the model that was in force as each reading arrived."""
    models, results = [], []
    for t, x in enumerate(case.X):
        if case.rng.random() < interrupt:
            case.pick(stream.freeze, stream.resume, stream.resume, stream.reset, stream.accept)()
        if case.rng.random() < interrupt:
            stream = Stream.restore(stream.snapshot())
        model = stream.model
        models.append(models[-1] if t and model == models[-1] else model)
        results.append(stream.update(x, case.time(t)))
    return stream, table(*results), Trellis(models, case.X, case.times)


@cases(15, size=70)
def test_a_reading_is_scored_and_smoothed_by_the_model_that_it_arrived_under(case):
    stream = Stream(case.model, lag=case.pick(*LAGS), learn=learning(case))
    equals_oracle(*replay(case, stream, case.pick(0, 0.1)))
    assert_array_equal(stream.model.transitions > 0, case.model.transitions > 0)


@cases(16, ["gaussian", "categorical"], size=45, sizes=[2, 3, 5])
def test_paths_over_the_window_are_drawn_in_proportion(case):
    lag = case.pick(2, 7, 20, 60)
    stream, _, oracle = replay(case, Stream(case.model, lag=lag, learn=learning(case)))
    paths = stream.sample_posterior(4000, rng=0)
    assert paths.shape == (4000, min(lag, 45))
    follows_posterior(paths, oracle.pairs()[1 - lag :])


@cases(17, chains=["dense", "zeros"], gaps=(2, 3, 9))
def test_a_gap_is_as_many_missing_readings(case):
    filled, positions = spelt_out(case.X, Trellis(case.model, case.X, case.times).steps)
    timed = Stream(case.model).update_many(case.X, case.times)
    counted = Stream(case.model).update_many(filled)
    close(timed.filtered, counted.filtered[positions])
    close(timed.surprise, counted.surprise[positions])


def test_a_bad_clock_neither_drops_readings_nor_jams_the_sensor():
    times = [100, 101, 4e9, 102, 103, 103, 0, 1, 6, np.nan, 50, 52]
    steps = [1, 1, 4e9 - 101, 1, 1, 1, 1, 1, 5, 1, 1, 2]
    model, X = M.replace(interval=1), np.linspace(0, 3, 12)
    stream = Stream(model, lag=3)
    results = table(*map(stream.update, X, times))
    equals_oracle(stream, results, Trellis(model, X, np.cumsum(steps)))


def test_without_an_interval_times_count_for_nothing():
    close(Stream(M).update_many([0, 3], [0, 1000]).filtered, M.filter([0, 3]))
    close(M.filter([0, 3], times=[0, 1000]), M.filter([0, 3]))


@cases(18, [name for name in FAMILIES if name != "given"], ["zeros"], size=30)
def test_every_spelling_of_missing_leaves_the_channel_out(case):
    model = case.model.replace(channels=[f"c{n}" for n in range(case.X.shape[1])])
    expected = table(Stream(model).update_many(np.where(np.isfinite(case.X), case.X, np.nan)))
    listed = [[value if np.isfinite(value) else None for value in x] for x in case.X.tolist()]
    named = [
        {"c0": None, "other": "text"} | {f"c{n}": v for n, v in enumerate(x) if v is not None}
        for x in listed
    ]
    for X in (case.X, listed, named, np.ma.masked_invalid(case.X)):
        identical(table(Stream(model).update_many(X)), expected)
        identical(table(*map(Stream(model).update, X)), expected)


@cases(19, chains=["dense", "one way"], size=20, sizes=[2, 5])
def test_a_refused_reading_changes_nothing(case):
    fleet = Fleet(case.model, lag=4, learn=learning(case), viterbi=8)
    fleet.update_many("old", case.X, case.times)
    before, good = fleet.snapshot(), case.X[0].tolist()
    wrong = ["high", {"volts": 1}, [*good, 1.0], [*good[1:], "x"], [*good[1:], 1j], [], [[good]]]
    for key in ("old", "new"):
        for x, time in [*((x, 5e9) for x in wrong), (good, "noon"), (good, [1, 2])]:
            with pytest.raises(ValueError, match=r"\w"):
                fleet.update(key, x, time)
            with pytest.raises(ValueError, match=r"\w"):
                fleet.update_many([key, "old"], [good, x], [4e9, time])
    with pytest.raises(ValueError, match="key"):
        fleet.update_many(["new", 1.5], [good, good])
    assert fleet.snapshot() == before


@pytest.mark.parametrize("far", [1e8, 1e100, 1e200, 1.7e308])
@cases(20, REALS, ["dense", "zeros", "one way"], size=40, sizes=[2, 3, 5, 9], far=None)
def test_one_wild_value_is_a_reading_like_any_other(case, far):
    """Not for products: where a symbol recalls a state from 1e16 nats, logs too have no digits."""
    X, channel = case.X.copy(), takes_reals(case.model.emission).argmax()
    X[case.pick(0, 7, 20), channel], X[[1, 8, 21], channel] = case.pick(far, -far), np.nan
    stream, oracle = Stream(case.model, lag=case.pick(2, 25)), Trellis(case.model, X, case.times)
    equals_oracle(stream, table(stream.update_many(X, case.times)), oracle)
    close(case.model.smooth(X, times=case.times), oracle.smoothed())


@cases(21, [*REALS, "product", "poisson"], size=150, far=None)
def test_many_wild_values_leave_probabilities_and_a_model(case):
    model, X, rng = case.model, case.X.copy(), case.rng
    reals = takes_reals(model.emission)
    wild = (rng.random(X.shape) < 0.1) & (reals if reals.any() else True)
    sizes = np.floor(10 ** rng.choice([4, 9, 20, 100, 153.9, 154.2, 200, 308.2], wild.sum()))
    X[wild] = sizes * (rng.choice([-1, 1], wild.sum()) if reals.any() else 1)
    lag = case.pick(2, 40)
    stream = Stream(model, lag=lag, learn=learning(case))
    live, batch = stream.update_many(X, case.times), model.forward_backward(X, times=case.times)
    smoothed = model.smooth(X, times=case.times)
    for rows in (live.filtered, live.smoothed[lag:], stream.pending(), batch.gamma, smoothed):
        assert (rows >= 0).all()
        close(rows.sum(axis=1), np.ones(len(rows)))
    for values in (live.surprise, batch.log_alpha, batch.log_beta, batch.transition_counts):
        assert not np.isnan(values).any()
    assert Stream.restore(stream.snapshot()).model == stream.model
    assert np.nanmax(abs(stream.drift().shift)) < 1e3
