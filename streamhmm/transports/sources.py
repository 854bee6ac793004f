"""The sources that URLs, paths and iterables name."""

from collections.abc import AsyncIterable, Callable, Sequence
from pathlib import Path
from typing import Any

from streamhmm.transports.addresses import MQTT_PORTS, Address, absolute, scheme_of
from streamhmm.transports.files.source import STANDARD_INPUT, FileSource, TableOpener
from streamhmm.transports.files.tail import TailSource
from streamhmm.transports.iterables import IterableSource
from streamhmm.transports.sockets.tcp import TcpSource
from streamhmm.transports.sockets.udp import UdpSource
from streamhmm.transports.sockets.unix import UnixSource
from streamhmm.transports.source import Source

SCHEMES: dict[str, Callable[[str, TableOpener], Source]] = {
    **dict.fromkeys(MQTT_PORTS, lambda url, _: subscribers([(None, url)])[0]),
    "tcp": lambda url, _: TcpSource(url),
    "udp": lambda url, _: UdpSource(url),
    "unix": lambda url, _: UnixSource(url),
    "tail": TailSource,
}


def is_url(name: str) -> bool:
    return bool(scheme_of(name))


def is_subscription(name: str) -> bool:
    return scheme_of(name) in MQTT_PORTS


def is_exclusive(name: str) -> bool:
    """Whether only one route can read from it."""
    listens = scheme_of(name) in ("tcp", "udp", "unix") and not name.endswith(":0")
    return listens or name == STANDARD_INPUT


def identity_of(name: str) -> str:
    """The same from any folder, and with no password."""
    if scheme_of(name) not in ("", "tail", "unix"):
        return str(Address.parse(name))
    return absolute(name) if is_url(name) or name == STANDARD_INPUT else str(Path(name).absolute())


def location_of(url: str) -> str:
    """The same from any folder, and with any login. Not for showing."""
    return absolute(url) if scheme_of(url) in ("tail", "unix") else Address.parse(url).location


def sources_named(
    origins: Sequence[str | AsyncIterable[Any]], open_table: TableOpener
) -> list[Source]:
    """A source for each URL and iterable, and one for all the paths."""
    names = [each for each in origins if isinstance(each, str)]
    iterables = [each for each in origins if not isinstance(each, str)]
    sources = [_live_source(name, open_table) for name in names if is_url(name)]
    sources += [IterableSource(each, number) for number, each in enumerate(iterables, 1)]
    if paths := [name for name in names if not is_url(name)]:
        sources.append(FileSource(paths, open_table))
    return sources


def subscribers(subscriptions: Sequence[tuple[str | None, str]]) -> list[Source]:
    """From routes and their URLs, with one connection to a broker where that serves."""
    if not subscriptions:
        return []
    from streamhmm.transports.mqtt.source import mqtt_sources

    return mqtt_sources(subscriptions)


def _live_source(url: str, open_table: TableOpener) -> Source:
    if (make := SCHEMES.get(scheme_of(url))) is None:
        known = ", ".join(f"{scheme}://" for scheme in SCHEMES)
        raise ValueError(f"cannot read from {Address.parse(url)}: give a file, -, or {known}")
    return make(url, open_table)
