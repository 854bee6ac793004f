"""The value that a JSON or msgpack payload holds."""

import json
from typing import Any

import msgpack
import msgspec

MAX_BYTES = 1 << 20
MAX_NESTING = 32
TOO_LARGE = f"the message is over the limit of {MAX_BYTES:,} bytes: send it in smaller parts"
TOO_DEEP = f"the message nests deeper than the limit of {MAX_NESTING} levels"

# First bytes in msgpack. No JSON starts with one of them, with or without a byte order mark.
MSGPACK_CONTAINERS = frozenset([*range(0x80, 0xA0), *range(0xDC, 0xE0)])
MSGPACK_STARTS = MSGPACK_CONTAINERS | {0xC0, *range(0xCA, 0xD4)}
_CONTAINERS = frozenset([dict, list])
_strict_json = msgspec.json.Decoder().decode


def parse_payload(payload: bytes) -> Any:
    """Parse a payload as what its first byte says it is; ValueError names what is wrong.

    Text that is no JSON and does not start like any, such as ON or nothing, is its own value.
    """
    if len(payload) > MAX_BYTES:
        raise ValueError(TOO_LARGE)
    packed = bool(payload) and (payload[0] in MSGPACK_STARTS or _is_small_msgpack_integer(payload))
    try:
        value = msgpack.unpackb(payload, timestamp=3) if packed else _parse_text(payload)
    except (RecursionError, msgpack.StackError):
        raise ValueError(TOO_DEEP) from None
    except (ValueError, OverflowError) as error:
        kind = "msgpack" if packed else "JSON"
        cause = f" ({error})" if str(error) else ""
        raise ValueError(f"{payload[:60]!r} is not valid {kind}{cause}") from None
    if type(value) in _CONTAINERS and (
        packed or payload.count(b"{") + payload.count(b"[") > MAX_NESTING
    ):
        _check_nesting(value, MAX_NESTING)
    return value


def _parse_text(payload: bytes) -> Any:
    try:
        return _strict_json(payload)
    except msgspec.DecodeError:
        text = payload.decode("utf-8-sig").strip()
    # Python's own parser is slower, but takes the NaN and Infinity that many senders write.
    return json.loads(text) if text.startswith(("{", "[", '"')) else text


def _is_small_msgpack_integer(payload: bytes) -> bool:
    # msgpack writes -32 to 127 as one byte. Where that byte is also a character, it is text.
    return len(payload) == 1 and not 0x20 <= payload[0] < 0xE0 and not payload.isspace()


def _check_nesting(container: Any, levels: int) -> None:
    if levels == 0:
        raise ValueError(TOO_DEEP)
    for item in container.values() if type(container) is dict else container:
        if type(item) in _CONTAINERS:
            _check_nesting(item, levels - 1)
