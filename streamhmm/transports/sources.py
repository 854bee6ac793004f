"""The sources that URLs and paths name."""

from collections.abc import Callable, Sequence

from streamhmm.transports.addresses import Address
from streamhmm.transports.files import FileSource, TableOpener
from streamhmm.transports.mqtt import MqttSource
from streamhmm.transports.source import Source
from streamhmm.transports.tcp import TcpSource

SCHEMES: dict[str, Callable[[Address], Source]] = {"mqtt": MqttSource, "tcp": TcpSource}


def is_url(name: str) -> bool:
    return "://" in name


def sources_named(names: Sequence[str], open_table: TableOpener) -> list[Source]:
    """A source for each URL, and one for all the paths."""
    sources = [_live_source(Address.parse(name)) for name in names if is_url(name)]
    if paths := [name for name in names if not is_url(name)]:
        sources.append(FileSource(paths, open_table))
    return sources


def _live_source(address: Address) -> Source:
    if address.scheme not in SCHEMES:
        known = " or ".join(f"{scheme}://" for scheme in SCHEMES)
        raise ValueError(f"cannot read from {address}: give a file, -, or a URL with {known}")
    return SCHEMES[address.scheme](address)
