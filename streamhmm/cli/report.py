"""Write a page that shows how a model sees a recording."""

import argparse
import logging
import re
from pathlib import Path

from streamhmm.cli import table_options

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", metavar="DATA", help="a CSV, JSON-lines or Parquet file, or - for stdin"
    )
    parser.add_argument("--model", required=True, type=Path, help="the model file")
    parser.add_argument(
        "-o", "--output", required=True, type=Path, metavar="PAGE", help="the HTML file to write"
    )
    parser.add_argument(
        "--labels", metavar="COLUMN", help="the column of known states, to compare the model's with"
    )
    parser.add_argument("--sensor", metavar="KEY", help="only the sensor with this key")
    parser.add_argument(
        "--sensitivity", type=float, default=1.0, metavar="X", help="of the alarm (default: 1)"
    )
    table_options.add_arguments(parser)


def execute(args: argparse.Namespace) -> int:
    from streamhmm import load
    from streamhmm.cli import recordings
    from streamhmm.kernels.runtime.files import write_atomically
    from streamhmm.web.report.findings import Findings
    from streamhmm.web.report.page import page

    recordings.check_output(args.output, [args.data, args.model], "report")
    _spare_model(args.output)
    model = load(args.model)
    channels, readings = recordings.read(args.data, table_options.from_arguments(args), model)
    if args.sensor is not None:
        if args.sensor not in (keys := dict.fromkeys(readings.keys)):
            some = ", ".join(map(repr, list(keys)[:10])) + ", ..." * (len(keys) > 10)
            raise ValueError(f"no sensor has the key {args.sensor!r}: the keys are {some}")
        readings = readings.take(readings.keys == args.sensor)
    sequences, _ = recordings.by_sensor([readings], model, model.every)
    labels = recordings.labels_of(sequences) if args.labels else None

    findings = Findings(model, model.channels or channels, sequences, labels, args.sensitivity)
    title = "Standard input" if args.data == "-" else Path(args.data).name
    write_atomically(args.output, page(findings, title, args.model.name).encode(errors="replace"))
    log.info("wrote %s", args.output)
    return 0


def _spare_model(output: Path) -> None:
    """A model or a snapshot, even a damaged or newer one, names its format in its first bytes."""
    if output.is_file():
        with output.open("rb") as file:
            stored = re.match(rb"(?s)\x84\xa6format.streamhmm ([\w ]+)", file.read(64))
        if stored:
            kind = stored[1].decode()
            raise ValueError(f"{output} is a {kind} file: give the report another name with -o")
