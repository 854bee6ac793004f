"""Print what a model file holds."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="MODEL", help="a model file")


def execute(args: argparse.Namespace) -> int:
    from streamhmm import load

    print(load(args.path).describe())
    return 0
