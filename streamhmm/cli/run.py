"""Follow the sensors of files, MQTT topics or a TCP port, and write their states."""

import argparse
import sys
from functools import partial

from streamhmm.cli import table_options
from streamhmm.formats.records import RECORD_TYPES, record_types
from streamhmm.service.limits import MAX_SENSORS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a file, - for standard input, mqtt://HOST:PORT/plant/{key}/data, "
        "or tcp://HOST:PORT to listen on",
    )
    parser.add_argument("--model", required=True, help="a model file, from streamhmm fit")
    parser.add_argument(
        "--lag",
        type=partial(_whole_number, least=0),
        default=10,
        metavar="N",
        help="how many later readings a smoothed state waits for (default: %(default)s)",
    )
    parser.add_argument("--no-learn", action="store_true", help="keep the model as it is")
    parser.add_argument(
        "--emit",
        type=_record_types,
        metavar="TYPES",
        help=f"any of {','.join(RECORD_TYPES)} (default: smoothed, or change on a terminal)",
    )
    parser.add_argument(
        "--max-sensors",
        type=partial(_whole_number, least=1),
        default=MAX_SENSORS,
        metavar="N",
        help="reject the readings of any further sensors (default: %(default)s)",
    )
    table_options.add_arguments(parser)


def execute(args: argparse.Namespace) -> int:
    from streamhmm import OnlineEM, load
    from streamhmm.cli import serving
    from streamhmm.formats.messages import MessageDecoder
    from streamhmm.formats.tables import Table
    from streamhmm.service.pipeline import Pipeline
    from streamhmm.service.runner import Runner
    from streamhmm.service.tracker import Tracker
    from streamhmm.transports.files import is_stream
    from streamhmm.transports.sources import is_url, sources_named

    if all(map(is_url, args.sources)) and (args.date_order or args.decimal or args.separator):
        args.parser.error("--date-order, --decimal and --separator are for files, not messages")
    if len(set(args.sources)) < len(args.sources):
        args.parser.error("a source is given twice, so its readings would count twice")
    model = load(args.model)
    if args.channels and len(args.channels) != model.channel_count:
        raise ValueError(
            f"--channels names {len(args.channels)}, but the model has {model.channel_count}"
        )

    open_table = partial(Table, options=table_options.from_arguments(args), model=model)
    sources = sources_named(args.sources, open_table)
    channels = args.channels or model.channels
    pipeline = Pipeline(
        MessageDecoder(channels, key=args.key, time=args.time, timezone=args.timezone),
        Tracker(model, lag=args.lag, learn=None if args.no_learn else OnlineEM()),
        serving.standard_sinks(args.emit, for_people=sys.stdout.isatty()),
        args.max_sensors,
    )
    runner = Runner(sources, pipeline)
    live = any(is_url(name) or is_stream(name) for name in args.sources)
    serving.run_loop(serving.serve(runner, serving.GRACE_SECONDS if live else 0))

    if runner.stopped and not live:
        raise KeyboardInterrupt  # the records of the files are incomplete
    if pipeline.rejections.count and not pipeline.readings and not runner.stopped:
        raise ValueError("nothing in the input could be used: the lines above say why")
    return 0


def _whole_number(text: str, least: int) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"give a whole number from {least} up, not {text!r}")
    return int(text)


def _record_types(text: str) -> frozenset[str]:
    try:
        return record_types(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
