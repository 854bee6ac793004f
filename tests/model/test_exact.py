"""Every batch algorithm equals the oracle."""

import numpy as np
import pytest

from streamhmm import HMM, Gaussian, Stream
from tests.model.cases import CHAINS, ONE_WAY, M, cases, close, follows_posterior
from tests.oracle.trellis import Trellis, spelt_out


@cases(1, gaps=(2, 3, 5, 40, 1000, 10**5))
def test_filter_smooth_and_viterbi_equal_the_oracle(case):
    model, X, times = case.model, case.X, case.times
    oracle = Trellis(model, X, times)
    close(model.log_likelihood(X, times=times), oracle.log_likelihood)
    close(model.filter(X, times=times), oracle.filtered)
    for lag in [None, 0, case.pick(1, 2, 3), case.pick(4, 9, 30, 63), case.pick(88, 89, 10**7)]:
        close(model.smooth(X, lag, times=times), oracle.smoothed(lag))
    close(oracle.path_score(model.viterbi(X, times=times)), oracle.path_score(oracle.viterbi()))


@cases(2, size=50, gaps=(2, 3, 5, 17))
def test_forward_backward_gives_the_textbooks_variables_and_counts_gaps_as_missing_readings(case):
    oracle = Trellis(case.model, case.X, case.times)
    result = case.model.forward_backward(case.X, times=case.times)
    close(result.log_likelihood, oracle.log_likelihood)
    close(result.log_alpha, oracle.log_alpha())
    close(result.log_beta, oracle.log_beta())
    close(result.gamma, oracle.smoothed())
    filled, _ = spelt_out(case.X, oracle.steps)
    close(result.transition_counts, Trellis(case.model, filled).pairs().sum(axis=0))


@cases(3, ["gaussian", "product"], size=1100)
def test_a_sequence_of_many_blocks_is_as_exact(case):
    model, X, times = case.model, case.X, case.times
    oracle = Trellis(model, X, times)
    close(model.filter(X, times=times), oracle.filtered)
    close(model.smooth(X, times=times), oracle.smoothed())
    close(model.forward_backward(X, times=times).gamma, oracle.smoothed())
    close(oracle.path_score(model.viterbi(X, times=times)), oracle.path_score(oracle.viterbi()))


@cases(4, ["gaussian"], sizes=[2, 3, 6, 9], gaps=(10**7, 10**9 + 1, 10**13))
def test_a_huge_gap_is_a_power_of_the_transitions(case):
    times = np.cumsum(case.rng.choice([2, 2, 2, 2e7, 2e9 + 2, 2e13], len(case.X)))
    oracle = Trellis(case.model, case.X, times)
    close(case.model.filter(case.X, times=times), oracle.filtered)
    close(case.model.smooth(case.X, 20, times=times), oracle.smoothed(20))
    result = case.model.forward_backward(case.X, times=times)
    close(result.gamma, oracle.smoothed())
    assert result.transition_counts.sum() == pytest.approx(sum(oracle.steps) - 1)


@pytest.mark.parametrize("steps", [10**6, 10**9, 10**12, 10**15])
def test_the_counts_in_a_huge_gap_are_those_of_the_long_run(steps):
    model = M.replace(transitions=[[0.9, 0.1], [0.3, 0.7]], interval=1)
    counts = model.forward_backward([0, 3], times=[0, steps]).transition_counts
    assert counts / steps == pytest.approx(np.array([[0.675, 0.075], [0.075, 0.175]]), rel=1e-4)
    model = ONE_WAY.replace(interval=1)
    counts = model.forward_backward([0, 3], times=[0, steps]).transition_counts
    assert counts == pytest.approx(np.array([[9, 1], [0, steps - 10]]), rel=1e-6)


@cases(5, ["gaussian", "categorical"], size=12, sizes=[1, 2, 3, 5, 8])
def test_posterior_paths_are_drawn_in_proportion(case):
    paths = case.model.sample_posterior(case.X, 4000, rng=0, times=case.times)
    assert paths.shape == (4000, 12)
    follows_posterior(paths, Trellis(case.model, case.X, case.times).pairs())
    assert (paths == case.model.sample_posterior(case.X, 4000, rng=0, times=case.times)).all()


@cases(6, ["gaussian", "full"], sizes=[3, 9, 20, 70])
def test_a_beam_drops_the_unlikely_states_and_says_how_much(case):
    model, X, times, beam = case.model, case.X, case.times, case.pick(0.3, 1e-3, 1e-12, 1e-100)
    oracle = Trellis(model, X, times)
    filtered, dropped = oracle.pruned(beam)
    batch = model.filter(X, times=times, beam=beam)
    live = Stream(model, beam=beam).update_many(X, times)
    for result in (batch, live):
        close(result.filtered, filtered)
        close(result.dropped, dropped)
    path, dropped = model.viterbi(X, times=times, beam=beam)
    assert -np.inf < oracle.path_score(path) <= oracle.path_score(oracle.viterbi()) + 1e-6
    assert ((dropped >= 0) & (dropped < min(1, beam * len(model.initial)))).all()


@cases(7, ["gaussian"], ["one way"], sizes=[300], size=200, gaps=(2,), far=None)
def test_a_wide_beam_finds_the_best_path_through_hundreds_of_states(case):
    model = case.model.replace(initial=np.eye(300)[0])
    X = model.sample(200, rng=0)[1]
    path, dropped = model.viterbi(X, beam=1e-20)
    assert (path == model.viterbi(X)).all()
    assert 0 < dropped.sum() < 1e-15
    close(model.filter(X, beam=1e-20).filtered, model.filter(X))


@cases(8, ["gaussian"], sizes=[1, 3, 6])
def test_no_readings_and_one_reading_are_sequences_too(case):
    model, states = case.model, len(case.model.initial)
    for X in (case.X[:0], []):
        assert model.log_likelihood(X) == 0
        assert model.filter(X).shape == model.smooth(X).shape == (0, states)
        assert model.smooth(X, 3).shape == model.forward_backward(X).gamma.shape == (0, states)
        assert model.viterbi(X, times=[]).shape == (0,)
        assert model.sample_posterior(X, 2).shape == (2, 0)
    close(model.smooth(case.X[:1], 3), Trellis(model, case.X[:1]).filtered)
    assert not model.forward_backward(case.X[:1]).transition_counts.any()


@pytest.mark.parametrize("chain", CHAINS)
def test_sampled_paths_follow_the_transitions(chain):
    model = M.replace(transitions=CHAINS[chain](np.random.default_rng(0), 2))
    paths = np.array([model.sample(3, rng=seed)[0] for seed in range(300)])
    follows_posterior(paths, Trellis(model, [np.nan] * 3).pairs())


@pytest.mark.parametrize("states", [256, 257, 700])
def test_viterbi_points_back_to_states_past_one_byte(states):
    model = HMM(
        np.full(states, 1 / states),
        np.full((states, states), 1 / states),
        Gaussian(10.0 * np.arange(states), 1),
    )
    path = np.array([states - 1, 0, 255, 255, states - 1, states - 1, 1, states - 256, 0])
    assert model.viterbi(10.0 * path).tolist() == path.tolist()
