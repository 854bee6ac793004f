"""A running `streamhmm run --http`, to send readings to and to ask."""

import json
import re
import socket
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest
from prometheus_client.parser import text_string_to_metric_families

MARKUP = '<img src=x onerror="alert(1)"><b>&amp;</b>'
IDLE, RUNNING = [0.9, 1.1], [4.9, 5.1]
FAULT = list(range(40, 60))
START = 1_772_622_000  # 2026-03-04T11:00:00Z


class Service:
    def __init__(self, command):
        self.command = command
        self.port = int(re.search(r"dashboard: http://\S+:(\d+)/", command.errors)[1])
        self.url = f"http://127.0.0.1:{self.port}/"
        self.headers = {}

    def send(self, *messages, source=0):
        """Sends them as one list, and returns once that batch's records are written."""
        handled, batches = self._handled() + len(messages), self._batches()
        self.tell(*messages, source=source)
        self.command.wait_for(lambda: self._handled() == handled and self._batches() > batches)

    def tell(self, *messages, source=0):
        port = int(re.findall(r":(\d+)", re.search("ready: .*", self.command.errors)[0])[source])
        with socket.create_connection(("127.0.0.1", port)) as sender:
            sender.sendall(json.dumps(messages).encode() + b"\n")

    def post(self, action, body, **headers):
        headers = {"Content-Type": "application/json"} | headers
        return self.ask(f"/api/{action}", "POST", json.dumps(body), **headers)

    def ask(self, path, method="GET", body=None, **headers):
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body, self.headers | headers)
            response = connection.getresponse()
            response.text = response.read().decode()
        return response

    def json(self, path, **query):
        response = self.ask(f"{path}?{urlencode(query)}")
        assert response.status == 200, response.text
        return json.loads(response.text, parse_constant=pytest.fail)

    def metrics(self):
        """Each value by its name and its labels' values."""
        families = text_string_to_metric_families(self.ask("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return {(each.name, *each.labels.values()): each.value for each in samples}

    def _batches(self):
        return self.metrics()["streamhmm_latency_seconds_count",]

    def _handled(self):
        status = self.json("/api/status")
        return status["readings"] + status["rejections"]


def readings(key, amps, first=0, step=1):
    """Messages `step` seconds apart. At 1, their sensor falls silent ten seconds later."""
    return [{"key": key, "time": START + step * t, "amps": x} for t, x in enumerate(amps, first)]


def fridge(key, watts):
    return [{"key": key, "time": START + t, "celsius": 3.5, "watts": watts + t} for t in range(3)]
