"""A config file, in TOML. A field has its flag's name and default."""

import dataclasses
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os.path import expanduser  # Path's raises RuntimeError for an unknown ~user
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from streamhmm.learning.online.settings import OnlineEM
from streamhmm.service.config import (
    CONFIG_FIELDS,
    OUTPUT_FIELDS,
    ROUTE_FIELDS,
    Config,
    FieldError,
    Output,
    Route,
    refuse_unknown,
)
from streamhmm.service.limits import DEFAULT_LAG
from streamhmm.transports.addresses import path_named, scheme_of

_MOST_BYTES = 1 << 20


def read_config(path: Path, flags: Mapping[str, Any] | None = None) -> Config:
    """`flags` are fields of the whole service that the file must leave out."""
    with path.open("rb") as file:
        content = file.read(_MOST_BYTES + 1)
    with _within(f"{path}: "):
        if len(content) > _MOST_BYTES:
            raise ValueError(f"it is over the limit of {_MOST_BYTES:,} bytes")
        fields, folder = _table(tomllib.loads(content.decode("utf-8-sig"))), path.parent
        for name in fields.keys() & ROUTE_FIELDS.keys():
            raise ValueError(f"{name}: this is a route's field: put it under [routes.NAME]")
        for name in fields.keys() & (OUTPUT_FIELDS.keys() - {"routes"}):
            raise ValueError(f"{name}: this is a sink's field: put it under [[sinks]]")
        refuse_unknown(fields, CONFIG_FIELDS, ValueError)
        for name in fields.keys() & {"state", "dead_letters"}:
            fields[name] = _path(name, fields[name], folder)
        if not isinstance(routes := fields.get("routes", {}), dict):
            raise ValueError("routes: give each a table of its own, such as [routes.pumps]")
        fields["routes"] = {name: _route(name, each, folder) for name, each in routes.items()}
        if not isinstance(sinks := fields.pop("sinks", []), list):
            raise ValueError("sinks: give each a table of its own, under [[sinks]]")
        if sinks:
            fields["sinks"] = [_output(n, each, folder) for n, each in enumerate(sinks, 1)]
        for name in fields.keys() & (flags or {}).keys():
            raise ValueError(f"{name}: it is given both here and by a flag: keep one")
        return Config(**fields, **flags or {})


def route_from_flags(fields: dict[str, Any]) -> Route:
    """With the command line's defaults, which smooth and learn."""
    learn = fields.pop("learn", True)
    for name, flag in ("learn", learn), ("no_learn", no_learn := fields.pop("no_learn", False)):
        if not isinstance(flag, bool):
            raise FieldError(f"{name}: give true or false")
    route = Route(**fields, learn=OnlineEM() if learn > no_learn else None)  # it loads the model
    lag = route.model.lag_of(DEFAULT_LAG) if route.model else DEFAULT_LAG
    return route if "lag" in fields else dataclasses.replace(route, lag=lag)


def _route(name: str, table: object, folder: Path) -> Route:
    if not isinstance(table, dict):
        raise ValueError(f"routes.{name}: a route needs a name, as in [routes.pumps]")
    with _within(f"routes.{name}."):
        fields = _table(table)
        refuse_unknown(fields, [*ROUTE_FIELDS, "no_learn"], ValueError)
        sources = fields.get("sources")
        sources = [sources] if isinstance(sources, str) else sources
        if not (sources and isinstance(sources, list) and all(type(x) is str for x in sources)):
            raise ValueError('sources: give URLs or paths, such as ["mqtt://HOST/plant/{key}"]')
        with _within("sources: "):
            fields["sources"] = [_beside(folder, source) for source in sources]
        if "model" in fields:
            fields["model"] = _path("model", fields["model"], folder)
        return route_from_flags(fields)


def _output(number: int, table: object, folder: Path) -> Output:
    with _within(f"sinks[{number}]."):
        fields = _table(table if isinstance(table, dict) else {"to": table})
        refuse_unknown(fields, OUTPUT_FIELDS, ValueError)
        if not isinstance(fields.get("to"), str):
            raise ValueError('to: give a path, a URL, or "-" for standard output')
        with _within("to: "):
            fields["to"] = _beside(folder, fields["to"])
        return Output(**fields)


def _table(table: dict[str, Any]) -> dict[str, Any]:
    fields = {name.replace("-", "_"): value for name, value in table.items()}
    if len(fields) < len(table):
        twice = next(name for name in table if "-" in name and name.replace("-", "_") in table)
        raise ValueError(f"{twice}: it is given twice")
    return fields


def _path(name: str, given: object, folder: Path) -> Path:
    if not (given and isinstance(given, str)):
        raise ValueError(f"{name}: give a path, in quotes")
    return folder / expanduser(given)


def _beside(folder: Path, name: str) -> str:
    """A source or sink, with any path in it taken from the config's folder."""
    if (scheme := scheme_of(name)) in ("tail", "unix", "secret") and name.count("://") == 1:
        return f"{scheme}://{folder / expanduser(path_named(name))}"
    if not scheme:
        if not name:
            raise ValueError("give a path or a URL, not empty text")
        return name if name == "-" else str(folder / expanduser(name))
    file = r"([?&](?:password|token|ca)_file=)([^&]+)"
    return re.sub(file, lambda at: at[1] + quote(str(folder / expanduser(unquote(at[2])))), name)


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, RecursionError) as error:
        raise FieldError(f"{place}{error}") from None
