import random
from contextlib import suppress

import pytest

from streamhmm.formats.messages.payloads import MAX_BYTES
from streamhmm.transports.mqtt.packets import PacketReader, Publish, acknowledgements

# Written out by the standard: a repeat at QoS 1 with a property, SUBACK, PINGRESP, and a retained
# message at QoS 0 whose length takes two bytes.
STREAM = (
    b"\x3a\x0d\x00\x03a/b\x01\x02\x02\x01\x014.2"
    b"\x90\x04\x00\x01\x00\x01\xd0\x00"
    b"\x31\xcc\x01\x00\x01c\x00" + b"x" * 200
)
MESSAGES = [Publish("a/b", b"4.2", 258, dup=True), Publish("c", b"x" * 200, 0, retain=True)]


@pytest.mark.parametrize("size", [1, 2, 7, 1000])
def test_packets_are_read_however_the_bytes_are_cut(size):
    reader = PacketReader(properties=True)
    chunks = [STREAM[start : start + size] for start in range(0, len(STREAM), size)]
    assert [message for chunk in chunks for message in reader.feed(chunk)] == MESSAGES
    assert reader.granted == 1


def test_only_messages_with_an_id_are_acknowledged():
    assert acknowledgements(MESSAGES) == b"\x40\x02\x01\x02"


def test_damage_is_a_lost_connection_and_no_other_error():
    with pytest.raises(ConnectionError, match="malformed"):
        PacketReader(properties=False).feed(b"\x30\x03\x00\x09a")
    rng = random.Random(0)
    for _ in range(3000):
        damaged = bytearray(STREAM)
        for _ in range(3):
            damaged[rng.randrange(30)] = rng.randrange(256)
        with suppress(ConnectionError):
            PacketReader(properties=rng.random() < 0.5).feed(bytes(damaged))


@pytest.mark.parametrize("properties", [b"\x00", b"\x80\x80\x80\x04"], ids=["none", "8 MiB"])
def test_a_huge_message_is_not_held_whole_and_the_next_ones_are_read(properties):
    stream = b"\x32\x80\x80\x80\x08" + (b"\x00\x01a\x00\x07" + properties).ljust(16 << 20) + STREAM
    reader = PacketReader(properties=True)
    chunks = (stream[start : start + 60_000] for start in range(0, len(stream), 60_000))
    huge, *rest = [message for chunk in chunks for message in reader.feed(chunk)]
    assert (huge.topic, huge.packet_id, rest) == ("a", 7, MESSAGES)
    assert MAX_BYTES < len(huge.payload) < 3 * MAX_BYTES
