"""The path that a stream hands out."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamhmm import Fleet, Stream
from tests.model.cases import M, cases, close
from tests.oracle.trellis import Trellis


def decisions(paths, starts):
    """Rows of (the reading that settled it, index, state, exact)."""
    pairs = zip(paths, starts, strict=True)
    return np.hstack([[p.row + start, p.index, p.state, p.exact] for p, start in pairs]).T


@cases(41, ["gaussian", "categorical", "given"], size=120)
def test_exact_states_are_those_of_the_whole_path_and_none_waits_past_the_bound(case):
    bound, model, X = case.pick(1, 2, 7, 30, 200), case.model, case.X
    stream = Stream(model, viterbi=bound)
    whole = decisions([stream.update_many(X, case.times).path], [0])
    settled, index, state, exact = whole.T
    best, oracle = model.viterbi(X, times=case.times), Trellis(model, X, case.times)
    close(oracle.path_score(best), oracle.path_score(oracle.viterbi()))
    assert_array_equal(index, np.arange(len(index)))
    assert_array_equal(state[exact == 1], best[index[exact == 1]])
    assert_array_equal(stream.pending_path(), best[len(index) :])
    assert len(X) - len(index) <= bound
    assert ((settled - index >= 0) & (settled - index <= bound)).all()
    for at, about, guess, _ in whole[exact == 0][:10]:
        assert at - about == bound
        assert guess == model.viterbi(X[: at + 1], times=case.time(slice(at + 1)))[about]

    stream, paths, cuts = Stream(model, viterbi=bound), [], case.cuts()
    for rows in cuts:
        paths.append(stream.update_many(X[rows], case.time(rows)).path)
        stream = Stream.restore(stream.snapshot())
    assert_array_equal(decisions(paths, [rows.start for rows in cuts]), whole)
    stream = Stream(model, viterbi=bound)
    paths = [stream.update(x, case.time(t)).path for t, x in enumerate(X)]
    assert_array_equal(decisions(paths, range(len(X))), whole)


def test_states_are_handed_out_as_soon_as_the_survivors_agree():
    path = Stream(M, viterbi=100).update_many([1.5, 1.5, 1.5, -3, 1.5]).path
    # 1.5 favours neither state; one reading after -3, the best ways into both come from state 0.
    assert decisions([path], [0]).tolist() == [[4, index, 0, 1] for index in range(4)]


def test_survivors_that_never_agree_are_committed_and_marked():
    path = Stream(M.replace(transitions=np.eye(2)), viterbi=3).update_many([3, 3, 0, 3, 3]).path
    assert decisions([path], [0]).tolist() == [[3, 0, 1, 0], [4, 1, 1, 0]]


def test_a_fleets_decisions_name_the_rows_of_their_sensors():
    X, keys = M.sample(200, rng=0)[1], np.random.default_rng(0).integers(3, size=200)
    fleet = Fleet(M, viterbi=50)
    path = fleet.update_many(keys, X).path
    for key in range(3):
        states = [*path.state[keys[path.row] == key], *fleet.pending_path(key)]
        assert_array_equal(states, M.viterbi(X[keys == key]))


def test_without_a_bound_there_is_no_path():
    assert Stream(M).update(0).path is None
    with pytest.raises(ValueError, match="viterbi="):
        Stream(M).pending_path()
