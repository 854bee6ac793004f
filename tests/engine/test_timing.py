"""The alarms of timing."""

import functools

import numpy as np
import pytest

from streamhmm import HMM, Gaussian, OnlineEM, Stays, Stream, fit
from streamhmm.engine.readings import Readings
from streamhmm.service.tracking import new_tracker

DAY, STEP, TIMING = 8640, 10, ("long stay", "cycling")
LEARNING = pytest.mark.parametrize("learn", [None, OnlineEM()], ids=["fixed", "learning"])


def watts(*stays, seed=0):
    """Each stay is (level, readings)."""
    levels = np.concatenate([np.full(round(length), float(level)) for level, length in stays])
    return levels + np.random.default_rng(seed).normal(0, 1, len(levels))


def fridge(cycles=80, seed=0, run=80, rest=240, levels=(100,)):
    rng = np.random.default_rng(seed)
    cycle = [*((level, run / len(levels)) for level in levels), (0, rest)]
    stays = [(level, length * rng.uniform(0.8, 1.2)) for level, length in cycle * cycles]
    return watts(*stays, seed=seed)


def fitted(X, states=2, **options):
    return fit(X, states, times=np.arange(len(X)) * STEP, **options)


@functools.cache
def fridge_model(stays="auto"):
    model = fitted(fridge(), stays=stays)
    return model.replace(states=["idle", "running"])


def alarms(stream, X, times=None):
    findings = stream.update_many(X, times).findings
    return [found for found in findings if found.on and found.kind in TIMING]


def settled(learn=None, stays="auto", **settings):
    stream = Stream(fridge_model(stays), learn=learn, **settings)
    assert not alarms(stream, fridge(40, seed=1))
    return stream


@LEARNING
@pytest.mark.parametrize("stays", ["auto", None])
@pytest.mark.parametrize(("state", "level"), [("running", 100), ("idle", 0)])
def test_a_long_stay_is_an_alarm_until_it_ends(learn, stays, state, level):
    stream, longest = settled(learn, stays), fridge_model().lengths.longest[int(level > 0)]
    stream.update_many(watts((100 - level, 80)))
    for _ in range(3):  # and it is not learned
        estimates = stream.update_many(watts((level, DAY)))
        (found,) = [each for each in estimates.findings if each.type == "alarm"]
        assert (found.kind, found.on) == ("long stay", True)
        assert 2.5 * longest < found.row < 4 * longest
        assert found.message.startswith(f"it has been {state} for ")
        assert estimates.alarm[found.row :].all()
        assert not stream.update_many(watts((100 - level, 80))).alarm[-1]


@LEARNING
@pytest.mark.parametrize("stays", ["auto", None])
def test_ten_quick_cycles_are_an_alarm(learn, stays):
    stream = settled(learn, stays)
    (found,) = alarms(stream, watts(*[(100, 12), (0, 12)] * 10))
    assert found.kind == "cycling"
    assert found.message.endswith("8 times in a row, every 4 min; usually every 54 min")
    assert stream.update_many(watts(*[(100, 12), (0, 12)] * 100)).alarm.all()
    assert not stream.update_many(fridge(2)).alarm[-1]


def test_a_lamp_is_no_cycling_and_hides_no_dead_fridge():
    rng, stream = np.random.default_rng(0), settled()
    doors = [stay for _ in range(60) for stay in ((100, 2), (0, 8 + rng.exponential(40)))]
    assert [found.kind for found in alarms(stream, watts((100, 80), *doors))] == ["long stay"]


def test_a_run_through_several_states_is_one_stay():
    stream = Stream(fitted(fridge(levels=(100, 130, 100, 130)), 3))
    found = alarms(stream, watts((0, 200), *[(100, 20), (130, 20)] * 10))
    assert found[0].message.startswith("it has not been in state 0 for ")


def test_one_of_several_ways_to_run_may_stay_away():
    model = fitted(fridge(run=240, levels=(100, 130)), 3)
    assert not alarms(Stream(model), fridge(20, run=240, levels=(130,)))


