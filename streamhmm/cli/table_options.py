"""The flags that say how to read a table, shared by the commands that read one."""

from __future__ import annotations

import argparse
from datetime import tzinfo
from typing import TYPE_CHECKING

from streamhmm.formats.times import parse_zone

if TYPE_CHECKING:
    from streamhmm.formats.tables import TableOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "reading the data",
        "Each of these is found from the data unless given. "
        "Give a column by its name, or by its position from 1.",
    )
    group.add_argument(
        "--channels", type=_names, default=(), metavar="A,B", help="the columns of the readings"
    )
    group.add_argument(
        "--time", metavar="COLUMN", help="the column of the times; DATE,CLOCK for two; or none"
    )
    group.add_argument("--key", metavar="COLUMN", help="the column that names the sensor, or none")
    group.add_argument(
        "--timezone",
        type=_zone,
        metavar="ZONE",
        help="the zone of times that name none, such as Europe/Oslo or +01:00 (default: UTC)",
    )
    group.add_argument(
        "--date-order",
        type=str.lower,
        choices=["dmy", "mdy", "ymd"],
        help="the order of day, month and year in a date such as 01/02/03",
    )
    group.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,"
    )
    group.add_argument(
        "--separator", type=_separator, metavar="CHAR", help="what separates cells, or tab"
    )


def from_arguments(args: argparse.Namespace) -> TableOptions:
    from streamhmm.formats.tables import TableOptions

    return TableOptions(
        channels=args.channels,
        time=args.time,
        key=args.key,
        labels=getattr(args, "labels", None),
        timezone=args.timezone,
        date_order=args.date_order,
        decimal=args.decimal,
        separator=args.separator,
    )


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def _zone(text: str) -> tzinfo:
    try:
        return parse_zone(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _separator(text: str) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(text.lower(), text)
    if len(separator) != 1 or separator in '"\r\n':
        raise argparse.ArgumentTypeError(f"give one character, tab or space, not {text!r}")
    return separator
