import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streamhmm import Route
from streamhmm.formats.events import End
from streamhmm.service.history.limits import Limits
from streamhmm.service.history.periods import edges_of
from streamhmm.service.pipeline import Pipeline
from tests.events import NOW, table
from tests.oracle import history as oracle
from tests.service.history.plants import MACHINE, recording

OSLO = ZoneInfo("Europe/Oslo")
CHANGES = [
    ("Europe/Oslo", "2026-03-29"),
    ("Europe/Oslo", "2026-10-25"),
    ("America/Santiago", "2026-09-06"),  # a day with no midnight
    ("Australia/Lord_Howe", "2026-04-05"),  # by half an hour
]
PERIODS = {
    None: lambda wall: None,
    "day": lambda wall: wall.date(),
    "week": lambda wall: wall.isocalendar().week,
    "month": lambda wall: wall.month,
    "8h": lambda wall: (wall.date(), wall.hour // 8),
    "22:00,06:00,14:00": lambda wall: ((on := wall - timedelta(hours=6)).date(), on.hour // 8),
}


def history_of(*events, model=MACHINE, **fields):
    with closing(Pipeline({"": Route((), model, **fields)}, [], history=Limits())) as pipeline:
        for event in events:
            pipeline.process([event])
            pipeline.save_history()
    return pipeline.history


def by_cell(totals, period_of, key="k"):
    own = [each for each in totals if each.key == key]
    cells = {(period_of(each.start), each.state): (each.seconds, each.starts) for each in own}
    assert len(cells) == len(own)
    return cells


@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_totals_are_the_oracles_across_a_change_of_the_clocks(zone, day):
    zone = ZoneInfo(zone)
    midnight = int((datetime.fromisoformat(day).replace(tzinfo=zone) - timedelta(2)).timestamp())
    times, states, values = recording(
        midnight + 7 * 3600, 5000, outages=[(900, 108_000), (3000, 900)]
    )
    parts = [table(times[at : at + 300], values[at : at + 300]) for at in range(0, 5000, 300)]
    other = recording(midnight, 2000, seed=1)
    history = history_of(table(other[0], other[2], "other"), *parts)  # with a stay under way
    seconds = oracle.state_of_each_second(times, states, 60, 600)

    within = times[10] + 60, times[4000]
    for by, period_of in PERIODS.items():
        spans = [(None, None), (midnight, times[-1] + 7200), *[within] * (by != "8h")]
        for since, until in spans:
            found = by_cell(history.totals(None, since, until, by, zone), period_of)
            span = since or times[0], until or times[-1] + 60
            assert found == oracle.totals(seconds, *span, period_of, zone, 60), (by, since)


@pytest.mark.parametrize(
    ("by", "since", "hours"),
    [
        ("day", "2026-03-28", [24, 23, 24]),
        ("1d", "2026-10-24T06:00", [25, 24]),
        ("8h", "2026-03-28T22:00", [7, 8]),
        ("06:00,14:00,22:00", "2026-10-24T14:00", [8, 9, 8]),
        ("02:30", "2026-03-28T02:30", [24, 23]),  # a time that one day skips
        ("1h", "2026-10-25T01:00", [1, 1, 1, 1]),  # and an hour that comes twice
    ],
)
def test_periods_follow_the_clock_on_the_wall(by, since, hours):
    since = datetime.fromisoformat(since).replace(tzinfo=OSLO).timestamp()
    edges = edges_of(by, since, since + 3600 * sum(hours), OSLO, anchored=True)
    assert (edges[0], (np.diff(edges) / 3600).tolist()) == (since, hours)


def test_too_many_periods_are_refused():
    with pytest.raises(ValueError, match="over 100,000 periods"):
        edges_of("1s", 0, 1e9, UTC, anchored=True)


@pytest.mark.interpreted
def test_the_stay_under_way_reaches_the_last_reading_whatever_the_lag():
    history = history_of(table(NOW + 60 * np.arange(30), [[0]] * 10 + [[2000]] * 20), lag=5)
    totals = [(each.state, each.seconds, each.starts) for each in history.totals()]
    assert totals == [("off", 600, 1), ("running", 1200, 1)]
    [sensor] = history.sensors()
    assert sensor.stay == ("running", NOW + 600, NOW + 1800)
    assert history.records("episodes").total == 1
    assert history.stays(sensor).end.tolist() == [NOW + 600, NOW + 1800]
    assert history.readings(sensor, points=1).high.tolist() == [[2000]]


def test_readings_that_wait_do_not_carry_a_stay_over_an_outage():
    times = NOW + 60 * np.r_[:40, 1440:1460]
    history = history_of(table(times, [[2000]] * 60), lag=25)
    assert [(each.state, each.seconds) for each in history.totals()] == [
        ("running", 2400),
        (None, 85_140),
    ]


def test_neither_the_future_nor_the_wait_for_a_reading_is_time_with_no_data():
    now = int(time.time())
    live, silent = now - 690 + 60 * np.arange(10), now - 7200 + 60 * np.arange(10)
    history = history_of(table(live, [[0]] * 10, "live"), table(silent, [[0]] * 10, "silent"))
    found = {(x.key, x.state): x.seconds for x in history.totals(until=now + 86_400)}
    assert found == {
        ("live", "off"): 600,
        ("silent", "off"): 600,
        ("silent", None): pytest.approx(6600, abs=120),
    }


@pytest.mark.parametrize(("ahead", "step"), [(86_400, 60), (0, 3600)])
def test_a_fast_clock_or_a_slow_pace_gives_no_other_sensor_an_outage(ahead, step, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)
    other = table(NOW + ahead + step * np.arange(-29, 1), [[0]] * 30, "other")
    history = history_of(table(NOW + np.arange(-30, 0), [[0]] * 30), other)
    for until in None, NOW + 10**6:
        found = {(x.key, x.state): x.seconds for x in history.totals(until=until)}
        assert found == {("k", "off"): 30, ("other", "off"): 30 * step}


def test_a_sensor_with_no_values_has_no_state():
    [total] = history_of(table(NOW + 60 * np.arange(11), [[np.nan]] * 11), End()).totals()
    assert (total.state, total.seconds) == (None, 600)


def test_readings_with_no_times_have_totals_but_belong_to_no_span():
    rows = table([np.nan] * 30, [[0]] * 10 + [[2000]] * 20)
    history = history_of(rows, model=MACHINE.replace(interval=2.0))
    totals = [(each.state, each.start, each.seconds) for each in history.totals()]
    assert totals == [("off", None, 20), ("running", None, 40)]
    [episode] = history.records("episodes").records
    assert (episode.start, episode.end, episode.seconds) == (None, None, 20)
    assert history.totals(by="day") == history.totals(since=0) == []
    assert history.records("episodes", since=0).total == 0


def test_a_timeline_is_the_oracles_bins():
    times, states, values = recording(NOW, 1000, outages=[(500, 6000)])
    history = history_of(table(times, values))
    [strip] = history.timeline(None, NOW + 600, NOW + 60_600, 50)
    expected = np.zeros((50, 3))
    for second, state in oracle.state_of_each_second(times, states, 60, 600).items():
        if 600 <= second - NOW < 60_600:
            expected[(second - NOW - 600) // 1200, MACHINE.states.index(state)] += 1
    assert strip.seconds.tolist() == expected.tolist()


def test_a_sensor_with_no_model_loses_no_time_at_its_refits():
    values = np.tile(np.repeat([0.0, 200.0], 20), 60)
    values[1200:] = np.tile(np.repeat([0.0, 200.0, 2000.0], 20), 20)
    values += np.random.default_rng(0).normal(0, 1, 2400)
    times = NOW + 60 * np.arange(2400)
    history = history_of(table(times, values[:, None]), End(), model=None, lag=3)
    [sensor], totals = history.sensors(), history.totals()
    assert sorted(each.state for each in totals) == sorted(sensor.states) == ["0", "1", "2"]
    assert sum(each.seconds for each in totals) == 2400 * 60
    [lifetime] = history.lifetimes()
    assert lifetime.seconds.tolist() == [each.seconds for each in totals]
    assert history.readings(sensor).count.sum() == 2400
