import numpy as np
import pytest

from benchmarks.learning import drifting, fitted, typed
from streamhmm import (
    HMM,
    Autoregressive,
    Bernoulli,
    Categorical,
    Fleet,
    Gaussian,
    GaussianMixture,
    OnlineEM,
    Poisson,
    Product,
    Stream,
    StudentT,
    fit,
)

either_start = pytest.mark.parametrize("start", [typed, fitted])
frozen_or_learning = pytest.mark.parametrize("learn", [None, OnlineEM()])

MEANS = np.array([[0.0, 0, 0], [5, 5, 5]])
FAMILIES = {
    "gaussian": Gaussian(MEANS, [[1, 0.01, 100], [4, 1, 1]]),
    "full": Gaussian(MEANS[:, :2], covariances=[[[1, 0.99], [0.99, 1]]] * 2),
    "student": StudentT([0, 8], [1, 1], [1, 3]),
    "poisson": Poisson([0.001, 30]),
    "bernoulli": Bernoulli([[0.01, 0.5], [0.999, 0]]),
    "categorical": Categorical([[0.95, 0.04, 0.01], [0.3, 0.3, 0.4]]),
    "autoregressive": Autoregressive([0, 50], [1, 1], [0.99, 0.9]),
    "mixture": GaussianMixture([[0.5, 0.5], [0.99, 0.01]], [[-10, 10], [0, 50]], np.ones((2, 2))),
}
FAMILIES["product"] = Product(FAMILIES[name] for name in ("poisson", "categorical", "gaussian"))


def two_states(emission, stay=0.99):
    return HMM([0.5, 0.5], [[stay, 1 - stay], [1 - stay, stay]], emission)


def machine():
    return two_states(Gaussian(MEANS, np.ones((2, 3))))


def draw(model, size, seed=1):
    return model.sample(size, rng=seed)[1]


def noise(mean, size, seed=0):
    return np.random.default_rng(seed).normal(mean, 1, size)


def starts(alarm):
    return np.count_nonzero(np.diff(alarm, prepend=False) & alarm)


def named(estimates):
    return np.flatnonzero(estimates.alarm_channels.any(axis=0)).tolist()


def fridge(idle, cycles, seed=0):
    running = noise(80, (cycles, 200), seed).round()
    return np.hstack([np.zeros((cycles, idle)), running]).ravel()


def temperature(size):
    return draw(HMM([1], [[1]], Autoregressive([70], [0.02], [0.99])), size)[:, 0]


@frozen_or_learning
@pytest.mark.parametrize("stay", [0.5, 0.99, 0.9999])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_typed_model_is_quiet_on_its_own_samples(family, stay, learn):
    model = two_states(FAMILIES[family], stay)
    assert Stream(model, learn=learn).update_many(draw(model, 100_000)).alarm.mean() <= 0.001


@pytest.mark.parametrize(
    "family", ["gaussian", "full", "student", "poisson", "categorical", "autoregressive"]
)
def test_a_fitted_model_is_quiet_on_its_own_samples(family):
    model = fit(draw(two_states(FAMILIES[family]), 3000), 2, emission=family)
    assert Stream(model).update_many(draw(model, 100_000, seed=2)).alarm.mean() <= 0.001


@either_start
@frozen_or_learning
def test_a_fault_is_one_alarm_that_clears_after_it(start, learn):
    healthy = draw(typed(), 2000)[:, 0]
    X = np.concatenate([healthy, noise(20, 20_000), healthy])
    alarm = Stream(start(), learn=learn).update_many(X).alarm
    assert alarm[2010:22_000].all()
    assert not alarm[:2000].any()
    assert not alarm[22_030:].any()


@either_start
@pytest.mark.parametrize("kind", ["all", "top", "gain"])
def test_drift_that_is_being_learned_raises_none(start, kind):
    assert not Stream(start(), learn=OnlineEM()).update_many(drifting(kind)[1]).alarm.any()


@pytest.mark.parametrize("stop", [lambda fleet: fleet.freeze(0), Fleet.pause_learning])
def test_a_frozen_sensor_does_not_get_used_to_drift(stop):
    fleet = Fleet(typed(), learn=OnlineEM())
    fleet.update(0, 6.0)
    stop(fleet)
    drifted = noise(6, 200_000) + np.linspace(0, 4, 200_000)
    assert fleet.update_many(0, drifted).alarm[-50_000:].all()


def test_glitches_of_any_size_raise_none():
    X = draw(machine(), 5000)
    X[100::200, 0], X[101::200, 1] = 1000, -1e100
    assert not Stream(machine()).update_many(X).alarm.any()


