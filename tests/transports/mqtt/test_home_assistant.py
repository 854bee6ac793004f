"""What Home Assistant would see, on a real broker."""

import json
from math import nan

import pytest

from streamhmm.formats.records import READING, Record
from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.home_assistant import HomeAssistantSink
from tests.brokers import wait_until
from tests.subscribers import subscribed
from tests.transports.mqtt.test_sink import record, sent


def reading(key="a", value=0.0, **fields):
    return record(0, key, type=READING, values=[value], **fields)


@pytest.fixture
def sink(opened, mosquitto):
    return lambda **how: opened(HomeAssistantSink(Address.parse(mosquitto.url("out")), **how))


def retained(broker):
    with subscribed(broker) as messages:
        broker.publish([("end", "")])
        wait_until(lambda: ("end", "") in messages)
    return dict(messages[: messages.index(("end", ""))])


def devices(messages):
    configs = [text for topic, text in messages if topic.endswith("/config") and text]
    return {json.loads(text)["device"]["name"] for text in configs}


def test_a_stale_sensor_is_unavailable_through_a_restart_until_it_gives_a_value(sink, mosquitto):
    def availability_after_a_run_of(*records):
        sent(sink(), records).close()
        found = retained(mosquitto).items()
        [text] = [text for topic, text in found if "_a_" in topic and topic.endswith("lity")]
        return text

    mosquitto.start()
    assert availability_after_a_run_of(reading(), record(0, "a", type="stale")) == "offline"
    assert availability_after_a_run_of(reading(value=nan)) == "offline"
    assert availability_after_a_run_of(reading()) == "online"


@pytest.mark.parametrize(
    "setting", ["retain_available true", "retain_available false", "max_qos 0"]
)
def test_home_assistants_birth_brings_everything_again(sink, mosquitto, setting):
    mosquitto.start(setting)
    sent(sink(), [reading()])
    with subscribed(mosquitto) as messages:
        mosquitto.publish([("homeassistant/status", "online")], qos=0)
        wait_until(lambda: ("homeassistant/status", "online") in messages)
        birth = messages.index(("homeassistant/status", "online"))
        wait_until(lambda: len(messages) >= birth + 12)  # eight entities, a status, availabilities
    assert devices(messages[birth:]) == {"a"}


@pytest.mark.parametrize("persistence", ["true", "false"])
def test_a_deleted_device_does_not_come_back(sink, mosquitto, tmp_path, persistence):
    settings = f"persistence {persistence}", f"persistence_location {tmp_path}/"
    mosquitto.start(*settings)
    running = sent(sink(), [reading("a"), reading("b")])
    configs = [each for each in retained(mosquitto) if "_a_" in each and each.endswith("config")]
    mosquitto.publish([(topic, "") for topic in configs], retain=True)
    sent(running, [reading("c")])
    mosquitto.stop()
    mosquitto.start(*settings)
    sent(sent(running, [reading("d")]), [reading("e")])
    assert devices(retained(mosquitto).items()) == set("bcde")


def cycle(running, **fields):
    return Record("cycle", "a", 0, None, running=running, **fields)


def payloads(messages, ending):
    return [json.loads(text) for topic, text in messages if topic.endswith(ending)]


def test_each_finish_is_one_event_that_never_comes_again(sink, mosquitto):
    mosquitto.start()
    job = [cycle(True, remaining=nan), cycle(False, seconds=90.0, integrals={"power": 50.0})]
    with subscribed(mosquitto) as messages:
        running = sent(sink(), [reading(channels=("power",)), *job, *job])
        mosquitto.publish([("homeassistant/status", "online")], qos=0)
        wait_until(lambda: len(payloads(messages, "/cycle")) == 2)
        sent(running, [cycle(True, remaining=61.0)])
        wait_until(lambda: {"running": "ON", "time_left": 2} in payloads(messages, "/job"))
    event = {"event_type": "finished", "start": None, "end": None, "minutes": 1.5, "energy": 50}
    assert payloads(messages, "/event") == [event, event]
    assert payloads(messages, "/job")[:2] == [
        {"running": "ON", "time_left": None},
        {"running": "OFF", "time_left": 0},
    ]
    kept = retained(mosquitto).items()
    assert payloads(kept, "/cycle") == [{"last_cycle_length": 1.5, "last_cycle_energy": 50}]
    assert payloads(kept, "/event") == []


def test_the_energy_and_its_unit_follow_the_channels_names(sink, mosquitto):
    mosquitto.start()
    running = sink()
    for channels, unit, energy in [
        (("ENERGY.ApparentPower", "power_factor", "current", "ENERGY.Power"), "Wh", 4),
        (("voltage", "apower"), "Wh", 2),
        (("Power (kW)",), "kWh", 1),
        (("flow", "amps"), "Ah", 2),
        (("value",), None, 1),
        (("flow", "pressure"), None, None),
    ]:
        integrals = {name: float(n) for n, name in enumerate(channels, 1)}
        sent(running, [reading(channels=channels), cycle(False, seconds=60.0, integrals=integrals)])
        kept = retained(mosquitto).items()
        assert payloads(kept, "energy/config")[0].get("unit_of_measurement") == unit
        assert payloads(kept, "/cycle")[0]["last_cycle_energy"] == energy


def test_a_smoothed_state_does_not_flicker_and_the_alarm_does_not_wait(sink, mosquitto):
    mosquitto.start()
    spike = reading(state="busy", probabilities={"busy": 1.0}, alarm=True)
    with subscribed(mosquitto) as messages:
        sent(sink(smoothed=True), [reading(), record(0, "a"), spike, record(1, "a")])
        wait_until(lambda: len(payloads(messages, "/status")) == 2)
    seen = [(each["state"], each["alarm"]) for each in payloads(messages, "/status")]
    assert seen == [("idle", "OFF"), ("idle", "ON")]


def test_a_forgotten_sensor_leaves_nothing(sink, mosquitto):
    mosquitto.start()
    (running := sent(sink(), [reading(), cycle(False, seconds=1.0, integrals={})])).forget(
        None, "a"
    )
    sent(running, [])
    assert list(retained(mosquitto).values()) == ["online"]


def test_what_is_too_large_for_the_broker_is_given_up(sink, mosquitto):
    mosquitto.start("max_packet_size 400")
    running = sent(sink(), [reading()])
    assert {each.reason[-10:] for each in running.dead} == {"allows 400"}
    assert any(topic.endswith("/status") for topic in retained(mosquitto))


def test_the_alarm_carries_its_kind_and_message_while_it_lasts(sink, mosquitto):
    def attributes():
        found = retained(mosquitto)
        [config] = [text for topic, text in found.items() if topic.endswith("_alarm/config")]
        return json.loads(found[json.loads(config)["json_attributes_topic"]])

    mosquitto.start()
    about = {"kind": "level", "message": "amps is 9", "channels": ["amps"]}
    running = sent(sink(), [reading(), record(0, "a", type="alarm", alarm=True, **about)])
    assert attributes() == about
    sent(running, [record(1, "a", type="alarm")])
    assert attributes() == {}


def test_two_routes_with_one_key_have_a_device_each(sink, mosquitto):
    mosquitto.start()
    running = sink()
    for route in ("pumps", "fans", None):
        sent(running, [reading(route=route)])
    assert devices(retained(mosquitto).items()) == {"pumps a", "fans a", "a"}
