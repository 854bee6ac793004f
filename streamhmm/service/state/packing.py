"""Values and events as checksummed msgpack."""

import zlib
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import groupby
from numbers import Real
from typing import Any, get_args

import msgpack
import numpy as np

from streamhmm.formats.events import Event, Readings

_SET, _ARRAY, _DATETIME, _HUGE, _OPAQUE = range(1, 6)  # msgpack extension types
_KINDS = {kind.__name__: kind for kind in get_args(Event)}


class DamageError(ValueError):
    """Stored bytes are not those that were written."""


def pack(value: object) -> bytes:
    body = _packed(value)
    return _checksum(body) + body


def unpack(data: object) -> Any:
    if not isinstance(data, bytes) or data[:4] != _checksum(data[4:]):
        raise DamageError("a checksum does not match")
    return _unpacked(data[4:])


def plain_events(events: Iterable[Event]) -> list[tuple[str, list[Any]]]:
    """Each run of one kind of event, as the kind's name and the events' fields."""
    return [
        (kind.__name__, [[*vars(each).values()] for each in run] if kind is Readings else [*run])
        for kind, run in groupby(events, type)
    ]


def events_from(plain: Iterable[Sequence[Any]]) -> list[Event]:
    return [_KINDS[kind](*fields) for kind, run in plain for fields in run]


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4)


def _packed(value: object) -> bytes:
    return bytes(msgpack.packb(value, default=_extension, unicode_errors="surrogatepass"))


def _unpacked(body: bytes) -> Any:
    return msgpack.unpackb(
        body, ext_hook=_from_extension, strict_map_key=False, unicode_errors="surrogatepass"
    )


def _extension(value: Any) -> object:
    """An async iterable may give any object as a reading, so nothing is refused here."""
    if isinstance(value, frozenset):
        return msgpack.ExtType(_SET, _packed([*value]))
    if isinstance(value, datetime):
        return msgpack.ExtType(_DATETIME, value.isoformat().encode())
    if isinstance(value, np.ndarray):
        dtype = value.dtype.str if value.dtype.kind in "fiub" else "O"
        return msgpack.ExtType(_ARRAY, _packed([dtype, value.tolist()]))
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "keys"):
        return dict(value)
    if isinstance(value, Sequence):
        return list(value)
    if isinstance(value, int):
        return msgpack.ExtType(_HUGE, hex(value).encode())
    if isinstance(value, Real | Decimal):
        return float(value)
    return msgpack.ExtType(_OPAQUE, b"")  # no reading now, and none in a replay


def _from_extension(code: int, data: bytes) -> object:
    if code == _SET:
        return frozenset(_unpacked(data))
    if code == _DATETIME:
        return datetime.fromisoformat(data.decode())
    if code == _HUGE:
        return int(data, 16)
    if code != _ARRAY:
        return object()
    dtype, values = _unpacked(data)
    return np.array(values, dtype)
