"""List what a service has seen, or total the time in each state."""

from __future__ import annotations

import argparse
import logging
import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from streamhmm.cli.model_output import spare_stored

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("state", type=Path, metavar="STATE", help="the file that run named; it may be running")
    add(
        "--of",
        choices=["episodes", "cycles", "alarms", "notices", "totals"],
        default="totals",
        help="what to list (default: totals)",
    )
    add("--key", help="only this sensor")
    add("--route", metavar="NAME", help="only this route's sensors")
    add("--since", metavar="TIME", help="such as 2026-03-04 or 2026-03-04T06:00")
    add("--until", metavar="TIME", help="the end of the span, which is not part of it")
    add(
        "--by",
        metavar="PERIOD",
        help="totals for each day, week, month or length such as 8h, or for shifts that begin at "
        "06:00,14:00,22:00",
    )
    add("--timezone", metavar="ZONE", help="of those times, such as Europe/Oslo (default: UTC)")
    add("-o", "--output", type=Path, metavar="FILE", help="write CSV, or JSON lines to a .jsonl")


def execute(args: argparse.Namespace) -> int:
    from datetime import datetime

    from streamhmm.engine.recorder.record import JSON
    from streamhmm.service.history import tables
    from streamhmm.service.history.query import TOTALS, query_of
    from streamhmm.service.history.reader import History
    from streamhmm.transports.sinks import STANDARD_OUTPUT, refuse_other_formats

    try:
        query = query_of(args.of, vars(args))
    except ValueError as error:
        args.parser.error(f"--{error}")
    history = History.of_file(args.state)
    try:
        sensors = query.sensors(history)
    except LookupError as error:
        raise ValueError(str(error)) from None
    if not (known := sensors or history.sensors()):
        log.info("%s has no history yet", args.state)
    if (cut := history.cut(sensors)) and (query.since is None or query.since < cut.before):
        before = f"{datetime.fromtimestamp(cut.before, query.zone):%Y-%m-%d %H:%M}"
        log.warning("history before %s has been dropped, for --history-%s", before, cut.by)

    span = sensors, query.since, query.until
    parts: Iterable[Sequence[Any]]
    if args.of == TOTALS:
        parts = [history.totals(*span, query.by, query.zone)]
    else:
        parts = history.in_parts(args.of, *span)
    if args.output:
        refuse_other_formats(args.output)
        spare_stored(args.output, "history")
        as_json = args.output.suffix.lower() in (".jsonl", ".ndjson", ".json")
        is_piped = str(args.output) == STANDARD_OUTPUT
        with nullcontext(sys.stdout.buffer) if is_piped else args.output.open("wb") as file:
            file.writelines(
                map(JSON.encode_lines, parts)
                if as_json
                else tables.as_csv(args.of, parts, known, query.zone)
            )
    elif sys.stdout.isatty():
        sys.stdout.writelines(tables.for_people(args.of, parts, known, query.zone))
    else:
        sys.stdout.buffer.writelines(map(JSON.encode_lines, parts))
    return 0
