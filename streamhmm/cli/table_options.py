"""The flags that say how to read a table, shared by the commands that read one."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from streamhmm.cli.fields import checked_as

if TYPE_CHECKING:
    from streamhmm.formats.tables import TableOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "reading the data",
        "Each of these is found from the data unless given. "
        "Give a column by its name, or by its position from 1.",
    )
    group.add_argument(
        "--channels",
        type=checked_as("channels"),
        default=(),
        metavar="A,B",
        help="the columns of the readings",
    )
    group.add_argument(
        "--time",
        metavar="COLUMN",
        help="the column of the times; its parts, as in DATE,CLOCK; or none",
    )
    group.add_argument("--key", metavar="COLUMN", help="the column that names the sensor, or none")
    group.add_argument(
        "--timezone",
        type=checked_as("timezone"),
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
        "--epoch", choices=["1900", "1904"], help="for times that are NTP's or LabVIEW's seconds"
    )
    group.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,"
    )
    group.add_argument(
        "--separator",
        type=checked_as("separator"),
        metavar="CHAR",
        help="what separates cells, or tab",
    )
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")


def from_arguments(args: argparse.Namespace) -> TableOptions:
    from streamhmm.formats.tables import TableOptions

    return TableOptions(
        channels=args.channels,
        time=args.time,
        key=args.key,
        labels=getattr(args, "labels", None),
        timezone=args.timezone,
        date_order=args.date_order,
        epoch=args.epoch,
        decimal=args.decimal,
        separator=args.separator,
        sheet=args.sheet,
    )
