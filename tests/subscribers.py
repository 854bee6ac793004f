"""What a broker's other clients see."""

import threading
from contextlib import contextmanager

from paho.mqtt.client import CallbackAPIVersion, Client

from tests.brokers import PATIENCE


@contextmanager
def subscribed(broker, topic="#"):
    """A list that grows by each message's topic and text."""
    messages, ready = [], threading.Event()
    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _c, _u, got: messages.append((got.topic, got.payload.decode()))
    client.on_subscribe = lambda *_: ready.set()
    client.connect("127.0.0.1", broker.port)
    client.subscribe(topic, qos=1)
    client.loop_start()
    try:
        assert ready.wait(PATIENCE)
        yield messages
    finally:
        client.disconnect()
        client.loop_stop()
