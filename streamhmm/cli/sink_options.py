"""The flags that say where records go, and the sinks that they name."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from streamhmm.formats.records import json_lines, text_lines
from streamhmm.formats.terminal import printable
from streamhmm.transports.addresses import Address, scheme_of
from streamhmm.transports.sinks import AlarmLog, Sink, StreamSink

_STANDARD_OUTPUT = "-"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--to",
        action="append",
        metavar="SINK",
        help="a JSON-lines or .csv file to add to, mqtt://HOST:PORT/states/{key}, or - for "
        "standard output (the default); give it more than once for several",
    )
    parser.add_argument(
        "--home-assistant",
        action="store_true",
        help="announce each sensor's state, confidence and alarm on the broker of --to",
    )


@contextmanager
def opened(args: argparse.Namespace, states: Sequence[str] = ()) -> Iterator[list[Sink]]:
    """The sinks that the flags name, and the log of alarms."""
    from streamhmm.transports.files.sink import FileSink
    from streamhmm.transports.mqtt.home_assistant import HomeAssistantSink
    from streamhmm.transports.mqtt.sink import MqttSink

    names = args.to or [_STANDARD_OUTPUT]
    files = [Path(name) for name in names if name != _STANDARD_OUTPUT and not scheme_of(name)]
    try:
        brokers = [Address.parse(name) for name in names if scheme_of(name)]
        _check(args, files, brokers)
    except ValueError as error:
        args.parser.error(printable(str(error)))
    types = args.emit or frozenset(["smoothed"])
    with ExitStack() as stack:
        sinks: list[Sink] = [AlarmLog()]
        if _STANDARD_OUTPUT in names:
            sinks.append(standard_output(args.emit, for_people=sys.stdout.isatty()))
        sinks += [stack.enter_context(closing(FileSink(path, types, states))) for path in files]
        for broker in brokers:
            sinks.append(stack.enter_context(closing(MqttSink(broker, types))))
        if args.home_assistant:
            sinks.append(stack.enter_context(closing(HomeAssistantSink(brokers[0]))))
        remote = [sink for sink in sinks if isinstance(sink, MqttSink | HomeAssistantSink)]
        for sink in remote:
            sink.open()
        for sink_to_open in sinks:
            if isinstance(sink_to_open, FileSink):
                sink_to_open.open()
        yield sinks
        for sink in remote:
            sink.outbox.drain()


def standard_output(types: frozenset[str] | None, *, for_people: bool) -> Sink:
    default, encode = ("change", text_lines) if for_people else ("smoothed", json_lines)
    return StreamSink(types or frozenset([default]), sys.stdout.buffer, encode)


def _check(args: argparse.Namespace, files: list[Path], brokers: list[Address]) -> None:
    from streamhmm.transports import feedback
    from streamhmm.transports.mqtt import home_assistant
    from streamhmm.transports.mqtt.sink import topic_of

    written = [*files, *(Path(path) for path in (args.dead_letters, args.state) if path)]
    for position, path in enumerate(written):
        feedback.check_file(path, args.sources)
        if any(feedback.same_file(path, earlier) for earlier in written[:position]):
            raise ValueError(f"{path} is given for two kinds of output, or twice")
    if len(set(brokers)) < len(brokers):
        raise ValueError("a sink is given twice, so its records would be published twice")
    for broker in brokers:
        if broker.scheme not in feedback.MQTT_SCHEMES:
            raise ValueError(f"cannot write to {broker}: give a file, -, mqtt:// or mqtts://")
        feedback.check_topics(broker, [topic_of(broker)], args.sources)
    if args.home_assistant:
        if not brokers:
            raise ValueError("--home-assistant needs its broker: add --to mqtt://HOST")
        feedback.check_topics(brokers[0], home_assistant.TOPICS, args.sources)
