"""Check a config file and its models, without connecting to anything."""

import argparse
from pathlib import Path

from streamhmm.cli import web_options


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
