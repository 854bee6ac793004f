"""Processor time of the webhook, InfluxDB and Apprise sinks, each beside a plain peer."""

import http.client
import json
import multiprocessing
import tempfile
import time
from contextlib import closing
from pathlib import Path

import apprise
import requests

from benchmarks.timing import print_table, race
from streamhmm import HMM, Gaussian
from streamhmm.formats.events import Messages
from streamhmm.formats.records import Record
from streamhmm.service.config import Route
from streamhmm.service.pipeline import Pipeline
from streamhmm.transports.sinks import SinkWish, sinks_for
from tests.receivers import Hook, InfluxDb

MANY, FEW, STORM, SENSORS, ROUNDS = 50_000, 1000, 200, 100, 3


def smoothed(count):
    model = HMM([0.5, 0.5], [[0.95, 0.05], [0.05, 0.95]], Gaussian([1.0, 4.0], [1.0, 1.0]))
    values = model.sample(count, rng=0)[1].ravel().tolist()
    payloads = [
        {"key": f"pump{n % SENSORS}", "time": 1.7e9 + n // SENSORS, "value": value}
        for n, value in enumerate(values)
    ]
    pipeline = Pipeline({"": Route("-", model)}, [])
    made = pipeline.records([Messages(payloads, "here", 1.8e9)], ["smoothed"], print)
    return [records for _, records in made]


def through_sink(url, batches):
    """Its start and stop are left out."""
    [sink] = sinks_for(SinkWish(url, None))
    sink.open()

    def run():
        for records in batches:
            sink.write(records)
        sink.outbox.drain()

    return sink, run


def as_dict(record):
    names = ("type", "key", "index", "state", "probabilities", "surprise", "alarm")
    return {name: getattr(record, name) for name in names} | {"time": record.time.isoformat()}


def as_line(record):
    """With nothing escaped."""
    shares = ",".join(f"p_{name}={share}" for name, share in record.probabilities.items())
    return (
        f'peer,key={record.key} index={record.index}i,state="{record.state}",'
        f"confidence={record.confidence},surprise={record.surprise},alarm={record.alarm},{shares} "
        f"{int(record.time.timestamp() * 1e9)}"
    )


def in_parts(items, size):
    return (items[start : start + size] for start in range(0, len(items), size))


def serve(ports):
    with Hook() as hook:
        ports.put(hook.server_port)
        while True:
            time.sleep(1)
            hook.requests.clear()


def contests(port, influx_port):
    origin, session = f"http://127.0.0.1:{port}", requests.Session()
    session.trust_env = False
    many, few = smoothed(MANY), smoothed(FEW)
    many_objects, few_objects = ([x for part in each for x in part] for each in (many, few))
    alarms = [
        Record("alarm", f"pump{n}", 1, None, alarm=True, message="amps is 9") for n in range(STORM)
    ]
    notifier = apprise.Apprise(f"json://127.0.0.1:{port}")

    def post_each():
        for record in few_objects:
            session.post(origin, json=as_dict(record)).raise_for_status()

    def post_each_bare():
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for record in few_objects:
                connection.request("POST", "/", json.dumps(as_dict(record)).encode())
                connection.getresponse().read()

    def post_arrays():
        for part in in_parts(many_objects, 1000):
            session.post(origin, json=list(map(as_dict, part))).raise_for_status()

    def post_lines():
        for part in in_parts(many_objects, 5000):
            url = f"http://127.0.0.1:{influx_port}/write?db=plant"
            session.post(url, "\n".join(map(as_line, part)).encode()).raise_for_status()

    def notify_each():
        for record in alarms:
            assert notifier.notify(f"{record.key} is in alarm: {record.message}")

    yield "Webhook", origin, few, "`requests.Session`", post_each
    yield "Webhook", origin, few, "`http.client`", post_each_bare
    yield "Webhook, `send_batch=1000`", f"{origin}?send_batch=1000", many, "`requests`", post_arrays
    influx = f"influx://127.0.0.1:{influx_port}/plant"
    yield "InfluxDB", influx, many, "f-strings and `requests`", post_lines
    storm = f"Apprise, a storm of {STORM}"
    yield storm, f"json://127.0.0.1:{port}", [alarms], "A `notify` for each", notify_each


def rows(port, influx_port):
    for title, url, batches, peer, run_peer in contests(port, influx_port):
        sink, run = through_sink(url, batches)
        with closing(sink):
            seconds = race({"ours": run, "peer": run_peer}, ROUNDS)
        ours, theirs = (x / sum(map(len, batches)) * 1e6 for x in seconds.values())
        yield title, f"{ours:,.1f}", peer, f"{theirs:,.1f}", f"{theirs / ours:.1f}"


def main():
    context = multiprocessing.get_context("spawn")
    server = context.Process(target=serve, args=[ports := context.Queue()], daemon=True)
    server.start()
    with tempfile.TemporaryDirectory() as folder:
        influx = InfluxDb(Path(folder))
        try:
            influx.start().query("CREATE DATABASE plant")
            header = ["Sink", "µs a record", "Peer", "Its µs", "Ratio"]
            print_table(header, rows(ports.get(), influx.port))
        finally:
            influx.stop()
            server.terminate()
