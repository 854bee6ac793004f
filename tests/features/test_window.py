import numpy as np
import pytest

from streamhmm import HMM, Fleet, Gaussian, OnlineEM, Stays, Stream
from streamhmm.features import Window
from tests.motors import drawn_window, motor, vibration
from tests.oracle import window as oracle

FIELDS = ("index", "state", "filtered", "smoothed", "surprise", "alarm", "alarm_channels")


@pytest.fixture
def model():
    return motor(30, 180)


@pytest.fixture
def gappy():
    """Readings and their times, with a missing stretch and gaps of every size."""
    X, steps = vibration(30, 180, 70, 30, each=700, seed=3), np.ones(2800)
    X[300:330], steps[[100, 500, 900, 1500, 2400]] = np.nan, [2, 40, 135, 1000, 171]
    return X, 1.7e9 + np.cumsum(steps) / 1000


@pytest.mark.parametrize("hop", [1, 3, 16, 150])
def test_features_follow_their_definition(hop):
    window, X = drawn_window(hop, channels=2), np.random.default_rng(0).normal(size=(3000, 2))
    X[:2, 0] = X[1000 : 1000 + 5 * hop, 1] = np.nan
    X[2000, 0] = 1e4
    found = window.features(X)
    np.testing.assert_allclose(found.values, oracle.features(window, X), atol=1e-7)
    assert found.ends.tolist() == list(range(hop - 1, 3000, hop))
    x = (X[:, 1] - window.centres[1]) / window.scales[1]
    np.testing.assert_allclose(window.bank(X)[1], oracle.signals(window, x, 1), atol=1e-9)


def test_sequences_start_afresh():
    window, X, steps = drawn_window(4), vibration(30, each=203), np.ones(203)
    steps[[0, 101, 103]] = 0
    found, parts = window.features(X, steps), [window.features(x) for x in (X[:101], X[103:])]
    np.testing.assert_array_equal(found.values, np.vstack([part.values for part in parts]))
    assert np.flatnonzero(found.steps == 0).tolist() == [0, 25]
    assert found.nearest(203)[[0, 2, 100, 103, 202]].tolist() == [3, 4, 24, 28, 49]


def test_a_gap_is_that_many_missing_readings(model, gappy):
    X, times = gappy
    places = np.rint((times - times[0]) * 1000).astype(int)
    filled = np.full((places[-1] + 1, 1), np.nan)
    filled[places] = X
    for method in (model.filter, model.smooth):
        np.testing.assert_allclose(method(X, times=times), method(filled)[places], atol=1e-9)


def test_a_change_is_put_where_it_happened(model):
    X = vibration(30, 180, 30, seed=5)
    assert (model.window, model.delay) == (128, 64)
    live = Stream(model, lag=200).update_many(X).smoothed[200:]
    for path in (model.viterbi(X), model.smooth(X).argmax(1), live.argmax(1)):
        np.testing.assert_allclose(np.flatnonzero(np.diff(path)), [2000, 4000], atol=24)
    late = np.flatnonzero(np.diff(model.filter(X)[200:].argmax(1))) + 200
    assert all(model.delay <= delay <= model.window for delay in late - [2000, 4000])
    assert model.episodes(X).state.tolist() == [0, 1, 0]


@pytest.mark.parametrize("stays", [None, Stays([44, 44], [12, 12])], ids=["plain", "stays"])
@pytest.mark.parametrize("lag", [0, 5, 70, 71, 87, 200])
def test_a_stream_agrees_with_the_batch_methods(model, gappy, lag, stays):
    model, (X, times) = model.replace(stays=stays), gappy
    stream = Stream(model, lag=lag, viterbi=1024)
    found = stream.update_many(X, times)
    np.testing.assert_allclose(found.filtered, model.filter(X, times=times), atol=1e-9)
    smoothed = np.vstack([found.smoothed[lag:], stream.pending()])
    np.testing.assert_allclose(smoothed, model.smooth(X, lag, times=times), atol=1e-9)
    assert found.surprise.sum() == pytest.approx(-model.log_likelihood(X, times=times))
    assert [*found.path.state, *stream.pending_path()] == model.viterbi(X, times=times).tolist()
    assert found.path.index.tolist() == list(range(len(found.path)))
    assert (stream.count(), stream.sample_posterior(2).shape) == (len(X), (2, lag))
    ahead = stream.forecast(40).probabilities
    np.testing.assert_allclose(ahead, model.forecast(X, 40, times=times).probabilities)


