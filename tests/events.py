"""Events a message at a time, and a sink that keeps what it gets."""

import json
import math
from typing import NamedTuple

import numpy as np

from streamhmm.formats.events import Listening, Messages, Rows
from streamhmm.formats.records import RECORD_TYPES
from streamhmm.transports.sink import Sink

NOW = 1_772_622_000  # 2026-03-04T11:00:00Z


class Message(NamedTuple):
    payload: object
    origin: str
    arrival: float
    key: str | None = None
    channel: str | None = None
    stamped: bool = True


def one_by_one(event):
    """Messages as a `Message` each, and no news of listening."""
    if not isinstance(event, Messages):
        return [] if isinstance(event, Listening) else [event]
    size = len(event.payloads)
    origins = [event.origins] * size if isinstance(event.origins, str) else event.origins
    named = event.keys or [None] * size, event.channels or [None] * size
    return [
        Message(payload, origin, event.arrival, key, channel, event.stamped)
        for payload, origin, key, channel in zip(event.payloads, origins, *named, strict=True)
    ]


def message(value, key="pump1", arrival=math.nan, channel=None, route="", **more):
    """On a topic that is named as the sensor is."""
    payload = value if isinstance(value, bytes) else json.dumps(value).encode()
    return Messages([payload], key, arrival, None, channel and [channel], route=route, **more)


def table(times, values, key="k", channels=("watts",), route=""):
    lines, owners = np.arange(len(times)) + 2, np.zeros(len(times), np.int64)
    columns = np.array(times, float), np.array(values, float)
    return Rows("file", lines, [key], owners, *columns, channels, route=route)


class Kept(Sink):
    def __init__(self, types=RECORD_TYPES, routes=None):
        self.types, self.routes, self.records = frozenset(types), routes, []

    def write(self, records):
        self.records += records

    def of(self, kind):
        return [record for record in self.records if record.type == kind]
