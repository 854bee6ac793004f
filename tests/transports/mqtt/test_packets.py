import random
from contextlib import suppress

import pytest

from streamhmm.formats.messages.payloads import MAX_BYTES
from streamhmm.transports.mqtt.packets import (
    MQTT_5,
    MQTT_311,
    Control,
    PacketReader,
    acknowledgements,
)

# Written out by the standard: a repeat at QoS 1 with a property, SUBACK, PINGRESP, and a retained
# message at QoS 0 whose length takes two bytes.
STREAM = (
    b"\x3a\x0d\x00\x03a/b\x01\x02\x02\x01\x014.2"
    b"\x90\x04\x00\x01\x00\x01\xd0\x00"
    b"\x31\xcc\x01\x00\x01c\x00" + b"x" * 200
)
PACKETS = [
    (0x3A, b"\x01\x02", b"a/b", b"4.2"),
    Control(9, b"\x00\x01\x00\x01"),
    Control(13, b""),
    (0x31, b"", b"c", b"x" * 200),
]


def read(stream, size):
    reader, found = PacketReader(MQTT_5), []
    for start in range(0, len(stream), size):
        for each in reader.feed(stream[start : start + size]):
            found += [each] if isinstance(each, Control) else zip(*each, strict=True)
        assert len(reader._rest) < 3 * MAX_BYTES
    return found


@pytest.mark.parametrize("size", [1, 2, 7, 1000])
def test_packets_are_read_however_the_bytes_are_cut(size):
    assert read(STREAM, size) == PACKETS


def test_each_id_is_acknowledged():
    assert acknowledgements([b"ab", b"cd"]) == b"\x40\x02ab\x40\x02cd"


def test_damage_is_a_lost_connection_and_no_other_error():
    with pytest.raises(ConnectionError, match="malformed"):
        PacketReader(MQTT_311).feed(b"\x30\x03\x00\x09a")
    rng = random.Random(0)
    for _ in range(3000):
        damaged = bytearray(STREAM)
        for _ in range(3):
            damaged[rng.randrange(30)] = rng.randrange(256)
        with suppress(ConnectionError):
            PacketReader(rng.choice([MQTT_311, MQTT_5])).feed(bytes(damaged))


@pytest.mark.parametrize("properties", [b"\x00", b"\x80\x80\x80\x04"], ids=["none", "8 MiB"])
def test_a_huge_message_is_not_held_whole_and_the_next_ones_are_read(properties):
    stream = b"\x32\x80\x80\x80\x08" + (b"\x00\x01a\x00\x07" + properties).ljust(16 << 20) + STREAM
    (_, packet_id, topic, payload), *rest = read(stream, 60_000)
    assert (topic, packet_id, len(payload), rest) == (b"a", b"\x00\x07", MAX_BYTES + 1, PACKETS)
