"""A motor's vibration goes over MQTT in blocks, and comes back as named states and an alarm.

Its three speeds are equally loud, so only a window can tell them apart. Give it a broker's host
and port, or nothing to start the embedded one (the `demo` extra). The motor is simulated.
"""

import asyncio
import json
import sys
import time

import aiomqtt
import numpy as np

from streamhmm import fit, monitor
from streamhmm.transports.embedded_broker import embedded_broker

RATE, BLOCK, STAY = 1000, 500, 4000  # samples a second, in a message, and at one speed
HERTZ = {"slow": 30, "medium": 70, "fast": 180, "rattling": 330}
noise = np.random.default_rng(0)


def vibration(speeds):
    turns = np.repeat([HERTZ[speed] for speed in speeds], STAY).cumsum() / RATE
    return np.sin(2 * np.pi * turns) + noise.normal(0, 0.5, len(turns))


def learn():
    speeds = ["slow", "medium", "fast", "medium", "slow", "fast"] * 3
    shake = vibration(speeds)
    return fit({"shake": shake}, labels=np.repeat(speeds, STAY), times=np.arange(len(shake)) / RATE)


async def simulate_motor(host, port):
    shake, start = vibration(["slow", "fast", "medium", "rattling"]), time.time()
    async with aiomqtt.Client(host, port) as client:
        for first in range(0, len(shake), BLOCK):
            samples = shake[first : first + BLOCK].round(3).tolist()
            block = {"time": start + first / RATE, "rate": RATE, "shake": samples}
            await client.publish("example/motor1/vibration", json.dumps(block), qos=1)


async def watch(model, host, port):
    url = f"mqtt://{host}:{port}/example/{{key}}/vibration"
    async with (
        monitor(url, model, lag=model.lag_of(10), emit=["change", "alarm"]) as live,
        asyncio.TaskGroup() as tasks,
    ):
        tasks.create_task(simulate_motor(host, port))
        async for record in live:
            if record.type == "alarm":
                print(f"alarm at {record.index / RATE:.2f} s: {record.message}")
                break
            print(f"{record.key} is {record.state} from {record.index / RATE:.2f} s")


async def main(host=None, port=1883):
    model = learn()
    print(model, end="\n\n")
    if host:
        await watch(model, host, int(port))
    else:
        async with embedded_broker() as port:
            await watch(model, "127.0.0.1", port)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
