"""A byte stream, cut into the payloads that it carries."""

from collections.abc import Iterator

import msgpack

from streamhmm.formats.messages.payloads import (
    MAX_BYTES,
    MSGPACK_CONTAINERS,
    MSGPACK_STARTS,
    TOO_DEEP,
    TOO_LARGE,
    starts_like_msgpack,
)

_BLANK = b"\0 \t\r\v\f"  # firmware may send the NUL that ends its string, after the newline


class JsonLines:
    """One payload a line. A bad line costs only itself."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._had_a_line = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The payloads that the chunk completes. An empty chunk ends the stream."""
        *ends, start = (chunk or b"\n").split(b"\n")
        if ends:
            ends[0] = bytes(self._line) + ends[0]
            self._line.clear()
        # Of an endless line, keep just enough for the parser to refuse it as too large.
        self._line += start[: MAX_BYTES + 1 - len(self._line)]
        if ends == [b"\0"] and not (chunk or self._had_a_line):  # all that came is msgpack's 0
            return ends
        self._had_a_line |= bool(ends)
        return [line for line in ends if line.strip(_BLANK) or len(line) > MAX_BYTES]


class MsgpackStream:
    """Payloads end to end. Nothing marks where one starts, so damage ends the stream."""

    def __init__(self, *, bare_numbers: bool) -> None:
        self._bare_numbers = bare_numbers
        self._unpacker = msgpack.Unpacker()
        self._unframed = bytearray()
        self._framed = 0

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """The payloads that the chunk completes, then ValueError if the stream cannot go on."""
        if not chunk and self._unframed:
            raise ValueError("the stream ended in the middle of a msgpack message")
        self._unpacker.feed(chunk)
        self._unframed += chunk
        while size := self._next_size():
            payload = bytes(self._unframed[:size])
            del self._unframed[:size]
            self._framed += size
            if payload[0] in MSGPACK_STARTS:
                yield payload
            elif self._bare_numbers and size == 1 and payload not in (b"\xc2", b"\xc3"):
                yield b"\xd0" + payload  # the same integer, in a form that cannot pass for text
            else:
                raise ValueError(f"found {payload[:60]!r} where a msgpack message should start")
        if len(self._unframed) > MAX_BYTES:
            raise ValueError(TOO_LARGE)

    def _next_size(self) -> int:
        try:
            self._unpacker.skip()
        except msgpack.OutOfData:
            return 0
        except msgpack.StackError:
            raise ValueError(TOO_DEEP) from None
        except ValueError:
            raise ValueError(f"{bytes(self._unframed[:60])!r} is not valid msgpack") from None
        return int(self._unpacker.tell()) - self._framed


def framing_of(start: bytes) -> JsonLines | MsgpackStream:
    """The framing of a stream that starts with these bytes."""
    if starts_like_msgpack(start):
        return MsgpackStream(bare_numbers=start[0] not in MSGPACK_CONTAINERS)
    return JsonLines()
