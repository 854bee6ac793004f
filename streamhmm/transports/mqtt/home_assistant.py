"""Each sensor as a device in Home Assistant, announced through MQTT discovery."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from math import isfinite

from streamhmm.formats.records import READING, Record
from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.publisher import Publisher
from streamhmm.transports.mqtt.sink import topic_of

_PREFIX = "homeassistant"
_OWN = f"{_PREFIX}/streamhmm"
TOPICS = (f"{_PREFIX}/+/+/config", f"{_OWN}/+/availability", f"{_OWN}/+/status")
# Each entity shows the field of its name in the sensor's status.
_ENTITIES = {
    "state": ("sensor", {"icon": "mdi:state-machine"}),
    "confidence": ("sensor", {"unit_of_measurement": "%", "state_class": "measurement"}),
    "alarm": ("binary_sensor", {"device_class": "problem"}),
}


class HomeAssistantSink(Publisher):
    """All that it sends is retained, so Home Assistant finds it whenever it starts."""

    types = frozenset([READING, "stale"])  # the present state, which waits for no lag

    def __init__(self, address: Address) -> None:
        self._service = topic_of(address)  # tells two services with the same keys apart
        super().__init__(address, availability=f"{_OWN}/{_digest(self._service)}/availability")
        self.name += " (Home Assistant)"
        self._topics: dict[str, str] = {}

    def write(self, records: Sequence[Record]) -> None:
        self.publish(self._messages(records), retain=True)

    def _messages(self, records: Sequence[Record]) -> Iterator[tuple[str, bytes]]:
        for record in records:
            key = record.key
            if key not in self._topics:
                yield from self._announce(key)
            status = {
                "state": record.state,
                "confidence": round(100 * record.probabilities[record.state]),
                "alarm": "ON" if record.alarm else "OFF",
            }
            topic = self._topics[key]
            yield f"{topic}/status", json.dumps(status).encode()
            # A reading with no value leaves it as it is, which an earlier run may have set.
            if record.type == "stale":
                yield f"{topic}/availability", b"offline"
            elif any(map(isfinite, record.values or ())):
                yield f"{topic}/availability", b"online"

    def _announce(self, key: str) -> Iterator[tuple[str, bytes]]:
        # An id may hold only these characters; the digest keeps apart keys that differ in others.
        readable = re.sub("[^a-zA-Z0-9_-]", "_", key[:40])
        device = f"streamhmm_{readable}_{_digest(self._service, key)}"
        topic = self._topics[key] = f"{_OWN}/{device}"
        for field, (component, options) in _ENTITIES.items():
            config = {
                "name": field.title(),
                "unique_id": f"{device}_{field}",
                "state_topic": f"{topic}/status",
                "value_template": "{{ value_json." + field + " }}",
                "availability": [{"topic": self._availability}, {"topic": f"{topic}/availability"}],
                "availability_mode": "all",
                "device": {"identifiers": [device], "name": key, "manufacturer": "streamhmm"},
                "origin": {"name": "streamhmm"},
                **options,
            }
            yield f"{_PREFIX}/{component}/{device}_{field}/config", json.dumps(config).encode()


def _digest(*texts: str) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:12]
