"""Values as checksummed msgpack."""

import zlib
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from numbers import Real
from typing import Any

import msgpack
import numpy as np

_SET, _LISTED_ARRAY, _DATETIME, _HUGE, _OPAQUE, _ARRAY = range(1, 7)  # msgpack extension types


class DamageError(ValueError):
    """Stored bytes are not those that were written."""


def pack(value: object) -> bytes:
    body = _packed(value)
    return _checksum(body) + body


def unpack(data: object) -> Any:
    if not isinstance(data, bytes) or data[:4] != _checksum(body := memoryview(data)[4:]):
        raise DamageError("a checksum does not match")
    return _unpacked(body)


def _checksum(body: bytes | memoryview) -> bytes:
    return zlib.crc32(body).to_bytes(4)


def _packed(value: object) -> bytes:
    return bytes(msgpack.packb(value, default=_extension, unicode_errors="surrogatepass"))


def _unpacked(body: bytes | memoryview) -> Any:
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
        if value.dtype.kind not in "fiub" or type(value) is not np.ndarray:
            return msgpack.ExtType(_LISTED_ARRAY, _packed(["O", value.tolist()]))
        return msgpack.ExtType(_ARRAY, _packed([value.dtype.str, value.shape, value.tobytes()]))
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
    if code == _ARRAY:
        dtype, shape, raw = _unpacked(data)
        return np.frombuffer(raw, dtype).reshape(shape).copy()
    if code != _LISTED_ARRAY:
        return object()
    dtype, values = _unpacked(data)
    return np.array(values, dtype)
