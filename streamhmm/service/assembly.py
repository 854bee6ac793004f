"""The sources, sinks and pipeline that a config describes."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from streamhmm.formats.tables import Table
from streamhmm.service.config import Config, FieldError, Route
from streamhmm.service.history.limits import Limits
from streamhmm.service.pipeline import Pipeline
from streamhmm.service.rejections import Rejections
from streamhmm.transports import sinks, sources
from streamhmm.transports.addresses import path_named, scheme_of
from streamhmm.transports.sink import Sink
from streamhmm.transports.source import Source


def sources_of(config: Config) -> list[Source]:
    """Nothing is opened or connected yet."""
    found: list[Source] = []
    subscriptions: list[tuple[str | None, str]] = []
    taken: dict[object, str] = {}
    for name, route in config.routes.items():
        place = f"routes.{name}.sources: " if name else ""
        named = [each for each in route.origins if isinstance(each, str)]
        open_table = partial(Table, options=route.table_options(), model=route.model)
        try:
            shared = [each for each in named if sources.is_subscription(each)]
            own = sources.sources_named([x for x in route.origins if x not in shared], open_table)
            sources.subscribers([(name, url) for url in shared])  # so that a fault has its route
        except ValueError as error:
            raise FieldError(f"{place}{error}") if name else error from None
        has_files = any(scheme_of(each) in ("", "tail") for each in named)
        if (route.date_order or route.epoch or route.decimal or route.separator) and not has_files:
            flags = "--date-order, --epoch, --decimal and --separator"
            raise FieldError(f"{place}{flags} are for files, not messages")
        for each in filter(sources.is_exclusive, named):
            if (other := taken.setdefault(each, name)) != name:
                raise FieldError(f"{place}the route {other} has {each} too, and only one can")
        for iterable in (each for each in route.origins if not isinstance(each, str)):
            if (other := taken.setdefault(id(iterable), name)) != name:
                raise FieldError(
                    f"{place}the route {other} has this iterable too, and only one can"
                )
        for source in own:
            source.route = name
        found += own
        subscriptions += [(name, url) for url in shared]
    return sources.subscribers(subscriptions) + found


def sinks_of(config: Config) -> list[Sink]:
    """Nothing is opened or connected yet. Output that would come back as input is refused."""
    from_where = [
        x for route in config.routes.values() for x in route.origins if isinstance(x, str)
    ]
    written = [path for path in (config.state, config.dead_letters) if path]
    try:
        sinks.check_files(written, from_where)
    except ValueError as error:
        raise FieldError(error) from None
    found: list[Sink] = [sinks.AlarmLog()]
    units = {name: _units(route) for name, route in config.routes.items()}
    for number, output in enumerate(config.sinks, 1):
        models = [config.routes[name].model for name in output.routes or config.routes]
        states = list(dict.fromkeys(state for model in models if model for state in model.states))
        routed, types = "" not in config.routes, frozenset(output.emit or ()) or None
        wish = sinks.SinkWish(output.to, types, states, routed, from_where, units)
        try:
            shown = output.home_assistant_state or ("filtered" if output.home_assistant else None)
            made = sinks.sinks_for(wish, home_assistant=shown)
            if not scheme_of(output.to) and output.to != sinks.STANDARD_OUTPUT:
                sinks.check_files(written := [*written, Path(output.to)], from_where)
            for sink in made:
                if sink.outbox is not None and any(sink.name == other.name for other in found):
                    raise ValueError(f"{sink.name} is given twice: list all its records in one")
                sink.routes = frozenset(output.routes) if output.routes else None
        except ValueError as error:
            raise FieldError(f"sinks[{number}].to: {error}" if wish.routed else error) from None
        found += made
    return found


def _units(route: Route) -> dict[str, str]:
    if not (route.model and route.model.units):
        return {}
    names = route.model.channels or map(str, range(route.model.channel_count))
    return dict(zip(names, route.model.units, strict=True))


def pipeline_of(config: Config, state: Path | None, to: Sequence[Sink]) -> Pipeline:
    """It keeps a history wherever someone can read one."""
    history = None if config.no_history else Limits(config.history_age, config.history_size)
    if state is None:
        rejections = Rejections(config.dead_letters)
        return Pipeline(config.routes, to, rejections, history if config.http else None)
    from streamhmm.service.state.database import dead_letters_of
    from streamhmm.service.state.durable import DurablePipeline

    rejections = Rejections(config.dead_letters or dead_letters_of(state))
    return DurablePipeline(state, config.routes, to, rejections, history)


def check_paths(config: Config) -> None:
    """Refuse now the files that a start would not find, or could not make."""
    for name, route in config.routes.items():
        for each in map(str, route.origins):
            if scheme_of(each) == "unix" and not (folder := path_named(each).parent).is_dir():
                raise FieldError(f"routes.{name}.sources: there is no folder {folder}")
            if scheme_of(each) in ("", "tail") and each != sinks.STANDARD_OUTPUT:
                path = path_named(each) if scheme_of(each) else Path(each)
                if not path.exists():
                    raise FieldError(f"routes.{name}.sources: there is no file {path}")
    written = {"state": config.state, "dead_letters": config.dead_letters}
    for number, output in enumerate(config.sinks, 1):
        written[f"sinks[{number}].to"] = None if scheme_of(output.to) else Path(output.to)
    for field, file in written.items():
        if file and (file.is_dir() or not file.parent.is_dir()):
            raise FieldError(f"{field}: {file} is a folder, or its folder does not exist")
