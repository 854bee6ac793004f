"""What edge nodes have said of themselves and their devices. No I/O.

A birth declares the metrics, and data then carries only those that changed, perhaps by alias alone.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from streamhmm.formats.messages.fields import LONGEST_NAME, Measured, check_copies, in_rows
from streamhmm.formats.messages.sparkplug.payloads import parse, property_of, value_of
from streamhmm.formats.messages.sparkplug.topics import BIRTH, DEATH, Topic

MOST_MEMBERS, MOST_METRICS = 200_000, 1_000_000
_SEQUENCE = 256
_SESSION = "bdSeq"
_NO_CHANNELS = (_SESSION, "Node Control/", "Device Control/", "Properties/")
_REBIRTH = "restart the node, or add ?rebirth=true to the URL to ask it for its births"

Tell = Callable[[str | None, str, str, int], None]  # a key, a subject, a remark and its level
_Metrics = list[tuple[float, str, Any]]  # each one's time, name and value


class NodeReport(NamedTuple):
    """A sensor's wanted metrics as they now stand, or nothing if none of them has changed."""

    key: str
    fields: dict[str, Any]
    time: float  # 0 if it has none


class Lapse(NamedTuple):
    """A sensor has died, or else its node has begun anew, so far without it."""

    key: str
    dead: bool


class Member(Struct):
    """A node itself, or one of its devices."""

    key: str | None  # None if it is no sensor of this route
    born: bool = False
    aliases: dict[int, str] = {}
    types: dict[str, int] = {}
    units: dict[str, str] = {}
    values: dict[str, Any] = {}
    wanted: dict[str, None] = {}  # the names of those values that are channels


class Node(Struct):
    members: dict[str, Member] = {}  # by device; the node's own is ""
    session: int | None = None  # the bdSeq of its birth
    born: int = 0  # milliseconds
    seq: int | None = None
    unsure: bool = False  # whether a new birth would tell something that is not known


