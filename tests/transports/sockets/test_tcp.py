import asyncio
from contextlib import closing

import msgpack

from streamhmm.transports.addresses import Address
from streamhmm.transports.sockets.tcp import TcpSource

ANY_PORT = "tcp://:0"


async def send(tcp, data):
    _, writer = await asyncio.open_connection("127.0.0.1", Address.parse(tcp.source.name).port)
    writer.write(data)
    return writer


async def test_each_sender_has_its_own_encoding(running):
    tcp = await running(TcpSource(ANY_PORT)).ready()
    packed = msgpack.packb({"amps": 1})
    with closing(await send(tcp, b"1\n2")):
        [first] = await tcp.take(1)
        with closing(await send(tcp, packed + b"\xc1")):
            second, damage = await tcp.take(2)
    [third] = await tcp.take(1)
    assert [message.payload for message in (first, second, third)] == [b"1", packed, b"2"]
    assert first.origin == "127.0.0.1"
    assert "the rest of this stream is not read" in damage.reason


async def test_a_full_inbox_slows_the_sender_and_loses_nothing(running):
    tcp = await running(TcpSource(ANY_PORT), capacity=1).ready()
    lines = [b"%01000d" % number for number in range(40_000)]
    with closing(await send(tcp, b"\n".join(lines) + b"\n")) as writer:
        await asyncio.sleep(0.3)
        assert writer.transport.get_write_buffer_size() > 0
        assert [message.payload for message in await tcp.take(len(lines))] == lines


async def test_a_connection_over_the_limit_is_refused_and_the_rest_go_on(running):
    source = TcpSource(ANY_PORT)
    source.max_connections = 1
    tcp = await running(source).ready()
    with closing(await send(tcp, b"1\n")) as first:
        await tcp.take(1)
        with closing(await send(tcp, b"2\n")):
            assert "over the limit of 1" in (await tcp.take(1))[0].reason
        first.write(b"3\n")
        assert (await tcp.take(1))[0].payload == b"3"
