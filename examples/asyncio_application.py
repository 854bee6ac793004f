"""An asyncio application that awaits state changes from MQTT, beside its other work.

Give it a broker's host and port, or nothing to start the embedded one (the `demo` extra).
The other work, here, is publishing a simulated pump's readings.
"""

import asyncio
import json
import sys

import aiomqtt
import numpy as np

from streamhmm import HMM, Gaussian, monitor
from streamhmm.transports.embedded_broker import embedded_broker

PUMP = HMM(
    initial=[0.5, 0.5],
    transitions=[[0.98, 0.02], [0.02, 0.98]],
    emission=Gaussian(means=[1.0, 4.0], variances=[1.0, 1.0]),
    states=["idle", "running"],
    channels=["amps"],
)


async def simulate_pump(host, port):
    noise = np.random.default_rng(0)
    async with aiomqtt.Client(host, port) as client:
        for amps in [1.0] * 30 + [4.0] * 30 + [1.0] * 30:
            reading = {"amps": amps + noise.normal()}
            await client.publish("example/pump1/data", json.dumps(reading), qos=1)
            await asyncio.sleep(0.01)


async def watch(host, port):
    url = f"mqtt://{host}:{port}/example/{{key}}/data"
    async with monitor(url, PUMP, lag=8, emit=["change"]) as live, asyncio.TaskGroup() as tasks:
        tasks.create_task(simulate_pump(host, port))
        async for record in live:
            print(f"{record.key} is {record.state} from reading {record.index}")
            if record.previous == "running":
                break


async def main(host=None, port=1883):
    if host:
        await watch(host, int(port))
    else:
        async with embedded_broker() as port:
            await watch("127.0.0.1", port)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
