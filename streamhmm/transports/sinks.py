"""The sinks that URLs and paths name. Every kind is listed here."""

import logging
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from streamhmm.formats.records import Record, json_lines, text_lines
from streamhmm.transports import credentials, feedback
from streamhmm.transports.addresses import MQTT_PORTS, Address, path_named, scheme_of
from streamhmm.transports.sink import Sink

STANDARD_OUTPUT = "-"
_SMOOTHED = frozenset(["smoothed"])
# Whoever names a file so expects something other than JSON lines.
_OTHER_FORMAT = re.compile(
    r"\.(parquet|pq|arrow|feather|ipc|avro|orc|h5|hdf5|nc|np[yz]|pkl|pickle|msgpack|mat|sqlite3?|db"
    r"|duckdb|sql|xls[xm]?|ods|tsv|xml|html?|pdf|ya?ml|toml|gz|bz2|xz|zst|zip|model|state)"
)


class SinkWish(NamedTuple):
    """All that a sink is made from."""

    to: str
    types: frozenset[str] | None  # None for its usual ones
    states: Sequence[str] = ()  # of the given models
    routed: bool = False  # whether records have a route
    sources: Sequence[str] = ()  # none of which may read what it writes
    units: Mapping[str, Mapping[str, str]] = {}  # by route and channel, where they are known
    name: str | None = None  # in place of one from the URL


class StreamSink(Sink):
    """An open file, pipe or terminal."""

    name = "standard output"

    def __init__(
        self, types: frozenset[str], stream: BinaryIO, encode: Callable[[Sequence[Record]], bytes]
    ) -> None:
        self.types, self._stream, self._encode = types, stream, encode

    def write(self, records: Sequence[Record]) -> None:
        unwritten = memoryview(self._encode(records))
        while unwritten:  # an unbuffered stream may take only a part
            unwritten = unwritten[self._stream.write(unwritten) :]
        self._stream.flush()


class AlarmLog(Sink):
    """Logs each alarm's start and end, and each sensor that goes stale."""

    types = frozenset(["alarm", "stale"])

    def write(self, records: Sequence[Record]) -> None:
        for record in records:
            logging.getLogger(__name__).warning("%s", record)


def standard_output(types: frozenset[str] | None, *, for_people: bool) -> Sink:
    default, encode = ("change", text_lines) if for_people else ("smoothed", json_lines)
    return StreamSink(types or frozenset([default]), sys.stdout.buffer, encode)


def refuse_other_formats(path: Path) -> None:
    if _OTHER_FORMAT.fullmatch(suffix := path.suffix.lower()):
        raise ValueError(f"cannot write records as {suffix}: name a .jsonl or a .csv file")


def _file(wish: SinkWish) -> Sink:
    from streamhmm.transports.files.sink import FileSink

    if wish.to == STANDARD_OUTPUT:
        return standard_output(wish.types, for_people=sys.stdout.isatty())
    refuse_other_formats(Path(wish.to))
    return FileSink(Path(wish.to), wish.types or _SMOOTHED, wish.states, wish.routed)


def _broker(wish: SinkWish) -> Sink:
    from streamhmm.transports.mqtt.sink import MqttSink, topic_of

    address = Address.parse(wish.to)
    feedback.check_topics(address, [topic_of(address, routed=wish.routed)], wish.sources)
    return MqttSink(address, wish.types or _SMOOTHED)


def _home_assistant(wish: SinkWish, state: str) -> Sink:
    from streamhmm.transports.mqtt import home_assistant

    if scheme_of(wish.to) not in MQTT_PORTS:
        raise ValueError("--home-assistant needs its broker: add --to mqtt://HOST")
    address = Address.parse(wish.to)
    feedback.check_topics(address, home_assistant.TOPICS, wish.sources)
    return home_assistant.HomeAssistantSink(address, state == "smoothed", wish.units)


def _webhook(wish: SinkWish) -> Sink:
    from streamhmm.transports.http.webhook import WebhookSink

    return WebhookSink(wish.to, wish.types or _SMOOTHED, wish.name)


def _influx(wish: SinkWish) -> Sink:
    from streamhmm.transports.http.influx import InfluxSink

    return InfluxSink(wish.to, wish.types or _SMOOTHED, wish.name)


def _chat(wish: SinkWish) -> Sink:
    """Any other scheme may be one of Apprise's. No error shows more of the URL than that."""
    scheme = scheme_of(wish.to)
    shown = f"{scheme}://" if re.fullmatch(r"[\w+.-]{1,30}", scheme) else "this URL"
    known = ", ".join(f"{each}://" for each in SCHEMES if each)
    unknown = f"cannot write to {shown}: give a file, -, {known} or one of Apprise's URLs"
    try:
        from streamhmm.transports.chat.sink import ChatSink
    except ImportError:
        raise ValueError(f"{unknown}, which need pip install 'streamhmm[apprise]'") from None
    try:
        return ChatSink(wish.to.removeprefix("apprise+"), wish.types, wish.units, wish.name)
    except LookupError:
        raise ValueError(unknown) from None


SCHEMES: dict[str, Callable[[SinkWish], Sink]] = {
    "": _file,
    **dict.fromkeys(MQTT_PORTS, _broker),
    **dict.fromkeys(["http", "https"], _webhook),
    **dict.fromkeys(["influx", "influxs"], _influx),
}


def revealed(to: str) -> tuple[str, str | None]:
    """The URL that env://NAME or secret://PATH stands for, and a name to show in its place."""
    scheme, _, place = to.partition("://")
    if (scheme := scheme.lower()) not in ("env", "secret") or "://" not in to:
        return to, None
    if "://" in place or (scheme == "env" and not place.isidentifier()):
        raise ValueError("write env://NAME or secret://PATH, with the URL in that variable or file")
    if scheme == "env":
        url = credentials.in_variable(place, name := f"env://{place}")
    else:
        name = f"secret://{os.path.abspath(os.path.expanduser(path_named(to)))}"
        url = credentials.in_file(place, name)
    if not re.match(r"(?!env:|secret:)[\w+.-]+://", url, re.IGNORECASE):
        raise ValueError(f"{name} must hold a whole URL, such as https://HOST/PATH, with no quotes")
    return url, name


def sinks_for(wish: SinkWish, *, home_assistant: str | None = None) -> list[Sink]:
    """`home_assistant` is the state that it shows, "filtered" or "smoothed", if it is wanted."""
    url, name = revealed(wish.to)
    wish, make = wish._replace(to=url, name=name), SCHEMES.get(scheme_of(url), _chat)
    return [make(wish), _home_assistant(wish, home_assistant)] if home_assistant else [make(wish)]


def check_files(written: Sequence[Path], sources: Sequence[str]) -> None:
    for position, path in enumerate(written):
        feedback.check_file(path, sources)
        if any(feedback.same_file(path, earlier) for earlier in written[:position]):
            raise ValueError(f"{path} is given for two kinds of output, or twice")
