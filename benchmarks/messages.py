"""How fast each form of message becomes readings, beside plain JSON."""

import json

import msgpack
import numpy as np

from benchmarks.timing import print_table, race
from streamhmm import HMM, Gaussian, Route
from streamhmm.engine.readings import Readings
from streamhmm.formats.events import Messages
from streamhmm.formats.messages.sparkplug.payloads import payload_class
from streamhmm.service.intake.intake import Intake

COUNT, BATCH, SENSORS, START = 20_480, 1024, 100, 1_772_622_000
MODEL = HMM([1], [[1]], Gaussian([[0, 0, 0]], [[1, 1, 1]]), channels=["amps", "volts", "heat"])


def as_json(key, time, fields):
    return json.dumps({"key": key, "time": time, **fields}).encode()


def as_msgpack(key, time, fields):
    return msgpack.packb({"key": key, "time": time, **fields})


def with_a_bare_nan(key, time, fields):
    return as_json(key, time, fields)[:-1] + b', "spare": nan}'


def as_metrics(key, time, fields):
    metrics = [{"name": name, "value": value} for name, value in fields.items()]
    return as_json(key, time, {"metrics": metrics})


def as_line(key, time, fields):
    cells = ",".join(f"{name}={value}" for name, value in fields.items())
    return f"pump,id={key} {cells} {time * 10**9}".encode()


def as_sparkplug(key, time, fields):
    message = payload_class()(timestamp=1000 * time)
    for alias, (name, value) in enumerate(fields.items()):
        declared = {"name": name.encode(), "datatype": 10} if time == START else {}
        message.metrics.add(alias=alias, timestamp=1000 * time, double_value=value, **declared)
    return message.SerializeToString()


FORMS = {
    "JSON": as_json,
    "msgpack": as_msgpack,
    "JSON with a bare `nan`": with_a_bare_nan,
    "A list of metrics": as_metrics,
    "Line protocol": as_line,
    "Sparkplug B, by alias": as_sparkplug,
}


def batches(encode):
    values = np.random.default_rng(0).normal(5, 3, (COUNT, 3)).round(3).tolist()
    for start in range(0, COUNT, BATCH):
        rows = [(f"p{n % SENSORS}", START + n // SENSORS, n) for n in range(start, start + BATCH)]
        fields = [dict(zip(MODEL.channels, values[n], strict=True)) for *_, n in rows]
        payloads = [encode(*row[:2], each) for row, each in zip(rows, fields, strict=True)]
        event = Messages(payloads, "plant", rows[-1][1])
        if encode is as_sparkplug:
            kinds = [("DBIRTH" if time == START else "DDATA", key) for key, time, _ in rows]
            event.origins = [f"spBv1.0/plant/{kind}/edge/{key}" for kind, key in kinds]
            event.keys, event.sparkplug = [key for _, key in kinds], True
        yield [event]


def reader(encode):
    prepared = list(batches(encode))

    def read():
        intake = Intake(Route((), MODEL))
        items = (item for events in prepared for item in intake.feed(events, print))
        assert sum(len(item) for item in items if isinstance(item, Readings)) == COUNT

    return read


def main():
    seconds = race({name: reader(encode) for name, encode in FORMS.items()})
    print_table(
        ["Three channels", "µs a message", "Times JSON's"],
        [(n, f"{1e6 * s / COUNT:.1f}", f"{s / seconds['JSON']:.1f}") for n, s in seconds.items()],
    )
