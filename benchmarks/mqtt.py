"""Processor time of the MQTT client alone, at QoS 1 on Mosquitto, beside aiomqtt's."""

import asyncio
import tempfile
import time
from contextlib import closing
from pathlib import Path

import aiomqtt

from streamhmm.formats.events import Messages
from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.sink import MqttSink
from streamhmm.transports.mqtt.source import mqtt_sources
from streamhmm.transports.source import Inbox
from tests.brokers import Mosquitto

COUNT, PEERS_COUNT, WINDOW = 60_000, 4000, 20  # the window is Mosquitto's
PAYLOAD = b'{"time":1700000000.25,"a":1.2345,"b":4.5678,"c":7.8912}'


def microseconds(work, count):
    start = time.process_time()
    work()
    return (time.process_time() - start) / count * 1e6


def publish(broker):
    with closing(MqttSink(Address.parse(broker.url("plant")), frozenset())) as sink:
        sink.open()
        sink.outbox.put((f"plant/pump{n % 1000}", PAYLOAD) for n in range(COUNT))
        sink.outbox.drain()


async def subscribe(broker, count):
    [source] = mqtt_sources([(None, broker.url("plant/{key}?client_id=benchmark"))])
    source.resume({})
    inbox, ready = Inbox(), asyncio.Event()
    run = asyncio.create_task(source.run(inbox, ready.set))
    while count or not ready.is_set():
        for delivery in await inbox.take():
            count -= sum(len(e.payloads) for e in delivery.events if isinstance(e, Messages))
            if delivery.acknowledge:
                delivery.acknowledge()
    run.cancel()
    await asyncio.wait([run])
    source.close()


async def peer_publishes(broker):
    async with aiomqtt.Client("127.0.0.1", broker.port) as client:
        client.pending_calls_threshold = WINDOW
        for _ in range(PEERS_COUNT // WINDOW):
            await asyncio.gather(*(client.publish("peer", PAYLOAD, 1) for _ in range(WINDOW)))


async def peer_subscribes(broker, count):
    named = {"identifier": "peer", "clean_session": False}
    async with aiomqtt.Client("127.0.0.1", broker.port, **named) as client:
        await client.subscribe("peer", 1)
        for _ in range(count):
            await anext(client.messages)


def main():
    with tempfile.TemporaryDirectory() as folder:
        broker = Mosquitto(Path(folder)).start("max_queued_messages 0")
        try:
            asyncio.run(subscribe(broker, 0))
            asyncio.run(peer_subscribes(broker, 0))
            figures = [
                microseconds(lambda: publish(broker), COUNT),
                microseconds(lambda: asyncio.run(peer_publishes(broker)), PEERS_COUNT),
                microseconds(lambda: asyncio.run(subscribe(broker, COUNT)), COUNT),
                microseconds(
                    lambda: asyncio.run(peer_subscribes(broker, PEERS_COUNT)), PEERS_COUNT
                ),
            ]
        finally:
            broker.stop()
    print("| µs a message | streamhmm | aiomqtt |\n|---|---|---|")
    print("| Publishing | {:.1f} | {:.0f} |\n| Receiving | {:.1f} | {:.0f} |\n".format(*figures))
