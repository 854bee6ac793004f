"""How the routes that a service starts with relate to those in its state file."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from streamhmm.formats.events import Event, Replacement
from streamhmm.model.hmm import HMM
from streamhmm.service.config import Route
from streamhmm.service.live_route import replaced
from streamhmm.service.state.database import refusal
from streamhmm.service.state.schema import settings_of


def predecessors(
    routes: Mapping[str, Route], stored: Mapping[str, Route], coming: Iterable[Event], path: Path
) -> dict[str, str]:
    """The stored name of each route that has one. `coming` are events that have yet to act."""
    before = dict(stored)
    for event in coming:
        if isinstance(event, Replacement) and event.route in before:
            before[event.route] = replaced(before[event.route], event)
    found = {name: name for name in routes if name in before}
    for name, route in routes.items():  # renamed, or moved between flags and a config
        for earlier in before if name not in found else ():
            sources = set(before[earlier].origins)
            same_sources = not sources or not sources.isdisjoint(settings_of(route)["sources"])
            if (
                earlier not in found.values()
                and same_sources
                and not _conflicts(route, before[earlier])
            ):
                found[name] = earlier
                break
    for name, earlier in found.items():
        if conflicts := _conflicts(routes[name], before[earlier]):
            what = f"has the route {name} with" if name else "was kept with"
            cause = f"{what} {' and '.join(conflicts)}, and goes on only with the same"
            if routes[name].model and "model" in conflicts[0]:
                command = f"streamhmm replace {path} MODEL" + f" --route {name}" * bool(name)
                cause += f". `{command}` changes the model and keeps the sensors. Or"
            raise refusal(path, cause)
    return found


def _conflicts(route: Route, stored: Route) -> list[str]:
    if not _same_but_for_names(route.model, stored.model):
        return ["another model" if stored.model else "no model"]
    pairs = {"states": (route.states, stored.states), "every": (route.step, stored.step)}
    if not route.model:
        pairs["channels"] = route.channels, stored.channels  # type: ignore[assignment]
    return [_as_flag(name, then) for name, (now, then) in pairs.items() if now != then]


def _same_but_for_names(one: HMM | None, other: HMM | None) -> bool:
    if one is None or other is None or len(one.states) != len(other.states):
        return one is other
    return one.replace(states=other.states) == other


def _as_flag(name: str, value: object) -> str:
    if value is None:
        return f"no --{name}"
    return f"--{name} {','.join(value) if isinstance(value, tuple) else value}"
