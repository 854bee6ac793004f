"""Every family and kind of chain, on inputs small enough for the interpreter."""

import numpy as np
import pytest

from streamhmm import Fleet, OnlineEM, Stays, Stream
from streamhmm.formats.tables import Batch, Table, TableOptions
from tests.model.cases import M, cases, close, identical, table
from tests.model.test_stays import model_of, readings_of
from tests.oracle.durations import Durations
from tests.oracle.trellis import Trellis, spelt_out

pytestmark = pytest.mark.interpreted
SMALL = {"size": 22, "sizes": [2, 3, 4, 5], "gaps": (2, 3, 40)}


@cases(21, chains=["dense", "zeros"], **SMALL)
def test_the_batch_algorithms_equal_the_oracle(case):
    model, X, times = case.model, case.X, case.times
    oracle, result = Trellis(model, X, times), model.forward_backward(X, times=times)
    close(model.filter(X, times=times), oracle.filtered)
    close(model.smooth(X, times=times), oracle.smoothed())
    close(result.log_beta, oracle.log_beta())
    close(result.transition_counts, Trellis(model, spelt_out(X, oracle.steps)[0]).pairs().sum(0))
    close(oracle.path_score(model.viterbi(X, times=times)), oracle.path_score(oracle.viterbi()))


@cases(22, ["gaussian"], size=40, sizes=[2, 4, 6, 9], gaps=(2, 3, 1000))
def test_smoothers_beams_samplers_and_forecasts_agree_with_the_oracle(case):
    model, X, times = case.model, case.X, np.cumsum(case.rng.choice([2, 2, 2, 6, 2000], 40))
    oracle = Trellis(model, X, times)
    for lag in (2, 30):
        close(model.smooth(X, lag, times=times), oracle.smoothed(lag))
    close(model.filter(X, times=times, beam=0.01).filtered, oracle.pruned(0.01)[0])
    paths = [
        *model.sample_posterior(X, 2, rng=0, times=times),
        model.viterbi(X, times=times, beam=0.01)[0],
    ]
    assert all(oracle.path_score(path) > -np.inf for path in paths)
    close(
        model.forecast(X, 1, times=times).probabilities[0], oracle.filtered[-1] @ model.transitions
    )


@cases(23, chains=["dense", "zeros"], **SMALL)
def test_a_learner_that_is_saved_and_loaded_goes_on_as_one_that_is_not(case):
    settings = {"lag": case.pick(2, 14), "learn": OnlineEM(every=8), "viterbi": 4}
    whole = Stream(case.model, **settings).update_many(case.X, case.times)
    first, second = Fleet(case.model, **settings), Fleet(case.model, **settings)
    start = first.update_many([7] * 17, case.X[:17], case.time(slice(17)))
    second.load(first.save([7]))
    rest = [second.update(7, case.X[t], case.time(t)) for t in range(17, len(case.X))]
    identical(table(start, *rest), table(whole))
    close(whole.filtered[:8], Trellis(case.model, case.X, case.times).filtered[:8])


@pytest.mark.parametrize("kind", ["mixed", "ring"])
def test_a_model_with_stays_equals_its_oracle(kind):
    model = model_of(kind).replace(stays=Stays([4, 6, np.nan], [1.5, 2, np.nan]))
    X, times = readings_of(model, 16, gaps=True)
    oracle = Durations(model, X, times)
    close(model.smooth(X, times=times), oracle.smoothed())
    close(model.forward_backward(X, times=times).gamma, oracle.smoothed())
    oracle = Durations(model, X)
    close(oracle.path_score(model.viterbi(X)), oracle.best_score())
    stream = Stream(model, lag=3, learn=OnlineEM(every=12), viterbi=32)
    estimates = stream.update_many(X[:12])
    close(estimates.smoothed[3:], oracle.smoothed(3)[:9])
    close(stream.pending(), model.smooth(X[:12])[-3:])
    assert [*estimates.path.state, *stream.pending_path()] == model.viterbi(X[:12]).tolist()
    assert stream.model != model


def test_a_lasting_fault_raises_an_alarm_that_ends_with_it():
    X = np.random.default_rng(0).normal(3, 1, 170)
    X[30:90] += 30
    found = Stream(M, learn=OnlineEM(every=16)).update_many(X).findings
    start, *_, end = (finding for finding in found if finding.type == "alarm")
    assert (start.on, start.kind, end.on) == (True, "level", False)
    assert 30 <= start.row < 90 <= end.row


@pytest.mark.parametrize(("between", "point"), [(",", "."), (";", ",")])
def test_a_table_is_cut_into_the_numbers_that_were_written(between, point, tmp_path):
    numbers = np.random.default_rng(0).normal(0, 50, (30, 2)).round(3)
    numbers[7, 1] = np.nan
    cells = [["" if np.isnan(x) else str(x).replace(".", point) for x in row] for row in numbers]
    rows = [[f"2024-05-01 10:00:{t:02}", "ab"[t % 2], *row] for t, row in enumerate(cells)]
    lines = map(between.join, [["time", "sensor", "amps", "volts"], *rows])
    (tmp_path / "pumps.csv").write_text("\r\n".join(lines))
    batch = Batch.join(list(Table(tmp_path / "pumps.csv", TableOptions(key="sensor"))))
    np.testing.assert_array_equal(batch.values, numbers)
    assert (batch.times - 1714557600).tolist() == list(range(30))
