"""The value that a JSON or msgpack payload holds."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgpack
import msgspec

from streamhmm.formats.messages.fields import mended
from streamhmm.formats.messages.line_protocol import starts_like_a_point

MAX_BYTES = 1 << 20
MAX_NESTING = 32
TOO_LARGE = f"the message is over the limit of {MAX_BYTES:,} bytes: send it in smaller parts"
TOO_DEEP = f"the message nests deeper than the limit of {MAX_NESTING} levels"

# First bytes in msgpack. No JSON starts with one of them, with or without a byte order mark.
MSGPACK_CONTAINERS = frozenset([*range(0x80, 0xA0), *range(0xDC, 0xE0)])
MSGPACK_STARTS = MSGPACK_CONTAINERS | {0xC0, *range(0xCA, 0xD4)}
_CONTAINERS = frozenset([dict, list])
_MANY = 8
_unpacked = partial(msgpack.unpackb, timestamp=3)
_strict_json = msgspec.json.Decoder().decode


class Unparsed(msgspec.Struct):
    """What stands for a payload that could not be parsed."""

    reason: str
    payload: Any


def parse_payloads(payloads: Sequence[Any]) -> Sequence[Any]:
    """Each one's value, or an `Unparsed`. Whatever is not bytes is its own value."""
    kinds = set(map(type, payloads))
    if bytes not in kinds:
        return payloads
    if len(kinds) > 1 or len(payloads) < _MANY or max(map(len, payloads)) > MAX_BYTES:
        return list(map(_value_of, payloads))
    if payloads[0][:1].isalpha():  # no object, but line protocol or words
        return list(map(_value_of, payloads))
    # Most senders are sound: parse with no Python in between, and look closer only at the rest.
    packed = bool(payloads[0]) and payloads[0][0] in MSGPACK_CONTAINERS
    quick: Callable[[bytes], Any] = _unpacked if packed else _strict_json
    values: list[Any] = []
    unread = iter(payloads)
    while len(values) < len(payloads):
        try:
            values.extend(map(quick, unread))
        except (ValueError, OverflowError, RecursionError, msgspec.DecodeError):
            values.append(_value_of(payloads[len(values)]))
    if packed:
        doubtful = [row for row, value in enumerate(values) if not _is_flat(value)]
    elif _brackets(b"".join(payloads)) - list(map(type, values)).count(dict) < MAX_NESTING:
        return values
    else:
        doubtful = [row for row, each in enumerate(payloads) if _brackets(each) > MAX_NESTING]
    for row in doubtful:
        values[row] = _value_of(payloads[row])
    return values


def parse_payload(payload: bytes) -> Any:
    """Parse a payload as what its first byte says it is; ValueError names what is wrong.

    Text that is no JSON and does not start like any, such as ON or nothing, is its own value.
    """
    if len(payload) > MAX_BYTES:
        raise ValueError(TOO_LARGE)
    packed = starts_like_msgpack(payload) or _is_small_msgpack_integer(payload)
    try:
        value = _unpacked(payload) if packed else _parse_text(payload)
    except (RecursionError, msgpack.StackError):
        raise ValueError(TOO_DEEP) from None
    except (ValueError, OverflowError) as error:
        kind = "msgpack" if packed else "JSON"
        cause = f" ({error})" if str(error) else ""
        raise ValueError(f"{payload[:60]!r} is not valid {kind}{cause}") from None
    if type(value) in _CONTAINERS and (packed or _brackets(payload) > MAX_NESTING):
        _check_nesting(value, MAX_NESTING)
    return value


def starts_like_msgpack(start: bytes) -> bool:
    if not start or start[0] not in MSGPACK_STARTS:
        return False
    # In UTF-8, a measurement's name in Greek or Cyrillic has the same first byte as a number.
    line = start[:1024].partition(b"\n")[0].decode(errors="replace") if start[0] > 0xC1 else ""
    head = line.partition("=")[0]
    return not (head.isprintable() and "\ufffd" not in head and starts_like_a_point(line))


def _value_of(payload: Any) -> Any:
    try:
        return parse_payload(payload) if type(payload) is bytes else payload
    except ValueError as error:
        return Unparsed(str(error), payload)


def _brackets(text: bytes) -> int:
    return text.count(b"{") + text.count(b"[")


def _is_flat(value: Any) -> bool:
    return type(value) is dict and _CONTAINERS.isdisjoint(map(type, value.values()))


def _parse_text(payload: bytes) -> Any:
    try:
        return _strict_json(payload)
    except msgspec.DecodeError:
        text = payload.decode().removeprefix("\ufeff").strip("\0").strip().strip("\0")
    # Python's own parser is slower, but takes the NaN and Infinity that many senders write.
    return json.loads(mended(text)) if text.startswith(("{", "[", '"')) else text


def _is_small_msgpack_integer(payload: bytes) -> bool:
    # msgpack writes -32 to 127 as one byte. Where that byte is also a character, it is text.
    return len(payload) == 1 and not 0x20 <= payload[0] < 0xE0 and not payload.isspace()


def _check_nesting(container: Any, levels: int) -> None:
    if levels == 0:
        raise ValueError(TOO_DEEP)
    items = container.values() if type(container) is dict else container
    for item in () if _CONTAINERS.isdisjoint(map(type, items)) else items:
        if type(item) in _CONTAINERS:
            _check_nesting(item, levels - 1)
