"""Flags that are fields of a config, and so are checked as those are."""

import argparse
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def checked_as(field: str, kind: Callable[[str], object] = str) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        from streamhmm.service.config import CONFIG_FIELDS, OUTPUT_FIELDS, ROUTE_FIELDS

        given: object = text
        with suppress(ValueError):  # the check says what is wanted
            given = kind(text)
        try:
            return (CONFIG_FIELDS | OUTPUT_FIELDS | ROUTE_FIELDS)[field](given)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def add_every(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--every",
        type=checked_as("every"),
        metavar="TIME",
        help="for devices that report only on change: hold the last value, and take a reading "
        "this often, such as 10s or 5min; a model remembers it",
    )