def test_wild_training_readings_do_not_blunt_it():
    X = draw(typed(), 10_000)
    X[::200] = X[5000:5008] = 1000
    assert Stream(fit(X, 3)).update_many(noise(10, 100)).alarm[20:].all()


@pytest.mark.parametrize("mean", [7.3, 7.5, 7.7])
def test_a_borderline_condition_does_not_flap(mean):
    assert 1 <= starts(Stream(typed()).update_many(noise(mean, 20_000)).alarm) <= 8


def test_sensitivity_orders_the_alarms():
    X = noise(6, 5000) + np.linspace(0, 10, 5000)
    first = [Stream(typed(), sensitivity=s).update_many(X).alarm.argmax() for s in (2, 1, 0.5)]
    assert 0 < first[0] < first[1] < first[2]
    assert Stream(typed(), sensitivity=2).update_many(draw(typed(), 100_000)).alarm.mean() < 0.001


@pytest.mark.parametrize(
    "fault",
    [lambda x: x + 12, lambda x: x + 6 * noise(0, len(x)), lambda x: np.full_like(x, 2.5)],
    ids=["shifted", "noisy", "stuck"],
)
def test_it_names_the_channel(fault):
    X = draw(machine(), 3000)
    X[1000:2000, 1] = fault(X[1000:2000, 1])
    estimates = Stream(machine()).update_many(X)
    assert estimates.alarm[1100:2000].all()
    assert named(estimates) == [1]
    assert np.array_equal(estimates.alarm_channels[:, 1], estimates.alarm)


def test_surprise_catches_a_broken_correlation():
    estimates = Stream(two_states(FAMILIES["full"])).update_many(noise(0, (200, 2)))
    assert estimates.alarm[30:].all()
    assert named(estimates) == [0, 1]


def test_a_correlation_of_middling_strength_that_reverses_is_an_alarm():
    rng, usual = np.random.default_rng(0), [[1, 0.8], [0.8, 1]]
    X = rng.multivariate_normal([0, 0], usual, 3000)
    X[1000:, 1] *= -1
    alarm = Stream(HMM([1], [[1]], Gaussian([[0, 0]], covariances=[usual]))).update_many(X).alarm
    assert not alarm[:1000].any()
    assert alarm[1000:].mean() > 0.6


def test_the_readings_that_lead_up_to_an_alarm_are_not_learned():
    X = noise(0, (128, 1))
    X[97:] += 4
    stream = Stream(HMM([1], [[1]], Gaussian([0], [1])), learn=OnlineEM(every=16, memory=20))
    stream.update_many(X[:96])
    before = stream.drift().shift[0, 0]
    assert stream.update_many(X[96:]).alarm[15:].all()
    assert stream.drift().shift[0, 0] == pytest.approx(before, abs=0.1)


def test_surprise_catches_symbols_that_should_be_rare():
    doors = Categorical([[0.98, 0.01, 0.01]] * 2)
    model = two_states(Product([Gaussian([0, 5], [1, 1]), doors]))
    estimates = Stream(model).update_many(np.column_stack([noise(0, 200), [1, 2] * 100]))
    assert estimates.alarm[50:].all()
    assert named(estimates) == [1]


def test_an_impossible_reading_is_an_alarm_at_once():
    model = two_states(Categorical([[0.5, 0.5, 0]] * 2))
    alarm = Stream(model, sensitivity=0.01).update_many([0, 1, 2] + [0, 1] * 20).alarm
    assert alarm.argmax() == 2
    assert not alarm[-1]


def test_missing_values_neither_raise_nor_end_an_alarm():
    stream = Stream(typed())
    assert not stream.update_many(np.full(1000, np.nan)).alarm.any()
    stream.update_many(noise(20, 50))
    assert stream.update_many(np.full(1000, np.nan)).alarm.all()


@either_start
@pytest.mark.parametrize("value", [0.0, 3.0])
def test_a_stuck_value_is_an_alarm_each_time(start, value):
    stream = Stream(start())
    for _ in range(3):
        assert not stream.update_many(draw(typed(), 3000)).alarm[20:].any()
        assert stream.update_many(np.full(500, value)).alarm[60:].all()


def test_an_impossible_reading_names_the_channel_that_overflowed():
    stream = Stream(two_states(FAMILIES["product"]))
    assert stream.update([0, 0, 0.0, 1.7e308, 0.0]).alarm_channels.tolist() == [0, 0, 0, 1, 0]


def test_values_held_on_a_clock_are_never_stuck():
    assert not Stream(fitted().replace(every=10)).update_many(np.full(5000, 3.0)).alarm.any()


def test_a_value_may_last_long_only_in_the_state_where_it_did():
    model = fit(fridge(500, 10), 2)
    assert not Stream(model).update_many(fridge(3000, 5, seed=1)).alarm.any()
    assert Stream(model).update_many(np.full(300, 80.0)).alarm[-1]
    assert Stream(model).update_many(np.zeros(6000)).alarm[-1]


