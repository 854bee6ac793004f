"""The flags with which `show` renames a model's states and writes the model out."""

from __future__ import annotations

import argparse
import logging
import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamhmm.model.hmm import HMM

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rename",
        type=_renaming,
        metavar="NAMES",
        help="new names for all the states, as in idle,running, or for some, as in 1=running",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="MODEL", help="write the model to this file too"
    )


def show(model: HMM, args: argparse.Namespace) -> None:
    """Print the model, and write it out if asked. A model file may replace itself."""
    if args.rename and not args.output:
        args.parser.error("--rename needs -o, the file to write: it may be the model's own")
    if args.rename:
        model = _renamed(model, args.rename)
    if args.output:
        spare_stored(args.output, "model")
        model.save(args.output)
        log.info("wrote %s", args.output)
    print(model.describe())


def spare_stored(output: Path, what: str) -> None:
    """Refuse to write over a state file or its log, or over a model with anything but a model."""
    from streamhmm.service.state.database import is_database

    whole, kind = Path(re.sub(r"-(wal|shm|lock)$", "", str(output))), None
    if any(path.is_file() and is_database(path) for path in (output, whole)):
        kind = "state"
    elif output.is_file() and what != "model":
        with output.open("rb") as file:  # even a damaged or newer one names its format at once
            stored = re.match(rb"(?s)\x84\xa6format.streamhmm ([\w ]+)", file.read(64))
        kind = stored and stored[1].decode()
    if kind:
        raise ValueError(f"{output} is a {kind} file: give the {what} another name with -o")


def _renamed(model: HMM, names: list[str] | dict[str, str]) -> HMM:
    if isinstance(names, list):
        return model.replace(states=names)
    if unknown := [old for old in names if old not in model.states]:
        states = ", ".join(map(repr, model.states[:20])) + ", ..." * (len(model.states) > 20)
        raise ValueError(f"no state is named {unknown[0]!r}: the states are {states}")
    return model.replace(states=[names.get(old, old) for old in model.states])


def _renaming(text: str) -> list[str] | dict[str, str]:
    items = [item.rpartition("=") for item in text.split(",")]
    old, new = [name.strip() for name, _, _ in items], [name.strip() for _, _, name in items]
    if all(new) and "=" not in text:
        return new
    if all(new) and all(old) and len(set(old)) == len(old):
        return dict(zip(old, new, strict=True))
    raise argparse.ArgumentTypeError(f"give NEW,NEW,... or OLD=NEW once a state, not {text!r}")
