"""Fit a model to recordings."""

from __future__ import annotations

import argparse
import logging
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

from streamhmm.cli import device_options, table_options
from streamhmm.cli.progress import progress_bar

if TYPE_CHECKING:
    from streamhmm.formats.tables import Batch, TableOptions

log = logging.getLogger(__name__)

_BAD_ROWS_SHOWN = 10
_MOST_BAD = 0.1  # past this share of bad rows, the table was misunderstood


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
    device_options.add_every(parser)
    table_options.add_arguments(parser)


def execute(args: argparse.Namespace) -> int:
    import numpy as np

    from streamhmm import fit
    from streamhmm.cli.held_recordings import held

    _check_output(args.output, args.data)
    options = table_options.from_arguments(args)
    channels, first = _read(args.data[0], options)
    options = replace(options, channels=options.channels or channels)
    files = [first, *(_read(source, options)[1] for source in args.data[1:])]
    sequences = [
        file.take(np.array(rows)) for file in files for rows in file.rows_by_key().values()
    ]
    if args.every:
        sequences = [held(sequence, args.every) for sequence in sequences]

    timed = any(np.isfinite(sequence.times).any() for sequence in sequences)
    with progress_bar() as progress:
        model = fit(
            [sequence.values for sequence in sequences],
            args.states,
            labels=_labels(sequences) if args.labels else None,
            times=[sequence.times for sequence in sequences] if timed else None,
            emission=args.emission,
            channels=channels,
            progress=progress,
        )
    if args.every:
        model = model.replace(every=args.every, interval=args.every)
    model.save(args.output)
    print(model.describe(), file=sys.stderr)
    log.info("wrote %s", args.output)
    return 0


def _read(source: str, options: TableOptions) -> tuple[tuple[str, ...], Batch]:
    """A source's channels and all its readings. Says how it was read, and which rows were not."""
    from streamhmm.formats.tables import Batch, Table

    with tempfile.TemporaryDirectory() as folder:
        path, name = Path(source), "stdin" if source == "-" else source
        if piped := source == "-" or not path.is_file():
            # Nothing waits for these rows, so the whole of them can show what the table is.
            pipe = nullcontext(sys.stdin.buffer) if source == "-" else path.open("rb")
            with pipe as stream, (path := Path(folder, "piped")).open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        table = Table(path, options, name=name, as_written=piped)
        log.info("%s", table.describe())
        batches = list(table)
    bad = [row for batch in batches for row in batch.bad]
    good = sum(map(len, batches))
    for line, reason in bad[:_BAD_ROWS_SHOWN]:
        log.warning("%s, line %d: %s", name, line, reason)
    if not good or len(bad) > max(1, _MOST_BAD * (good + len(bad))):
        raise ValueError(f"{name}: only {good:,} of {good + len(bad):,} rows give a reading")
    if bad:
        log.warning("%s: %d bad row%s left out", name, len(bad), "s" * (len(bad) > 1))
    return table.channels, Batch.join(batches)


def _labels(sequences: Sequence[Batch]) -> list[list[Any]]:
    counts = Counter(label for sequence in sequences for label in sequence.labels if label)
    labels: dict[str, Any] = {}
    if all(re.fullmatch(r"-?\d+([.,]0+)?", text) for text in counts):
        # As numbers, 2 sorts before 10 and 1.0 is 1.
        labels = {text: int(re.split("[.,]", text)[0]) for text in counts}
    else:
        usual: dict[str, str] = {}
        for text, _ in counts.most_common():
            # Typed labels vary in case, but a single letter's case may be meant.
            word = normalize("NFKC", text).casefold().rstrip(".") if len(text) > 1 else text
            labels[text] = usual.setdefault(word, text)
            if labels[text] != text:
                log.warning("the label %r is taken as %r", text, labels[text])
    return [list(map(labels.get, sequence.labels)) for sequence in sequences]


def _check_output(output: Path, sources: Sequence[str]) -> None:
    """Refuse now what would fail, or destroy a recording, after the fit."""
    if output.is_dir():
        raise ValueError(f"{output} is a folder: give the model file's name with -o")
    if not output.parent.is_dir():
        raise ValueError(f"there is no folder {output.parent} to write the model in")
    if output.resolve() in {Path(source).resolve() for source in sources}:
        raise ValueError(f"{output} is one of the recordings: give the model another name with -o")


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
