"""What keeping a history costs a service with a state file, and how soon a month of it answers.

Times are processor time. `python -m benchmarks.history cost` or `queries` runs one table.
"""

import json
import os
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from benchmarks.contestants import CHANNELS, LAG, MODEL, seconds_of, workplace
from benchmarks.timing import print_table, race
from streamhmm import OnlineEM, Route
from streamhmm.formats.events import Messages, Rows
from streamhmm.service.history.limits import Limits
from streamhmm.service.history.reader import History
from streamhmm.service.state.durable import DurablePipeline
from streamhmm.transports.files.sink import FileSink

START, DAY = 1_772_323_200, 86_400  # 2026-03-01
MOST_COST, MOST_SECONDS = 0.2, 1.0
# Sensors, messages at once, messages before the clock starts and after, and whether they are timed.
CASES = {
    "1,000 sensors, at full speed": (MODEL, 1000, 4000, 20_000, 320_000, False),
    "The same, with times a second apart": (MODEL, 1000, 4000, 20_000, 320_000, True),
    "20,000 sensors, with times": (MODEL, 20_000, 4000, 20_000, 400_000, True),
    "10 sensors, a message at a time": (MODEL, 10, 1, 200, 1000, True),
    "20 sensors with no model": (None, 20, 200, 12_000, 20_000, True),
}


def batches(sensors, at_once, count, timed):
    X = MODEL.sample(count // sensors + sensors, rng=0)[1].round(3).tolist()
    payloads = []
    for number in range(count):
        step, sensor = divmod(number, sensors)
        fields = {"key": f"pump{sensor}", **dict(zip(CHANNELS, X[step + sensor], strict=True))}
        payloads.append(json.dumps(fields | ({"time": START + step} if timed else {})).encode())
    return [payloads[at : at + at_once] for at in range(0, count, at_once)]


def microseconds(model, sensors, at_once, before, count, timed):
    """Without a history and with one. They take turns at each batch, and so share any noise."""
    route, seconds = Route("-", model, lag=LAG, learn=OnlineEM()), [0.0, 0.0]
    with workplace() as folder, ExitStack() as stack:
        pipelines = [
            DurablePipeline(
                folder / f"{limits is None}",
                {"": route},
                [FileSink(Path(os.devnull), frozenset(["smoothed"]), ())],
                history=limits,
            )
            for limits in (None, Limits())
        ]
        for pipeline in pipelines:
            stack.enter_context(closing(pipeline))
        coming = batches(sensors, at_once, before + count, timed)
        for number, batch in enumerate(coming, 1):
            for side, pipeline in enumerate(pipelines):
                started = time.thread_time()
                pipeline.process([Messages(batch, "plant", time.time(), route="")])
                if at_once > 1 or number % 100 == 0:  # as the service does, ten times a second
                    pipeline.attend()
                if number in (before // at_once, len(coming)):
                    pipeline.save_history()
                seconds[side] += (time.thread_time() - started) * (number > before // at_once)
    return [1e6 * each / count for each in seconds]


def replay(count=1_000_000):
    """The same for the whole command, on one sensor's file with a row a second."""
    rows = zip(range(START, START + count), MODEL.sample(count, rng=0)[1].tolist(), strict=True)
    with workplace() as folder:
        text = "".join(f"{at},{a:.3f},{b:.3f},{c:.3f}\n" for at, (a, b, c) in rows)
        (table := folder / "pump.csv").write_text(f"time,{','.join(CHANNELS)}\n{text}")
        run = "-m", "streamhmm", "run", table, "--model", folder / "model", "--state"
        seconds = [
            [seconds_of(*run, folder / f"{n}{off}", *["--no-history"] * off) for off in (1, 0)]
            for n in range(2)
        ]
    return [1e6 * min(each) / count for each in zip(*seconds, strict=True)]


def cost():
    def row(name, without, with_history):
        share = 1 - without / with_history
        verdict = f"{MOST_COST:.0%}{', missed' * (share > MOST_COST)}"
        return name, f"{without:.2f}", f"{with_history:.2f}", f"{share:.0%}", verdict

    rows = [row(name, *microseconds(*case)) for name, case in CASES.items()]
    rows.append(row("`run` on a CSV", *replay()))
    print_table(["Work", "µs a message", "With a history", "Of the rate", "At most"], rows)


def fill(path, sensors=1000, days=30, step=300):
    """Through the service itself: machines that change state a hundred times a day."""
    rng, keys = np.random.default_rng(0), [f"pump{n}" for n in range(sensors)]
    steps, states = DAY // step // 4, np.zeros((1, sensors), int)
    model = MODEL.replace(transitions=np.full((4, 4), 0.35 / 3) + np.eye(4) * (0.65 - 0.35 / 3))
    deviations, owners = np.sqrt(model.emission.variances), np.tile(np.arange(sensors), steps)
    with closing(DurablePipeline(path, {"": Route("-", model)}, [], history=Limits())) as pipeline:
        for part in range(4 * days):
            moves = rng.integers(1, 4, (steps, sensors)) * (rng.random((steps, sensors)) < 0.35)
            states = (states[-1] + moves.cumsum(axis=0)) % 4
            noise = rng.normal(size=(len(owners), 3)) * deviations[states.ravel()]
            values = model.emission.means[states.ravel()] + noise
            times = np.repeat(START + step * (part * steps + np.arange(steps)), sensors)
            columns = owners, keys, owners, times.astype(float), values
            pipeline.process([Rows("plant", *columns, tuple(CHANNELS), route="")])
        pipeline.finish()


def queries():
    with workplace() as folder:
        fill(path := folder / "state")
        history, month = History.of_file(path), (START, START + 30 * DAY)
        one = history.sensors("pump500")
        episodes = history.records("episodes", limit=1).total
        print(f"{episodes:,} episodes, in a file of {path.stat().st_size / 1e6:,.0f} MB\n")
        calls = {
            "Totals": lambda: history.totals(None, *month),
            "Totals by day": lambda: history.totals(None, *month, "day"),
            "Totals by shift": lambda: history.totals(None, *month, "8h"),
            "A page of 10,000 episodes": lambda: history.records("episodes", limit=10_000),
            "A timeline of 200 bins": lambda: history.timeline(None, *month, 200),
            "One sensor's episodes": lambda: history.records("episodes", one),
            "One sensor's readings": lambda: history.readings(*one),
        }
        found = race(calls, rounds=2)
        for flags in "--of totals", "--of totals --by day", "--of episodes --key pump500":
            command = "-m", "streamhmm", "history", path, *flags.split()
            found[f"`history {flags}`, start-up included"] = min(seconds_of(*command) for _ in "12")
    rows = (
        (name, f"{seconds:.2f}", f"{MOST_SECONDS:g}{', missed' * (seconds > MOST_SECONDS)}")
        for name, seconds in found.items()
    )
    print_table(["A month of 1,000 sensors", "Seconds", "At most"], rows)


def main(names=()):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every start would compile our sources
    for each in cost, queries:
        if each.__name__ in names or not names:
            each()


if __name__ == "__main__":
    main(sys.argv[1:])
