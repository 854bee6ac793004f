"""Watch a simulated plant live, through an MQTT broker that the demo starts itself."""

import argparse
import math

from streamhmm.cli import web_options
from streamhmm.transports.addresses import LOOPBACK


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seconds", type=_seconds, metavar="N", help="stop after this long (default: at Ctrl-C)"
    )
    web_options.add_arguments(parser, default=f"{LOOPBACK}:0")


def execute(args: argparse.Namespace) -> int:
    from streamhmm.cli import plant, serving

    serving.run_loop(plant.watch(args))
    return 0


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(f"give a number of seconds above 0, not {text!r}")
    return seconds
