"""Fit a model to recordings."""

from __future__ import annotations

import argparse
import logging
import sys
from dataclasses import replace
from pathlib import Path

from streamhmm.cli import fields, table_options
from streamhmm.cli.progress import progress_bar

log = logging.getLogger(__name__)

STAYS: dict[str, str | bool] = {"auto": "auto", "on": True, "off": False}
WINDOWS = {"auto": "auto", "off": None}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", nargs="+", metavar="DATA", help="files of readings, or - for standard input"
    )
    parser.add_argument(
        "-o", "--output", required=True, type=Path, metavar="MODEL", help="the model file to write"
    )
    parser.add_argument(
        "--states", type=_count, metavar="N", help="how many states (default: chosen from the data)"
    )
    parser.add_argument(
        "--labels", metavar="COLUMN", help="the column that gives each reading's state, if known"
    )
    parser.add_argument(
        "--emission",
        default="auto",
        type=_families,
        metavar="NAME",
        help="auto (the default), gaussian, full, student, mixture, autoregressive, poisson, "
        "bernoulli or categorical; or by channel, as in student,poisson or pulses=poisson",
    )
    parser.add_argument(
        "--stays",
        default="auto",
        choices=STAYS,
        help="use how long each state lasts in inference (default: auto, where that helps)",
    )
    parser.add_argument(
        "--window",
        default="auto",
        type=lambda text: WINDOWS[text] if text in WINDOWS else _count(text),
        metavar="N",
        help="the readings in which a rhythm is told, or off (default: auto, if levels won't do)",
    )
    parser.add_argument(
        "--every",
        type=lambda text: False if text == "off" else fields.checked_as("every")(text),
        metavar="TIME",
        help="hold the last value, and take a reading this often, such as 10s or 5min; or off "
        "(default: as suits a log written on change); the model remembers it",
    )
    table_options.add_arguments(parser)


def execute(args: argparse.Namespace) -> int:
    import numpy as np

    from streamhmm.cli import recordings
    from streamhmm.learning.batch.fit import fit
    from streamhmm.service.intake.on_change import step_of_changes
    from streamhmm.service.intake.recording import for_fitting

    recordings.check_output(args.output, args.data, "model")
    options = table_options.from_arguments(args)
    files, channels = [], tuple[str, ...]()
    for source in args.data:
        table, readings = recordings.read_whole(source, options)
        channels = channels or table.channels
        options = replace(options, channels=options.channels or channels, units=table.units)
        files.append(readings)
    sequences = [file.take(rows) for file in files for rows in file.rows_by_key().values()]
    every = step_of_changes(sequences) if args.every is None else args.every or None
    sequences, held = for_fitting(sequences, every)

    timed = any(np.isfinite(sequence.times).any() for sequence in sequences)
    with progress_bar() as progress:
        model = fit(
            [sequence.values for sequence in sequences],
            args.states,
            labels=recordings.labels_of(sequences) if args.labels else None,
            times=[sequence.times for sequence in sequences] if timed else None,
            emission=args.emission,
            channels=channels,
            stays=STAYS[args.stays],
            window=args.window,
            progress=progress,
        )
    model = model.replace(units=options.units, **held)
    model.save(args.output)
    print(model.describe(), file=sys.stderr)
    log.info("wrote %s", args.output)
    return 0


def _families(text: str) -> str | list[str] | dict[str, str]:
    parts = [item.rpartition("=") for item in text.split(",")]
    channels = [channel.strip() for channel, _, _ in parts]
    families = [family.strip().lower() for _, _, family in parts]
    if all(channels):
        return dict(zip(channels, families, strict=True))
    if any(channels):
        raise argparse.ArgumentTypeError(f"name the channel of every family or of none: {text!r}")
    return families if len(families) > 1 else families[0]


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"give a whole number from 1, not {text!r}")
    return int(text)
