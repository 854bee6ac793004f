"""Print a model, or list the sensors in a state file."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="FILE", help="a model file or a state file")
    parser.add_argument("--key", help="of a state file: print the model in force for this sensor")


def execute(args: argparse.Namespace) -> int:
    from contextlib import closing

    from streamhmm import load
    from streamhmm.service.overview import overview
    from streamhmm.service.state import database, outside

    if args.key is None and not database.is_database(args.path):
        print(load(args.path).describe())
        return 0
    with closing(outside.inspect(args.path)) as pipeline:
        if args.key is None:
            print(overview(pipeline))
        else:
            print(pipeline.fleet_of(args.key).model_of(args.key).describe())
    return 0
