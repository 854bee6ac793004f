"""What Home Assistant would see, on a real broker."""

import json
from math import nan

import pytest

from streamhmm.formats.records import READING
from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.home_assistant import HomeAssistantSink
from tests.brokers import wait_until
from tests.subscribers import subscribed
from tests.transports.mqtt.test_sink import record, sent


def reading(key="a", value=0.0, **fields):
    return record(0, key, type=READING, values=[value], **fields)


@pytest.fixture
def sink(opened, mosquitto):
    return lambda: opened(HomeAssistantSink(Address.parse(mosquitto.url("out"))))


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
        wait_until(lambda: len(messages) >= birth + 7)  # three entities, a status, availabilities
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


def test_a_forgotten_sensor_leaves_nothing(sink, mosquitto):
    mosquitto.start()
    (running := sent(sink(), [reading()])).forget(None, "a")
    sent(running, [])
    assert list(retained(mosquitto).values()) == ["online"]


def test_what_is_too_large_for_the_broker_is_given_up(sink, mosquitto):
    mosquitto.start("max_packet_size 400")
    running = sent(sink(), [reading()])
    assert {each.reason[-12:] for each in running.dead} == {"may have 400"}
    assert any(topic.endswith("/status") for topic in retained(mosquitto))
