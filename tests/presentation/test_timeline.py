"""Thinning loses nothing that could be seen."""

import numpy as np
import pytest

from streamhmm.presentation import timeline

SIZE = 100_000
RNG = np.random.default_rng(0)
CLOCKS = {
    "steady": np.arange(SIZE, dtype=float),
    "bursts": RNG.pareto(1.0, SIZE).cumsum(),
    "a year's outage": np.arange(SIZE) + 3e7 * (np.arange(SIZE) > 70_000),
    "set back an hour": np.arange(SIZE) - 3600.0 * (np.arange(SIZE) > 50_000),
}
ONE_STATE = np.zeros(SIZE, int)


@pytest.mark.parametrize("x", CLOCKS.values(), ids=CLOCKS)
def test_every_spike_is_kept_on_any_clock(x):
    y = np.random.default_rng(1).normal(size=SIZE)
    spikes = np.arange(7, SIZE, 331)
    y[spikes] = (20 + spikes / 1000) * (-1) ** spikes
    y[spikes + 1] = np.nan
    curve = timeline.track("amps", x, y, ONE_STATE, None, 2000)
    assert len(curve.x) < 2200
    assert set(zip(x[spikes], y[spikes], strict=True)) <= set(zip(curve.x, curve.y, strict=True))


@pytest.mark.parametrize("most", [500, SIZE])
def test_a_line_breaks_at_an_outage_but_not_at_missing_values(most):
    x, y = CLOCKS["a year's outage"], np.where(np.arange(SIZE) % 2, 1.0, np.nan)
    curve = timeline.track("amps", x, y, ONE_STATE, None, most)
    assert curve.x[~curve.joined].tolist() == [1, 3e7 + 70_001]
    assert 69_999 in curve.x


@pytest.mark.parametrize("x", [CLOCKS["steady"], CLOCKS["bursts"]], ids=["steady", "bursts"])
def test_every_reading_of_a_rare_symbol_has_a_bar_and_little_else_does(x):
    symbols = np.random.default_rng(2).choice([0.0, 2.0], SIZE)
    rare = np.arange(5, SIZE, 9973)
    symbols[rare] = 1
    lanes = timeline.track("mode", x, symbols, ONE_STATE, ["a", "b", "c"], 3000)
    assert len(lanes.x) <= 3000
    assert lanes.x[lanes.lane == 1].tolist() == x[rare].tolist()
    for row in range(0, SIZE, 101):
        assert ((lanes.lane == symbols[row]) & (lanes.x <= x[row]) & (x[row] < lanes.end)).any()


def test_a_bar_lasts_until_the_next_but_not_through_an_outage():
    state = np.array([0, 0, 1, 1, 1, 0])
    lanes = timeline.lanes("state", "ab", np.array([0.0, 1, 2, 3, 100, 101]), state, state, 100)
    bars = list(zip(lanes.x, lanes.end, lanes.lane, strict=True))
    assert bars == [(0, 2, 0), (2, 4, 1), (100, 101, 1), (101, 102, 0)]


def test_of_many_names_the_commonest_are_kept_in_order():
    shown = timeline.Commonest([f"s{n}" for n in range(40)], np.repeat(range(40), range(40)))
    assert shown.names == [*(f"s{n}" for n in range(24, 40)), "24 more"]
    assert shown.places[[0, 23, 24, 39]].tolist() == [16, 16, 0, 15]


def test_too_many_stays_are_stacked_with_every_visit_and_the_long_ones_whole():
    lengths = np.tile([3.0, 1.0], SIZE // 2)
    state, lengths[70_000] = np.arange(SIZE) % 2, 90_000
    state[5001], end = 2, lengths.cumsum()
    bars = np.column_stack(timeline.stacked(end - lengths, end, state, 1000))
    assert len(bars) <= 1000
    assert [end[69_999], end[70_000], 0, 1] in bars.tolist()
    ((first, last, _, height),) = bars[bars[:, 2] == 2]
    assert first < end[5001] <= last
    assert height > 0.1
    assert np.median(bars[bars[:, 2] == 1, 3]) == pytest.approx(0.25, abs=0.01)
