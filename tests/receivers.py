"""Real servers on loopback that sinks send to: HTTP, SMTP and InfluxDB."""

import json
import threading
import time
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from streamhmm.transports import sender
from streamhmm.transports.embedded_broker import free_port
from streamhmm.transports.sinks import SinkWish, sinks_for
from tests.brokers import Server, _served, program

SILENCE = None  # as an answer


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes
    time: float
    status: int | None


class Hook(ThreadingHTTPServer):
    """It gives the `answers` in turn, and then what `rule` makes of a body.

    An answer is a status, or that and headers. Its text repeats the path and the login.
    """

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.requests, self.answers, self.rule = [], deque(), lambda _body: 200
        self.authority = f"127.0.0.1:{self.server_port}"
        self.origin = f"{'https' if tls else 'http'}://{self.authority}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    @property
    def taken(self):
        return [json.loads(each.body) for each in self.requests if each.status == 200]

    def handle_error(self, request, client_address):
        """A sink may hang up at any time."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        hook, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = hook.answers.popleft() if hook.answers else hook.rule(body)
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        hook.requests.append(Request(self.path, dict(self.headers), body, time.time(), status))
        if status is SILENCE:
            return
        text = json.dumps({"error": f"{self.path} {self.headers['Authorization']}"}).encode()
        self.send_response(status, self.path)
        for name, value in (headers | {"Content-Length": len(text)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST

    def log_message(self, *_):
        pass


class InfluxDb(Server):
    name = "influxd"

    def start(self, *http_settings):
        config = self._configured(
            "reporting-enabled = false\nreporting-disabled = true",  # Debian's name, and InfluxDB's
            f'bind-address = "127.0.0.1:{free_port()}"',
            f'[meta]\ndir = "{self._folder}/meta"',
            f'[data]\ndir = "{self._folder}/data"\nwal-dir = "{self._folder}/wal"',
            "[monitor]\nstore-enabled = false",
            f'[http]\nbind-address = "127.0.0.1:{self.port}"\nlog-enabled = false',
            *http_settings,
        )
        return self._run([program(self.name), "-config", config])

    def query(self, text, database="", **login):
        """The rows, without their nulls."""
        form = urlencode({"q": text, "db": database, "epoch": "ns"}).encode()
        url = f"http://127.0.0.1:{self.port}/query?{urlencode(login)}"
        with build_opener(ProxyHandler({})).open(url, form) as response:
            [result] = json.load(response)["results"]
        assert "error" not in result
        return [
            {name: x for name, x in zip(series["columns"], row, strict=True) if x is not None}
            for series in result.get("series", [])
            for row in series["values"]
        ]


@pytest.fixture
def hook():
    with Hook() as server:
        yield server


@pytest.fixture(scope="session")
def influxdb(tmp_path_factory):
    """Running, and shared: use a database of your own."""
    yield from _served(InfluxDb, tmp_path_factory.mktemp("influxdb"), started=True)


@pytest.fixture
def opened(monkeypatch):
    """Opens the sink of a URL, with short pauses. Its dead letters gather in `.refused`."""
    monkeypatch.setattr(sender, "FIRST_PAUSE", 0.01)
    monkeypatch.setattr(sender, "LONGEST_PAUSE", 0.2)
    monkeypatch.setenv("no_proxy", "*")
    sinks = []

    def open_sink(url, types=None, **wish):
        [sink] = sinks_for(SinkWish(url, types and frozenset(types), **wish))
        sinks.append(sink)
        sink.refused = []
        sink.give_up = sink.refused.append
        sink.open()
        return sink

    yield open_sink
    for sink in sinks:
        sink.close()
