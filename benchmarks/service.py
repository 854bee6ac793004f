"""`streamhmm run`, with state, smoothing and learning on, beside loops that do next to nothing.

Every contestant is a process of its own that writes a line for each message; this one sends the
messages and counts the lines. `python -m benchmarks.service soak` runs only the soak.
"""

import getpass
import json
import os
import re
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table
from streamhmm import HMM, Gaussian
from streamhmm.transports.embedded_broker import free_port

SENSORS, LAG, ROUNDS = 1000, 10, 3
TCP_MESSAGES, MQTT_MESSAGES, PACED_MESSAGES, SOAK_MESSAGES = 500_000, 60_000, 600, 10_000_000
PACE = 0.005  # seconds between the messages whose latency is measured
MODEL = HMM(
    [1 / 3] * 3,
    np.full((3, 3), 0.01) + 0.97 * np.eye(3),
    Gaussian([[1, 20], [4, 30], [7, 45]], [[1, 4]] * 3),
    states=["idle", "running", "straining"],
    channels=["amps", "heat"],
)

JSON_LOOP = """
import json, socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("ready", file=sys.stderr, flush=True)
for index, line in enumerate(server.accept()[0].makefile("rb")):
    reading = json.loads(line)
    x = reading["amps"] / 7
    probabilities = {"idle": x, "running": x * 1e-3, "straining": x * 1e-7}
    sys.stdout.write(json.dumps({
        "type": "smoothed", "key": reading["key"], "index": index, "time": "2026-03-04T11:00:00Z",
        "state": "idle", "probabilities": probabilities, "surprise": x * 3, "alarm": False,
    }) + "\\n")
"""
# It writes for every `every` messages, which leaves it next to nothing to do.
AIOMQTT_LOOP = """
import aiomqtt, asyncio, os, sys
async def main(port, every):
    async with aiomqtt.Client("127.0.0.1", port) as client:
        await client.subscribe("plant/+/data", qos=1)
        print("ready", file=sys.stderr, flush=True)
        count = 0
        async for _ in client.messages:
            count += 1
            if count % every == 0:
                os.write(1, b"\\n" * every)
asyncio.run(main(*map(int, sys.argv[1:])))
"""


