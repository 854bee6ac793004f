import math
import random

import pytest

from streamhmm import HMM, Poisson
from streamhmm.formats.events import End, Tick
from streamhmm.service.intake import stored
from streamhmm.service.intake.intake import Ended
from streamhmm.service.state.packing import pack, unpack
from tests.events import NOW
from tests.service.intake.feeding import (
    BOILER,
    away,
    back,
    found,
    intake,
    message,
    table,
    tick,
)

COUNTS = HMM([1], [[1]], Poisson([3]))


@pytest.mark.parametrize(("pace", "patience"), [(0.1, 10), (3, 30), (300, 3000)])
def test_a_sensor_is_stale_once_after_ten_times_its_usual_silence(pace, patience):
    watching = intake()
    assert "stale k" not in found(watching, [message(n * pace, 1) for n in range(-50, 1)])
    assert found(watching, [tick(patience * 0.99)]) == []
    assert watching.due - NOW == pytest.approx(patience)
    assert found(watching, [tick(patience * 1.01), tick(patience * 9)]) == ["stale k"]
    assert watching.due == math.inf


def test_a_sensor_that_sends_only_missing_values_is_stale():
    items = found(intake(), [message(0, 1), *[message(0, "unavailable")] * 50])
    assert (items.index("stale k"), len(items)) == (21, 52)


@pytest.mark.parametrize("refused", [-1, "high"])
def test_a_sensor_that_sends_only_refused_values_is_stale(refused):
    few = [*(message(t, 1) for t in range(5)), *(message(t, refused) for t in range(5, 15))]
    assert found(intake(COUNTS), [*few, tick(15)])[-1] == "stale k"
    assert found(intake(COUNTS), [message(0, 1), *[message(0, refused)] * 30]).count("stale k") == 1


@pytest.mark.parametrize("refused", [-1, "high"])
def test_a_refused_first_reading_takes_no_place_though_many_are_told_of(refused):
    watching = intake(COUNTS, max_sensors=1)
    assert found(watching, [message(0, refused, key="bad"), message(0, 1)]) == ["rejected", (0, 1)]
    watching = intake(COUNTS)
    assert found(watching, [message(0, refused)] * 50).count("stale k") == 1
    assert not watching.ledger.numbers


def test_the_services_own_absence_is_no_silence():
    assert "stale k" not in found(intake(), [message(time, 1) for time in (0, 1, 2, 1000)])
    events = [*(message(time, 1) for time in range(3)), away(5), tick(500), back(1000), tick(1006)]
    assert "stale k" not in found(watching := intake(), events)
    assert found(watching, [tick(1008)]) == ["stale k"]


def test_a_file_has_stale_sensors_by_its_own_times_only():
    rows = [table([0, 1, 2, 100], [[1]] * 4), table([0, 1], [[1]] * 2, key="early")]
    events = [*rows, tick(100, frozenset(["k", "early"])), tick(1e8)]
    assert found(intake(), events, "k") == [(0, 1), (1, 1), (2, 1), "stale k", (100, 1)]
    assert found(intake(), events, "early") == [(0, 1), (1, 1), "stale early"]


def test_a_sensor_is_forgotten_only_if_that_is_asked_for():
    events = [message(0, 1), away(10), back(1000), tick(1040), tick(1060)]
    assert found(intake(), events) == [(0, 1)]
    assert found(intake(forget_after="1min"), events[:-1]) == [(0, 1)]
    assert found(intake(forget_after="1min"), events) == [(0, 1), "forget k"]


def test_an_end_is_for_its_own_sensors_only():
    events = [message(0, 1, key="piped", input="stdin"), message(0, 1), End(frozenset(), "stdin")]
    assert [*intake().feed(events, pytest.fail)][-1] == Ended(["piped"])


@pytest.mark.parametrize("every", [None, 2])
@pytest.mark.parametrize("model", [BOILER, None], ids=["model", "no model"])
def test_cuts_restores_and_ticks_that_are_not_due_change_nothing(model, every):
    rng, now, events = random.Random(0), 0.0, []
    for _ in range(1000):
        now += rng.choices([0.1, 1, 2000], [80, 20, 0.5])[0]
        value, key = rng.choice([1 + rng.random(), 1 + rng.random(), None]), rng.choice("pq")
        time = rng.choices([NOW + now, 3.1, NOW + now + 9000], [20, 1, 1])[0]
        whole = message(now, {"a": value, "b": 1, "time": time}, key="r")
        part = message(now, value, rng.choice("ab"), key)
        events.append(rng.choice([part, part, whole, tick(now)]))

    for key in "pr":
        expected = found(intake(model, every=every), events, key)
        assert f"stale {key}" in expected
        sparing, restored = intake(model, every=every), intake(model, every=every)
        spared, pieces = [], []
        for event in events:
            if not isinstance(event, Tick) or event.time >= sparing.due:
                spared += found(sparing, [event], key)
            saved, restored = pack(stored.saved(restored)), intake(model, every=every)
            stored.restore(restored, unpack(saved))
            pieces += found(restored, [event], key)
        assert spared == pieces == expected
