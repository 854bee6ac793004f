"""Sensors with no model, judged against the states that their readings were drawn from."""

import asyncio
import json
import threading
from subprocess import PIPE

import numpy as np
import pytest

from streamhmm import OnlineEM, monitor
from streamhmm.engine.readings import Readings
from streamhmm.formats.records import RECORD_TYPES, json_lines
from streamhmm.learning.discovery.refit import Refit
from streamhmm.learning.discovery.schedule import WARM_UP
from streamhmm.service.tracking import new_tracker
from streamhmm.service.tracking.cold_start import MOST_WAITING

LAG = 5


class Plant:
    """A cold start, and all the records that it has given."""

    def __init__(self, states=None):
        self.cold = new_tracker(None, states=states, lag=LAG, learn=OnlineEM())
        self.records = []

    def send(self, values, key="pump", fields=("amps",)):
        size = len(values)
        table = np.array(values, float).reshape(size, len(fields))
        batch = Readings([key], np.zeros(size, int), table, np.full(size, np.nan), [fields])
        return self.keep(self.cold.update(batch, RECORD_TYPES))

    def keep(self, batches):
        self.records += [record for batch in batches for record in batch]
        return self

    def catch_up(self):
        while keys := self.cold.held():
            self.keep(self.cold.release(keys[0], RECORD_TYPES))
        return self

    def finish(self, key="pump"):
        return self.keep(self.cold.finish([key], RECORD_TYPES))

    def command(self, action):
        return self.keep(self.cold.command(action, "pump"))

    def column(self, name, kind="smoothed"):
        return np.array([getattr(r, name) for r in self.records if r.type == kind])

    @property
    def states(self):
        return self.cold.fleet_of("pump").model.states


def cycles(*levels, times=1, stay=60):
    return np.tile(np.repeat(levels, stay), times)


def noisy(levels):
    return (levels + np.random.default_rng(0).normal(size=len(levels))).tolist()


SETTLED = cycles(0, 10, times=10)  # past the time in which everything is taken as normal


def test_every_reading_gets_its_record_and_its_state():
    levels = cycles(0, 10, 20, times=7)
    plant = Plant().send(noisy(levels)).finish()
    assert plant.column("index").tolist() == list(range(len(levels)))
    assert (plant.column("state").astype(int) * 10 == levels).all()
    assert plant.column("index", "change").tolist() == list(range(0, len(levels), 60))
    assert not plant.column("alarm").any()


@pytest.mark.parametrize("count", [1, 2, 40, WARM_UP - 1, WARM_UP])
def test_an_input_no_longer_than_the_warm_up_gets_its_records(count):
    plant = Plant(2).send(noisy(cycles(0, 10, times=7, stay=20)[:count])).finish()
    assert plant.column("index").tolist() == list(range(count))
    assert len(set(plant.column("state"))) == (2 if count > 20 else 1)


@pytest.mark.parametrize("states", [None, 2])
@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_a_machine_that_was_idle_for_long_gets_its_second_state(states, unit):
    levels = np.concatenate([np.zeros(5000), cycles(10, 0, times=4)])
    plant = Plant(states).send((noisy(levels) * (levels > 0) * unit).tolist()).finish()
    wrong = np.flatnonzero(plant.column("state").astype(int) * 10 != levels)
    assert set(wrong) <= set(range(5000, 5032))
    assert not plant.column("alarm")[5032:].any()


def test_a_wavering_standby_does_not_use_up_the_states():
    levels = np.concatenate([cycles(2, 3, times=30), cycles(500, 2, 3, times=4)])
    running = levels > 3
    states = Plant(2).send(np.where(running, noisy(levels), levels)).finish().column("state")
    assert ((states == states[3650]) == running)[3650:].all()


def test_runs_that_dwarf_a_noisy_standby_take_a_state_when_they_come_back():
    levels = np.concatenate([cycles(0, 20, times=15), cycles(20_000, 20, 0, times=5)])
    plant = Plant(2).send((np.array(noisy(levels)) * (levels > 0) / 10).tolist()).finish()
    states = plant.column("state")
    assert plant.column("alarm")[1810:1860].all()
    assert ((states == states[-150]) == (levels > 20))[2030:].all()


def test_one_vast_fault_does_not_merge_the_states():
    levels = np.concatenate([SETTLED, np.full(500, 9999), SETTLED])
    plant = Plant(2).send(noisy(levels)).finish()
    assert plant.column("alarm")[1210:1700].all()
    assert (plant.column("state").astype(int) * 10 == levels)[1710:].all()


