"""MQTT's packets as bytes, in versions 3.1.1 and 5. No I/O."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

from streamhmm.formats.messages.payloads import MAX_BYTES

MQTT_311, MQTT_5 = 4, 5  # as CONNECT names them
CONNACK, PUBLISH, PUBACK, SUBACK, UNSUBACK, PINGRESP, DISCONNECT = 2, 3, 4, 9, 11, 13, 14
DUP, QOS_1, RETAIN = 0b1000, 0b0010, 0b0001
ORDINARY = PUBLISH << 4 | QOS_1  # the first byte of nearly every message
PING, GOODBYE = b"\xc0\x00", b"\xe0\x00"
FIRST_FAILURE = 0x80  # of the reason codes
IDS = 65_535  # packet ids run from 1 to this
KEEPALIVE = 60  # seconds
# A packet may have 256 MiB. This much of it is enough to refuse its message as too large.
_KEPT_BYTES = 2 * MAX_BYTES


class Publishes(NamedTuple):
    """Messages that came one after another, as columns."""

    flags: list[int]  # each packet's first byte
    ids: list[bytes]  # empty at QoS 0
    topics: list[bytes]
    payloads: list[bytes]

    def where(self, wanted: Sequence[bool]) -> "Publishes":
        columns: list[Any] = [list(compress(column, wanted)) for column in self]
        return Publishes(*columns)


class Control(NamedTuple):
    """Any other packet."""

    kind: int
    body: bytes


class Will(NamedTuple):
    """What the broker publishes, at QoS 0, if we vanish."""

    topic: str
    payload: bytes
    retained: bool


class PacketReader:
    def __init__(self, version: int) -> None:
        self._properties = version == MQTT_5
        self._rest = b""  # the start of an unfinished packet
        self._dropped = 0  # bytes of that packet

    def feed(self, chunk: bytes) -> list[Publishes | Control]:
        """The packets that the chunk completes. ConnectionError if the bytes are not MQTT."""
        try:
            return self._read(self._rest + chunk)
        except (ValueError, IndexError) as error:
            raise ConnectionError(f"the broker sent a malformed packet ({error})") from None

    def _read(self, data: bytes) -> list[Publishes | Control]:
        found: list[Publishes | Control] = []
        flags, ids, topics, payloads = run = Publishes([], [], [], [])
        properties, dropped, size, start = self._properties, self._dropped, len(data), 0
        while start + 1 < size:
            length, body = data[start + 1], start + 2
            if length > 127:
                if not (header := read_length(data, start + 1)):
                    break
                body, length = header[0], header[1] - dropped
            if (end := body + length) > size:
                dropped += max(0, size - body - _KEPT_BYTES)
                size = min(size, body + _KEPT_BYTES)
                break
            first, start, dropped = data[start], end, 0
            if first != ORDINARY and first >> 4 != PUBLISH:
                if flags:
                    found.append(run)
                    flags, ids, topics, payloads = run = Publishes([], [], [], [])
                found.append(Control(first >> 4, data[body:end]))
                continue
            topic_end = body + 2 + data[body] * 256 + data[body + 1]
            at = topic_end + 2 if first & 0b0110 else topic_end
            flags.append(first)
            topics.append(data[body + 2 : topic_end])
            ids.append(data[topic_end:at])
            if length > MAX_BYTES:  # keep just enough for the decoder to refuse it
                at = at if length >= _KEPT_BYTES or not properties else _after(data, at)
                end = min(end, at + MAX_BYTES + 1)
            elif properties:
                at = _after(data, at) if data[at] else at + 1
            if at > end:
                raise ValueError("its header is longer than itself")
            payloads.append(data[at:end])
        self._rest, self._dropped = data[start:size], dropped
        return [*found, run] if flags else found


def connect(
    version: int,
    client_id: str,
    login: Sequence[str] = (),
    expiry: int = 0,
    window: int = 0,
    will: Will | None = None,
) -> bytes:
    """The broker keeps the session for `expiry` seconds; in 3.1.1 for ever, if that is not 0.

    `window` (MQTT 5) is how many messages may await our acknowledgement.
    """
    flags = (0, 0x80, 0xC0)[len(login)] | (0 if expiry else 0x02)
    flags |= (0x24 if will.retained else 0x04) if will else 0
    properties = b"\x11" + expiry.to_bytes(4) if expiry else b""
    properties += b"\x21" + window.to_bytes(2) if window else b""
    parts = [_field(b"MQTT"), bytes([version, flags]), KEEPALIVE.to_bytes(2)]
    parts += [_properties(version, properties), _field(client_id.encode())]
    if will:
        parts += [_properties(version), _field(will.topic.encode()), _field(will.payload)]
    parts += [_field(text.encode(errors="surrogateescape")) for text in login]
    return _packet(0x10, b"".join(parts))


def subscribe(version: int, filters: Sequence[str], qos: int = 1) -> bytes:
    """One at a time, with id 1: RabbitMQ 3 numbers its messages on from this."""
    fields = b"".join(_field(each.encode()) + bytes([qos]) for each in filters)
    return _packet(0x82, b"\x00\x01" + _properties(version) + fields)


def unsubscribe(version: int, filters: Sequence[str]) -> bytes:
    fields = b"".join(_field(each.encode()) for each in filters)
    return _packet(0xA2, b"\x00\x02" + _properties(version) + fields)


def publish(version: int, flags: int, packet_id: int, topic: bytes, payload: bytes) -> bytes:
    number = packet_id.to_bytes(2) if flags & QOS_1 else b""
    return _packet(PUBLISH << 4 | flags, _field(topic) + number + _properties(version) + payload)


def acknowledgements(ids: Sequence[bytes]) -> bytes:
    return b"\x40\x02".join([b"", *ids])


def read_length(data: bytes, at: int) -> tuple[int, int] | None:
    """Where a variable byte integer ends, and its value; None if it is not all there."""
    value = 0
    for count, byte in enumerate(data[at : at + 4]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return at + count + 1, value
    if len(data) >= at + 4:
        raise ValueError("a length has more than four bytes")
    return None


def _after(data: bytes, properties: int) -> int:
    return sum(read_length(data, properties) or [len(data) + 1])


def _packet(first: int, body: bytes) -> bytes:
    header, length = [first], len(body)
    while length > 127:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length]) + body


def _field(data: bytes) -> bytes:
    return len(data).to_bytes(2) + data


def _properties(version: int, encoded: bytes = b"") -> bytes:
    return bytes([len(encoded)]) + encoded if version == MQTT_5 else b""
