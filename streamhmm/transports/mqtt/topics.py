"""MQTT topics, in which one level may name the sensor and one the channel."""

import re
from collections.abc import Iterable
from itertools import zip_longest

from streamhmm.formats.messages.sparkplug.topics import BIRTH, DATA, NAMESPACE, topic_of
from streamhmm.transports.addresses import Address

KEY, CHANNEL, ROUTE = "{key}", "{channel}", "{route}"
LONG_KEY = "{key...}"  # all the remaining levels
# What would split a level, act as a wildcard, or make a broker drop the connection.
_UNSAFE = re.compile(r"^\$|[%/+#]|[^ -~]")
_SHARING = re.compile(r"^\$(share/[^/]*|queue)/")  # no part of the messages' topics


class TopicPattern:
    """A filter such as plant/{key}/data, {key}/sensor/{channel}/state, plant/+/data or plant/#."""

    def __init__(self, address: Address) -> None:
        if not (text := address.path):
            raise ValueError("the URL names no topic: write mqtt://HOST/plant/{key}/data")
        self.typed_filter = text.replace(KEY, "+").replace(CHANNEL, "+")  # `filter` may be wider
        self.sharing = found[0] if (found := _SHARING.match(text)) else ""
        *start, last = levels = text.removeprefix(self.sharing).split("/")
        self.is_zigbee2mqtt = len(levels) == 2 and levels[0].startswith("zigbee2mqtt")
        if self.is_zigbee2mqtt and last == KEY:  # a device's name may hold a slash
            last = LONG_KEY
        for level in start if last in ("#", LONG_KEY) else levels:
            if level not in ("+", KEY, CHANNEL) and not set(level).isdisjoint("+#{}"):
                culprit = repr(level) if address.safe_part is None else "one of its levels"
                raise ValueError(
                    f"cannot use the topic of {address} because of {culprit}: +, {KEY} and "
                    f"{CHANNEL} each stand for one whole level, and # or {LONG_KEY} for the rest"
                )
        for named in (KEY, CHANNEL):
            if [*start, KEY if last == LONG_KEY else last].count(named) > 1:
                raise ValueError(f"cannot use {address}: only one level can be {named}")
        self.levels = [*start, last]
        wild = [{KEY: "+", CHANNEL: "+", LONG_KEY: "#"}.get(level, level) for level in self.levels]
        self.is_broad = not {"+", "#"}.isdisjoint(wild)
        self.is_zigbee2mqtt &= wild[-1] == "#"
        self.is_sparkplug = levels[0] == NAMESPACE
        self.filter = self.sharing + "/".join(_whole_nodes(wild) if self.is_sparkplug else wild)
        plain = "/".join(self.levels)
        # Mosquitto takes $queue for a level like any other, and RabbitMQ turns a dot into a slash.
        forms = plain, self.sharing + plain, plain.replace(".", "/").replace("{key///}", LONG_KEY)
        self._forms = [form.split("/") for form in forms]

    def read(self, topic: str) -> tuple[str | None, str | None] | None:
        """The key and channel that the topic names, or None if it does not match."""
        levels = topic.split("/")
        form = next((form for form in self._forms if _matches(form, levels)), None)
        if form is None:
            return None
        key = levels[form.index(KEY)] if KEY in form else None
        if form[-1] == LONG_KEY:
            key = "/".join(levels[len(form) - 1 :])
        if CHANNEL not in form:
            return key, None
        channel = levels.pop(form.index(CHANNEL))
        return "/".join(levels) if key is None else key, channel

    def sparkplug_key(self, text: str) -> str | None:
        """Of a birth, data or death: its sensor's key, or "" if only its node is of interest."""
        if not self.is_sparkplug or (topic := topic_of(text)) is None:
            return None
        for kind in (DATA, BIRTH):
            if found := self.read("/".join(topic.levels(kind))):
                return found[0] or topic.key
        nodes = _SHARING.sub("", self.filter).split("/")
        return "" if _matches(nodes, topic.levels(topic.kind)) else None


def _whole_nodes(levels: list[str]) -> list[str]:
    """A device's data is no use without its birth, nor its silence without its node's death."""
    named = [level for level in levels if level != "#"]
    if len(named) < 3 or named[1] == "STATE":
        return levels
    return [*named[:2], "+", *named[3:4], "#"]


def _matches(form: list[str], levels: list[str]) -> bool:
    if levels[0].startswith("$") and form[0] != levels[0]:  # no wildcard matches such a level
        return False
    for wanted, level in zip_longest(form, levels):
        if wanted in ("#", LONG_KEY):
            return wanted == "#" or level is not None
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