def test_cutting_and_snapshots_change_no_bit(model, gappy):
    X, times = gappy
    settings = {"lag": 150, "learn": OnlineEM(every=16)}
    whole = Stream(model, **settings).update_many(X, times)
    fleet, at = Fleet(model, **settings), 0
    for size in np.random.default_rng(0).choice([1, 2, 9, 70, 300], 40):
        rows = slice(at, at := at + size)
        count = len(X[rows])
        found = fleet.update_many(["a", "b"] * count, X[rows].repeat(2, 0), times[rows].repeat(2))
        for name in FIELDS:
            np.testing.assert_array_equal(getattr(found, name)[1::2], getattr(whole, name)[rows])
        fleet = Fleet.restore(fleet.snapshot()) if size == 70 else fleet
    stream = Stream(model, **settings)
    each = [stream.update(x, time) for x, time in zip(X, times, strict=True)]
    np.testing.assert_array_equal([one.filtered for one in each], whole.filtered)
    assert [one.alarm for one in each] == whole.alarm.tolist()
    assert stream.model != model
    assert stream.drift().shift.shape == (2, 1)


def test_an_unknown_rhythm_raises_an_alarm_that_names_the_channel():
    stream = Stream(motor(30))
    found = stream.update_many(vibration(30, 180, each=6000, seed=2))
    assert not found.alarm[:6000].any()
    assert found.alarm[6500:].all()
    assert found.alarm_channels[6500:].all()
    (alarm,) = [each for each in found.findings if each.type == "alarm"]
    assert alarm.message == "shake has a rhythm or texture unlike its usual one"
    (end,) = Stream.restore(stream.snapshot()).update_many(vibration(30)).findings
    assert (end.on, end.kind, end.channels) == (False, "pattern", ("shake",))
    stream.accept()
    assert not stream.update_many(vibration(180, seed=4)).alarm.any()


def test_a_louder_motor_is_told_in_its_own_units():
    X = vibration(30, 30, seed=2) * np.repeat([1, 30], 2000)[:, None]
    messages = [each.message for each in Stream(motor(30)).update_many(X).findings]
    assert any(each.startswith("shake has a spread of") for each in messages), messages


def test_a_knock_is_noticed_and_a_healthy_minute_hardly_is(model):
    X = vibration(30, 180, each=30_000, seed=7)
    assert Stream(model).update_many(X).notice.sum() <= 3
    X[20_000:20_004] += 12
    found = Stream(model).update_many(X).findings
    assert {each.channels for each in found if 20_000 <= each.row < 20_128} == {("shake",)}


def test_sensors_move_between_lags_and_models(model):
    X, plain = (
        vibration(30, 180, seed=6),
        model.replace(window=None, emission=model.raw_emission, calibration=None),
    )
    first, second, third, fourth = (
        Fleet(each, lag=lag) for each, lag in [(model, 100), (model, 300), (plain, 3), (model, 90)]
    )
    first.update_many("a", X[:1900])
    second.take_over(first, ["a"])
    smoothed = second.update_many("a", X[1900:]).smoothed
    np.testing.assert_allclose(smoothed[300:], model.smooth(X, 300)[1900:-300], atol=1e-9)
    third.take_over(second, ["a"])
    fourth.take_over(third, ["a"])
    found = fourth.update_many("a", X)
    assert found.index[0] == 4000
    np.testing.assert_allclose(found.smoothed[90:], model.smooth(X, 90)[:-90], atol=1e-9)


def test_the_file_keeps_the_window_and_the_portraits(model):
    again, X = HMM.from_bytes(model.to_bytes()), vibration(30, 180, each=300)
    np.testing.assert_array_equal(again.smooth(X), model.smooth(X))
    np.testing.assert_allclose(again.portraits.spreads, 0.75**0.5, rtol=0.03)
    (line,) = [line for line in again.describe().splitlines() if "strongest, in Hz" in line]
    np.testing.assert_allclose([float(each) for each in line.split()[-2:]], [30, 180], rtol=0.01)


@pytest.mark.parametrize("size", [0, 3])
def test_less_than_a_hop_has_the_initial_probabilities(model, size):
    X = np.zeros((size, 1))
    for rows in (model.filter(X), model.smooth(X), model.forward_backward(X).gamma):
        assert rows.tolist() == [[0.5, 0.5]] * size
    assert model.viterbi(X).tolist() == [0] * size
    assert model.sample_posterior(X, 2).shape == (2, size)


@pytest.mark.parametrize(
    ("name", "value"), [("hop", 0), ("rows", np.full((1, 30, 3), 13)), ("poles", [[1, 0]] * 6)]
)
def test_a_window_that_would_go_astray_is_refused(name, value):
    with pytest.raises(ValueError, match=name):
        Window(**vars(drawn_window(4)) | {name: value})


@pytest.mark.interpreted
def test_the_kernels_on_a_small_input():
    window, X = drawn_window(3, tests=5, shapes=2), vibration(70, each=40)
    np.testing.assert_allclose(window.features(X).values, oracle.features(window, X), atol=1e-9)
    emission, times = Gaussian([[0] * 4, [1] * 4], np.ones((2, 4))), np.r_[0:20, 90:110] * 1.0
    model = HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emission, window=window, interval=1)
    found = Stream(model, lag=20, viterbi=24).update_many(X, times)
    np.testing.assert_allclose(found.smoothed[20:], model.smooth(X, 20, times=times)[:20])
