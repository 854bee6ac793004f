"""Which readings make a sensor available, on a real broker."""

from contextlib import closing

import numpy as np

from streamhmm import HMM, Categorical
from streamhmm.formats.events import Readings
from streamhmm.service.tracker import Tracker
from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.home_assistant import HomeAssistantSink
from tests.brokers import wait_until
from tests.subscribers import subscribed


def test_a_stale_sensor_is_unavailable_through_a_restart_until_it_gives_a_value(mosquitto):
    tracker = Tracker(HMM([1], [[1]], Categorical([[1, 0]])))  # a 0 is no surprise at all
    address = Address.parse(mosquitto.start().url("out"))

    def records(value):
        readings = Readings(["a"], np.array([[value]]), [np.nan], ["a"])
        return tracker.update(readings, HomeAssistantSink.types)

    def availability_after_a_run_of(records):
        with closing(HomeAssistantSink(address)) as sink:
            sink.write(records)
        with subscribed(mosquitto) as messages:
            wait_until(lambda: len(messages) == 6)  # three entities, a status, two availabilities
        [text] = [text for topic, text in messages if "_a_" in topic and topic.endswith("lity")]
        return text

    assert availability_after_a_run_of(records(0) + tracker.stale("a")) == "offline"
    assert availability_after_a_run_of(records(np.nan)) == "offline"
    assert availability_after_a_run_of(records(0)) == "online"
