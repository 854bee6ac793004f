"""The MQTT packets that pass between a broker and a subscriber once it is connected. No I/O."""

from collections.abc import Iterable
from typing import NamedTuple

from streamhmm.formats.messages.payloads import MAX_BYTES

PING = b"\xc0\x00"
DISCONNECT = b"\xe0\x00"
_PUBLISH, _SUBACK, _DISCONNECT = 3, 9, 14  # packet types
# A packet may have 256 MiB. This much of it is enough to refuse its message as too large.
_KEPT_BYTES = 2 * MAX_BYTES


class Publish(NamedTuple):
    topic: str
    payload: bytes
    packet_id: int  # 0 at QoS 0
    dup: bool = False
    retain: bool = False


class PacketReader:
    def __init__(self, *, properties: bool) -> None:
        """`properties`: whether packets have them, as in MQTT 5."""
        self.granted: int | None = None  # the subscription's reason code, once it has come
        self.goodbye: int | None = None  # the broker's, for ending the connection
        self._properties = properties
        self._buffer = bytearray()
        self._dropped = 0  # bytes of the unfinished packet

    def feed(self, chunk: bytes) -> list[Publish]:
        """The messages that the chunk completes. ConnectionError if the bytes are not MQTT."""
        buffer, start, messages = self._buffer, 0, []
        buffer += chunk
        try:
            while found := _length(buffer, start + 1):
                if (end := sum(found) - self._dropped) > len(buffer):
                    self._dropped += max(0, len(buffer) - found[0] - _KEPT_BYTES)
                    del buffer[found[0] + _KEPT_BYTES :]
                    break
                kind, body = buffer[start] >> 4, bytes(buffer[found[0] : end])
                if kind == _PUBLISH:
                    messages.append(self._publish(buffer[start], body))
                elif kind == _SUBACK:
                    self.granted = body[-1]
                elif kind == _DISCONNECT:
                    self.goodbye = body[0] if body else 0
                start, self._dropped = end, 0
        except (ValueError, IndexError) as error:
            raise ConnectionError(f"the broker sent a malformed packet ({error})") from None
        del buffer[:start]
        return messages

    def _publish(self, flags: int, body: bytes) -> Publish:
        topic_end = at = 2 + (body[0] << 8 | body[1])
        packet_id = 0
        if flags & 0b0110:  # QoS
            packet_id, at = body[at] << 8 | body[at + 1], at + 2
        if self._properties and len(body) < _KEPT_BYTES:  # else their end may have been dropped
            at = sum(_length(body, at) or [len(body) + 1])
        if at > len(body):
            raise ValueError("its header is longer than itself")
        topic = body[2:topic_end].decode(errors="backslashreplace")
        return Publish(topic, body[at:], packet_id, bool(flags & 0b1000), bool(flags & 1))


def acknowledgements(messages: Iterable[Publish]) -> bytes:
    return b"".join(b"\x40\x02" + each.packet_id.to_bytes(2) for each in messages if each.packet_id)


def _length(data: bytes | bytearray, at: int) -> tuple[int, int] | None:
    """Where a variable byte integer ends, and its value; None if it is not all there."""
    value = 0
    for count, byte in enumerate(data[at : at + 4]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return at + count + 1, value
    if len(data) >= at + 4:
        raise ValueError("a length has more than four bytes")
    return None
