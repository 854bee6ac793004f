"""Kills `streamhmm run` at random moments while devices publish, and counts every reading.

    python -m benchmarks.soak [KILLS] [--brokers mosquitto,nats] [--cases plain,every] [--equal]

Each run is forked from a process that has already imported everything, so a kill costs little
more than the service's own recovery.
"""

import argparse
import json
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from itertools import count, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.warm import PUMP, serve
from streamhmm import OnlineEM, Stream
from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.sink import MqttSink
from tests.brokers import Aedes, Mosquitto, Nats, RabbitMq

KILLS = 1000
BROKERS = {
    "mosquitto": (Mosquitto, ["max_queued_messages 0", "set_tcp_nodelay true"]),
    "nats": (Nats, ['ack_wait: "1s"']),  # or each kill could cost half a minute
    "rabbitmq": (RabbitMq, []),
    "aedes": (Aedes, []),
}
CASES = {  # the flags, and what follows the key in a topic
    "plain": (["--model", "pump.model"], ""),
    "no_model": (["--channels", "amps,heat"], ""),
    "every": (["--model", "pump.model", "--every", "60s"], ""),
    "channel": (["--model", "pump.model"], "/{channel}"),
}
KEYS = [f"pump{number}" for number in range(4)]
START, STEP = 1_700_000_000, 60  # the devices' clocks, which run fast
PAUSE, PATIENCE = 0.02, 90  # seconds: between two readings of a device, and with no progress


class Outcome(NamedTuple):
    readings: int
    lost: int
    twice: int
    unlike: int  # sensors whose records are not those of an unbroken run