@LEARNING
def test_irregular_rests_are_not_held_but_regular_runs_are(learn):
    rng = np.random.default_rng(0)
    loads = [stay for _ in range(30) for stay in ((100, 300), (0, 60 + rng.lognormal(7, 1.5)))]
    stream = Stream(fitted(watts(*loads)), learn=learn)
    assert not alarms(stream, watts((100, 300), (0, 30 * DAY), *[(100, 300), (0, 90)] * 6))
    assert alarms(stream, watts((100, 1200)))


@LEARNING
def test_a_holiday_is_no_fault_however_regular_the_days(learn):
    stream = Stream(fitted(watts(*[(100, DAY * 0.4), (0, DAY * 0.6)] * 14)), learn=learn)
    assert not alarms(stream, watts((100, DAY * 0.4), (0, 7 * DAY)))


def test_a_rhythm_is_not_trusted_before_a_day_has_been_seen():
    stream = Stream(fitted(fridge(20, run=20, rest=30)), learn=OnlineEM())
    assert not alarms(stream, watts((0, DAY)))


def test_time_with_no_data_belongs_to_no_stay():
    stream = settled()
    assert not alarms(stream, np.concatenate([watts((100, 70)), np.full(DAY, np.nan)] * 6))
    X = watts(*[(100, 70)] * 6)
    assert not alarms(stream, X, STEP * (np.arange(len(X)) + np.arange(6).repeat(70) * DAY))
    assert alarms(settled(), X[:200], 3 * STEP * np.arange(200))  # but a slow clock still runs


def test_sensitivity_brings_the_alarm_forward():
    rows = [alarms(settled(sensitivity=s), watts((100, 900)))[0].row for s in (2, 1, 0.5)]
    assert np.array(rows) / fridge_model().lengths.longest[1] == pytest.approx([2, 3, 5], abs=0.05)


@pytest.mark.parametrize("fault", [[(100, 2000)], [(100, 12), (0, 12)] * 100], ids=TIMING)
def test_an_accepted_condition_is_normal_until_a_reset(fault):
    stream = settled(OnlineEM())
    assert alarms(stream, watts(*fault))
    stream.accept()
    stream.freeze()
    assert not alarms(stream, watts(*fault * 3))
    stream.reset()
    assert alarms(stream, watts(*fault))


def test_a_typed_law_is_held_to():
    stays = Stays([np.nan, 100], [np.nan, 20])
    stream = Stream(HMM([1, 0], [[0.99, 0.01], [1, 0]], Gaussian([0, 100], [1, 1]), stays=stays))
    (found,) = alarms(stream, watts((0, 5000), (100, 600)))
    assert (
        found.message
        == "it has been in state 1 for 481 steps, usually 100 steps and at most 160 steps"
    )


def test_cuts_and_snapshots_change_no_alarm():
    X = np.concatenate([watts((100, 500), *[(0, 12), (100, 12)] * 12), fridge(3)])
    expected, stream, found = settled(OnlineEM()).update_many(X).alarm, settled(OnlineEM()), []
    for part in np.array_split(X, 23):
        found.append(stream.update_many(part).alarm)
        stream = Stream.restore(stream.snapshot())
    assert expected.any()
    assert (np.concatenate(found) == expected).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "kind"), [([(0, 1150)], "long stay"), ([(100, 12), (0, 12)] * 10, "cycling")]
)
def test_a_sensor_with_no_model_has_them_too(fault, kind):
    healthy = fridge(40)
    X = np.concatenate([healthy, watts((100, 80), (0, 200), *fault)])[:, None]
    tracker = new_tracker(None, learn=OnlineEM(), channels=["power"])
    readings = Readings(["a"], np.zeros(len(X), np.int64), X, STEP * np.arange(len(X), dtype=float))
    batches = tracker.update(readings, ["alarm"]) + tracker.finish(["a"], ["alarm"])
    tracker.close()
    found = [(r.kind, r.index > len(healthy)) for b in batches for r in b if r.kind in TIMING]
    assert found == [(kind, True)]
