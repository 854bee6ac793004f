"""How the routes that a service starts with relate to those in its state file."""

from collections.abc import Collection, Iterable, Mapping
from itertools import product
from pathlib import Path

from streamhmm.formats.events import Bookmark, Event, Replacement
from streamhmm.service.config import Route
from streamhmm.service.live_route import replaced, same_but_for_names
from streamhmm.service.state.database import refusal
from streamhmm.service.state.schema import settings_of
from streamhmm.transports.sources import is_subscription, location_of


def predecessors(
    routes: Mapping[str, Route],
    stored: Mapping[str, Route],
    bookmarks: Iterable[str],
    coming: Iterable[Event],
    path: Path,
) -> dict[str, str]:
    """The stored name of each route that has one. `coming` are events that have yet to act."""
    before, known = dict(stored), set(bookmarks)
    for event in coming:
        if isinstance(event, Replacement) and event.route in before:
            before[event.route] = replaced(before[event.route], event)
        elif isinstance(event, Bookmark):
            known.add(event.source)
    found = {name: name for name in routes if name in before}
    # A route may have been renamed, or moved between flags and a config. The surest come first.
    gone = sorted(before.keys() - found.keys(), key=lambda name: (not before[name].origins, name))
    for by_keys, earlier in product([True, False], gone):
        if earlier in found.values():
            continue
        new = {name: route for name, route in routes.items() if name not in found}
        heirs = _heirs(before[earlier], new, known)
        if by_keys:
            heirs = [name for name in heirs if routes[name].keys == before[earlier].keys]
        if len(heirs) > 1:
            raise refusal(
                path,
                f"has sensors that could be those of {' or '.join(heirs)}. "
                "Start once with only the one that they belong to, and then add the others. Or",
            )
        found |= dict.fromkeys(heirs, earlier)
    for name, earlier in found.items():
        if conflicts := _conflicts(routes[name], before[earlier]):
            what = f"has the route {name} with" if name else "was kept with"
            cause = f"{what} {' and '.join(conflicts)}, and goes on only with the same"
            if routes[name].model and "model" in conflicts[0]:
                command = f"streamhmm replace {path} MODEL" + f" --route {name}" * bool(name)
                cause += f". `{command}` changes the model and keeps the sensors. Or"
            raise refusal(path, cause)
    return found


def _heirs(stored: Route, new: Mapping[str, Route], bookmarks: Collection[str]) -> list[str]:
    """The new routes that could go on with a stored one's sensors."""

    def has_its_source(route: Route) -> bool:
        if stored.origins:
            return not set(stored.origins).isdisjoint(settings_of(route)["sources"])
        # Version 1 kept no sources, but it named its broker's session by the URL.
        urls = filter(is_subscription, map(str, route.origins))
        return any(location_of(url) in bookmarks for url in urls)

    names = [name for name, route in new.items() if has_its_source(route)]
    return [
        x for x in (names if names or stored.origins else new) if not _conflicts(new[x], stored)
    ]


def _conflicts(route: Route, stored: Route) -> list[str]:
    if not same_but_for_names(route.model, stored.model):
        return ["another model" if stored.model else "no model"]
    pairs = {"states": (route.states, stored.states), "every": (route.step, stored.step)}
    if not route.model:
        pairs["channels"] = route.channels, stored.channels  # type: ignore[assignment]
    return [_as_flag(name, then) for name, (now, then) in pairs.items() if now != then]


def _as_flag(name: str, value: object) -> str:
    if value is None:
        return f"no --{name}"
    return f"--{name} {','.join(value) if isinstance(value, tuple) else value}"
