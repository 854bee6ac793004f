"""MQTT topics, in which one level may name the sensor and one the channel."""

import re

from streamhmm.formats.events import Message

KEY, CHANNEL = "{key}", "{channel}"
# What would split a level, act as a wildcard, or make a broker drop the connection.
_UNSAFE = re.compile(r"^\$|[%/+#]|[^ -~]")


class TopicPattern:
    """A filter such as plant/{key}/data, {key}/sensor/{channel}/state, plant/+/data or plant/#."""

    def __init__(self, text: str) -> None:
        if not text:
            raise ValueError("the URL names no topic: write mqtt://HOST/plant/{key}/data")
        levels = text.split("/")
        for position, level in enumerate(levels, 1):
            wildcard = level in ("+", KEY, CHANNEL) or (level == "#" and position == len(levels))
            if not wildcard and not set(level).isdisjoint("+#{}"):
                raise ValueError(
                    f"cannot use the topic {text!r} because of {level!r}: "
                    "+, {key} and {channel} each stand for one whole level, and # for the last ones"
                )
            if level in (KEY, CHANNEL) and levels.count(level) > 1:
                raise ValueError(f"cannot use the topic {text!r}: only one level can be {level}")
        self.filter = text.replace(KEY, "+").replace(CHANNEL, "+")
        # $share/GROUP/ is no part of the messages' topics.
        self._levels = levels = levels[2:] if levels[0] == "$share" else levels
        self._key, self._channel = (
            levels.index(n) if n in levels else None for n in (KEY, CHANNEL)
        )

    def message(self, payload: bytes, topic: str, arrival: float) -> Message:
        """The message, with the key and channel that its topic names."""
        levels = topic.split("/")
        key = None if self._key is None else levels[self._key]
        if self._channel is None:
            return Message(payload, topic, arrival, key)
        channel = levels.pop(self._channel)
        return Message(payload, topic, arrival, "/".join(levels) if key is None else key, channel)

    def overlaps(self, other: "TopicPattern") -> bool:
        """Whether some topic matches both."""
        for pair in zip([*self._levels, None], [*other._levels, None], strict=False):
            wildcard = None not in pair and not {"+", KEY, CHANNEL}.isdisjoint(pair)
            if "#" in pair or not (wildcard or pair[0] == pair[1]):
                return "#" in pair
        return True


def as_level(key: str) -> str:
    """The key as one level of a topic, with %XX for each byte that could not stand there."""
    return _UNSAFE.sub(_escaped, key) or "%"


def _escaped(match: re.Match[str]) -> str:
    if match[0].isprintable() and not match[0].isascii():
        return match[0]
    return "".join(f"%{byte:02X}" for byte in match[0].encode())
