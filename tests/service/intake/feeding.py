"""An intake, fed by hand. Times are in seconds from NOW."""

import numpy as np

from streamhmm import HMM, Gaussian, Route
from streamhmm.engine.readings import Readings
from streamhmm.formats.events import Listening, Tick
from streamhmm.service.intake.intake import Intake
from streamhmm.service.intake.ledger import Silent
from tests import events
from tests.events import NOW

STAYS = [[0.95, 0.05], [0.05, 0.95]]  # 20 steps, so a value is held for 100
PLUG = HMM([0.5, 0.5], STAYS, Gaussian([1, 500], [1, 100]), channels=["watts"])
BOILER = HMM([0.5, 0.5], STAYS, Gaussian(np.eye(2), np.ones((2, 2))), channels=["a", "b"])


def intake(model=PLUG, **fields):
    return Intake(Route((), model, **fields))


def message(arrival, value, channel=None, key="k", **more):
    return events.message(value, key, NOW + arrival, channel, **more)


def timed(arrival, time, watts=500, **more):
    return message(arrival, {"watts": watts, "time": NOW + time}, **more)


def table(times, values, **more):
    return events.table(np.array(times) + NOW, values, **more)


def tick(time, keys=None):
    return Tick(NOW + time, keys)


def ticks(start, stop):
    return [tick(time) for time in range(start, stop)]


def away(time):
    return Listening("broker", False, NOW + time)


def back(time):
    return Listening("broker", True, NOW + time)


def found(intake, batch, key=None):
    """(time, *values) for each reading, with None for NaN; "stale KEY"; and "rejected"."""
    items = []
    for item in intake.feed(batch, lambda _: items.append("rejected")):
        if isinstance(item, Silent) and key in (None, item.key):
            items.append(f"{'forget' if item.for_good else 'stale'} {item.key}")
        elif isinstance(item, Readings):
            for owner, time, row in zip(item.owners, item.times, item.values.tolist(), strict=True):
                cells = [cell if cell == cell else None for cell in row]
                cells = zip(item.fields[owner], cells, strict=False) if item.fields else cells
                if key in (None, item.keys[owner]):
                    items.append((round(time - NOW, 3) if time == time else None, *cells))
    return items
