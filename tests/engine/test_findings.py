import re

import numpy as np
import pytest

from streamhmm import HMM, Fleet, Gaussian, OnlineEM, Stream, fit

PUMP = HMM(
    [0.5, 0.5],
    [[0.99, 0.01], [0.01, 0.99]],
    Gaussian([[0, 20], [5, 60]], [[0.01, 1], [0.04, 1]]),
    states=["idle", "running"],
    channels=["amps", "temperature"],
)


def running(size, seed=0):
    return np.random.default_rng(seed).normal([5, 60], [0.2, 1], (size, 2))


def overheating():
    X = running(300)
    X[100:200, 1] = 91 + (X[100:200, 1] - 60) / 100
    return X


def alarms(estimates):
    return [finding for finding in estimates.findings if finding.type == "alarm"]


def test_an_alarm_says_what_is_wrong_and_when_it_is_over():
    estimates = Stream(PUMP).update_many(overheating())
    start, end = alarms(estimates)
    assert [start.row, end.row] == (np.flatnonzero(np.diff(estimates.alarm)) + 1).tolist()
    assert start[2:] == (True, "level", ("temperature",), start.message)
    assert start.message == "temperature is 91, usually 58 to 62 when running"
    assert end[2:] == (False, "level", ("temperature",), "temperature is back to normal")


def test_single_readings_give_the_same_findings():
    stream, whole = Stream(PUMP), Stream(PUMP).update_many(overheating())
    each = [stream.update(x) for x in overheating()]
    found = [one.finding._replace(row=one.index) for one in each if one.finding]
    assert found == whole.findings
    assert [one.notice for one in each] == whole.notice.tolist()


def test_findings_are_in_order_of_row_whatever_the_threads():
    keys, X = np.tile(np.arange(20), 300), overheating().repeat(20, axis=0)
    found = Fleet(PUMP, threads=2).update_many(keys, X).findings
    assert found == Fleet(PUMP).update_many(keys, X).findings
    assert len(found) >= 40
    assert [each.row for each in found] == sorted(each.row for each in found)


def told(X, model=PUMP, **settings):
    return [each[2:5] for each in alarms(Stream(model, **settings).update_many(X))]


@pytest.mark.parametrize("learn", [None, OnlineEM()])
def test_the_channels_stay_current(learn):
    X = running(900)
    X[100:500, 1] += 30
    X[300:700, 0] += 4
    assert told(X, learn=learn) == [
        (True, "level", ("temperature",)),
        (True, "level", ("amps", "temperature")),
        (True, "level", ("amps",)),
        (False, "level", ("amps",)),
    ]


def test_a_noisy_channel_is_a_spread():
    X = running(2000)
    X[100:, 1] += 6 * (running(1900, seed=1)[:, 1] - 60)
    *_, last = alarms(Stream(PUMP).update_many(X))
    assert (last.on, last.kind, last.channels) == (True, "spread", ("temperature",))
    assert last.row < 200


def test_a_level_that_turns_out_stuck_is_told_again():
    X = running(300)
    X[100:, 1] = 91.25
    level, stuck = alarms(Stream(PUMP).update_many(X))
    assert (level.kind, stuck.kind) == ("level", "stuck")
    assert re.fullmatch(
        r"temperature has been 91.25 for 5[01] readings, usually 5 at most", stuck.message
    )


@pytest.mark.interpreted
@pytest.mark.parametrize("learn", [None, OnlineEM(every=16)])
def test_an_impossible_reading_is_told_and_a_glitch_noticed(learn):
    X = running(90)
    X[20, 0], X[60, 1] = 500, 1e200
    notice, impossible, *_, end = Stream(PUMP, learn=learn).update_many(X).findings
    assert notice[:5] == (20, "notice", True, "level", ("amps",))
    assert impossible.message == "no state can give this reading of temperature"
    assert (impossible.row, end.on) == (60, False)


