from itertools import groupby

import numpy as np
import pytest

from streamhmm import HMM, Gaussian

START = 1_767_571_200.0


def two_levels(width=1, **options):
    means = np.repeat([[0.0], [10.0]], width, axis=1)
    emission = Gaussian(means, np.ones_like(means))
    return HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emission, states=["off", "on"], **options)


@pytest.mark.parametrize("spacing", [2, 10, 60, 300])
@pytest.mark.parametrize("interval", [10, None])
def test_seconds_come_from_the_readings_clock(spacing, interval):
    times = np.arange(0, 3600, spacing)
    found = two_levels(interval=interval).episodes(times // 600 % 2 * 10, times=START + times)
    assert found.seconds.tolist() == [600] * 6
    assert found.readings.tolist() == [600 // spacing] * 6
    assert (found.start - START).tolist() == list(range(0, 3600, 600))
    assert found.whole.tolist() == [False, True, True, True, True, False]


@pytest.mark.parametrize("jump", [86_400, -86_400])
def test_an_outage_or_a_clock_set_back_belongs_to_no_state(jump):
    times = START + np.r_[np.arange(50) * 10, jump + np.arange(50) * 10]
    found = two_levels(interval=10).episodes(np.zeros(100), times=times)
    assert found.seconds.tolist() == [500, 500]
    assert found.end.tolist() == [times[49] + 10, times[99] + 10]


def test_readings_with_no_value_are_an_outage_only_if_they_last():
    values = np.zeros(300)
    values[20:23] = values[100:200] = np.nan
    found = two_levels(interval=10).episodes(values, times=START + np.arange(300) * 10)
    assert (found.seconds.tolist(), found.readings.tolist()) == ([1000, 1000], [97, 100])


@pytest.mark.parametrize("lag", [None, 0, 3])
def test_episodes_are_the_runs_of_the_smoothed_state(lag):
    model, rng = two_levels(2, interval=5), np.random.default_rng(0)
    values = model.sample(400, rng)[1] + rng.normal(0, 3, (400, 2))
    values[rng.random(400) < 0.1, 1] = np.nan
    found, path = model.episodes(values, lag), model.smooth(values, lag).argmax(axis=1)
    runs = [list(rows) for _, rows in groupby(range(400), path.__getitem__)]
    assert found.state.tolist() == [path[rows[0]] for rows in runs]
    assert found.seconds.tolist() == [5 * len(rows) for rows in runs]
    assert found.index.tolist() == [min(rows[-1] + 1 + (lag or 0), 399) for rows in runs]
    means = [np.ma.masked_invalid(values[rows]).mean(axis=0).filled(np.nan) for rows in runs]
    np.testing.assert_allclose(found.means, means)
    assert np.isnan([found.start, found.end]).all()


@pytest.mark.interpreted
def test_with_no_clock_only_readings_are_counted():
    found = two_levels().episodes([0, 0, 10])
    assert found.readings.tolist() == [2, 1]
    assert np.isnan(found.seconds).all()


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_has_names_and_datetimes(library):
    model = two_levels(channels=["amps"])
    frame = model.episodes([0, 0, 10], times=START + np.arange(3)).to_frame(library)
    assert (list(frame["state"]), list(frame["means_amps"])) == (["off", "on"], [0, 10])
    assert [end.isoformat() for end in frame["end"]][1] == "2026-01-05T00:00:03+00:00"
    assert len(model.episodes([]).to_frame(library)) == 0
    assert list(model.episodes([0]).to_frame(library)["readings"]) == [1]
