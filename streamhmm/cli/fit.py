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
        "data", nargs="+", metavar="DATA", help="CSV, JSON-lines or Parquet files, or - for stdin"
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
    fields.add_every(parser)
    table_options.add_arguments(parser)


def execute(args: argparse.Namespace) -> int:
    import numpy as np

    from streamhmm import fit
    from streamhmm.cli import recordings

    recordings.check_output(args.output, args.data, "model")
    options = table_options.from_arguments(args)
    channels, first = recordings.read(args.data[0], options)
    options = replace(options, channels=options.channels or channels)
    files = [first, *(recordings.read(source, options)[1] for source in args.data[1:])]
    sequences, patience = recordings.by_sensor(files, None, args.every)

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
    if args.every:
        model = model.replace(every=args.every, interval=args.every, patience=patience)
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
