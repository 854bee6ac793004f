import random

import pytest

from streamhmm import HMM, Gaussian
from streamhmm.formats.events import LAG, End, Listening
from streamhmm.service.intake import stored
from streamhmm.service.state.packing import pack, unpack
from tests.events import NOW
from tests.service.intake.feeding import BOILER, away, back, found, intake, message, tick


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([message(0, 2, "b"), message(1, 1, "A")], [(0, 1, 2)]),
        ([message(0, 1, "a"), message(1, 3, "a"), message(2, 4, "b")], [(0, 1, None), (1, 3, 4)]),
        ([message(0, 1, "a"), tick(4.9)], []),
        ([message(0, 1, "a"), tick(5)], [(0, 1, None)]),
        ([message(0, 1, "a"), message(6, 2, "b")], [(0, 1, None)]),
        ([message(0, "unavailable", "a"), message(0, "ON", "b")], [(0, None, 1)]),
        ([message(0, 1, "a"), message(0, "text", "wifi"), message(0, 2, "b")], [(0, 1, 2)]),
        (
            [message(0, 1, "a"), message(0, "text", "b"), message(0, 2, "b")],
            ["rejected", (0, 1, 2)],
        ),
        ([message(0, 1, "a"), message(1, [5, 6])], [(0, 1, None), (1, 5, 6)]),
        ([message(0, 1, "a"), End()], [(0, 1, None)]),
    ],
)
def test_a_reading_closes_when_all_have_come_one_repeats_or_an_interval_passes(events, expected):
    assert found(intake(BOILER.replace(interval=5)), events) == expected


def test_with_no_model_channels_are_joined_by_name():
    events = [message(0, 1, "a"), message(0, {"apower": 2}, "switch:0"), tick(1)]
    assert found(intake(None), events) == [(0, ("a", 1), ("switch:0.apower", 2))]


def parts(numbers, order="ab", start=0, pace=0.0, **more):
    return [
        message(start + n * pace + at / 1000, n, channel, **more)
        for n in numbers
        for at, channel in enumerate(order)
    ]


def pairs(items):
    return [tuple(values) for _, *values in items]


def joined(channels, events, **more):
    emission = Gaussian([[0] * len(channels)], [[1] * len(channels)])
    model = HMM([1], [[1]], emission, channels=list(channels), **more)
    return pairs(found(intake(model), [*events, End()]))


def test_an_absence_between_two_parts_does_not_part_them():
    first, *rest = parts(range(70), start=60, waited=True)
    first = message(0, 0, "a")
    events = [first, away(0.1), tick(30), *rest, back(61), tick(70)]
    assert pairs(found(intake(BOILER), events)) == [(n, n) for n in range(70)]


