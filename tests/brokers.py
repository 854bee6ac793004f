"""Real MQTT brokers on loopback, as fixtures."""

import asyncio
import getpass
import os
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import Future

import pytest
from paho.mqtt import publish

from streamhmm.transports.embedded_broker import embedded_broker, free_port

PATIENCE = 120  # seconds; only a test that fails waits this long


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


class Broker:
    def __init__(self, port):
        self.port = port

    def url(self, topic, login=""):
        return f"mqtt://{login}127.0.0.1:{self.port}/{topic}"

    def publish(self, messages, *, qos=1, retain=False, **options):
        """Send (topic, payload) pairs, and return once the broker has them all."""
        packets = [(topic, payload, qos, retain) for topic, payload in messages]
        publish.multiple(packets, "127.0.0.1", self.port, **options)


class Mosquitto(Broker):
    def __init__(self, program, folder):
        super().__init__(free_port())
        self._program, self._folder, self._process = program, folder, None

    def start(self, *settings):
        config = self._folder / "mosquitto.conf"
        basics = [f"listener {self.port} 127.0.0.1", f"user {getpass.getuser()}", "log_dest none"]
        config.write_text("\n".join([*basics, "allow_anonymous true", *settings, ""]))
        self._process = subprocess.Popen([self._program, "-c", config])
        wait_until(self._listening)
        return self

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait()

    def _listening(self):
        assert self._process.poll() is None, "Mosquitto did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture
def mosquitto(tmp_path):
    """A Mosquitto that the test starts, with settings of its choice."""
    program = shutil.which("mosquitto", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    if not program:
        pytest.skip("Mosquitto is not installed")
    broker = Mosquitto(program, tmp_path)
    yield broker
    broker.stop()


@pytest.fixture
def embedded():
    """The demo's broker, in a thread of its own."""
    port, done = Future(), threading.Event()

    async def serve():
        async with embedded_broker() as number:
            port.set_result(number)
            await asyncio.to_thread(done.wait)

    thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
    thread.start()
    yield Broker(port.result(PATIENCE))
    done.set()
    thread.join(PATIENCE)
    assert not thread.is_alive()


@pytest.fixture(params=["embedded", "mosquitto"])
def broker(request):
    """Each broker in turn, running."""
    found = request.getfixturevalue(request.param)
    return found.start() if request.param == "mosquitto" else found
