"""The one description of a service, which flags, a config file and Python all fill."""

from __future__ import annotations

import dataclasses
import difflib
import fnmatch
import math
import os
import re
from collections.abc import AsyncIterable, Callable, Collection, Iterable, Mapping, Sequence
from datetime import timedelta, timezone, tzinfo
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from streamhmm.formats.records import record_types
from streamhmm.formats.tables.options import TableOptions
from streamhmm.formats.times import parse_duration, parse_zone
from streamhmm.learning.online.settings import OnlineEM
from streamhmm.model import arguments
from streamhmm.model.durations.rules import rest_names
from streamhmm.model.hmm import HMM, load
from streamhmm.service.history import limits as history
from streamhmm.service.limits import (
    EVERY,
    FORGET_AFTER,
    MAX_SENSORS,
    MAX_SENSORS_WITH_NO_MODEL,
    MOST_STATES_ASKED,
    WAIT,
)

Origin: TypeAlias = str | os.PathLike[str] | AsyncIterable[Any]
Duration: TypeAlias = float | str | timedelta
_Checks: TypeAlias = dict[str, Callable[[Any], Any]]
_ROUTE_NAME = re.compile(r"[\w.-]{1,64}")


class FieldError(ValueError):
    """Its message starts with the name of the field at fault."""


class _Described:
    """A dataclass whose fields are checked, and brought to one form, by `_CHECKS`."""

    _CHECKS: _Checks

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            if (given := getattr(self, field.name)) is not field.default:
                object.__setattr__(self, field.name, _checked(field.name, self._CHECKS, given))

    if not TYPE_CHECKING:

        def __new__(cls, *_: Any, **fields: Any) -> Self:
            refuse_unknown(fields, cls._CHECKS, TypeError)
            return super().__new__(cls)


@dataclasses.dataclass(frozen=True)
class Route(_Described):
    """Some sources, and what is done with their sensors. With no model, each is fitted its own.

    `sources`: one or several of a URL, a path or an async iterable. `keys`: patterns such as
    "plug_*"; other keys are passed over. The other fields are `streamhmm run`'s flags.
    """

    sources: Origin | Sequence[Origin] = dataclasses.field(repr=False)  # a URL may hold a password
    model: HMM | None = None
    _: dataclasses.KW_ONLY
    states: int | None = None
    lag: int = 0
    learn: OnlineEM | None = None
    sensitivity: float = 1.0
    keys: Sequence[str] | None = None
    channels: Sequence[str] | None = None
    key: str | None = None
    time: str | None = None
    timezone: tzinfo | str | None = None
    every: Duration | None = None
    rest: Sequence[str] | None = None
    wait: Duration | None = None
    forget_after: Duration | None = None
    max_sensors: int | None = None
    date_order: str | None = None
    epoch: int | str | None = None
    decimal: str | None = None
    separator: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model and self.states is not None:
            raise FieldError("states is for starting with no model: give one or the other")
        if self.model and self.channels and len(self.channels) != self.model.channel_count:
            count = self.model.channel_count
            raise FieldError(f"channels names {len(self.channels)}, but the model has {count}")
        try:
            rest_names(self.rest, self.model.states if self.model else None)
        except ValueError as error:
            raise FieldError(error) from None

    @property
    def origins(self) -> tuple[str | AsyncIterable[Any], ...]:
        return self.sources  # type: ignore[return-value]

    @property
    def step(self) -> float | None:
        """The seconds between readings, if values are held."""
        return self.every or (self.model.every if self.model else None)  # type: ignore[return-value]

    @property
    def most_sensors(self) -> int:
        return self.max_sensors or (MAX_SENSORS if self.model else MAX_SENSORS_WITH_NO_MODEL)

    def key_filter(self) -> Callable[[str], object]:
        patterns = "|".join(map(fnmatch.translate, self.keys or ["*"]))
        return re.compile(patterns).match

    def table_options(self) -> TableOptions:
        shared = {field.name for field in dataclasses.fields(TableOptions)} & vars(self).keys()
        return TableOptions(**{name: vars(self)[name] for name in shared if vars(self)[name]})


@dataclasses.dataclass(frozen=True)
class Output(_Described):
    """Where records go, as `--to` names it. Without `emit` they are that sink's usual ones."""

    to: str = dataclasses.field(default="-", repr=False)  # a URL may hold a secret
    emit: Collection[str] | None = None
    routes: Sequence[str] | None = None
    home_assistant: bool = False
    home_assistant_state: str | None = None  # implies `home_assistant`


@dataclasses.dataclass(frozen=True)
class Config(_Described):
    """A whole service. The one route of a command line has the name ""."""

    routes: Mapping[str, Route]
    sinks: Sequence[Output] = dataclasses.field(default_factory=lambda: [Output()])
    state: Path | None = None
    no_state: bool = False
    dead_letters: Path | None = None
    http: str | None = None
    http_name: Sequence[str] = ()
    http_control: bool = False
    metrics_per_sensor: bool = False
    history_age: float = history.DEFAULT.age
    history_size: int = history.DEFAULT.size
    no_history: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.state and self.no_state:
            raise FieldError("no_state and state contradict each other: give one")
        for number, sink in enumerate(self.sinks, 1):
            for name in sink.routes or ():
                if name not in self.routes:
                    hint = _suggestion(name, self.routes)
                    raise FieldError(f"sinks[{number}].routes: there is no route {name!r}{hint}")


