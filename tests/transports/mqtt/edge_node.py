"""A Sparkplug edge node by pysparkplug, which runs in an environment of its own.

Each line of its input is a JSON object of a device's changed metrics. It answers a rebirth request.
"""

import dataclasses
import json
import sys
import threading

import pysparkplug as psp

TYPES = {"amps": psp.DataType.FLOAT, "Motor/Torque": psp.DataType.INT16}


def metric(name, value, **more):
    alias = 1 + list(TYPES).index(name)
    return psp.Metric(
        psp.get_current_timestamp(), name, TYPES[name], value=value, alias=alias, **more
    )


class Client(psp.Client):
    """Data goes by alias alone and with no types, as the specification has it."""

    born = threading.Event()

    def publish(self, message, *, include_dtypes=False):
        if is_data := message.topic.message_type == psp.MessageType.DDATA:
            metrics = tuple(dataclasses.replace(m, name=None) for m in message.payload.metrics)
            payload = dataclasses.replace(message.payload, metrics=metrics)
            message = dataclasses.replace(message, payload=payload)
        super().publish(message, include_dtypes=not is_data)
        if message.topic.message_type == psp.MessageType.DBIRTH:
            self.born.set()


def on_command(node, message):
    [asked] = message.payload.metrics
    print(json.dumps([asked.name, asked.value, int(message.qos), message.retain]), flush=True)
    node.deregister("pump")
    node.register(pump)


pump = psp.Device("pump", [metric("amps", 1.0), metric("Motor/Torque", -5)])
node = psp.EdgeNode("plant", "edge", [], Client(), on_command)
node.register(pump)
node.connect("127.0.0.1", port=int(sys.argv[1]))
Client.born.wait()
for line in sys.stdin:
    changes = json.loads(line)
    historical = changes.pop("historical", False)
    node.update_device(
        "pump", [metric(*pair, is_historical=historical) for pair in changes.items()]
    )
node.disconnect()
