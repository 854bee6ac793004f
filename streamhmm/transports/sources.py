"""The sources that URLs and paths name."""

from collections.abc import Callable, Sequence

from streamhmm.transports.addresses import MQTT_PORTS, Address, scheme_of
from streamhmm.transports.files.source import FileSource, TableOpener
from streamhmm.transports.files.tail import TailSource
from streamhmm.transports.mqtt.source import mqtt_sources
from streamhmm.transports.sockets.tcp import TcpSource
from streamhmm.transports.sockets.udp import UdpSource
from streamhmm.transports.sockets.unix import UnixSource
from streamhmm.transports.source import Source

SCHEMES: dict[str, Callable[[str, TableOpener], Source]] = {
    **dict.fromkeys(MQTT_PORTS, lambda url, _: mqtt_sources([(None, url)])[0]),
    "tcp": lambda url, _: TcpSource(url),
    "udp": lambda url, _: UdpSource(url),
    "unix": lambda url, _: UnixSource(url),
    "tail": TailSource,
}


def is_url(name: str) -> bool:
    return bool(scheme_of(name))


def sources_named(names: Sequence[str], open_table: TableOpener) -> list[Source]:
    """A source for each URL, and one for all the paths."""
    sources = [_live_source(name, open_table) for name in names if is_url(name)]
    if paths := [name for name in names if not is_url(name)]:
        sources.append(FileSource(paths, open_table))
    return sources


def _live_source(url: str, open_table: TableOpener) -> Source:
    if (make := SCHEMES.get(scheme_of(url))) is None:
        known = ", ".join(f"{scheme}://" for scheme in SCHEMES)
        raise ValueError(f"cannot read from {Address.parse(url)}: give a file, -, or {known}")
    return make(url, open_table)
