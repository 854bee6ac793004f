"""Watch simulated pumps live, through an MQTT broker that the demo starts itself."""

import argparse
import math


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seconds", type=_seconds, metavar="N", help="stop after this long (default: at Ctrl-C)"
    )


def execute(args: argparse.Namespace) -> int:
    from streamhmm.cli import pumps, serving

    serving.run_loop(pumps.watch(args.seconds))
    return 0


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(f"give a number of seconds above 0, not {text!r}")
    return seconds
