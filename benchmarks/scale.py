"""A service at its limit of learning sensors: its pauses, memory and start after a kill."""

import os
import socket
import sys
import threading
import time
from itertools import pairwise

from benchmarks.contestants import LAG, lines, python, service, workplace
from benchmarks.timing import print_table
from streamhmm.service.limits import MAX_SENSORS
from streamhmm.transports.embedded_broker import free_port

ROUNDS = 25  # of a message from every sensor: enough for several checkpoints
ENGINE = f"""
import sys, time, numpy as np, streamhmm
fleet = streamhmm.Fleet(streamhmm.load(sys.argv[1]), lag={LAG}, learn=streamhmm.OnlineEM())
keys = [f"pump{{n}}" for n in range(int(sys.argv[2]))]
fleet.update_many(keys, np.zeros((len(keys), 3)))
print("ready", file=sys.stderr, flush=True)
time.sleep(60)
"""


def main(sensors=MAX_SENSORS):
    pinned = os.sched_getaffinity(0)
    os.sched_setaffinity(0, range(os.cpu_count()))
    data, port = lines(ROUNDS * sensors, sensors), free_port()
    with workplace() as folder:
        with python("-c", ENGINE, folder / "model", sensors) as engine:
            engines = engine.memory()
        with (
            service(folder, f"tcp://:{port}", "--emit", "filtered") as running,
            socket.create_connection(("127.0.0.1", port)) as sender,
        ):
            threading.Thread(target=sender.sendall, args=[data], daemon=True).start()
            moments = [time.perf_counter()]
            while running.read() < ROUNDS * sensors:
                moments.append(time.perf_counter())
            peak = running.memory("VmHWM")
        disk = sum(file.stat().st_size for file in folder.iterdir())
        killed = time.perf_counter()
        with service(folder, f"tcp://:{port}", "--emit", "filtered", "--to", os.devnull) as running:
            ready, peak = time.perf_counter() - killed, max(peak, running.memory("VmHWM"))
    rows = [
        ["The longest pause", f"{max(b - a for a, b in pairwise(moments)):.2f} s", "0.25 s"],
        ["Ready after a kill", f"{ready:.1f} s", "10 s"],
        [
            "Peak memory, over a bare `Fleet`'s",
            f"{peak / engines:.2f} ({peak / 1e9:.1f} GB)",
            "1.5",
        ],
        ["Messages a second", f"{ROUNDS * sensors / (moments[-1] - moments[0]):,.0f}", ""],
        ["The state file", f"{disk / 1e9:.1f} GB", ""],
    ]
    print_table([f"{sensors:,} learning sensors", "Measured", "At most"], rows)
    os.sched_setaffinity(0, pinned)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