def messages(count):
    """(key, payload) for each sensor in turn; every sensor's readings are a draw from the model."""
    X = MODEL.sample(count // SENSORS + SENSORS, rng=0)[1].round(2).tolist()
    for number in range(count):
        step, sensor = divmod(number, SENSORS)
        key, (amps, heat) = f"pump{sensor}", X[step + sensor]
        yield key, json.dumps({"key": key, "amps": amps, "heat": heat}).encode()


class Contestant:
    def __init__(self, process):
        self.process, self._lines = process, 0

    def wait_for(self, lines):
        while self._lines < lines:
            if not (chunk := os.read(self.process.stdout.fileno(), 1 << 20)):
                raise RuntimeError(f"{self.process.args} ended early")
            self._lines += chunk.count(b"\n")

    def memory(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) * 1024


class Publisher:
    """Bare MQTT 3.1.1 at QoS 1, for packets under 128 bytes: a library would be the bottleneck."""

    def __init__(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00")
        connection.recv(4, socket.MSG_WAITALL)
        self._connection = connection

    def publish(self, batch):
        """Returns once the broker has acknowledged them all."""
        packets = []
        for number, (key, payload) in enumerate(batch, 1):
            topic = f"plant/{key}/data".encode()
            body = len(topic).to_bytes(2) + topic + number.to_bytes(2) + payload
            packets.append(bytes([0x32, len(body)]) + body)
        self._connection.sendall(b"".join(packets))
        self._connection.recv(4 * len(packets), socket.MSG_WAITALL)


@contextmanager
def python(*arguments):
    command, pipe = [sys.executable, *map(str, arguments)], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe) as process:
        try:
            if not any(line.startswith(b"ready") for line in process.stderr):
                raise RuntimeError(f"{command} did not start")
            threading.Thread(target=lambda: sum(1 for _ in process.stderr), daemon=True).start()
            yield Contestant(process)
        finally:
            process.kill()
            process.wait()


@contextmanager
def service(source, *flags):
    with tempfile.TemporaryDirectory(dir=".") as name:  # /tmp may be memory, where syncs are free
        MODEL.save(model := Path(name, "model"))
        flags = "--model", model, "--lag", LAG, "--state", Path(name, "state"), *flags
        with python("-m", "streamhmm", "run", source, *flags) as contestant:
            contestant.disk = lambda: sum(file.stat().st_size for file in Path(name).iterdir())
            yield contestant


@contextmanager
def mosquitto():
    program = shutil.which("mosquitto", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    port = free_port()
    with tempfile.NamedTemporaryFile("w") as config:
        settings = [f"listener {port} 127.0.0.1", f"user {getpass.getuser()}", "log_dest none"]
        settings += ["allow_anonymous true", "max_queued_messages 0", "set_tcp_nodelay true"]
        print(*settings, sep="\n", file=config, flush=True)
        with subprocess.Popen([program, "-c", config.name], stderr=subprocess.DEVNULL) as broker:
            try:
                time.sleep(0.3)
                yield port
            finally:
                broker.kill()


def send(port, chunks):
    def work():
        with socket.create_connection(("127.0.0.1", port)) as connection:
            for chunk in chunks:
                connection.sendall(chunk)

    threading.Thread(target=work, daemon=True).start()


def lines(count):
    return b"".join(payload + b"\n" for _, payload in messages(count))


def tcp_rate(ours):
    port, data = free_port(), lines(TCP_MESSAGES)
    with service(f"tcp://:{port}") if ours else python("-c", JSON_LOOP, port) as contestant:
        started = time.perf_counter()
        send(port, [data])
        contestant.wait_for(TCP_MESSAGES - LAG * SENSORS * ours)
        return TCP_MESSAGES / (time.perf_counter() - started)


@contextmanager
def subscriber(ours, every, *flags):
    """A contestant and a publisher, on a broker of their own."""
    with mosquitto() as port:
        url = f"mqtt://127.0.0.1:{port}/plant/{{key}}/data"
        starting = service(url, *flags) if ours else python("-c", AIOMQTT_LOOP, port, every)
        with starting as contestant, socket.create_connection(("127.0.0.1", port)) as connection:
            yield contestant, Publisher(connection)


def mqtt_rate(ours):
    """The contestant is paused while the broker is filled, or this would time the publisher."""
    with subscriber(ours, 1000) as (contestant, publisher):
        contestant.process.send_signal(signal.SIGSTOP)
        unsent = messages(MQTT_MESSAGES)
        while batch := list(islice(unsent, 1000)):
            publisher.publish(batch)
        started = time.perf_counter()
        contestant.process.send_signal(signal.SIGCONT)
        contestant.wait_for(MQTT_MESSAGES - LAG * SENSORS * ours)
        return MQTT_MESSAGES / (time.perf_counter() - started)


def latencies(ours):
    """From publishing a message to reading its line: for us, its filtered record."""
    with subscriber(ours, 1, "--emit", "filtered") as (contestant, publisher):
        for count, message in enumerate(messages(PACED_MESSAGES), 1):
            time.sleep(PACE)
            started = time.perf_counter()
            publisher.publish([message])
            contestant.wait_for(count)
            yield time.perf_counter() - started


def speed():
    rows = []
    contests = [("TCP", "a json loop", tcp_rate), ("MQTT, QoS 1", "an aiomqtt loop", mqtt_rate)]
    for name, peer, rate in contests:
        rounds = [(rate(True), rate(False)) for _ in range(ROUNDS)]
        ours, theirs = map(max, zip(*rounds, strict=True))
        rows.append([name, f"{ours:,.0f}", peer, f"{theirs:,.0f}", f"{ours / theirs:.2f}"])
    print_table(["Source", "Messages a second", "Peer", "Its rate", "Ratio"], rows)

    rows = []
    for name, ours in [("streamhmm", True), ("an aiomqtt loop", False)]:
        cuts = statistics.quantiles(latencies(ours), n=100)
        rows.append([name, *(f"{cuts[percent - 1] * 1e3:.2f} ms" for percent in (50, 99))])
    print_table(["From publish to line", "Median", "99th percentile"], rows)


def soak():
    port, rows, part = free_port(), [], SOAK_MESSAGES // 20
    with service(f"tcp://:{port}") as contestant:
        send(port, islice(cycle([lines(part)]), 20))
        for count in (2 * part, 5 * part, 10 * part, 15 * part, SOAK_MESSAGES):
            contestant.wait_for(count - LAG * SENSORS)
            sizes = contestant.memory(), contestant.disk()
            rows.append([f"{count:,}", *(f"{size / 1e6:.0f} MB" for size in sizes)])
    print_table(["Messages so far", "Resident memory", "State on disk"], rows)


def main():
    pinned = os.sched_getaffinity(0)
    os.sched_setaffinity(0, range(os.cpu_count()))  # the broker and the sender need a core too
    speed()
    soak()
    os.sched_setaffinity(0, pinned)


if __name__ == "__main__":
    {"speed": speed, "soak": soak}.get(sys.argv[-1], main)()
