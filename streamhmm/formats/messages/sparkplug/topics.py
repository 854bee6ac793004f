"""Sparkplug's topics: spBv1.0/GROUP/TYPE/NODE, and for a device /DEVICE."""

from typing import NamedTuple

NAMESPACE = "spBv1.0"
BIRTH, DATA, DEATH = "BIRTH", "DATA", "DEATH"


class Topic(NamedTuple):
    group: str
    kind: str  # BIRTH, DATA or DEATH
    node: str
    device: str  # empty for the node itself

    @property
    def key(self) -> str:
        return "/".join(filter(None, [self.group, self.node, self.device]))

    def levels(self, kind: str) -> list[str]:
        """Of the same node's or device's topic for this kind of message."""
        if self.device:
            return [NAMESPACE, self.group, f"D{kind}", self.node, self.device]
        return [NAMESPACE, self.group, f"N{kind}", self.node]


def topic_of(text: str) -> Topic | None:
    """None for a command, a host's STATE, and whatever is not Sparkplug."""
    rabbit = "spBv1/0/"  # RabbitMQ turns a dot into a slash
    levels = (text.replace("/", ".", 1) if text.startswith(rabbit) else text).split("/")
    if len(levels) not in (4, 5) or (kind := levels[2][1:]) not in (BIRTH, DATA, DEATH):
        return None
    topic = Topic(levels[1], kind, levels[3], "".join(levels[4:]))
    return topic if topic.levels(kind) == levels else None
