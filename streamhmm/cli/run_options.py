"""The flags of `run`, and the config that they describe."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamhmm.cli import table_options, web_options
from streamhmm.cli.fields import add_every, checked_as
from streamhmm.engine.recorder.record import RECORD_TYPES
from streamhmm.service.history.limits import DEFAULT as HISTORY
from streamhmm.service.limits import DEFAULT_LAG, MAX_SENSORS, MAX_SENSORS_WITH_NO_MODEL

if TYPE_CHECKING:
    from streamhmm.service.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="a file, - for standard input, mqtt://HOST:PORT/plant/{key}/data, mqtts://, "
        "tail://PATH for a growing file, or tcp://HOST:PORT, udp:// or unix:// to listen on",
    )
    add("--config", type=Path, metavar="FILE", help="several routes and sinks, in TOML")
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--model", type=Path, help="a file from streamhmm fit (default: fit one for each sensor)"
    )
    start.add_argument(
        "--states",
        type=checked_as("states", int),
        metavar="N",
        help="with no model, how many states to fit (default: as many as appear)",
    )
    add(
        "--lag",
        type=checked_as("lag", int),
        metavar="N",
        help=f"how many later readings a smoothed state waits for (default: {DEFAULT_LAG}; with a "
        "window, its delay and as many hops)",
    )
    add("--no-learn", action="store_true", help="keep the model as it is")
    add(
        "--sensitivity",
        type=checked_as("sensitivity", float),
        metavar="X",
        help="above 1 for more alarms, below 1 for fewer (default: 1)",
    )
    add(
        "--keys",
        type=checked_as("keys"),
        metavar="A,B*",
        help="follow only the sensors whose keys match, and pass the others over",
    )
    add_every(parser)
    add(
        "--rest",
        type=checked_as("rest"),
        metavar="A,B",
        help="the states in which a machine has no job (default: learned)",
    )
    add(
        "--wait",
        type=checked_as("wait"),
        metavar="TIME",
        help="how long a rest ends a job, such as 5min (default: learned)",
    )
    add(
        "--forget-after",
        type=checked_as("forget_after"),
        metavar="TIME",
        help="remove a sensor that has been silent this long, such as 30d (default: never)",
    )
    add(
        "--max-sensors",
        type=checked_as("max_sensors", int),
        metavar="N",
        help="reject the readings of any further sensors "
        f"(default: {MAX_SENSORS}, or {MAX_SENSORS_WITH_NO_MODEL} with no model)",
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
    add(
        "--history-age",
        type=checked_as("history_age"),
        metavar="TIME",
        help=f"how long the history keeps what happened (default: {HISTORY.age / 86_400:g}d)",
    )
    add(
        "--history-size",
        type=checked_as("history_size"),
        metavar="SIZE",
        help=f"how large it may grow, such as 500MB (default: {HISTORY.size / 1e9:g}GB)",
    )
    add("--no-history", action="store_true", help="keep none")
    add(
        "--dead-letters",
        type=Path,
        metavar="FILE",
        help="where to log what cannot be used (default: beside the state file, if there is one)",
    )
    add(
        "--emit",
        type=checked_as("emit"),
        metavar="TYPES",
        help=f"any of {','.join(RECORD_TYPES)} (default: smoothed, or change on a terminal)",
    )
    add(
        "--to",
        action="append",
        metavar="SINK",
        help="a JSON-lines or .csv file to add to, mqtt://HOST:PORT/states/{key}, a webhook's "
        "https:// URL, influx://HOST/DATABASE, an Apprise URL for chat or mail, env://NAME or "
        "secret://PATH for a URL kept in a variable or a file, or - for "
        "standard output (the default); give it more than once for several",
    )
    add(
        "--home-assistant",
        action="store_true",
        help="announce each sensor's state, alarm and cycles on the broker of --to",
    )
    add(
        "--home-assistant-state",
        choices=["filtered", "smoothed"],
        help="the same, with the state that it shows: the present one (the default), or the "
        "smoothed one, which flickers less and comes --lag readings later",
    )
    web_options.add_arguments(parser)
    table_options.add_arguments(parser)


def config_of(args: argparse.Namespace) -> Config:
    """A `FieldError` is a mistake in the flags or the file."""
    from streamhmm import load
    from streamhmm.service.config import CONFIG_FIELDS, ROUTE_FIELDS, Config, FieldError
    from streamhmm.service.config_file import read_config, route_from_flags

    route, whole = _given(args, [*ROUTE_FIELDS, "no_learn"]), _given(args, list(CONFIG_FIELDS))
    if "http" in whole:
        whole["http"] = str(whole["http"])
    if args.to or args.emit or args.home_assistant or args.home_assistant_state:
        whole["sinks"] = _outputs(args)
    if args.config:
        for name in route:
            flag = "a source" if name == "sources" else f"--{name.replace('_', '-')}"
            raise FieldError(f"with --config, {flag} goes in the file, under its route")
        return read_config(args.config, whole)
    if not args.sources:
        raise FieldError("give a SOURCE, or --config FILE")
    if args.model:
        model = route["model"] = load(args.model)
        if args.channels and len(args.channels) != model.channel_count:
            count = model.channel_count
            raise ValueError(f"--channels names {len(args.channels)}, but the model has {count}")
    return Config({"": route_from_flags(route)}, **whole)


def _given(args: argparse.Namespace, names: list[str]) -> dict[str, Any]:
    values = {name: getattr(args, name, None) for name in names}
    return {name: x for name, x in values.items() if x not in (None, [], ()) and x is not False}


def _outputs(args: argparse.Namespace) -> list[Any]:
    from streamhmm.service.config import Output
    from streamhmm.transports.addresses import MQTT_PORTS, scheme_of

    names = args.to or ["-"]
    brokers = [to for to in names if scheme_of(to) in MQTT_PORTS]
    broker = next(filter(scheme_of, brokers or names), names[0])
    outputs, at = [Output(to, args.emit) for to in names], names.index(broker)
    outputs[at] = Output(broker, args.emit, None, args.home_assistant, args.home_assistant_state)
    return outputs