@pytest.mark.parametrize("learn", [None, OnlineEM()])
@pytest.mark.parametrize("length", [1, 3])
@pytest.mark.parametrize("value", [75, -1e6, 1e100])
def test_a_glitch_gives_one_notice_and_its_repeats_seldom_another(value, length, learn):
    X = running(5000)
    for start in range(300, 5000, 201):
        X[start : start + length, 1] = value
    estimates = Stream(PUMP, learn=learn).update_many(X)
    assert np.flatnonzero(estimates.notice[:500]).tolist() == [300]
    assert estimates.notice.sum() <= 4  # of 24: noise can lift a repeat's average a little higher
    assert not estimates.alarm.any()
    assert estimates.findings[0].channels == ("temperature",)


@pytest.mark.parametrize("learn", [None, OnlineEM()])
@pytest.mark.parametrize("huge", [65535, -1e6, 3.4e38])
def test_a_huge_glitch_does_not_hide_smaller_ones(huge, learn):
    X = running(1200)
    X[[200, 400, 600, 800, 1000], 1] = huge, 90, huge, -20, 90
    notices = Stream(PUMP, learn=learn).update_many(X).notice
    assert np.flatnonzero(notices).tolist() == [200, 400, 800]


@pytest.mark.parametrize("learn", [None, OnlineEM()])
@pytest.mark.parametrize("fault", ["step", "stuck"])
def test_one_channels_fault_gives_no_notice_of_a_sound_one(fault, learn):
    model = PUMP.replace(emission=Gaussian([[0, 1], [5, 3]], [[0.1, 0.1], [0.5, 0.2]]))
    X = model.sample(4000, rng=2)[1]
    X[500:, 1] = X[500:, 1] + 8 if fault == "step" else X[500, 1]
    findings = Stream(model, learn=learn).update_many(X).findings
    assert {finding.channels for finding in findings} == {("temperature",)}


def test_a_figure_never_reads_the_same_as_the_bound_that_it_passed():
    X = np.random.default_rng(1).normal(20, 0.2, 3000) + 8 * (1 - np.exp(-np.arange(3000) / 1500))
    findings = Stream(fit(X[:400])).update_many(X[400:]).findings
    figures = [re.findall(r"-?[\d.]+", each.message)[1:] for each in findings]
    figures = [(float(each[0]), float(each[-2]), float(each[-1])) for each in figures]
    assert len(figures) > 3
    assert all(value not in (low, high) for value, low, high in figures)


def test_a_value_that_only_another_state_has_shown_is_noticed():
    X = running(200)
    X[100, 1] = 40
    (notice,) = Stream(PUMP).update_many(X).findings
    assert re.fullmatch(
        r"temperature went to 40, having kept to 5\d to 6\d when running", notice[5]
    )


@pytest.mark.parametrize("training", [400, 4000])
def test_notices_are_rare_on_healthy_readings(training):
    X = PUMP.sample(100_000, rng=3)[1]
    assert Stream(fit(X[:training], 2), learn=OnlineEM()).update_many(X).notice.sum() <= 8


def test_cutting_and_snapshots_change_no_finding():
    X = np.vstack([overheating(), PUMP.sample(1500, rng=0)[1], overheating() * [2, 1]])
    X[900, 0], X[::11, 1] = -50, np.nan
    stream, found = Stream(PUMP, learn=OnlineEM()), []
    for piece in np.split(X, np.sort(np.random.default_rng(0).integers(0, len(X), 40))):
        before = stream.count()
        found += [f._replace(row=before + f.row) for f in stream.update_many(piece).findings]
        stream = Stream.restore(stream.snapshot())
    assert found == Stream(PUMP, learn=OnlineEM()).update_many(X).findings
    assert {finding.type for finding in found} == {"alarm", "notice"}


@pytest.mark.parametrize("learn", [None, OnlineEM()])
def test_a_channel_that_never_moved_gives_a_notice_only_when_it_does(learn):
    X = running(3000)
    X[:, 0] = 0.1
    X[2500, 0] = 0.2
    notice = Stream(fit(X[:700], 1), learn=learn).update_many(X[700:]).notice
    assert np.flatnonzero(notice).tolist() == [1800]
