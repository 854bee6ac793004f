import json

import msgpack
import pytest

from streamhmm.formats.messages.framing import framing_of
from streamhmm.formats.messages.payloads import MAX_BYTES, parse_payload

OBJECTS = [{"amps": n / 3, "note": "é\n" * n} for n in range(20)]


def payloads(stream, size):
    framing = framing_of(stream[:size])
    for start in range(0, len(stream), size):
        yield from framing.feed(stream[start : start + size])
    yield from framing.feed(b"")


@pytest.mark.parametrize("size", [1, 2, 7, 10_000])
@pytest.mark.parametrize(
    "stream",
    ["\r\n\n".join(map(json.dumps, OBJECTS)).encode(), b"".join(map(msgpack.packb, OBJECTS))],
    ids=["json", "msgpack"],
)
def test_where_a_stream_is_cut_changes_nothing(stream, size):
    assert list(map(parse_payload, payloads(stream, size))) == OBJECTS


def test_small_integers_in_a_msgpack_stream_are_not_read_as_text():
    numbers = [0.5, *range(-40, 300)]
    stream = b"".join(map(msgpack.packb, numbers))
    assert list(map(parse_payload, payloads(stream, 50))) == numbers


def test_an_endless_line_is_not_kept_and_costs_only_itself():
    first, endless, last = payloads(b"1\n" + b"7" * 5 * MAX_BYTES + b"\n2\n", 1 << 16)
    assert (first, last) == (b"1", b"2")
    assert MAX_BYTES < len(endless) < 2 * MAX_BYTES


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (b"\xc1", "not valid msgpack"),
        (b"hello", "where a msgpack message should start"),
        (b"\x81\xa4amps", "in the middle"),
        pytest.param(b"\x91" * 5000, "deeper", id="deep"),
        pytest.param(b"\xdd\x00\xff\xff\xff" + bytes(2 * MAX_BYTES), "over the limit", id="large"),
    ],
)
def test_damage_ends_a_msgpack_stream_after_its_good_messages(damage, reason):
    good = msgpack.packb(OBJECTS[0])
    found = payloads(good + damage, 1 << 16)
    assert next(found) == good
    with pytest.raises(ValueError, match=reason):
        next(found)


def test_a_nul_after_a_line_is_no_message():
    framing = framing_of(b"4\n\0")
    assert [*framing.feed(b"4\n\0"), *framing.feed(b"")] == [b"4"]