@pytest.mark.slow
def test_a_motor_gets_a_window_and_a_state_for_each_pitch():
    hertz = np.concatenate([cycles(30, 70, 180, times=3, stay=2200), np.full(1000, 320)])
    values = np.sin(2 * np.pi * hertz.cumsum() / 1000) + np.array(noisy(0 * hertz)) / 2
    plant = Plant().send(values).finish()
    states, told = plant.column("state"), hertz[plant.column("index")]
    later = plant.column("index") > 9000
    assert plant.cold.fleet_of("pump").model.window
    assert sorted(plant.states) == ["0", "1", "2"]
    for pitch in (30, 70, 180):
        assert np.mean(states[later & (told == pitch)] == states[told == pitch][-20]) > 0.9
    assert plant.column("alarm")[-1]


def test_a_state_keeps_its_name_when_a_lower_one_comes():
    levels = np.concatenate([np.full(1500, 10), cycles(0, 10, times=4)])
    states = Plant().send(noisy(levels)).finish().column("state")
    assert set(states[levels == 10]) == {"0"}
    assert set(states[1532:][levels[1532:] == 0]) == {"1"}


@pytest.mark.parametrize(("states", "alarms"), [(3, 1), (None, 2)])
def test_a_late_third_state_is_an_alarm_first(states, alarms):
    levels = np.concatenate([SETTLED, cycles(20, 0, 10, times=5)])
    plant = Plant(states).send(noisy(levels)).finish()
    assert plant.column("alarm", "alarm").tolist() == [True, False] * alarms
    assert (plant.column("state").astype(int) * 10 == levels)[-540:].all()


@pytest.mark.parametrize("states", [None, 2])
def test_a_fault_stays_an_alarm_however_long_it_lasts(states):
    levels = np.concatenate([SETTLED, np.full(5000, 40), SETTLED])
    plant = Plant(states).send(noisy(levels)).finish()
    assert plant.column("alarm")[1210:6200].all()
    assert not plant.column("alarm")[6300:].any()
    assert plant.states == ("0", "1")


def test_two_unlike_faults_make_no_state():
    levels = np.concatenate([SETTLED, cycles(40, 0, 10, -30, 0, 10, 0)])
    assert Plant().send(noisy(levels)).finish().states == ("0", "1")


def test_a_stuck_sensor_with_one_state_stays_an_alarm():
    plant = Plant().send(noisy(np.zeros(1500)) + [0.3] * 1000).finish()
    assert plant.column("alarm")[1700:].all()
    assert plant.states == ("0",)


@pytest.mark.parametrize(("states", "after"), [(None, 3), (2, 2)])
def test_accepting_ends_the_alarm(states, after):
    values = noisy(np.concatenate([SETTLED, np.full(600, 40)]))
    plant = Plant(states).send(values[:1400]).command("accept").send(values[1400:]).finish()
    assert plant.column("index", "alarm")[1:].tolist() == [1399]  # at once
    assert len(plant.states) == after


def test_a_frozen_sensor_gains_no_state_until_it_resumes():
    values = noisy(np.concatenate([np.zeros(300), cycles(10, 0, times=8)]))
    plant = Plant().send(values[:300]).catch_up().command("freeze").send(values[300:780])
    assert plant.catch_up().states == ("0",)
    assert plant.command("resume").send(values[780:]).finish().states == ("0", "1")


def test_drift_is_reported_and_reset():
    levels = np.concatenate([SETTLED, SETTLED + 0.8])
    plant = Plant(2).send(noisy(levels)).catch_up()
    assert plant.cold.fleet_of("pump").drift("pump").shift.min() > 0.15
    assert not plant.command("reset").cold.fleet_of("pump").drift("pump").shift.any()


def test_a_command_in_the_warm_up_is_refused():
    with pytest.raises(ValueError, match="'pump' is still in its warm-up"):
        Plant().send([1.0]).command("freeze")


def test_silence_ends_a_warm_up():
    plant = Plant().send(noisy(np.zeros(30)))
    assert plant.cold.stale("pump", 5.0) == []
    assert plant.catch_up().column("index", "stale").tolist() == [29]


@pytest.mark.slow
def test_cuts_waits_and_restarts_change_no_record():
    values = noisy(np.concatenate([np.zeros(300), cycles(10, 0, times=3)]))
    whole = Plant(2).send(values).finish()
    plant, rng, restarts_in_a_fit = Plant(2), np.random.default_rng(1), 0
    for part in np.split(values, np.sort(rng.choice(range(1, len(values)), 40, replace=False))):
        plant.send(part.tolist())
        restarts_in_a_fit += len(plant.cold.held())
        saved = plant.cold.save(["pump"])
        plant.cold.close()
        plant.cold = Plant(2).cold
        plant.cold.restore(saved)
        if rng.random() < 0.5:
            plant.catch_up()
    assert restarts_in_a_fit > 3
    assert json_lines(plant.finish().records) == json_lines(whole.records)


