"""The flags of the dashboard, and the server that they start."""

from __future__ import annotations

import argparse
import logging
import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from ipaddress import ip_address
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from streamhmm.transports.addresses import LOOPBACK, Address

if TYPE_CHECKING:
    from streamhmm.service.config import Config
    from streamhmm.service.runner import Runner
    from streamhmm.web.board import Board

log = logging.getLogger(__name__)

TOKEN_VARIABLE = "STREAMHMM_HTTP_TOKEN"


def add_arguments(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    parser.add_argument(
        "--http",
        type=_address,
        default=default,
        metavar="HOST:PORT",
        help="serve the dashboard, /api/sensors, /healthz and /metrics there, such as "
        f"127.0.0.1:8080; any address but loopback needs a token in {TOKEN_VARIABLE}",
    )
    parser.add_argument(
        "--http-name",
        action="append",
        type=_host_name,
        default=[],
        metavar="NAME",
        help="a further host name that browsers may use for it, such as a proxy's",
    )
    parser.add_argument(
        "--http-control",
        action="store_true",
        help="let the dashboard accept alarms, freeze learning and name states; "
        f"it needs a token in {TOKEN_VARIABLE}",
    )
    parser.add_argument(
        "--metrics-per-sensor", action="store_true", help="add each sensor's series to /metrics"
    )


def configure(args: argparse.Namespace, config: Config) -> None:
    """Take the config's fields for the flags."""
    try:
        args.http = config.http and _address(config.http)
        args.http_name = list(map(_host_name, config.http_name))
    except argparse.ArgumentTypeError as error:
        args.parser.error(f"{'http_name' if 'host name' in str(error) else 'http'}: {error}")
    args.http_control, args.metrics_per_sensor = config.http_control, config.metrics_per_sensor


def check(args: argparse.Namespace) -> None:
    if not args.http:
        if args.http_name or args.http_control or args.metrics_per_sensor:
            args.parser.error(
                "--http-name, --http-control and --metrics-per-sensor need --http HOST:PORT"
            )
    elif args.http_control and not _token():
        args.parser.error(
            f"--http-control needs a token: put a long random one in {TOKEN_VARIABLE}"
        )
    elif not (_is_loopback(args.http) or _token()):
        args.parser.error(
            f"other machines can reach {args.http}, so it needs a token: put a long random one "
            f"in {TOKEN_VARIABLE}, or use --http {LOOPBACK}:{args.http.port}"
        )


def board(args: argparse.Namespace) -> Board | None:
    """The sink that the dashboard shows, if there is to be one."""
    check(args)
    if not args.http:
        return None
    from streamhmm.web.board import Board

    return Board()


@contextmanager
def served(args: argparse.Namespace, board: Board | None, runner: Runner) -> Iterator[None]:
    if board is None:
        yield
        return
    from streamhmm.web.access import Access
    from streamhmm.web.app import application
    from streamhmm.web.metrics import registry_of
    from streamhmm.web.restoring import restore
    from streamhmm.web.server import serving
    from streamhmm.web.views import Views

    views, loopback = Views(board, runner), _is_loopback(args.http)
    restore(board, runner.pipeline, views.history)
    machine = [] if loopback else [name := socket.gethostname().lower(), f"{name}.local"]
    names = frozenset(["localhost", args.http.host, *machine, *args.http_name])
    access = Access(names, loopback, _token(), args.http_control, frozenset(args.http_name))
    app = application(views, registry_of(views, per_sensor=args.metrics_per_sensor), access)
    with _listen(args.http) as listener, serving(app, listener):
        log.info("dashboard: %s/", replace(args.http, port=listener.getsockname()[1]))
        yield
        if not runner.stopped and sys.stderr.isatty():
            log.info("the input has ended; the dashboard stays until Ctrl-C")
            with suppress(KeyboardInterrupt):
                threading.Event().wait()


def _address(text: str) -> Address:
    with suppress(ValueError):
        address = Address.parse(f"http://{':' * text.isdecimal()}{text.removeprefix('http://')}")
        if address.port is not None and not address.path and address.username is None:
            return address
    raise argparse.ArgumentTypeError(f"give HOST:PORT, such as 127.0.0.1:8080, not {text!r}")


def _host_name(text: str) -> str:
    """As a browser sends it, from a name or from the address that the browser shows."""
    with suppress(ValueError):
        if name := urlsplit(text if "//" in text else f"//{text}").hostname:
            return name.encode("idna").decode()
    raise argparse.ArgumentTypeError(f"give a host name, such as plant.example, not {text!r}")


def _token() -> str | None:
    return os.environ.get(TOKEN_VARIABLE, "").strip() or None


def _is_loopback(address: Address) -> bool:
    with suppress(ValueError):
        return ip_address(address.host).is_loopback
    return address.host == "localhost"


def _listen(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        raise OSError(f"cannot serve the dashboard on {address}: {error.strerror}") from None
