"""Follow the sensors of files, MQTT topics or sockets, and write their states."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from streamhmm.cli import device_options, sink_options, table_options, web_options
from streamhmm.formats.records import RECORD_TYPES, record_types
from streamhmm.service.limits import MAX_SENSORS, MAX_SENSORS_WITH_NO_MODEL

if TYPE_CHECKING:
    from streamhmm.service.pipeline import Pipeline
    from streamhmm.service.recipe import Recipe
    from streamhmm.transports.sinks import Sink
    from streamhmm.transports.source import Source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a file, - for standard input, mqtt://HOST:PORT/plant/{key}/data, mqtts://, "
        "tail://PATH for a growing file, or tcp://HOST:PORT, udp:// or unix:// to listen on",
    )
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--model", help="a file from streamhmm fit (default: fit one for each sensor)"
    )
    start.add_argument(
        "--states",
        type=partial(_whole_number, least=1),
        metavar="N",
        help="with no model, how many states to fit (default: as many as appear)",
    )
    parser.add_argument(
        "--lag",
        type=partial(_whole_number, least=0),
        default=10,
        metavar="N",
        help="how many later readings a smoothed state waits for (default: %(default)s)",
    )
    parser.add_argument("--no-learn", action="store_true", help="keep the model as it is")
    parser.add_argument(
        "--sensitivity",
        type=_positive,
        default=1.0,
        metavar="X",
        help="above 1 for more alarms, below 1 for fewer (default: 1)",
    )
    state = parser.add_mutually_exclusive_group()
    state.add_argument(
        "--state",
        type=Path,
        metavar="FILE",
        help="where to keep state, so that the next run goes on from this one "
        "(default: with a live source, a file in the user's state folder)",
    )
    state.add_argument("--no-state", action="store_true", help="start afresh, and keep nothing")
    parser.add_argument(
        "--emit",
        type=_record_types,
        metavar="TYPES",
        help=f"any of {','.join(RECORD_TYPES)} (default: smoothed, or change on a terminal)",
    )
    parser.add_argument(
        "--max-sensors",
        type=partial(_whole_number, least=1),
        metavar="N",
        help="reject the readings of any further sensors "
        f"(default: {MAX_SENSORS}, or {MAX_SENSORS_WITH_NO_MODEL} with no model)",
    )
    for options in (sink_options, device_options, web_options, table_options):
        options.add_arguments(parser)


def execute(args: argparse.Namespace) -> int:
    from streamhmm.cli import serving
    from streamhmm.formats.tables import Table
    from streamhmm.service.runner import Runner
    from streamhmm.transports.files.source import is_stream
    from streamhmm.transports.sources import is_url, sources_named

    if all(map(is_url, args.sources)) and (args.date_order or args.decimal or args.separator):
        args.parser.error("--date-order, --decimal and --separator are for files, not messages")
    if len(set(args.sources)) < len(args.sources):
        args.parser.error("a source is given twice, so its readings would count twice")
    recipe = _recipe(args)
    open_table = partial(Table, options=table_options.from_arguments(args), model=recipe.model)
    sources = sources_named(args.sources, open_table)
    live = any(is_url(name) or is_stream(name) for name in args.sources)

    state = _state_file(args, sources)
    board = web_options.board(args)
    with sink_options.opened(args, recipe.model.states if recipe.model else ()) as sinks:
        pipeline = _pipeline(args, recipe, state, [*sinks, board] if board else sinks)
        runner = Runner(sources, pipeline)
        with web_options.served(args, board, runner):
            serving.run_loop(serving.serve(runner, serving.GRACE_SECONDS if live else 0))

    if runner.stopped and not live:
        raise KeyboardInterrupt  # the records of the files are incomplete
    if pipeline.rejections.count and not pipeline.readings and not runner.stopped:
        raise ValueError("nothing in the input could be used: the lines above say why")
    return 0


def _recipe(args: argparse.Namespace) -> Recipe:
    from streamhmm import OnlineEM, load
    from streamhmm.service.recipe import Recipe

    model = load(args.model) if args.model else None
    if model and args.channels and len(args.channels) != model.channel_count:
        raise ValueError(
            f"--channels names {len(args.channels)}, but the model has {model.channel_count}"
        )
    flags = ["states", "lag", "sensitivity", "every", "key", "time", "timezone", "max_sensors"]
    return Recipe(
        model,
        learn=None if args.no_learn else OnlineEM(),
        channels=tuple(args.channels) if args.channels else None,
        **{name: getattr(args, name) for name in flags},
    )


def _state_file(args: argparse.Namespace, sources: Sequence[Source]) -> Path | None:
    from streamhmm.service.state import database
    from streamhmm.transports.addresses import absolute

    live = [absolute(source.name) for source in sources if source.live]
    if args.no_state or not (args.state or live):
        return None
    path: Path = args.state or database.default_path(live)
    # Refused before the sinks are opened, which would disturb those of the running service.
    if database.is_in_use(path):
        database.lock(path).close()
    return path


def _pipeline(
    args: argparse.Namespace, recipe: Recipe, path: Path | None, sinks: Sequence[Sink]
) -> Pipeline:
    from streamhmm.service.pipeline import Pipeline
    from streamhmm.service.rejections import Rejections
    from streamhmm.service.state.database import dead_letters_of
    from streamhmm.service.state.durable import DurablePipeline

    if path is None:
        return Pipeline(recipe, sinks, Rejections(args.dead_letters))
    return DurablePipeline(
        path, recipe, sinks, Rejections(args.dead_letters or dead_letters_of(path))
    )


def _positive(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"give a number above 0, not {text!r}")


def _whole_number(text: str, least: int) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"give a whole number from {least} up, not {text!r}")
    return int(text)


def _record_types(text: str) -> frozenset[str]:
    try:
        return record_types(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
