"""Write a page about a recording, or about what a service has kept in its state file."""

from __future__ import annotations

import argparse
import logging
from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING

from streamhmm.cli import table_options
from streamhmm.cli.fields import checked_as

if TYPE_CHECKING:
    from streamhmm.web.report.account import Subject

log = logging.getLogger(__name__)

_ROUTE_FLAGS = "lag", "no_learn", "sensitivity", "every", "rest", "wait"
_TABLE_FLAGS = "channels", "time", "key", "date_order", "epoch", "decimal", "separator"
_STATE_FLAGS = "since", "until", "route"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="a recording, - for standard input, or a state file")
    add("-o", "--output", required=True, type=Path, metavar="PAGE", help="the HTML file to write")
    add("--sensor", metavar="KEY", help="only the sensor with this key")

    add = parser.add_argument_group("of a recording").add_argument
    add("--model", type=Path, help="the model file")
    add("--labels", metavar="COLUMN", help="the column of known states, to compare with")
    add(
        "--lag",
        type=checked_as("lag", int),
        metavar="N",
        help="give the figures of run with this lag, learning as it does "
        "(default: each state is judged from the whole recording, with no learning)",
    )
    add("--no-learn", action="store_true", help="with --lag, keep the model as it is")
    add("--sensitivity", type=checked_as("sensitivity", float), metavar="X", help="as for run")
    add("--rest", type=checked_as("rest"), metavar="A,B", help="as for run")
    add("--wait", type=checked_as("wait"), metavar="TIME", help="as for run")
    add("--every", type=checked_as("every"), metavar="TIME", help="as for run")

    add = parser.add_argument_group("of a state file").add_argument
    add("--since", metavar="TIME", help="where to begin (default: a week before the end)")
    add("--until", metavar="TIME", help="where to end (default: at the last reading)")
    add("--route", metavar="NAME", help="only this route")
    table_options.add_arguments(parser)


def execute(args: argparse.Namespace) -> int:
    from streamhmm.cli import recordings
    from streamhmm.kernels.runtime.files import write_atomically
    from streamhmm.service.state.database import is_database
    from streamhmm.web.report.page import page

    recordings.check_output(args.output, list(filter(None, [args.data, args.model])), "report")
    if Path(args.data).is_file() and is_database(Path(args.data)):
        _refuse(args, ("model", "labels", *_ROUTE_FLAGS, *_TABLE_FLAGS), "a recording")
        subject = _of_state_file(args)
    else:
        _refuse(args, _STATE_FLAGS, "a state file")
        subject = _of_recording(args)
    write_atomically(args.output, page(subject).encode(errors="replace"))
    log.info("wrote %s", args.output)
    return 0


def _of_state_file(args: argparse.Namespace) -> Subject:
    from streamhmm.service.history.query import query_of
    from streamhmm.web.report.kept import subject_of

    zone = args.timezone and str(args.timezone)
    try:
        query = query_of("episodes", vars(args) | {"key": args.sensor, "timezone": zone})
    except ValueError as error:
        args.parser.error(f"--{error}")
    return subject_of(Path(args.data), query)


def _of_recording(args: argparse.Namespace) -> Subject:
    from streamhmm import load
    from streamhmm.cli import recordings
    from streamhmm.service.config_file import route_from_flags
    from streamhmm.service.intake.patience import Patience
    from streamhmm.service.intake.recording import prepared
    from streamhmm.web.report import method
    from streamhmm.web.report.account import Subject
    from streamhmm.web.report.recording import Recording

    if not args.model:
        if args.data != "-":
            Path(args.data).stat()  # a misspelt state file needs no model
        args.parser.error("a recording needs --model: streamhmm fit makes one")
    model, live = load(args.model), args.lag is not None
    fields = _given(args, (*_ROUTE_FLAGS, "timezone"))
    route = route_from_flags({"sources": "-", "model": model, "lag": 0, "learn": live} | fields)
    channels, readings = recordings.read(args.data, table_options.from_arguments(args), model)
    rows = readings.rows_by_key()
    if args.sensor is not None and args.sensor not in rows:
        some = ", ".join(map(repr, list(rows)[:10])) + ", ..." * (len(rows) > 10)
        raise ValueError(f"no sensor has the key {args.sensor!r}: the keys are {some}")
    patience = Patience.of(model, route.step, route.lag)
    sequences = {
        key: prepared(readings.take(own), patience, route.step, model.interval)
        for key, own in rows.items()
        if args.sensor in (None, key)
    }
    labels = recordings.labels_of([*sequences.values()]) if args.labels else None
    recording = Recording(route, model.channels or channels, sequences, labels, live)
    return Subject(
        "Standard input" if args.data == "-" else Path(args.data).name,
        args.timezone or UTC,
        list(map(recording.account_of, sequences)),
        list(method.of_recording(recording, route, args.model.name, args.labels, readings.bad)),
        list(method.cautions(route, live, args.sensor, len(rows), readings.bad)),
    )


def _given(args: argparse.Namespace, names: tuple[str, ...]) -> dict[str, object]:
    values = {name: getattr(args, name) for name in names}
    return {name: x for name, x in values.items() if x not in (None, ()) and x is not False}


def _refuse(args: argparse.Namespace, names: tuple[str, ...], purpose: str) -> None:
    for name in _given(args, names):
        args.parser.error(f"--{name.replace('_', '-')} is for {purpose}, which {args.data} is not")
