"""Wrong times, as they come live, in a burst, in a backlog and in a file."""

import pytest

from streamhmm.engine.readings import Readings
from streamhmm.formats.events import End
from streamhmm.kernels.intake.clock import WITNESSES
from tests.events import NOW
from tests.service.intake.feeding import found, intake, message, table, tick, timed

UNSET = -NOW  # 1970


def live(times, pace):
    return [e for n, t in enumerate(times) for e in (timed(n * pace, t), tick(n * pace + pace / 2))]


def burst(times, pace):
    return [timed(1e7 + n / 1e4, time) for n, time in enumerate(times)]


def backlog(times, pace):
    return [timed(1e7, time, waited=True) for time in times]


def rows(times, pace):
    return [table(times[at : at + 7], [[500]] * len(times[at : at + 7])) for at in range(0, 300, 7)]


every_way = pytest.mark.parametrize("sent", [live, burst, backlog, rows])


def times_of(items):
    return [item if isinstance(item, str) else item[0] for item in items]


@every_way
@pytest.mark.parametrize("every", [None, 10])
@pytest.mark.parametrize("wrong", [[40, 41, 42, 43], [3, 30, 60, 98], [96, 97, 98, 99]])
def test_reports_from_1970_count_once_at_their_place(sent, every, wrong):
    times = [UNSET + 3 + 10 * (n - wrong[0]) if n in wrong else 10 * n for n in range(100)]
    items = found(intake(every=every), [*sent(times, 10), End()])
    assert times_of(items) == list(range(0, 1000, 10))


@every_way
def test_so_do_the_first_reports(sent):
    times = [UNSET + 3 + 10 * n if n < 4 else 10 * n for n in range(100)]
    items = found(intake(every=10), [*sent(times, 10), End()])
    assert times_of(items) == list(range(0, 1000, 10))


@pytest.mark.interpreted
@pytest.mark.parametrize("sent", [burst, backlog, rows])
def test_wrong_times_are_no_silence_and_a_silence_still_is_one(sent):
    right = [*range(100), *range(7300, 7350)]
    times = [{20: 20 + 3600, 50: UNSET, 80: 80 - 86_400}.get(time, time) for time in right]
    items = found(intake(), [*sent(times, 1), End()])
    assert times_of(items) == [*range(100), "stale k", *range(7300, 7350)]


@pytest.mark.parametrize("last", [99, 99 + 86_400])
def test_a_live_sensors_silence_is_seen_whatever_it_last_said(last):
    times = [{20: 3620, 50: UNSET, 99: last}.get(time, time) for time in range(100)]
    items = found(intake(), [*live(times, 1), tick(108), tick(110), tick(7300)])
    assert times_of(items) == [*range(100), "stale k"]


def test_a_report_before_the_clock_is_set_is_one_reading_at_its_arrival():
    unset = message(0, {"watts": 500, "time": 3.1})
    assert found(intake(every=10), [unset, tick(1.2)]) == [(0, 500)]
    assert times_of(found(intake(every=10), [unset, timed(0.5, 0.5), End()])) == [0, 10]


def test_a_live_clock_that_stays_unset_dates_nothing_1970():
    items = found(intake(), live([UNSET + 5 * n for n in range(100)], 5))
    assert times_of(items) == list(range(0, 500, 5))


@pytest.mark.parametrize("sent", [burst, rows])
@pytest.mark.parametrize("count", [3, 50])
def test_seconds_from_the_start_of_a_replay_are_believed(sent, count):
    times = [UNSET + n for n in range(count)]
    assert times_of(found(intake(), [*sent(times, 1), End()])) == times


@pytest.mark.parametrize("every", [None, 10])
@pytest.mark.parametrize("shift", [-86_400, 86_400])
def test_a_live_clock_that_is_set_for_good_is_believed_and_no_time_has_passed(every, shift):
    times = [10 * n + shift * (n >= 50) for n in range(100)]
    believed = [10 * n + shift * (n >= 50 + WITNESSES) for n in range(100)]
    assert times_of(found(intake(every=every), live(times, 10))) == believed


def test_a_replayed_clock_that_is_set_back_or_set_at_last_holds_nothing():
    for shift in (-86_400, NOW):
        times = [UNSET + 10 * n + shift * (n >= 50) for n in range(100)]
        assert times_of(found(intake(every=10), [*rows(times, 10), End()])) == times


def test_a_late_reading_keeps_its_time():
    times = [0, 10, 20, 40, 30, 50]
    assert times_of(found(intake(), burst(times, 10))) == times


def test_a_jump_with_nothing_after_it_waits_only_a_second():
    watching = intake()
    assert len(found(watching, [*burst([0, 1, 2, 500], 1), tick(1e7 + 0.5)])) == 3
    assert watching.due < NOW + 1e7 + 1.1
    assert times_of(found(watching, [tick(1e7 + 1.1)])) == ["stale k", 500]


@pytest.mark.parametrize("sent", [burst, backlog, rows])
def test_a_late_reading_after_a_silence_does_not_undo_it(sent):
    times = [*range(50), *range(500, 505), 49.5, *range(505, 550)]
    items = times_of(found(intake(), [*sent(times, 1), End()]))
    assert items == [*range(50), "stale k", *range(500, 505), 504.5, *range(505, 550)]


@every_way
@pytest.mark.parametrize("runs", [0, 10])
def test_a_clock_that_is_lost_for_long_dates_nothing_1970(sent, runs):
    times = [UNSET + runs * (n - 30) if 30 <= n < 70 else 10 * n for n in range(100)]
    assert times_of(found(intake(every=10), [*sent(times, 10), End()])) == list(range(0, 1000, 10))


@pytest.mark.parametrize(("sent", "wrong"), [(live, 0), (backlog, 0), (backlog, 99)])
def test_a_first_or_last_time_far_in_the_future_is_not_believed(sent, wrong):
    times = [2e8 if n == wrong else 10 * n for n in range(100)]
    assert times_of(found(intake(every=10), [*sent(times, 10), End()])) == list(range(0, 1000, 10))


def test_nothing_is_held_from_a_time_saved_at_shutdown_to_the_present():
    times = [-86_400, *range(10, 1000, 10)]
    assert times_of(found(intake(every=10), [*live(times, 10), End()])) == times


def test_a_simulation_that_starts_at_the_present_is_soon_believed():
    times = [200_000 * n for n in range(50)]
    items = times_of(found(intake(), [*(timed(n / 100, t) for n, t in enumerate(times)), End()]))
    assert [item for item in items if item != "stale k"][3:] == times[3:]


def test_a_crowd_of_silences_cuts_the_readings_into_few_batches():
    times = [0, 1, 2, *range(5000, 5020), *range(900_000, 900_020)]
    sent = [timed(1e7, time, key=f"k{n}", waited=True) for time in times for n in range(100)]
    assert sum(isinstance(item, Readings) for item in intake().feed(sent, print)) == 3
    right = [*times[:3], "stale k7", *times[3:23], "stale k7", *times[23:]]
    assert times_of(found(intake(), sent, "k7")) == right
