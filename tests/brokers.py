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
from pathlib import Path

import pytest
from paho.mqtt import publish

from streamhmm.transports.embedded_broker import embedded_broker, free_port

PATIENCE = 120  # seconds; only a test that fails waits this long


def wait_until(condition, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def program(name):
    """Debian's /usr/sbin/rabbitmq-server is a wrapper that wants its system user and folders."""
    folders = [folder for folder in os.get_exec_path() if folder not in ("/usr/sbin", "/sbin")]
    folders += ["/usr/lib/rabbitmq/bin", "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(folders))


class Broker:
    def __init__(self, port):
        self.port = port

    def url(self, topic, login=""):
        return f"mqtt://{login}127.0.0.1:{self.port}/{topic}"

    def publish(self, messages, *, qos=1, retain=False, **options):
        """Send (topic, payload) pairs, and return once the broker has them all."""
        packets = [(topic, payload, qos, retain) for topic, payload in messages]
        publish.multiple(packets, "127.0.0.1", self.port, **options)


class Server(Broker):
    """A broker in a process of its own. `start` takes lines of its configuration."""

    def __init__(self, folder):
        super().__init__(free_port())
        self._folder, self._process = folder, None

    @classmethod
    def installed(cls):
        return bool(program(cls.name))

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait()

    def _run(self, command, **options):
        with (self._folder / f"{self.name}.log").open("ab") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        wait_until(self._listening, 3 * PATIENCE)  # RabbitMQ needs it on a busy machine
        return self

    def _configured(self, *lines):
        (config := self._folder / f"{self.name}.conf").write_text("\n".join([*lines, ""]))
        return config

    def _listening(self):
        assert self._process.poll() is None, (self._folder / f"{self.name}.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Mosquitto(Server):
    name = "mosquitto"

    def start(self, *settings):
        basics = [f"listener {self.port} 127.0.0.1", f"user {getpass.getuser()}"]
        config = self._configured(*basics, "allow_anonymous true", *settings)
        return self._run([program(self.name), "-c", config])


class Nats(Server):
    name = "nats-server"

    def start(self, *mqtt_settings):
        config = self._configured(
            f'server_name: test\nlisten: "127.0.0.1:{free_port()}"',
            f'jetstream {{ store_dir: "{self._folder}/nats" }}',
            f'mqtt {{ listen: "127.0.0.1:{self.port}"',
            *mqtt_settings,
            "}",
        )
        return self._run([program(self.name), "-c", config])


class Aedes(Server):
    """It is installed with npm, in a folder that NODE_PATH names."""

    name = "aedes"

    @classmethod
    def installed(cls):
        return bool(program("node")) and Path(os.environ.get("NODE_PATH", ""), "aedes").is_dir()

    def start(self):
        script = f"""
            import(require.resolve("aedes"))
              .then(({{ Aedes }}) => Aedes.createBroker())
              .then((broker) => net.createServer(broker.handle).listen({self.port}, "127.0.0.1"))"""
        return self._run([program("node"), "-e", script])


class RabbitMq(Server):
    name = "rabbitmq-server"
    _mapper = None

    def start(self, *settings):
        basics = ["listeners.tcp = none", f"mqtt.listeners.tcp.1 = 127.0.0.1:{self.port}"]
        (plugins := self._folder / "plugins").write_text("[rabbitmq_mqtt].")
        mapper_port = str(free_port())
        self._mapper = subprocess.Popen(["epmd", "-address", "127.0.0.1", "-port", mapper_port])
        environment = {
            "HOME": self._folder,
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": mapper_port,
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none "
            "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_CONFIG_FILE": self._configured(*basics, *settings),
            "RABBITMQ_CONF_ENV_FILE": self._folder / "absent",
            "RABBITMQ_ENABLED_PLUGINS_FILE": plugins,
            "RABBITMQ_MNESIA_BASE": self._folder / "rabbitmq",
            "RABBITMQ_LOG_BASE": self._folder,
        }
        return self._run([program(self.name)], env=os.environ | environment, cwd=self._folder)

    def stop(self):
        super().stop()
        if self._mapper:
            self._mapper.terminate()
            self._mapper.wait()


def _served(kind, folder, *, started=False):
    if not kind.installed():
        pytest.skip(f"{kind.name} is not installed")
    broker = kind(folder)
    try:
        yield broker.start() if started else broker
    finally:
        broker.stop()


@pytest.fixture
def mosquitto(tmp_path):
    """A Mosquitto that the test starts, with settings of its choice."""
    yield from _served(Mosquitto, tmp_path)


@pytest.fixture
def nats(tmp_path):
    """Likewise."""
    yield from _served(Nats, tmp_path)


@pytest.fixture
def aedes(tmp_path):
    """Running."""
    yield from _served(Aedes, tmp_path, started=True)


@pytest.fixture(scope="session")
def rabbitmq(tmp_path_factory):
    """Running, and shared, since it takes long to start: use topics of your own."""
    yield from _served(RabbitMq, tmp_path_factory.mktemp("rabbitmq"), started=True)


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


_OTHERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("nats", "aedes", "rabbitmq")]


@pytest.fixture(params=["mosquitto", *_OTHERS])
def any_broker(request):
    """Each make of broker that keeps sessions, running."""
    found = request.getfixturevalue(request.param)
    if request.param == "nats":
        return found.start('ack_wait: "1s"')
    return found.start("max_queued_messages 0") if request.param == "mosquitto" else found
