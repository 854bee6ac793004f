"""Print a model, rename its states, or list the sensors in a state file."""

import argparse
from pathlib import Path

from streamhmm.cli import model_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="FILE", help="a model file or a state file")
    parser.add_argument("--key", help="of a state file: print the model in force for this sensor")
    parser.add_argument("--route", metavar="NAME", help="of a state file: only this route")
    model_output.add_arguments(parser)


def execute(args: argparse.Namespace) -> int:
    from contextlib import closing

    from streamhmm import load
    from streamhmm.service.overview import overview
    from streamhmm.service.state import database, outside

    if args.key is None and not database.is_database(args.path):
        model_output.show(load(args.path), args)
        return 0
    if args.key is None and (args.rename or args.output):
        args.parser.error("a state file has a model for each sensor: name one with --key")
    with closing(outside.inspect(args.path)) as pipeline:
        if args.key is None:
            print(overview(pipeline, args.route))
        else:
            fleet = pipeline.route_of(args.key, args.route).fleet_of(args.key)
            model_output.show(fleet.model_of(args.key), args)
    return 0