def test_a_fit_holds_up_only_its_own_sensor(monkeypatch):
    values = noisy(cycles(0, 10, times=3))
    plant = Plant(2).send(values[:300]).catch_up()
    go_on, run = threading.Event(), Refit.run
    monkeypatch.setattr(Refit, "run", lambda refit: go_on.wait(60) and run(refit))
    plant.send(values, key="fan").send(values[300:])
    assert plant.column("key", "filtered").tolist() == ["pump"] * len(values)
    assert (plant.cold.held(), plant.cold.due()) == (["fan"], [])
    go_on.set()
    assert plant.catch_up().column("key", "filtered").tolist().count("fan") == len(values)


def test_what_a_sensor_keeps_is_bounded():
    plant, values, sizes = Plant(), noisy(cycles(0, 10, times=50)), []
    for sent in range(1, 6):
        plant.send(values)
        assert sent * len(values) - len(plant.column("index", "filtered")) <= MOST_WAITING
        sizes.append(len(plant.catch_up().cold.save(["pump"])))
    assert max(sizes) < 100_000


@pytest.mark.parametrize(
    "start",
    [[np.nan] * 1500, [1e308, -1e308] * 150, [1e-310, 0.0] * 150, [0.0] * 299 + [1e308]],
    ids=["missing", "huge", "tiny", "wild"],
)
def test_no_start_jams_a_sensor(start):
    plant = Plant(2).send(start + noisy(SETTLED)).finish()
    assert len(plant.column("index")) == len(start) + len(SETTLED)


def test_a_sensor_whose_values_come_late_gets_its_states():
    plant = Plant(2).send([np.nan] * 1500 + noisy(SETTLED)).finish()
    assert (plant.column("state")[-600:].astype(int) * 10 == SETTLED[-600:]).all()


def test_a_field_that_comes_after_the_warm_up_is_not_used_however_the_input_is_cut():
    amps = noisy(cycles(0, 10, times=3))
    both = np.column_stack([amps, [np.nan] * WARM_UP + amps[WARM_UP:]])
    whole = Plant(2).send(both, fields=["amps", "volts"]).finish()
    cut = Plant(2).send(amps[:WARM_UP]).send(both[WARM_UP:], fields=["amps", "volts"]).finish()
    assert whole.cold.fleet_of("pump").model.channels == ("amps",)
    assert whole.records == cut.records


def test_a_sensor_with_too_few_readings_for_a_fit_still_goes_stale():
    plant = Plant().send([1.0, 2.0, 3.0])
    plant.keep(plant.cold.stale("pump", 5.0)).keep(plant.cold.stale("fan", 5.0))
    assert [(r.type, r.key, r.index, r.state) for r in plant.records] == [
        ("stale", "pump", 2, None),
        ("stale", "fan", -1, None),
    ]
    assert (plant.cold.unrecorded(), plant.cold.keys()) == (3, ["pump"])


def test_a_forgotten_sensor_starts_anew_though_its_fit_was_under_way():
    values = noisy(cycles(0, 10, times=3))
    plant = Plant(2).send(values)
    plant.cold.forget("pump")
    assert (plant.cold.held(), plant.cold.release("pump", RECORD_TYPES)) == ([], [])
    assert plant.send(values).finish().records == Plant(2).send(values).finish().records


def test_monitor_finds_the_channels_of_messages():
    levels = cycles(0, 10, times=3)

    async def messages():
        for n, amps in enumerate(noisy(levels)):
            yield {"key": "pump", "n": n, "linkquality": n % 7, "note": "ok", "meter": {"A": amps}}

    async def follow():
        async with monitor(messages(), None) as live:
            return [int(record.state) * 10 async for record in live], live.model_of("pump")

    states, model = asyncio.run(follow())
    assert model.channels == ("meter.A",)
    assert states == levels.tolist()


def test_run_writes_a_live_sensors_warm_up_without_waiting_for_more(start):
    command = start("run", "-", "--lag", 0, stdin=PIPE).ready()
    lines = [json.dumps({"amps": amps}) + "\n" for amps in noisy(cycles(0, 10, times=3))]
    command.process.stdin.write("".join(lines).encode())
    command.process.stdin.flush()
    assert len(command.has_written(len(lines)).stop().records) == len(lines)


def test_the_fridge_with_no_model(data, start):
    path = data / "appliances/fridge.csv"
    watts = np.array([float(line.split(";")[1]) for line in path.read_text().splitlines()])
    running = np.array(
        [r["state"] == "1" for r in start("run", path, "--states", 2).ended().records]
    )
    assert np.mean(running == (watts > 30)) >= 0.99
    assert np.count_nonzero(np.diff(running)) <= 50


def test_the_washers_first_heating_is_not_taken_for_rest(data, start):
    path = data / "appliances/washer.csv"
    watts = np.array([float(line.split(";")[1]) for line in path.read_text().splitlines()])
    states = np.array([r["state"] for r in start("run", path, "--states", 2).ended().records])
    assert set(states[watts > 1000]) == {"1"}
