"""Each sensor as a device in Home Assistant, announced through MQTT discovery."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil, isfinite
from typing import Any

from streamhmm.engine.recorder.record import JSON, READING, Record
from streamhmm.formats.meters import meter
from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.discovery import CONFIGS, EVENT, PREFIX, DiscoveryPublisher
from streamhmm.transports.mqtt.sink import topic_of
from streamhmm.transports.outbox import Parcel

_OWN = f"{PREFIX}/streamhmm"
TOPICS = (CONFIGS, f"{_OWN}/+/+")

_MINUTES = {"device_class": "duration", "unit_of_measurement": "min"}
# Each entity's component, and the topic whose field of the same name it shows.
_ENTITIES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "state": ("sensor", "status", {"icon": "mdi:state-machine"}),
    "confidence": ("sensor", "status", {"unit_of_measurement": "%", "state_class": "measurement"}),
    "alarm": ("binary_sensor", "status", {"device_class": "problem"}),
    "running": ("binary_sensor", "job", {"device_class": "running"}),
    "time_left": ("sensor", "job", _MINUTES),
    "last_cycle_length": ("sensor", "cycle", _MINUTES),
    "last_cycle_energy": ("sensor", "cycle", {"icon": "mdi:flash"}),
    "cycle": ("event", EVENT, {"event_types": ["finished"]}),
}


@dataclass(slots=True)
class _Device:
    id: str
    name: str
    units: Mapping[str, str]
    channels: Sequence[str] = ()
    status: dict[str, Any] = field(default_factory=dict)

    def topic(self, part: str) -> str:
        return f"{_OWN}/{self.id}/{part}"


class HomeAssistantSink(DiscoveryPublisher):
    """Its state is the present one, or the `smoothed` one, which flickers less and comes later."""

    def __init__(
        self,
        address: Address,
        smoothed: bool = False,
        units: Mapping[str, Mapping[str, str]] | None = None,
    ) -> None:
        self._units = units or {}  # by route and channel
        self._service = topic_of(address)  # tells two services with the same keys apart
        super().__init__(address, f"{_OWN}/{_digest(self._service)}/availability")
        self._state_from = {"smoothed"} if smoothed else {READING, "stale"}
        self.types = frozenset([READING, "stale", "alarm", "cycle", "progress", *self._state_from])
        self._devices: dict[tuple[str | None, str], _Device] = {}

    def write(self, records: Sequence[Record]) -> None:
        self.publish(parcel for record in records for parcel in self._parcels(record))

    def forget(self, route: str | None, key: str) -> None:
        device = self._devices.pop((route, key), None) or self._new_device(route, key)
        configs = [topic for topic, _ in self._configs(device)]
        own = map(device.topic, ("status", "availability", "alarm", "job", "cycle"))
        self.publish((each, b"") for each in [*configs, *own])

    def _parcels(self, record: Record) -> Iterator[Parcel]:
        known = self._devices.get(sensor := (record.route, record.key))
        device = known or self._devices.setdefault(sensor, self._new_device(*sensor))
        channels = (record.type == READING and record.channels) or device.channels
        if not known or channels != device.channels:
            device.channels = channels
            yield from self._configs(device)
        if record.type == "alarm":
            fields = ("kind", "message", "channels") if record.alarm else ()
            yield (
                device.topic("alarm"),
                JSON.encode({name: getattr(record, name) for name in fields}),
            )
        elif record.running is not None:
            yield from _job(device, record)
        else:
            yield from self._status(device, record)

    def _status(self, device: _Device, record: Record) -> Iterator[Parcel]:
        status = device.status
        if record.state is not None and record.type in self._state_from:
            status["state"], status["confidence"] = record.state, round(100 * record.confidence)
        if record.type != "smoothed" or "alarm" not in status:
            status["alarm"] = "ON" if record.alarm else "OFF"
        if "state" in status:
            yield device.topic("status"), json.dumps(status).encode()
        # A reading with no value leaves it as it is, which an earlier run may have set.
        if record.type == "stale":
            yield device.topic("availability"), b"offline"
        elif any(map(isfinite, record.values or ())):
            yield device.topic("availability"), b"online"

    def _new_device(self, route: str | None, key: str) -> _Device:
        # An id may hold only these characters; the digest keeps apart keys that differ in others.
        readable = re.sub("[^a-zA-Z0-9_-]", "_", key[:40])
        names = [key] if route is None else [route, key]
        unique = f"streamhmm_{readable}_{_digest(self._service, *names)}"
        return _Device(unique, " ".join(names), self._units.get(route or "", {}))

    def _configs(self, device: _Device) -> Iterator[Parcel]:
        availability = [{"topic": self._availability}, {"topic": device.topic("availability")}]
        for name, (component, part, options) in _ENTITIES.items():
            config = {
                "name": name.replace("_", " ").capitalize(),
                "unique_id": f"{device.id}_{name}",
                "state_topic": device.topic(part),
                "availability": availability,
                "availability_mode": "all",
                "device": {
                    "identifiers": [device.id],
                    "name": device.name,
                    "manufacturer": "streamhmm",
                },
                "origin": {"name": "streamhmm"},
                **options,
            }
            if part != EVENT:
                config["value_template"] = "{{ value_json." + name + " }}"
            if name == "alarm":
                config["json_attributes_topic"] = device.topic("alarm")
            if name == "last_cycle_energy" and (unit := meter(device.channels, device.units).unit):
                config["unit_of_measurement"] = unit
                config |= {"device_class": "energy"} if unit.endswith("Wh") else {}
            yield f"{PREFIX}/{component}/{device.id}_{name}/config", json.dumps(config).encode()


def _job(device: _Device, record: Record) -> Iterator[Parcel]:
    left = record.remaining or 0.0
    minutes = ceil(left / 60) if isfinite(left) else None
    running = "ON" if record.running else "OFF"
    yield device.topic("job"), JSON.encode({"running": running, "time_left": minutes})
    if record.integrals is not None and record.seconds is not None:
        channel, _, factor = meter(record.integrals, device.units)
        total = record.integrals.get(channel)
        length, energy = round(record.seconds / 60, 1), total and float(f"{total * factor:.5g}")
        last = {"last_cycle_length": length, "last_cycle_energy": energy}
        yield device.topic("cycle"), JSON.encode(last)
        about = {"start": record.start, "end": record.end, "minutes": length, "energy": energy}
        yield device.topic(EVENT), JSON.encode({"event_type": "finished", **about})


def _digest(*texts: str) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:12]
