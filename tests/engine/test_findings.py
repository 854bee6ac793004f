import numpy as np

from streamhmm import HMM, Fleet, Gaussian, Stream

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
