"""Check a config file, its models and its secrets, without connecting to anything."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from streamhmm.cli import web_options

if TYPE_CHECKING:
    from streamhmm.service.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="a file for run --config")


def execute(args: argparse.Namespace) -> int:
    from streamhmm.presentation.terminal import printable
    from streamhmm.service import assembly
    from streamhmm.service.config import FieldError
    from streamhmm.service.config_file import read_config

    try:
        config = read_config(args.config)
        sinks, _ = assembly.sinks_of(config), assembly.sources_of(config)
        assembly.check_paths(config)
        _check_logins(config)
    except (FieldError, OSError) as error:
        args.parser.error(str(error))
    web_options.configure(args, config)
    web_options.check(args)
    for name, route in config.routes.items():
        model = f"states {', '.join(route.model.states)}" if route.model else "no model"
        print(printable(f"route {name}: {model}"))
    for sink in sinks[1:]:
        print(printable(f"sink {sink.name}"))
    print(f"{args.config} is in order")
    return 0


def _check_logins(config: Config) -> None:
    """A broker's password is otherwise first read when it is dialled."""
    from streamhmm.service.config import FieldError
    from streamhmm.transports.addresses import MQTT_PORTS, Address, scheme_of
    from streamhmm.transports.mqtt.login import login_of
    from streamhmm.transports.sinks import revealed

    urls = [(f"sinks[{n}].to", revealed(each.to)[0]) for n, each in enumerate(config.sinks, 1)]
    for name, route in config.routes.items():
        urls += [(f"routes.{name}.sources", str(each)) for each in route.origins]
    for field, url in urls:
        try:
            if scheme_of(url) in MQTT_PORTS:
                login_of(Address.parse(url))
        except ValueError as error:
            raise FieldError(f"{field}: {error}") from None
