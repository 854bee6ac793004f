"""The commands that act on a service's sensors, through its state file."""

import argparse
import logging
from pathlib import Path

log = logging.getLogger(__name__)

ACTIONS = {
    "accept": "Take the condition that a sensor is in alarm for as its new normal.",
    "freeze": "Stop a sensor's learning, and keep what it has learned.",
    "resume": "Let a frozen sensor learn again.",
    "reset": "Put the starting model back in force for a sensor.",
    "forget": "Remove a sensor, with all that it has learned.",
    "replace": "Put another model in force for a route's sensors, whose indexes go on.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    action = parser.get_default("command")
    parser.add_argument("state", type=Path, metavar="STATE", help="the file that run named")
    if action == "replace":
        parser.add_argument("model", type=Path, metavar="MODEL", help="a file from streamhmm fit")
    else:
        which = parser.add_mutually_exclusive_group(required=True) if action == "forget" else parser
        which.add_argument(
            "key",
            nargs="?" if action == "forget" else None,
            metavar="KEY",
            help="the sensor, as streamhmm show STATE lists it",
        )
        if action == "forget":
            which.add_argument("--all", action="store_true", help="every sensor of the route")
    parser.add_argument("--route", metavar="NAME", help="needed only where several would fit")


def execute(args: argparse.Namespace) -> int:
    from streamhmm import load
    from streamhmm.formats.events import Command, Replacement
    from streamhmm.service.state.outside import request
    from streamhmm.service.state.requests import described

    event: Command | Replacement
    if args.command == "replace":
        what, event = args.model, Replacement(load(args.model).to_bytes(), route=args.route)
    else:
        event = Command(args.command, args.key, route=args.route)
        what = described(event)
    done = request(args.state, event)
    log.info("%s is %s", what, "in effect" if done else "saved, for when the service next runs")
    return 0