@pytest.mark.parametrize("model", [BOILER, None], ids=["model", "no model"])
@pytest.mark.parametrize("how", [{"waited": True}, {"pace": 0.2}], ids=["backlog", "live"])
@pytest.mark.parametrize("lost", [2, 3, 20, 21])
def test_a_lost_part_costs_only_itself(model, how, lost):
    events = parts(range(70), **how)
    del events[lost]
    expected = [[n, n] for n in range(70)]
    expected[lost // 2][lost % 2] = None
    readings = pairs(found(intake(model), [*events, End()]))
    assert [[cell if model else cell[1] for cell in row] for row in readings] == expected


def test_a_device_may_change_its_order_or_have_none():
    rng = random.Random(0)
    changed = [*parts(range(30), pace=0.2), *parts(range(30, 60), "ba", pace=0.2)]
    mixed = [part for n in range(60, 200) for part in parts([n], rng.sample("ab", 2), pace=0.2)]
    later = [part for n in range(200, 260) for part in parts([n], rng.sample("ab", 2), 50)]
    assert pairs(found(intake(BOILER), changed + mixed + later)) == [(n, n) for n in range(260)]


@pytest.mark.parametrize("how", [{"waited": True}, {"pace": 0.003}], ids=["backlog", "burst"])
@pytest.mark.parametrize(("channels", "share"), [("ab", 1), ("abc", 1), ("ab", 0.1), ("abc", 0.1)])
def test_parts_in_no_order_are_joined_with_no_pause_to_tell_by(how, channels, share):
    rng, size = random.Random(1), len(channels)
    orders = [rng.sample(channels, size) if rng.random() < share else channels for _ in range(200)]
    events = [p for n, order in enumerate([*orders, channels]) for p in parts([n], order, **how)]
    assert joined(channels, events) == [(n,) * size for n in range(201)]


def test_parts_that_wait_to_be_told_apart_survive_a_restart():
    events = [*parts(range(5)), *parts([5], "ba"), *parts(range(6, 9))]
    before, after = intake(BOILER), intake(BOILER)
    items = found(before, events[:12])
    stored.restore(after, unpack(pack(stored.saved(before))))
    assert pairs(items + found(after, events[12:])) == [(n, n) for n in range(9)]


def test_frequent_losses_are_not_taken_for_swaps():
    sent = parts(range(100), waited=True)
    events = [part for at, part in enumerate(sent) if at < 45 or at % 7]
    assert all(None in (a, b) or a == b for a, b in pairs(found(intake(BOILER), events)))


def survivors(channels, share, seed):
    """(reading, place) of the parts that come: 20 whole readings, a lone loss, then random ones."""
    rng, size = random.Random(seed), len(channels)
    sent = [divmod(at, size) for at in range(200 * size) if at != 20 * size]
    return [(n, place) for n, place in sent if n < 25 or rng.random() > share]


@pytest.mark.parametrize("share", [0.05, 0.15, 0.3])
@pytest.mark.parametrize("channels", ["ab", "abc", "abcde"])
def test_a_backlog_mispairs_only_where_the_order_hides_a_loss(channels, share):
    came, expected, last = survivors(channels, share, 0), [], len(channels)
    for n, place in came:
        if place <= last:
            expected.append([None] * len(channels))
        expected[-1][place], last = n, place
    events = [message(0, n, channels[place], waited=True) for n, place in came]
    assert joined(channels, events) == list(map(tuple, expected))


@pytest.mark.parametrize(("pace", "interval"), [(0.2, None), (9.99, 10)])
@pytest.mark.parametrize("channels", ["ab", "abc", "abcde"])
def test_a_pause_shows_the_losses_that_the_order_hides(channels, pace, interval):
    came = [(n, place) for n, place in survivors(channels, 0.05, 1) if n not in (50, 51)]
    came = sorted([*came, (50, 0), (51, len(channels) - 1)])
    expected = {n: [None] * len(channels) for n, _ in came}
    for n, place in came:
        expected[n][place] = n
    events = [message(n * pace + place / 1e4, n, channels[place]) for n, place in came]
    assert joined(channels, events, interval=interval) == list(map(tuple, expected.values()))


@pytest.mark.parametrize("backlog", [0, 40])
def test_pauses_end_the_shift_from_a_lost_very_first_part(backlog):
    events = parts(range(backlog), waited=True) + parts(range(backlog, 99), pace=0.2)
    assert joined("ab", events[1:])[backlog + 3 :] == [(n, n) for n in range(backlog + 3, 99)]


def test_a_part_that_is_held_up_once_keeps_its_partner():
    events = [*parts(range(20), pace=0.2), message(4, 20, "a"), message(4.3, 20, "b")]
    events += [*parts([21], start=4.3), *parts(range(22, 30), pace=0.2)]
    assert joined("ab", events) == [(n, n) for n in range(30)]


@pytest.mark.parametrize("channels", ["ab", "abcde"])
def test_parts_that_are_spread_over_the_interval_are_still_joined(channels):
    size = len(channels)
    events = [message(at * 10 / size, at // size, channels[at % size]) for at in range(40 * size)]
    del events[20 * size]
    expected = [(n,) * size for n in range(40)]
    expected[20] = (None, *expected[20][1:])
    assert joined(channels, events, interval=10) == expected


def stalled(pace, stalls, *, noticed):
    """200 whole readings. What comes in a stall, which begins after a first part, comes at once."""
    events, until = [], 0
    for n in range(200):
        events.append(message(max(n * pace, until), n, "a"))
        if n in stalls:
            until = max(n * pace, until) + stalls[n]
            events += [Listening(LAG, True, NOW + until)] * noticed
        events.append(message(max(n * pace + 0.01, until), n, "b"))
    return events


@pytest.mark.parametrize("at", [0, 1, 2, 3, 50])
@pytest.mark.parametrize("pace", [0.05, 0.08, 0.25])
def test_one_delay_on_the_way_changes_no_reading(pace, at):
    assert joined("ab", stalled(pace, {at: 0.3}, noticed=False)) == [(n, n) for n in range(200)]


@pytest.mark.parametrize("pace", [0.08, 0.25, 1, 10])
def test_the_services_own_short_stalls_change_no_reading(pace):
    events = stalled(pace, {2: 1.5, 50: 2.5, 52: 0.5, 54: 0.5, 110: 1.1}, noticed=True)
    assert joined("ab", events) == [(n, n) for n in range(200)]
