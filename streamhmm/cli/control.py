"""The commands that act on one sensor of a service, through its state file."""

import argparse
import logging
from pathlib import Path

log = logging.getLogger(__name__)

ACTIONS = {
    "accept": "Take the condition that a sensor is in alarm for as its new normal.",
    "freeze": "Stop a sensor's learning, and keep what it has learned.",
    "resume": "Let a frozen sensor learn again.",
    "reset": "Put the starting model back in force for a sensor.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("state", type=Path, metavar="STATE", help="the file that run named")
    parser.add_argument("key", metavar="KEY", help="the sensor, as streamhmm show STATE lists it")


def execute(args: argparse.Namespace) -> int:
    from streamhmm.formats.events import Command
    from streamhmm.service.state.outside import request

    if request(args.state, Command(args.command, args.key)):
        log.info("%s: %s is in effect", args.key, args.command)
    else:
        log.info("%s: %s is saved, for when the service next runs", args.key, args.command)
    return 0
