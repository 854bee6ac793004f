"""The upgrade from version 1, which had one route, a row for each sensor, and fields by position.

It only reads. The file changes in one transaction, once all of it has been taken up.
"""

import sqlite3
from collections.abc import Iterator
from math import inf, isnan, nan
from typing import Any

import numpy as np

from streamhmm.formats import events
from streamhmm.formats.messages.channels import mentioned
from streamhmm.formats.messages.reports import input_number
from streamhmm.kernels.intake.desk import STAMPED
from streamhmm.model.hmm import HMM
from streamhmm.service.state.contents import Contents
from streamhmm.service.state.packing import DamageError, unpack
from streamhmm.service.state.schema import Checkpoint, JournalEntry, StoredRoute
from streamhmm.service.tracking.tracker import Tracker

_ITERABLE = "an async iterable"


def read(database: sqlite3.Connection) -> Contents | None:
    whole = {name: unpack(data) for name, data in database.execute("SELECT * FROM checkpoint")}
    if not whole:
        return None
    if missing := {"recipe", "bookmarks", "unread"} - whole.keys():
        raise DamageError(f"its {min(missing)} cannot be found")
    settings = whole["recipe"] | {"sources": []}
    model = settings["model"] and HMM.from_bytes(settings["model"])
    intake = _intake([taken_in for _, (taken_in, _) in _sensors(database)], model, settings)
    own = {name: mark for name, mark in whole["bookmarks"].items() if _is_a_files(name)}
    shared = {name: mark for name, mark in whole["bookmarks"].items() if name not in own}

    def load_sensors(_: str, tracker: Tracker) -> None:
        for key, (_taken_in, tracked) in _sensors(database):
            if tracked is not None:
                tracker.restore_version_1(key, tracked)

    def journal() -> Iterator[JournalEntry]:
        for (batch,) in database.execute("SELECT batch FROM journal ORDER BY number"):
            unread, runs = unpack(batch)
            yield JournalEntry([_event(kind, *each) for kind, run in runs for each in run], unread)

    query = "SELECT number, action, key FROM requests WHERE answer IS NULL ORDER BY number"
    waiting = [(number, _request(*what)) for number, *what in database.execute(query)]
    checkpoint = Checkpoint(0, {"": StoredRoute(settings, intake, own)}, shared, whole["unread"])
    return Contents(checkpoint, load_sensors, journal(), waiting)


def _sensors(database: sqlite3.Connection) -> Iterator[tuple[str, Any]]:
    for key, snapshot in database.execute("SELECT key, snapshot FROM sensors ORDER BY rowid"):
        owner, state = unpack(snapshot)
        if owner != key:
            raise DamageError(f"the sensor {owner!r} is filed under another key")
        yield key, state


def _request(action: str, key: str) -> events.Command | events.Replacement:
    if action == "replace":  # left by a later version, before its first start
        return events.Replacement(bytes.fromhex(key), route="")
    return events.Command(action, key, route="")


def _is_a_files(bookmark: str) -> bool:
    return bookmark.startswith(("file ", "tail ", "header "))


def _intake(sensors: list[Any], model: HMM | None, settings: dict[str, Any]) -> dict[str, Any]:
    def column(part: str | None, name: str, default: float = 0.0) -> Any:
        parts = [each[part] if part else each for each in sensors]
        return np.array([default if each is None else each[name] for each in parts], float)

    columns = {name: column("silence", name) for name in ("since", "usual", "blanks", "stale")}
    columns |= {name: column("hold", name) for name in ("steps", "unused")}
    columns |= {name: column(None, name) for name in ("time", "arrival")}
    columns |= {"start": column("hold", "start", nan)}
    columns |= {"offset": columns["time"] - columns["arrival"]}
    columns |= {"input": [input_number(_input(each["origin"]) or "") for each in sensors]}

    rows = [each["hold"]["values"] if each["hold"] else None for each in sensors]
    fields = [list(row) if isinstance(row, dict) else [] for row in rows]
    width = model.channel_count if model else len(settings["channels"] or ())
    held = np.full((len(rows), max(width, *map(len, fields), 1)), nan)
    for number, row in enumerate(rows):
        if row is not None:
            cells = list(row.values()) if isinstance(row, dict) else row
            held[number, : len(cells)] = model.encode(cells) if model else np.array(cells, float)

    joints = {}
    for key, half in ((each["key"], each["joining"]) for each in sensors if each["joining"]):
        time = nan if half["time"] == half["arrival"] else half["time"]
        report = [key, half["values"], time, half["origin"], half["arrival"], STAMPED, True]
        joints[key] = {"report": report, "parts": sorted(mentioned(half["values"]))}
    return {
        "keys": [each["key"] for each in sensors],
        "columns": columns,
        "held": held,
        "fields": fields,
        "parked": {},
        "joints": joints,
        "strangers": {},
        "deaf": [],
        "back": -inf,
        "latest": np.fmax.reduce(columns["arrival"], initial=nan),
    }


def _input(origin: str) -> str | None:
    return {"stdin": "stdin", "sensor": _ITERABLE}.get(origin)


def _event(kind: str, *fields: Any) -> events.Event:
    if kind == "Message":
        payload, origin, arrival, key, channel, stamped = fields
        keys, channels = (None if name is None else [name] for name in (key, channel))
        finite = None if stamped else _input(origin)
        return events.Messages(
            [payload], [origin], arrival, keys, channels, stamped, input=finite, route=""
        )
    if kind == "Readings":
        row_keys, values, times, origins, arrivals, names = fields
        numbers = {key: number for number, key in enumerate(dict.fromkeys(row_keys))}
        name, _, _ = origins[0].rpartition(", line ")
        return events.Rows(
            name,
            np.array([int(origin.rpartition(" ")[2]) for origin in origins]),
            list(numbers),
            np.array([numbers[key] for key in row_keys]),
            np.array(times, float),
            np.asarray(values),
            names,
            arrivals[0] if arrivals and not isnan(arrivals[0]) else nan,
            route="",
        )
    event: events.Event = getattr(events, kind)(*fields)
    event.route = None if kind == "Bookmark" and not _is_a_files(fields[0]) else ""
    return event