class Plant:
    """`wants` picks the channels among the metrics, and `tell` takes what is worth logging.

    Unless it picks them `by_name`, a node's controls and properties are none.
    """

    def __init__(
        self,
        wants: Callable[[str], bool],
        tell: Tell,
        *,
        by_name: bool = False,
        with_units: bool = False,
    ) -> None:
        self.nodes: dict[tuple[str, str], Node] = {}
        self._wants, self._tell, self._with_units = wants, tell, with_units
        self._by_name, self._members, self._metrics = by_name, 0, 0

    def read(self, topic: Topic, key: str | None, payload: bytes) -> Iterator[NodeReport | Lapse]:
        """ValueError says why the message cannot be used, after what follows even so."""
        if topic.kind == DEATH:
            yield from self._death(topic, parse(payload))
            return
        node = self._node(topic, key)
        if topic.kind == BIRTH:  # even if it cannot be read, the old aliases hold no longer
            for device in [topic.device] if topic.device else list(node.members):
                old = self._unbear(node, device)
                if old.key is not None and device != topic.device:
                    yield Lapse(old.key, dead=False)
            if not topic.device:
                node.session, node.seq, node.unsure = None, None, False
        message, member = parse(payload), node.members[topic.device]
        self._follow(node, topic, message)
        if topic.kind == BIRTH and not topic.device:
            node.session, node.born = _session_of(message), message.timestamp
        member.key = key
        if key is None:
            return
        sent, metrics = message.timestamp / 1000, _Metrics()
        self._gather(node, member, topic, message.metrics, "", sent, metrics)
        if topic.kind == BIRTH:
            # It tells how things stand now, though a metric's time may be of its last change.
            member.born, rows = True, [(sent, {name: value for _, name, value in metrics})]
        else:
            rows = in_rows(metrics)
            if metrics and not member.born:
                node.unsure = True
                remark = f"data with no known birth is read by its names alone: {_REBIRTH}"
                self._tell(key, key, remark, logging.WARNING)
        check_copies(len(rows), len(member.wanted))
        for time, changed in rows:
            member.values.update(changed)
            idle = member.wanted.keys().isdisjoint(changed)
            if not idle or member.wanted:
                yield NodeReport(key, {} if idle else self._fields(member), time)
            elif topic.kind == BIRTH and (names := [*filter(_may_be_a_channel, changed)]):
                remark = f"passed over: none of the channels is among {names!r:.200}"
                self._tell(key, key, remark, logging.INFO)

    def saved(self) -> list[Any]:
        """As plain data that shares nothing that will change."""
        return [
            [
                *place,
                node.session,
                node.born,
                node.seq,
                {d: _saved(m) for d, m in node.members.items()},
            ]
            for place, node in self.nodes.items()
        ]

    def restore(self, plain: Iterable[Any]) -> None:
        for group, name, session, born, seq, members in plain:
            node = self.nodes[group, name] = Node({}, session, born, seq)
            for device, fields in members.items():
                member = node.members[device] = Member(*fields)
                member.wanted = dict.fromkeys(filter(self._is_channel, member.types))
                self._members += 1
                self._metrics += len(member.types) + len(member.aliases)

    def _node(self, topic: Topic, key: str | None) -> Node:
        node = self.nodes.get(place := (topic.group, topic.node))
        if node is None or topic.device not in node.members:
            if self._members >= MOST_MEMBERS or len(topic.key) > 4 * LONGEST_NAME:
                raise ValueError(
                    f"this is over the limit of {MOST_MEMBERS:,} Sparkplug nodes and devices, with "
                    f"names of up to {4 * LONGEST_NAME:,} characters: subscribe to fewer"
                )
            node = self.nodes.setdefault(place, Node())
            node.members[topic.device] = Member(key)
            self._members += 1
        return node

    def _unbear(self, node: Node, device: str) -> Member:
        old = node.members[device]
        node.members[device] = Member(old.key)
        self._metrics -= len(old.types) + len(old.aliases)
        return old

    def _death(self, topic: Topic, message: Any) -> Iterator[Lapse]:
        if (node := self.nodes.get((topic.group, topic.node))) is None:
            return
        if topic.device:
            self._follow(node, topic, message)
        elif _is_of_another_session(node, message):
            return
        for device in node.members.keys() & {topic.device} if topic.device else list(node.members):
            key = self._unbear(node, device).key
            del node.members[device]
            self._members -= 1
            if key is not None:
                yield Lapse(key, dead=True)
        if not node.members:
            del self.nodes[topic.group, topic.node]

    def _follow(self, node: Node, topic: Topic, message: Any) -> None:
        if message.HasField("seq"):
            if node.seq is not None and (message.seq - node.seq) % _SEQUENCE != 1:
                node.unsure = True
                remark = f"messages were lost, so a value may be out of date: {_REBIRTH}"
                self._tell(None, f"{topic.group}/{topic.node}", remark, logging.WARNING)
            node.seq = message.seq

    def _gather(
        self,
        node: Node,
        member: Member,
        topic: Topic,
        metrics: Iterable[Any],
        folder: str,
        sent: float,
        found: _Metrics,
    ) -> None:
        """A template's members are named as if it were a folder."""
        for metric in metrics:
            field = metric.WhichOneof("value")
            if name := metric.name:
                name = folder + name[: 4 * LONGEST_NAME + 1].decode(errors="replace")
            elif not metric.HasField("alias"):
                raise ValueError("a Sparkplug metric has neither a name nor an alias")
            elif (name := member.aliases.get(metric.alias)) is None:
                node.unsure = True
                raise ValueError(f"no known birth names the alias {metric.alias}: {_REBIRTH}")
            elif not name:  # it was too long
                continue
            if name not in member.types:
                if topic.kind != BIRTH:
                    node.unsure = True
                    if not metric.datatype and field in ("int_value", "long_value"):
                        raise ValueError(f"no known birth gives {name!r:.60} a type: {_REBIRTH}")
                if not self._declare(member, name, metric, aliased=topic.kind == BIRTH):
                    continue
            time = metric.timestamp / 1000 or sent
            if metric.is_historical:
                remark = "historical metrics are passed over, since they are not its present"
                self._tell(member.key, topic.key, remark, logging.WARNING)
            elif field != "template_value":
                found.append((time, name, value_of(metric, field, member.types[name])))
            elif not metric.template_value.is_definition:
                inner = metric.template_value.metrics
                self._gather(node, member, topic, inner, f"{name}/", time, found)

    def _declare(self, member: Member, name: str, metric: Any, *, aliased: bool) -> bool:
        if self._metrics >= MOST_METRICS:
            raise ValueError(
                f"this is over the limit of {MOST_METRICS:,} Sparkplug metrics and aliases: "
                "subscribe to fewer nodes"
            )
        kept, before = len(name) <= LONGEST_NAME, len(member.aliases)
        if aliased and metric.HasField("alias"):
            member.aliases[metric.alias] = name if kept else ""
        self._metrics += kept + len(member.aliases) - before
        if kept:
            member.types[name] = metric.datatype
            if (unit := property_of(metric, b"engUnit")) is not None and unit.string_value:
                member.units[name] = unit.string_value[:32].decode(errors="replace")
            if self._is_channel(name):
                member.wanted[name] = None
        return kept

    def _is_channel(self, name: str) -> bool:
        return (self._by_name or _may_be_a_channel(name)) and self._wants(name)

    def _fields(self, member: Member) -> dict[str, Any]:
        values = member.values
        fields = {name: values[name] for name in member.wanted if name in values}
        for name, value in fields.items() if self._with_units and member.units else ():
            if name in member.units and type(value) in (int, float):
                fields[name] = Measured.of(value, member.units[name])
        return fields


def _may_be_a_channel(name: str) -> bool:
    return not name.startswith(_NO_CHANNELS)


def _saved(member: Member) -> list[Any]:
    tables: list[dict[Any, Any]] = [member.aliases, member.types, member.units, member.values]
    return [member.key, member.born, *map(dict, tables)]


def _session_of(message: Any) -> int | None:
    for metric in message.metrics:
        if metric.name == _SESSION.encode():
            return int(metric.long_value or metric.int_value)
    return None


def _is_of_another_session(node: Node, death: Any) -> bool:
    """A broker may publish an old connection's will after the new one's birth."""
    session = _session_of(death)
    if session is None or node.session is None or session == node.session:
        return False
    # pysparkplug has counted on by the time that it takes its leave.
    return not ((session - node.session) % _SEQUENCE == 1 and death.timestamp >= node.born)
