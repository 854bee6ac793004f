"""The service through each interface, with smoothing and learning on, beside simple scripts.

Every contestant is a process of its own, and its time is all the processor time that it takes,
start-up included. `python -m benchmarks.service csv tcp` runs only those.
"""

import os
import signal
import socket
import statistics
import sys
import time
from contextlib import contextmanager
from itertools import islice

import numpy as np

from benchmarks.contestants import (
    CHANNELS,
    LAG,
    MODEL,
    Publisher,
    lines,
    messages,
    mosquitto,
    python,
    seconds_of,
    send,
    service,
    workplace,
)
from benchmarks.timing import print_table
from streamhmm.transports.embedded_broker import free_port

SENSORS, ROUNDS = 1000, 3
ROWS, MQTT_MESSAGES, PACED_MESSAGES = 1_000_000, 300_000, 600
PACE = 0.005  # seconds between the messages whose latency is measured

POLARS_AND_HMMLEARN = f"""
import sys, numpy as np, polars as pl
from hmmlearn.hmm import GaussianHMM
model = GaussianHMM(4, "diag")
model.startprob_ = np.array({MODEL.initial.tolist()})
model.transmat_ = np.array({MODEL.transitions.tolist()})
model.means_ = np.array({MODEL.emission.means.tolist()})
model.covars_ = np.array({MODEL.emission.variances.tolist()})
table, states = pl.read_csv(sys.argv[1], try_parse_dates=True), {list(MODEL.states)}
p = model.predict_proba(table.select({CHANNELS}).to_numpy())
table.with_row_index().select(
    pl.lit("smoothed").alias("type"), pl.lit("pump").alias("key"), "index", "time",
    state=pl.Series(states).gather(p.argmax(axis=1)),
    probabilities=pl.DataFrame(p, schema=states).to_struct(),
    surprise=pl.Series(-np.log(p.max(axis=1))), alarm=False,
).write_ndjson(sys.stdout.buffer)
"""
JSON_LOOP = """
import json, sys
for index, line in enumerate(open(sys.argv[1], "rb").readlines()):
    reading = json.loads(line)
    x = reading["amps"] / 7
    probabilities = {"off": x, "idle": x * 1e-2, "running": x * 1e-3, "straining": x * 1e-7}
    json.dumps({
        "type": "smoothed", "key": reading["key"], "index": index, "time": "2026-03-04T11:00:00Z",
        "state": "idle", "probabilities": probabilities, "surprise": x * 3, "alarm": False,
    })
"""
MONITOR = f"""
import asyncio, sys, msgspec, streamhmm
async def readings():
    for line in open(sys.argv[1], "rb"):
        yield msgspec.json.decode(line)
async def main():
    model, learn, count = streamhmm.load(sys.argv[2]), streamhmm.OnlineEM(), 0
    async with streamhmm.monitor(readings(), model, lag={LAG}, learn=learn) as live:
        async for record in live:
            count += 1
    assert count == {ROWS}
asyncio.run(main())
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


def csv(folder):
    times = np.datetime64("2026-03-04T11:00:00") + np.arange(ROWS)
    rows = zip(times.astype(str), *MODEL.sample(ROWS, rng=0)[1].round(4).T.tolist(), strict=True)
    text = "".join(f"{at},{a},{b},{c}\n" for at, a, b, c in rows)
    (table := folder / "pump.csv").write_text(f"time,{','.join(CHANNELS)}\n{text}")
    run = "-m", "streamhmm", "run", table, "--model", folder / "model", "--lag", LAG

    def peer():
        return seconds_of("-c", POLARS_AND_HMMLEARN, table)

    yield "`run` on a CSV", "polars and hmmlearn", 1.5, lambda: seconds_of(*run), peer
    yield "`--emit change`", "The same", 3, lambda: seconds_of(*run, "--emit", "change"), peer


def tcp(folder):
    (file := folder / "lines").write_bytes(data := lines(ROWS, SENSORS))

    def ours():
        with workplace() as own, service(own, f"tcp://:{(port := free_port())}") as contestant:
            send(port, [data])
            contestant.wait_for(ROWS - LAG * SENSORS)
            return contestant.seconds()

    def peer():
        return seconds_of("-c", JSON_LOOP, file)

    yield "TCP, with state", "A json loop", 2, ours, peer
    yield (
        "`monitor`",
        "The same",
        1.5,
        lambda: seconds_of("-c", MONITOR, file, folder / "model"),
        peer,
    )


def mqtt(_):
    sent = list(messages(MQTT_MESSAGES, SENSORS))

    def seconds(ours):
        """It is paused while the broker is filled, or the publisher would set the pace."""
        with subscriber(ours, 1000) as (contestant, publisher):
            for start in range(0, MQTT_MESSAGES, 50_000):  # within the 65,535 packet ids
                contestant.process.send_signal(signal.SIGSTOP)
                unsent = iter(sent[start : start + 50_000])
                while batch := list(islice(unsent, 1000)):
                    publisher.publish(batch)
                contestant.process.send_signal(signal.SIGCONT)
                contestant.wait_for(start + 50_000 - LAG * SENSORS * ours)
            return contestant.seconds()

    yield "MQTT, with state", "An aiomqtt loop", 10, lambda: seconds(True), lambda: seconds(False)


@contextmanager
def subscriber(ours, every, *flags):
    """A contestant and a publisher, on a broker of their own."""
    with mosquitto() as port, workplace() as folder:
        url = f"mqtt://127.0.0.1:{port}/plant/{{key}}/data"
        starting = service(folder, url, *flags) if ours else python("-c", AIOMQTT_LOOP, port, every)
        with starting as contestant, socket.create_connection(("127.0.0.1", port)) as connection:
            yield contestant, Publisher(connection)


def latencies(contestant, send_one):
    """From sending a message to reading its line: for us, its filtered record."""
    for count, message in enumerate(messages(PACED_MESSAGES, 10), 1):
        time.sleep(PACE)
        started = time.perf_counter()
        send_one(message)
        contestant.wait_for(count)
        yield time.perf_counter() - started


def latency():
    found, port = {}, free_port()
    with (
        workplace() as folder,
        service(folder, f"tcp://:{port}", "--emit", "filtered") as contestant,
        socket.create_connection(("127.0.0.1", port)) as sender,
    ):
        found["TCP"] = [*latencies(contestant, lambda message: sender.sendall(message[1] + b"\n"))]
    for name, ours in [("MQTT", True), ("MQTT, an aiomqtt loop", False)]:
        with subscriber(ours, 1, "--emit", "filtered") as (contestant, publisher):
            found[name] = [*latencies(contestant, lambda message: publisher.publish([message]))]
    cuts = {name: statistics.quantiles(each, n=100) for name, each in found.items()}
    rows = ([name, *(f"{cuts[name][at - 1] * 1e3:.2f} ms" for at in (50, 99))] for name in cuts)
    print_table(["One message, with state", "Median", "99th percentile"], rows)


def rates(contests):
    for contest in contests:
        with workplace() as folder:
            best = {}  # two works may share a peer
            for work, peer, target, *runs in contest(folder):
                for run in [run for run in runs if run not in best] * ROUNDS:
                    best[run] = min(best.get(run, np.inf), run())
                ours, theirs = (best[run] for run in runs)
                verdict = f"{target}{'' if theirs / ours >= target else ', missed'}"
                yield work, f"{ours:.2f}", peer, f"{theirs:.2f}", f"{theirs / ours:.2f}", verdict


def main(names=()):
    pinned = os.sched_getaffinity(0)
    os.sched_setaffinity(0, range(os.cpu_count()))  # the broker and the sender need a core too
    os.environ["POLARS_MAX_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every start would compile our sources
    if contests := [each for each in (csv, tcp, mqtt) if each.__name__ in names or not names]:
        header = ["Work", "Seconds", "Beside", "Its seconds", "Times as fast", "Target"]
        print_table(header, rates(contests))
    if "latency" in names or not names:
        latency()
    os.sched_setaffinity(0, pinned)


if __name__ == "__main__":
    main(sys.argv[1:])