def _checked(name: str, checks: _Checks, given: object) -> Any:
    try:
        return checks[name](given)
    except (ValueError, OSError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else error
        raise FieldError(f"{name}: {cause}") from None
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None


def refuse_unknown(names: Iterable[str], known: Collection[str], error: type[Exception]) -> None:
    for name in names:
        if name not in known:
            raise error(f"{name}: there is no such field{_suggestion(name, known)}")


def _suggestion(name: str, known: Collection[str]) -> str:
    if close := difflib.get_close_matches(name.lower(), known, 1):
        return f"; did you mean {close[0]!r}?"
    return f"; choose from {', '.join(known)}"


def _of(kind: Any, wanted: str) -> Callable[[Any], Any]:
    def check(given: object) -> object:
        if not isinstance(given, kind):
            raise TypeError(f"give {wanted}, not a {type(given).__name__}")
        return given

    return check


def _whole(least: int, most: float = math.inf) -> Callable[[Any], int]:
    def check(given: Any) -> int:
        if (
            isinstance(given, bool)
            or not isinstance(given, Integral)
            or not least <= int(given) <= most
        ):
            limit = "up" if most == math.inf else f"to {most:,}"
            raise ValueError(f"give a whole number from {least} {limit}, not {given!r:.60}")
        return int(given)

    return check


def _positive(given: Any) -> float:
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 < float(given) < math.inf:
        raise ValueError(f"give a number above 0, not {given!r:.60}")
    return float(given)


def _one_of(*choices: str) -> Callable[[Any], str]:
    def check(given: Any) -> str:
        if (word := _text(given).lower()) not in choices:
            raise ValueError(f"give {' or '.join(map(repr, choices))}, not {given!r:.60}")
        return str(word)

    return check


def _separator(given: Any) -> str:
    separator: str = {"tab": "\t", "\\t": "\t", "space": " "}.get(_text(given).lower(), given)
    if len(separator) != 1 or separator in '"\r\n':
        raise ValueError(f"give one character, tab or space, not {given!r:.60}")
    return separator


def _zone(given: Any) -> tzinfo:
    """Only one that its name stands for, since that is all that a state file keeps."""
    if isinstance(given, timezone):
        given = timezone(given.utcoffset(None))  # without a name such as "CET"
    return parse_zone(str(_of(str | tzinfo, "a name, an offset or a ZoneInfo")(given)))


def _names(given: Any) -> tuple[str, ...]:
    listed = given.split(",") if isinstance(given, str) else _of(Iterable, "a list")(given)
    if not (names := tuple(filter(None, (_text(name).strip() for name in listed)))):
        raise ValueError("the list is empty: name at least one, or leave the field out")
    return names


def _sources(given: Any) -> tuple[str | AsyncIterable[Any], ...]:
    found: list[str | AsyncIterable[Any]] = []
    for each in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(each, str | os.PathLike | AsyncIterable):
            raise TypeError(
                f"a source is a {type(each).__name__}: give a URL, a path or an async iterable, "
                "or use Stream.update_many for readings that are already in memory"
            )
        found.append(os.fspath(each) if isinstance(each, os.PathLike) else each)
        if found[-1] in found[:-1]:
            raise ValueError("a source is given twice, so its readings would count twice")
    return tuple(found)


def _model(given: Any) -> HMM:
    if isinstance(given, os.PathLike):
        return load(given)
    model: HMM = _of(HMM, "an HMM, from fit() or load()")(given)
    return model


def _routes(given: Any) -> dict[str, Route]:
    if not _of(Mapping, "routes by name")(given):
        raise ValueError("there is none: add one, such as [routes.pumps], with its sources")
    for name, route in given.items():
        if list(given) != [""] and not _ROUTE_NAME.fullmatch(_text(name)):
            raise ValueError(f"a name is up to 64 letters, digits, _, . and -, not {name!r:.80}")
        if not _of(Route, "a Route for each name")(route).origins:
            raise ValueError(f"{name or 'the route'} has no sources")
    return dict(given)


_text, _flag = _of(str, "text"), _of(bool, "true or false")
ROUTE_FIELDS: _Checks = {
    "sources": _sources,
    "model": _model,
    "states": _whole(1, MOST_STATES_ASKED),
    "lag": _whole(0, arguments.LONGEST_LAG),
    "learn": _of(OnlineEM, "OnlineEM() or None"),
    "sensitivity": _positive,
    "keys": _names,
    "channels": _names,
    "key": _text,
    "time": _text,
    "timezone": _zone,
    "every": lambda given: parse_duration(given, *EVERY),
    "rest": _names,
    "wait": lambda given: parse_duration(given, *WAIT),
    "forget_after": lambda given: parse_duration(given, *FORGET_AFTER),
    "max_sensors": _whole(1),
    "date_order": _one_of("dmy", "mdy", "ymd"),
    "epoch": lambda given: _one_of("1900", "1904")(str(given)),
    "decimal": _one_of(".", ","),
    "separator": _separator,
    "sheet": _text,
}
OUTPUT_FIELDS: _Checks = {
    "to": _text,
    "emit": lambda given: record_types(_names(given)),
    "routes": _names,
    "home_assistant": _flag,
    "home_assistant_state": _one_of("filtered", "smoothed"),
}
CONFIG_FIELDS: _Checks = {
    "routes": _routes,
    "sinks": tuple,
    "state": Path,
    "no_state": _flag,
    "dead_letters": Path,
    "http": lambda given: str(_of(str | int, "HOST:PORT")(given)),
    "http_name": _names,
    "http_control": _flag,
    "metrics_per_sensor": _flag,
    "history_age": lambda given: parse_duration(given, *history.AGE),
    "history_size": history.parse_size,
    "no_history": _flag,
}
Route._CHECKS, Output._CHECKS, Config._CHECKS = ROUTE_FIELDS, OUTPUT_FIELDS, CONFIG_FIELDS