def test_a_typed_fridge_may_idle_at_zero():
    model = two_states(Gaussian([0, 80], [1, 1]))
    assert not Stream(model).update_many(fridge(3000, 5)[3000:]).alarm.any()


def test_a_channel_that_never_moved_is_never_stuck():
    X = np.column_stack([noise(0, 20_000), np.full(20_000, 7.0)])
    assert not Stream(fit(X[:400])).update_many(X).alarm.any()


@frozen_or_learning
@pytest.mark.parametrize("training", [400, 4000])
def test_a_slow_channel_that_slides_out_of_its_range_is_an_alarm(training, learn):
    X = temperature(6000)
    X[5500:] -= np.minimum(np.arange(500) / 5, 12)
    alarm = Stream(fit(X[:training]), learn=learn).update_many(X[training:]).alarm
    assert not alarm[:-500].any()
    assert alarm[-420:].all()


@frozen_or_learning
@pytest.mark.parametrize("duration", [50, 100, 400, 600])
def test_a_gentler_slide_does_not_widen_its_own_limit(duration, learn):
    X = temperature(7000)
    X[6000:] += 3 * np.ptp(X) * np.minimum(np.arange(1000) / duration, 1)
    alarm = Stream(fit(X[:3000], 1), learn=learn).update_many(X[3000:]).alarm
    assert not alarm[:-1000].any()
    assert alarm[-400:].all()


@frozen_or_learning
def test_an_accepted_condition_is_normal_and_the_next_fault_is_not(learn):
    stream = Stream(fitted(), learn=learn)
    assert stream.update_many(noise(20, 300)).alarm[-1]
    stream.accept()
    assert not stream.update_many(noise(20, 10_000, seed=1)).alarm.any()
    assert stream.update_many(noise(26, 50)).alarm[-1]


@pytest.mark.parametrize("family", ["gaussian", "full", "poisson", "mixture", "product"])
def test_a_learning_sensor_moves_one_state_to_an_accepted_condition(family):
    model = two_states(FAMILIES[family])
    states, X = model.sample(5000, rng=1)
    X, stream = X[states == 1].astype(float), Stream(model, learn=OnlineEM())
    X[:, -1] += 200
    stream.update_many(X[:300])
    stream.accept()
    after = stream.update_many(X[300:])
    assert not after.alarm.any()
    assert np.median(after.surprise) < 15
    assert sorted(stream.drift().shift[:, -1]) == pytest.approx([0, 200], abs=6)


def test_reset_forgets_what_was_accepted():
    stream = Stream(typed(), learn=OnlineEM())
    stream.update_many(noise(20, 300))
    stream.accept()
    stream.reset()
    assert stream.update_many(noise(20, 50)).alarm[-1]


def test_accepting_a_stuck_value_ends_its_alarm():
    stream = Stream(typed())
    assert stream.update_many(np.full(500, 3.0)).alarm[-1]
    stream.accept()
    assert not stream.update_many(np.full(2000, 3.0)).alarm.any()


@frozen_or_learning
def test_cutting_and_snapshots_change_nothing(learn):
    X = draw(machine(), 3000)
    X[500:900, 0] += 2
    X[1500:1700, 2] = 1.0
    X[::7, 1] = np.nan
    whole, stream, parts = Stream(machine(), learn=learn), Stream(machine(), learn=learn), []
    for piece in np.split(X, np.sort(np.random.default_rng(0).integers(0, 3000, 60))):
        parts.append(stream.update_many(piece).alarm_channels)
        stream = Stream.restore(stream.snapshot())
    estimates = whole.update_many(X)
    assert named(estimates) == [0, 2]
    assert np.array_equal(np.vstack(parts), estimates.alarm_channels)
    assert stream.snapshot() == whole.snapshot()


def test_each_sensor_has_its_own_alarm():
    X = np.column_stack([noise(0, 100), noise(20, 100)]).ravel()
    alarm = Fleet(typed()).update_many([0, 1] * 100, X).alarm
    assert not alarm[::2].any()
    assert alarm[21::2].all()


def test_the_calibration_is_stored_with_the_model():
    model = fit(fridge(500, 10), 2)
    assert Stream(HMM.from_bytes(model.to_bytes())).update_many(np.zeros(6000)).alarm[-1]
    assert not Stream(model.replace(calibration=None)).update_many(np.zeros(6000)).alarm.any()


def test_another_model_s_calibration_is_refused():
    with pytest.raises(ValueError, match="not calibrated for 2 states and 3 channels"):
        Stream(machine().replace(calibration=fitted().calibration))
