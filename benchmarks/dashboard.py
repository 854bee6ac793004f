"""What the dashboard adds to each message's way through the pipeline, and what its pages cost."""

import json
import os
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table, race
from streamhmm import HMM, Gaussian, OnlineEM
from streamhmm.formats.events import Messages
from streamhmm.service.config import Route
from streamhmm.service.history.limits import Limits
from streamhmm.service.pipeline import Pipeline
from streamhmm.service.runner import Runner
from streamhmm.transports.files.sink import FileSink
from streamhmm.web.board import Board
from streamhmm.web.past import Past, Wish
from streamhmm.web.views import Views

MEANS = 4.0 * np.arange(4)[:, None] + np.zeros(3)
MODEL = HMM(
    [0.25] * 4, 0.0025 + 0.99 * np.eye(4), Gaussian(MEANS, np.ones((4, 3))), channels=[*"abc"]
)


def microseconds(sensors, at_once, count):
    values = MODEL.sample(count // sensors, rng=0)[1].round(3).tolist()
    payloads = [
        json.dumps({"key": f"pump{key}", **dict(zip("abc", row, strict=True))}).encode()
        for row in values
        for key in range(sensors)
    ]

    def run(*sinks, **history):
        route = Route("-", MODEL, lag=10, learn=OnlineEM())
        pipeline = Pipeline(
            {"": route}, [FileSink(Path(os.devnull), frozenset(["change"]), ()), *sinks], **history
        )

        def once():
            for start in range(0, count, at_once):
                arrived = payloads[start : start + at_once]
                pipeline.process([Messages(arrived, "plant", time.time(), route="")])
            pipeline.save_history()

        return once

    seconds = race({"without": run(), "with": run(Board(), history=Limits())}, rounds=3)
    return [f"{1e6 * each / count:.1f}" for each in seconds.values()]


def milliseconds(sensors):
    """Of the server, for one refresh of each page."""
    pipeline = Pipeline({"": Route("-", MODEL, lag=10)}, [board := Board()], history=Limits())
    for row in MODEL.sample(12, rng=0)[1].round(3).tolist():
        values = dict(zip("abc", row, strict=True))
        arrived = [{"key": f"pump{key}", **values} for key in range(sensors)]
        pipeline.process([Messages(arrived, "plant", time.time(), route="")])
    pipeline.save_history()
    past, wish = Past(views := Views(board, Runner([], pipeline))), Wish(None, None)

    def plant(search=""):
        for _ in "list", "timeline":
            names = views.find(search, urgent_first=False)[:50]
        return views.status(), [*map(views.summary, names)], past.timeline(names, wish)

    pages = {
        "plant": plant,
        "search": lambda: plant("pump99"),
        "sensor": lambda: (views.detail(("", "pump1")), past.sensor(("", "pump1"), wish)),
        "alarms": lambda: past.alarms(None, "", 0, 50, notices=False),
    }
    return [f"{1e3 * each:.0f}" for each in race(pages, rounds=3).values()]


def main():
    cases = [(1, 4000, 100_000), (1000, 4000, 100_000), (100_000, 4000, 100_000), (10, 1, 3000)]
    rows = ([f"{case[0]:,}", f"{case[1]:,}", *microseconds(*case)] for case in cases)
    print_table(["Sensors", "Messages at once", "µs a message", "With the dashboard"], rows)
    rows = ([f"{sensors:,}", *milliseconds(sensors)] for sensors in (100, 100_000))
    print_table(["Sensors", "Plant, in ms", "With a search", "A sensor", "Alarms"], rows)
