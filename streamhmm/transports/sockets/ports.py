"""A TCP or UDP port to listen on."""

import os
import socket
from dataclasses import replace

from streamhmm.transports.addresses import Address


def port_named(url: str) -> Address:
    address = Address.parse(url)
    if address.port is None or address.path or address.username:
        raise ValueError(
            f"{address} is no address to listen on: write {address.scheme}://HOST:PORT"
        )
    return address


def bind(address: Address, kind: socket.SocketKind) -> tuple[socket.socket, str]:
    """The bound socket, and its URL with the port that it got."""
    bound = None
    try:
        found = socket.getaddrinfo(address.host, address.port, type=kind)
        family, *_, place = min(found, key=lambda entry: entry[0])  # IPv4, if the name has both
        bound = socket.socket(family, kind)
        if kind == socket.SOCK_STREAM and os.name == "posix":  # or a restart would have to wait
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(place)
    except OSError as error:
        if bound:
            bound.close()
        raise OSError(f"cannot listen on {address}: {error.strerror or error}") from None
    return bound, str(replace(address, port=bound.getsockname()[1]))
