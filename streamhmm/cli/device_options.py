"""The flags for devices that report only on change, and for the messages that cannot be used."""

import argparse
import re
from pathlib import Path

_UNITS = {"ms": 0.001, "": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_SHORTEST, _LONGEST = 0.01, 86_400


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_every(parser)
    parser.add_argument(
        "--dead-letters",
        type=Path,
        metavar="FILE",
        help="where to log what cannot be used (default: beside the state file, if there is one)",
    )


def add_every(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--every",
        type=_duration,
        metavar="TIME",
        help="for devices that report only on change: hold the last value, and take a reading "
        "this often, such as 10s or 5min; a model remembers it",
    )


def _duration(text: str) -> float:
    found = re.fullmatch(r"(\d*\.?\d+) ?([a-z]*)", text.strip().lower())
    seconds = float(found[1]) * _UNITS.get(found[2], 0) if found else 0
    if not _SHORTEST <= seconds <= _LONGEST:
        raise argparse.ArgumentTypeError(
            f"give a time from 10ms to 1d, such as 10s, 5min or 1h, not {text!r}"
        )
    return seconds
