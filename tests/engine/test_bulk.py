"""Many sensors at once: updating by owner, saving, loading, and moving between fleets."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamhmm import HMM, Fleet, Gaussian, OnlineEM, Poisson, Stays
from streamhmm.engine import slices, upgrades
from streamhmm.model.storage import Format
from tests.model.cases import ONE_WAY, M, identical, table

LEARN = OnlineEM(every=16)
KEYS = [f"pump {number}" for number in range(7)]
OWNERS = np.random.default_rng(0).integers(0, len(KEYS), 600)
NAMED = np.array(KEYS)[OWNERS]
X = M.sample(len(OWNERS), rng=0)[1] + 0.5
TIMES = np.arange(len(X)) * 0.3
MODELS = {
    "dense": M.replace(interval=1),
    "with a zero": ONE_WAY,
    "with stays": M.replace(interval=1, stays=Stays([10, 12], [4, 4])),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def fed(model=M, **settings):
    fleet = Fleet(model, **settings)
    fleet.update_many(NAMED, X, TIMES)
    return fleet


def next_results(fleet):
    return table(fleet.update_many(NAMED, X, TIMES + 1000))


@pytest.mark.parametrize("size", [1, 5, 64, 65, 600])
@pytest.mark.parametrize("viterbi", [None, 4])
def test_an_update_by_owners_is_an_update_by_keys(size, viterbi):
    settings, faulty = (
        {"lag": 3, "learn": LEARN, "viterbi": viterbi},
        X + 50 * (TIMES > 120)[:, None],
    )
    expected = Fleet(MODELS["dense"], **settings).update_many(NAMED, faulty, TIMES)
    fleet, starts = Fleet(MODELS["dense"], **settings), range(0, len(X), size)
    pieces = [
        fleet.update_owned(KEYS, *(column[at : at + size] for column in (OWNERS, faulty, TIMES)))
        for at in starts
    ]
    identical(table(*pieces), table(expected))
    found = [
        f._replace(row=at + f.row) for at, e in zip(starts, pieces, strict=True) for f in e.findings
    ]
    assert found == expected.findings != []


def test_sensors_start_with_no_reading():
    fleet = fed()
    fleet.add(["new", KEYS[0], "new"])
    assert fleet.counts(["new", KEYS[0]]).tolist() == [0, (OWNERS == 0).sum()]


@each_model
@pytest.mark.parametrize("settings", [{}, {"lag": 30, "learn": LEARN, "viterbi": 8}])
def test_saved_sensors_go_on_to_the_bit(model, settings):
    fleet, other = fed(model, **settings), Fleet(model, **settings)
    other.update(KEYS[0], 1.0)
    assert other.load(fleet.save(KEYS[:4]), only={*KEYS[:2], "absent"}) == KEYS[:2]
    assert other.load(fleet.save(KEYS[2:])) == KEYS[2:]
    assert other.load(fleet.save([])) == []
    identical(next_results(other), next_results(fleet))


def test_a_slice_holds_only_the_readings_that_wait_to_be_learned_from():
    fleet = Fleet(M, learn=OnlineEM(every=500))
    fleet.update_many("a", X[:499])
    full = len(fleet.save(["a"]))
    fleet.update("a", 0)
    assert full - len(fleet.save(["a"])) >= 499 * 8 * 4


def test_an_older_slice_goes_through_the_upgrades(monkeypatch):
    fleet, other, seen = fed(lag=3, learn=LEARN), Fleet(M, lag=3, learn=LEARN), []
    data, later = fleet.save(KEYS), upgrades.VERSION + 1
    monkeypatch.setitem(
        upgrades.STEPS, later, [lambda groups, _: seen.extend(groups["memory"]["count"])]
    )
    monkeypatch.setattr(upgrades, "VERSION", later)
    steps = {version: [] for version in upgrades.STEPS}
    monkeypatch.setattr(slices, "SLICE", Format(slices.SLICE.kind, slices.SLICE.fields, steps))
    other.load(data)
    assert_array_equal(np.ravel(seen), np.bincount(OWNERS))
    identical(next_results(other), next_results(fleet))


def test_sensors_saved_under_other_settings_are_refused():
    with pytest.raises(ValueError, match="saved with another lag and model"):
        Fleet(ONE_WAY, lag=1).load(fed().save(KEYS))


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("count", -1, "'count' is out of range"),
        ("window/versions", 99, "'window/versions' is out of range"),
        ("learning/steps", np.nan, "'learning/steps' is out of range"),
        ("window/steps", 0.5, "'window/steps' is out of range"),
        ("viterbi/undecided", 1000, "longer than the bound"),
        ("learning/values", -1, "a reading that the model refuses"),
    ],
)
def test_a_row_that_would_lead_a_kernel_astray_replaces_nothing(field, value, message):
    fleet = Fleet(M.replace(emission=Poisson([1, 5])), lag=3, learn=LEARN, viterbi=4)
    fleet.update_many(["a", "b", "a"], [1, 2, 3])
    before, fields = fleet.snapshot(), fleet.fields_of(["a", "b"])
    fields["memory"][field][1] = value
    with pytest.raises(ValueError, match=message):
        fleet.restore_fields(["b", "c"], fields)
    assert fleet.snapshot() == before


@each_model
@pytest.mark.parametrize(("before", "after"), [(30, 30), (30, 5), (5, 40), (0, 6), (6, 0)])
def test_another_lag_goes_on_as_if_it_had_always_been(model, before, after):
    earlier, always = (fed(model, lag=lag, learn=LEARN) for lag in (before, after))
    fleet = Fleet(model.replace(states=["off", "on"]), lag=after, learn=LEARN)
    fleet.take_over(earlier, KEYS)
    assert not earlier.keys()
    found, expected = next_results(fleet), next_results(always)
    known = found["index"] - after >= np.bincount(OWNERS)[OWNERS] - max(before, 1)
    assert_allclose(found["smoothed"][known], expected["smoothed"][known], atol=1e-12)
    identical(found | {"smoothed": 0}, expected | {"smoothed": 0})


@each_model
@pytest.mark.parametrize("earlier_learn", [None, OnlineEM(every=10_000)])
def test_a_sensor_that_starts_learning_learns_from_its_next_readings(model, earlier_learn):
    fleet, earlier = Fleet(model, lag=3, learn=LEARN), fed(model, lag=3, learn=earlier_learn)
    expected = fed(model, lag=3).update(KEYS[0], 1.0)
    fleet.take_over(earlier, KEYS)
    assert_allclose(fleet.update(KEYS[0], 1.0).smoothed, expected.smoothed)
    assert np.isfinite(next_results(fleet)["smoothed"]).all()
    means = np.resize(np.repeat([0.5, 3.5], 11), 2000) if model.stays else np.full(2000, 3.5)
    fleet.update_many(KEYS[1], np.random.default_rng(0).normal(means))
    assert fleet.model_of(KEYS[1]).emission.means[1, 0] == pytest.approx(3.5, abs=0.2)


def test_paused_learning_keeps_what_was_learned_and_an_alarm_survives_a_move():
    earlier, fleet = fed(learn=LEARN), Fleet(M, lag=2, learn=LEARN, sensitivity=2)
    assert earlier.update_many(KEYS[1], np.full(50, 80.0)).alarm[-1]
    learned = earlier.model_of(KEYS[0])
    fleet.pause_learning()
    fleet.take_over(earlier, KEYS)
    fleet.update_many(KEYS[0], X)
    assert fleet.model_of(KEYS[0]) == learned != M
    assert fleet.update(KEYS[1], 0.0).alarm
    fleet.pause_learning(False)
    fleet.update_many(KEYS[0], X)
    assert fleet.model_of(KEYS[0]) != learned


@pytest.mark.parametrize("row", [[0.2, 0.3, 0.5], [0, 0, 1]])
@pytest.mark.parametrize("stays", [None, Stays([8, 9, np.nan], [3, 3, np.nan])])
def test_under_another_model_a_sensor_keeps_only_its_count(row, stays):
    start = [0.5, 0.5, 0]
    model = HMM(start, [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], row], Gaussian([0, 2, 4], 1), stays=stays)
    fleet = Fleet(model, lag=4, learn=LEARN)
    fleet.take_over(fed(lag=2, learn=LEARN), KEYS)
    assert fleet.model_of(KEYS[0]) == model
    fleet.freeze(KEYS[0])
    estimates, count = fleet.update_many(KEYS[0], X[:20]), (OWNERS == 0).sum()
    assert estimates.index.tolist() == list(range(count, count + 20))
    expected = model.smooth(np.vstack([[np.nan], X[:20]]), 4)
    assert_allclose(estimates.smoothed[3:], expected[:-4], atol=1e-12)


def test_moving_sensors_never_holds_them_twice():
    tracemalloc.start()
    earlier, fleet = (Fleet(M, lag=lag, learn=OnlineEM(every=2000)) for lag in (1, 2))
    earlier.add(range(2500))
    held = tracemalloc.get_traced_memory()[0]
    fleet.take_over(earlier, range(2500))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.6 * held
