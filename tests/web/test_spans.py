"""The span that a chart opens with, and the runs in it."""

import numpy as np
import pytest

from streamhmm.web.spans import MOST_STAYS, Bar, bars_of_readings, readable_start

DAY = 86_400


def stays(since, until, length):
    return [Bar(start, start + length, "a") for start in range(since, until, length)]


@pytest.mark.parametrize(
    ("earlier", "since"),
    [
        ([], 0),
        (stays(-DAY - 600, -DAY, 100), 0),  # a day's outage is left out
        (stays(-630, -30, 100), -630),  # a restart's is not
        (stays(-9 * DAY, 0, DAY), 600 - DAY),
        ([Bar(-3600, -3599, "a")], 0),  # one late reading
    ],
)
def test_a_chart_opens_on_as_much_as_is_mostly_data(earlier, since):
    assert readable_start(earlier + stays(0, 600, 100), 600) == since


@pytest.mark.parametrize("length", [1, 7, 100, 1000])
def test_it_opens_on_few_enough_stays_to_tell_apart(length):
    since = readable_start(stays(-200 * length, 0, length), 0)
    assert 7 <= -since / length <= MOST_STAYS


def test_readings_become_runs_in_order_of_time_that_span_no_outage():
    x, path = np.array([0, 1, 3, 2, np.nan, 4, 100, 101]), np.array([0, 0, 1, 0, 0, 1, 1, 1])
    assert bars_of_readings(x, path, "ab", 0) == [(0, 3, "a"), (3, 5, "b"), (100, 101, "b")]
