"""Each sensor as a device in Home Assistant, announced through MQTT discovery."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from math import isfinite

from streamhmm.formats.records import READING, Record
from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.discovery import CONFIGS, PREFIX, DiscoveryPublisher
from streamhmm.transports.mqtt.sink import topic_of
from streamhmm.transports.outbox import Parcel

_OWN = f"{PREFIX}/streamhmm"
TOPICS = (CONFIGS, f"{_OWN}/+/+")
# Each entity shows the field of its name in the sensor's status.
_ENTITIES = {
    "state": ("sensor", {"icon": "mdi:state-machine"}),
    "confidence": ("sensor", {"unit_of_measurement": "%", "state_class": "measurement"}),
    "alarm": ("binary_sensor", {"device_class": "problem"}),
}


class HomeAssistantSink(DiscoveryPublisher):
    types = frozenset([READING, "stale", "alarm"])  # the present state, which waits for no lag

    def __init__(self, address: Address) -> None:
        self._service = topic_of(address)  # tells two services with the same keys apart
        super().__init__(address, f"{_OWN}/{_digest(self._service)}/availability")
        self._topics: dict[tuple[str | None, str], str] = {}

    def write(self, records: Sequence[Record]) -> None:
        self.publish(self._parcels(records))

    def forget(self, route: str | None, key: str) -> None:
        configs = [topic for topic, _ in self._announce(route, key)]
        topic = self._topics.pop((route, key))
        own = [f"{topic}/{part}" for part in ("status", "availability", "alarm")]
        self.publish((each, b"") for each in [*configs, *own])

    def _parcels(self, records: Sequence[Record]) -> Iterator[Parcel]:
        for record in records:
            if (sensor := (record.route, record.key)) not in self._topics:
                yield from self._announce(*sensor)
            topic = self._topics[sensor]
            if record.type == "alarm":
                fields = ("kind", "message", "channels") if record.alarm else ()
                about = {name: getattr(record, name) for name in fields}
                yield f"{topic}/alarm", json.dumps(about).encode()
                continue
            if record.state is not None:
                status = {
                    "state": record.state,
                    "confidence": round(100 * record.confidence),
                    "alarm": "ON" if record.alarm else "OFF",
                }
                yield f"{topic}/status", json.dumps(status).encode()
            # A reading with no value leaves it as it is, which an earlier run may have set.
            if record.type == "stale":
                yield f"{topic}/availability", b"offline"
            elif any(map(isfinite, record.values or ())):
                yield f"{topic}/availability", b"online"

    def _announce(self, route: str | None, key: str) -> Iterator[Parcel]:
        # An id may hold only these characters; the digest keeps apart keys that differ in others.
        readable = re.sub("[^a-zA-Z0-9_-]", "_", key[:40])
        names = [key] if route is None else [route, key]
        device = f"streamhmm_{readable}_{_digest(self._service, *names)}"
        topic = self._topics[route, key] = f"{_OWN}/{device}"
        for field, (component, options) in _ENTITIES.items():
            config = {
                "name": field.title(),
                "unique_id": f"{device}_{field}",
                "state_topic": f"{topic}/status",
                "value_template": "{{ value_json." + field + " }}",
                "availability": [{"topic": self._availability}, {"topic": f"{topic}/availability"}],
                "availability_mode": "all",
                "device": {
                    "identifiers": [device],
                    "name": " ".join(names),
                    "manufacturer": "streamhmm",
                },
                "origin": {"name": "streamhmm"},
                **options,
            }
            if field == "alarm":
                config["json_attributes_topic"] = f"{topic}/alarm"
            yield f"{PREFIX}/{component}/{device}_{field}/config", json.dumps(config).encode()


def _digest(*texts: str) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:12]
