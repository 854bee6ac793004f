"""Refuses output that would come back as input."""

import socket
from collections.abc import Iterable, Sequence
from pathlib import Path

from streamhmm.transports.addresses import MQTT_PORTS, Address, path_named, scheme_of
from streamhmm.transports.mqtt.login import port_of
from streamhmm.transports.mqtt.topics import KEY, ROUTE, TopicPattern, overlap


def check_file(path: Path, sources: Sequence[str]) -> None:
    for source in sources:
        read = path_named(source) if scheme_of(source) == "tail" else Path(source)
        if scheme_of(source) in ("", "tail") and same_file(read, path):
            raise ValueError(f"{path} is also a source, so the output would be read again")


def check_topics(broker: Address, topics: Iterable[str], sources: Sequence[str]) -> None:
    subscribed = [Address.parse(name) for name in sources if scheme_of(name) in MQTT_PORTS]
    if client_id := broker.option("client_id"):
        for source in subscribed:
            if source.option("client_id") == client_id and _same(source, broker):
                raise ValueError(f"{source} and {broker} need a client_id each, not the same one")
    for topic in topics:
        published = topic.replace(KEY, "+").replace(ROUTE, "+")
        for source in subscribed:
            if overlap(TopicPattern(source).filter, published) and _same(source, broker):
                shown = topic if broker.safe_part is None else broker
                raise ValueError(
                    f"the source {source} would read what is published on {shown}: "
                    "narrow the source's topic, or publish outside it"
                )


def same_file(one: Path, other: Path) -> bool:
    both = one.exists() and other.exists()
    return one.samefile(other) if both else one.resolve() == other.resolve()


def _same(one: Address, other: Address) -> bool:
    if port_of(one) != port_of(other):
        return False
    return one.host == other.host or not _addresses(one.host).isdisjoint(_addresses(other.host))


def _addresses(host: str) -> set[object]:
    try:
        return {entry[4][0] for entry in socket.getaddrinfo(host, None)}
    except OSError:
        return set()
