"""What the topics of some makes of device mean, beyond what a pattern can say."""

import re
from collections.abc import Container

from streamhmm.transports.mqtt.topics import CHANNEL, TopicPattern

# Zigbee2MQTT's own topics, the commands to a device, and its availability.
_NO_STATE = re.compile(r"[^/]*/(bridge(/.*)?|.+/(set|get)(/.*)?|.+/availability)", re.DOTALL)
_ESPHOME = ["+", CHANNEL, "state"]
_ESPHOME_SETTINGS = {"switch", "light", "fan", "cover", "valve", "lock", "number", "select", "text"}


def is_zigbee_state(topic: str) -> bool:
    return not _NO_STATE.fullmatch(topic)


def esphome_channel(pattern: TopicPattern, topic: str, channel: str, seen: Container[bytes]) -> str:
    """A sensor's name may also be a switch's or a binary sensor's: that is then `switch/power`."""
    if pattern.levels[-3:] != _ESPHOME:
        return channel
    *device, component, name, state = topic.split("/")
    twin = "/".join([*device, "sensor", name, state]).encode()
    apart = component in _ESPHOME_SETTINGS or (component == "binary_sensor" and twin in seen)
    return f"{component}/{channel}" if apart else channel


def binary_twin(topic: bytes) -> bytes:
    return b"/binary_sensor/".join(topic.rsplit(b"/sensor/", 1))