class Trial:
    """One case on one broker, with one state file."""

    def __init__(self, broker, case, folder, equal):
        self.broker, self.case, self.folder = broker, case, folder
        # With no time and whole values, most messages are equal to one just before.
        self.timed = case == "every" or not (equal or case == "channel")
        self.equal = equal and case != "every"
        self.sent = {key: [] for key in KEYS}
        flags, end = CASES[case]
        self.arguments = ["run", broker.url(f"{case}/{{key}}{end}"), *flags, "--lag", "0"]
        self.arguments += ["--state", "state", "--to", "readings://"]
        PUMP.save(folder / "pump.model")
        (folder / "log").touch()

    def run(self, kills, rng):
        enough = threading.Event()
        devices = threading.Thread(target=self.publish, args=[enough])
        service = self.start(wait=True)
        devices.start()
        try:
            for _ in range(kills):
                if rng.random() < 0.1:  # so that acknowledgements cross what NATS sends again
                    os.kill(service.pid, signal.SIGSTOP)
                    time.sleep(rng.uniform(0.9, 1.3))
                    os.kill(service.pid, signal.SIGCONT)
                time.sleep(rng.uniform(0, 0.3))
                assert service.is_alive(), self.log()
                service.kill()
                service.join()
                # A quarter are killed again while they recover, or take their backlog.
                service = self.start(wait=rng.random() > 0.25)
            enough.set()
            devices.join()
            self.wait_for_the_rest()
            service.terminate()
            service.join()
            assert service.exitcode == 0, self.log()
        finally:
            enough.set()
            service.kill()
        return self.judge()

    def start(self, *, wait):
        readies = self.log().count("ready: ")
        service = multiprocessing.get_context("forkserver").Process(
            target=serve, args=[self.folder, self.arguments]
        )
        service.start()
        deadline = time.monotonic() + PATIENCE
        while wait and self.log().count("ready: ") == readies:
            assert service.is_alive(), self.log()
            assert time.monotonic() < deadline, self.log()
            time.sleep(0.02)
        return service

    def log(self):
        return (self.folder / "log").read_text()

    def publish(self, enough):
        values = {key: PUMP.sample(5000, rng=seed)[1] for seed, key in enumerate(KEYS)}
        with closing(MqttSink(Address.parse(self.broker.url("")), frozenset())) as sink:
            sink.open()
            for step in count():
                # With no model, a sensor gives no record until its warm-up is over.
                if enough.wait(PAUSE) and (step > 600 or self.case != "no_model"):
                    break
                for key, rows in values.items():
                    row = rows[step % len(rows)]
                    row = (row // 4 * 4 if self.equal else row + step * 1e-9).tolist()
                    self.sent[key].append(row)
                    sink.outbox.put(self.messages(key, step, row))
            sink.outbox.drain()

    def messages(self, key, step, row):
        fields = dict(zip(PUMP.channels, row, strict=True))
        if self.case == "channel":
            return [(f"channel/{key}/{name}", repr(x).encode()) for name, x in fields.items()]
        fields |= {"time": START + STEP * step} if self.timed else {}
        return [(f"{self.case}/{key}", json.dumps(fields).encode())]

    def records(self):
        """By key and index. One that is written again after a kill must be the same."""
        found = {key: {} for key in KEYS}
        for line in (self.folder / "out.jsonl").read_text().splitlines():
            with suppress(json.JSONDecodeError):  # cut short by a kill
                record = json.loads(line)
                assert found[record["key"]].setdefault(record["index"], record) == record, record
        return found

    def wait_for_the_rest(self):
        taken, since = 0, time.monotonic()
        while taken < sum(map(len, self.sent.values())) and time.monotonic() < since + PATIENCE / 3:
            time.sleep(0.5)
            if (now := sum(map(len, self.records().values()))) > taken:
                taken, since = now, time.monotonic()
        time.sleep(1.5)  # for any repeat

    def judge(self):
        lost = twice = unlike = 0
        for key, found in self.records().items():
            sent, records = self.sent[key], list(found.values())
            taken = [record["values"] for record in records]
            # A step that holds the last values is no report.
            reports = [row for row, _ in groupby(taken)] if self.case == "every" else taken
            ours, theirs = values_in(sent), values_in(reports)
            lost += -(-(ours - theirs).total() // len(PUMP.channels))
            twice += -(-(theirs - ours).total() // len(PUMP.channels))
            right = taken == sent and list(found) == list(range(len(sent)))
            if right and self.case != "no_model":
                unbroken = Stream(PUMP, learn=OnlineEM()).update_many(sent).surprise
                right = np.allclose([each["surprise"] for each in records], unbroken, atol=1e-9)
            unlike += not right
        return Outcome(sum(map(len, self.sent.values())), lost, twice, unlike)


def values_in(rows):
    return Counter((at, x) for row in rows for at, x in enumerate(row) if x is not None)


def main(kills=KILLS, brokers=("mosquitto", "nats", "rabbitmq"), cases=CASES, equal=False):
    multiprocessing.set_forkserver_preload(["benchmarks.warm", "tests.brokers"])
    trials, rng, faults = len(brokers) * len(cases), random.Random(), 0
    shares = (kills // trials + (number < kills % trials) for number in count())
    print("| Broker | Case | Kills | Readings | Lost | Twice | Sensors unlike an unbroken run |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="soak") as scratch:
        for name in brokers:
            kind, settings = BROKERS[name]
            (home := Path(scratch, name)).mkdir()
            broker = kind(home)
            try:
                broker.start(*settings)
                for case, share in zip(cases, shares, strict=False):
                    (folder := home / case).mkdir()
                    # Only where ids come in turn can equal messages always be told apart.
                    alike = equal or (name == "mosquitto" and case in ("plain", "channel"))
                    outcome = Trial(broker, case, folder, alike).run(share, rng)
                    print("|", " | ".join(map(str, [name, case, share, *outcome])), "|", flush=True)
                    # NATS and aedes may change the order of what they send after a kill.
                    in_order = name in ("mosquitto", "rabbitmq")
                    if outcome.lost or outcome.twice or (outcome.unlike and in_order):
                        faults += 1
                        kept = Path(tempfile.mkdtemp(prefix="soak-fault"), f"{name}-{case}")
                        print(f"Its files are in {folder.rename(kept)}.", file=sys.stderr)
            finally:
                broker.stop()
    if faults:
        sys.exit("Some readings did not count exactly once.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("kills", nargs="?", type=int, default=KILLS)
    for flag in ("--brokers", "--cases"):
        parser.add_argument(flag, type=lambda text: text.split(","), default=argparse.SUPPRESS)
    parser.add_argument("--equal", action="store_true", help="equal values with no times")
    main(**vars(parser.parse_args()))
