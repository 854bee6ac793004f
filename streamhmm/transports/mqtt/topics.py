"""MQTT topics, in which one level may name the sensor and one the channel."""

import re
from collections.abc import Iterable
from itertools import zip_longest

from streamhmm.transports.addresses import Address

KEY, CHANNEL, ROUTE = "{key}", "{channel}", "{route}"
# What would split a level, act as a wildcard, or make a broker drop the connection.
_UNSAFE = re.compile(r"^\$|[%/+#]|[^ -~]")
_SHARING = re.compile(r"^\$(share/[^/]*|queue)/")  # no part of the messages' topics


class TopicPattern:
    """A filter such as plant/{key}/data, {key}/sensor/{channel}/state, plant/+/data or plant/#."""

    def __init__(self, address: Address) -> None:
        if not (text := address.path):
            raise ValueError("the URL names no topic: write mqtt://HOST/plant/{key}/data")
        levels = text.split("/")
        for position, level in enumerate(levels, 1):
            wildcard = level in ("+", KEY, CHANNEL) or (level == "#" and position == len(levels))
            if not wildcard and not set(level).isdisjoint("+#{}"):
                culprit = repr(level) if address.safe_part is None else "one of its levels"
                raise ValueError(
                    f"cannot use the topic of {address} because of {culprit}: "
                    "+, {key} and {channel} each stand for one whole level, and # for the last ones"
                )
            if level in (KEY, CHANNEL) and levels.count(level) > 1:
                raise ValueError(f"cannot use {address}: only one level can be {level}")
        self.filter = text.replace(KEY, "+").replace(CHANNEL, "+")
        self.sharing = found[0] if (found := _SHARING.match(text)) else ""
        plain = text.removeprefix(self.sharing)
        # Mosquitto takes $queue for a level like any other, and RabbitMQ turns a dot into a slash.
        self._forms = [form.split("/") for form in (plain, text, plain.replace(".", "/"))]

    def read(self, topic: str) -> tuple[str | None, str | None] | None:
        """The key and channel that the topic names, or None if it does not match."""
        levels = topic.split("/")
        form = next((form for form in self._forms if _matches(form, levels)), None)
        if form is None:
            return None
        key = levels[form.index(KEY)] if KEY in form else None
        if CHANNEL not in form:
            return key, None
        channel = levels.pop(form.index(CHANNEL))
        return "/".join(levels) if key is None else key, channel


def _matches(form: list[str], levels: list[str]) -> bool:
    if levels[0].startswith("$") and form[0] != levels[0]:  # no wildcard matches such a level
        return False
    for wanted, level in zip_longest(form, levels):
        if wanted == "#":
            return True
        if level is None or wanted not in (level, "+", KEY, CHANNEL):
            return False
    return True


def overlap(one: str, other: str) -> bool:
    """Whether some topic matches both filters."""
    ours, theirs = (_SHARING.sub("", each).split("/") for each in (one, other))
    if ours[0].startswith("$") != theirs[0].startswith("$"):
        return False
    for pair in zip_longest(ours, theirs):
        if "#" in pair or None in pair or not ("+" in pair or pair[0] == pair[1]):
            return "#" in pair
    return True


def disjoint(filters: Iterable[str]) -> list[str]:
    """Filters that match all that these do, and no topic twice.

    A broker may send a message once, or once for each filter that it matches, and nothing says
    which. So filters that overlap are replaced by the narrowest that covers them.
    """
    done: list[str] = []
    for wide in filters:
        while other := next((each for each in done if overlap(each, wide)), None):
            done.remove(other)
            wide = _cover(wide, other)
        done.append(wide)
    return sorted(done)


def _cover(one: str, other: str) -> str:
    levels: list[str] = []
    for pair in zip_longest(one.split("/"), other.split("/")):
        if "#" in pair or None in pair:
            return "/".join([*levels, "#"])
        levels.append(pair[0] if pair[0] == pair[1] else "+")
    return "/".join(levels)


def as_level(key: str) -> str:
    """The key as one level of a topic, with %XX for each byte that could not stand there."""
    return _UNSAFE.sub(_escaped, key) or "%"


def _escaped(match: re.Match[str]) -> str:
    if match[0].isprintable() and not match[0].isascii():
        return match[0]
    return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogatepass"))
