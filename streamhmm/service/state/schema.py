"""What a state file holds, at version 2. Values are checksummed msgpack, with fields by name.

`checkpoint` has one row: a `Checkpoint`, the service as it was after the journal's batch of that
number. Its sensors are the `sensors` rows of the same number. The journal's later batches follow.
Rows of any other number are of a checkpoint that is unfinished, or not yet cleared away.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any

from msgspec import Struct, structs

from streamhmm.formats.events import Event
from streamhmm.learning.online.settings import OnlineEM
from streamhmm.model.hmm import HMM
from streamhmm.service.config import Route
from streamhmm.service.state.packing import pack, unpack
from streamhmm.transports.sources import identity_of

FORMAT_VERSION = 2
TABLES = {
    "checkpoint": "(content BLOB)",
    "sensors": "(id INTEGER PRIMARY KEY, checkpoint INTEGER, route TEXT, slice BLOB)",
    "journal": "(number INTEGER PRIMARY KEY, batch BLOB)",
    "requests": "(number INTEGER PRIMARY KEY, event BLOB, answer TEXT)",
    "parcels": "(id INTEGER PRIMARY KEY, outbox TEXT, first INTEGER, end INTEGER, parcels BLOB)",
    "outboxes": "(name TEXT PRIMARY KEY, delivered INTEGER)",
}
_EVENTS = {kind.__struct_config__.tag: kind for kind in Event.__subclasses__()}


class StoredRoute(Struct):
    settings: dict[str, Any]  # `Route`'s fields
    intake: dict[str, Any]
    bookmarks: dict[str, Any]
    types: list[str] | None = None  # of the records that were wanted; None if unknown
    active: bool = True  # false if the service was last started without it
    slices: int = 0  # its rows in `sensors`
    state_names: dict[str, Any] = {}


class Checkpoint(Struct):
    number: int
    routes: dict[str, StoredRoute]
    bookmarks: dict[str, Any]
    unread: bytes  # the records that a program had been handed, and had not read


class JournalEntry(Struct):
    events: list[Event]
    unread: int = 0  # how many records the program had not read, before these events


def pack_checkpoint(checkpoint: Checkpoint) -> bytes:
    routes = {name: structs.asdict(route) for name, route in checkpoint.routes.items()}
    return pack(structs.asdict(checkpoint) | {"routes": routes})


def unpack_checkpoint(data: object) -> Checkpoint:
    checkpoint = Checkpoint(**(plain := unpack(data)))
    checkpoint.routes = {name: StoredRoute(**route) for name, route in plain["routes"].items()}
    return checkpoint


def pack_entry(batch: Iterable[Event], unread: int = 0) -> bytes:
    plain = [[event.__struct_config__.tag, structs.asdict(event)] for event in batch]
    return pack({"events": plain, "unread": unread})


def unpack_entry(data: object) -> JournalEntry:
    plain = unpack(data)
    return JournalEntry(
        [_EVENTS[tag](**fields) for tag, fields in plain["events"]], plain["unread"]
    )


def settings_of(route: Route) -> dict[str, Any]:
    return vars(route) | {
        "sources": sorted({identity_of(each) for each in route.origins if type(each) is str}),
        "model": route.model and route.model.to_bytes(),
        "learn": route.learn and dataclasses.asdict(route.learn),
        "timezone": route.timezone and str(route.timezone),
    }


def route_of(settings: dict[str, Any]) -> Route:
    """A field that was not stored has its default."""
    readers: dict[str, Any] = {"model": HMM.from_bytes, "learn": lambda how: OnlineEM(**how)}
    given = {name: value for name, value in settings.items() if value is not None}
    return Route(**given | {name: readers[name](given[name]) for name in readers.keys() & given})
