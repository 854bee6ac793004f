"""Samples a second through a model with a window, beside its features alone in numpy."""

import json

import msgpack
import numpy as np

from benchmarks.timing import print_table, race
from streamhmm import OnlineEM, Route, Stream
from streamhmm.formats.events import Messages
from streamhmm.service.live_route import LiveRoute
from tests.motors import motor, vibration
from tests.oracle.window import features

TONES, BLOCK, BLOCKS = (30, 70, 180), 4096, 60
TYPES = frozenset(["smoothed", "change", "alarm"])


def live(model, X, **settings):
    stream, blocks = Stream(model, **settings), np.split(X, BLOCKS)
    return lambda: [stream.update_many(block).state[-1] for block in blocks]


def served(model, X, encode):
    """From a message's bytes to its records, with no socket and no journal."""
    route = LiveRoute("", Route((), model, lag=model.lag_of(10), learn=OnlineEM()), TYPES)
    payloads = [encode({"shake": block.ravel().round(4).tolist()}) for block in np.split(X, BLOCKS)]
    events = [[Messages([payload], "motor", 0.0)] for payload in payloads]
    return lambda: [list(route.records(batch, TYPES, print)) for batch in events]


def speeds(hop, X):
    model = motor(*TONES, hop=hop, tests=128, shapes=12)
    runs = {
        "The features in numpy": lambda: [features(model.front, x) for x in np.split(X, BLOCKS)],
        "The features, compiled": lambda: model.front.features(X),
        "`Stream`, with its alarm": live(model, X),
        "and a lag, and learning": live(model, X, lag=model.lag_of(10), learn=OnlineEM()),
        "The service, from msgpack": served(model, X, msgpack.packb),
        "The service, from JSON": served(model, X, lambda fields: json.dumps(fields).encode()),
    }
    return {name: len(X) / seconds / 1e6 for name, seconds in race(runs).items()}


def main():
    X, hops = vibration(*TONES * 20, each=BLOCK, seed=1), (2, 4, 8, 16, 64)
    columns = [speeds(hop, X) for hop in hops]
    rows = [[name, *(f"{each[name]:.1f}" for each in columns)] for name in columns[0]]
    print_table(["Million samples a second, by window", *(str(8 * hop) for hop in hops)], rows)
