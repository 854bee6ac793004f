"""Programs that are timed as whole processes, and the messages and broker that they get."""

import getpass
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.workloads import model_of
from streamhmm.transports.embedded_broker import free_port

LAG = 10
CHANNELS = ["amps", "heat", "bar"]
MODEL = model_of(4, 3).replace(states=["off", "idle", "running", "straining"], channels=CHANNELS)


def messages(count, sensors):
    """(key, payload) for each sensor in turn; every sensor's readings are a draw from the model."""
    X = MODEL.sample(count // sensors + sensors, rng=0)[1].round(3).tolist()
    for number in range(count):
        step, sensor = divmod(number, sensors)
        fields = {"key": f"pump{sensor}", **dict(zip(CHANNELS, X[step + sensor], strict=True))}
        yield fields["key"], json.dumps(fields).encode()


def lines(count, sensors):
    return b"".join(payload + b"\n" for _, payload in messages(count, sensors))


class Contestant:
    def __init__(self, process):
        self.process, self._lines = process, 0

    def read(self):
        """Wait for more output, and return how many lines there have been."""
        if not (chunk := os.read(self.process.stdout.fileno(), 1 << 20)):
            raise RuntimeError(f"{self.process.args} ended early")
        self._lines += chunk.count(b"\n")
        return self._lines

    def wait_for(self, lines):
        while self._lines < lines:
            self.read()

    def seconds(self):
        """The processor time that all its threads have taken so far."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def memory(self, kind="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{kind}:\s+(\d+)", status)[1]) * 1024


def seconds_of(*arguments):
    """The processor time of a Python process, from its start to its end."""
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return usage.ru_utime + usage.ru_stime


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
def workplace():
    """A folder with the model in it. /tmp may be memory, where syncs are free."""
    Path("build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir="build") as name:
        MODEL.save(Path(name, "model"))
        yield Path(name)


def service(folder, source, *flags):
    flags = "--model", folder / "model", "--lag", LAG, "--state", folder / "state", *flags
    return python("-m", "streamhmm", "run", source, *flags)


def send(port, chunks):
    def work():
        with socket.create_connection(("127.0.0.1", port)) as connection:
            for chunk in chunks:
                connection.sendall(chunk)

    threading.Thread(target=work, daemon=True).start()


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
