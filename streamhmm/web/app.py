"""The dashboard's addresses. Only those of control.py change anything."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from yarl import URL

from streamhmm.web.access import Access
from streamhmm.web.assets import STATIC
from streamhmm.web.control import control_routes
from streamhmm.web.history_api import handlers
from streamhmm.web.panel import SensorName
from streamhmm.web.past import Past, Wish
from streamhmm.web.views import Views

PAGE, LARGEST_PAGE = 100, 1000
URGENT = 5  # sensors that the overview opens with
_MOST_SECONDS = 1e11
_REST = 4  # times as long as an answer took: the engine keeps four fifths of the interpreter
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def application(views: Views, registry: CollectorRegistry, access: Access) -> web.Application:
    turn = asyncio.Lock()

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not access.knows(request.headers.get("Host", "")):
            raise web.HTTPForbidden(text="unknown host name: allow it with --http-name\n")
        if not access.admits(request.headers.get("Authorization", "")):
            raise web.HTTPUnauthorized(
                text="give the token as the password, or as a bearer token\n",
                headers={"WWW-Authenticate": 'Basic realm="streamhmm", charset="UTF-8"'},
            )
        return await handler(request)

    def paced(answer: Callable[[web.Request], web.Response]) -> Handler:
        async def handler(request: web.Request) -> web.Response:
            await turn.acquire()
            started = time.thread_time()
            try:
                return answer(request)
            finally:
                rest = _REST * (time.thread_time() - started)
                asyncio.get_running_loop().call_later(rest, turn.release)

        return handler

    files = {"/": STATIC / "overview.html", "/sensor": STATIC / "sensor.html"}
    files["/alarms"] = STATIC / "alarms.html"
    files |= {f"/static/{path.name}": path for path in STATIC.iterdir()}
    app = web.Application(middlewares=[guard])
    app.on_response_prepare.append(_add_headers)
    app.add_routes(web.get(address, partial(_file, path)) for address, path in files.items())
    past = Past(views)
    answers: dict[str, Callable[[web.Request], web.Response]] = {
        "/api/sensors": partial(_sensors, views),
        "/api/sensor": lambda request: _json(views.detail(_sensor(views, request))),
        "/api/status": lambda _: _json(views.status() | {"control": access.control}),
        "/metrics": partial(_metrics, registry),
        **handlers(views.runner.pipeline.history),
        # For the pages alone, so these may change with them.
        "/data/overview": partial(_overview, views),
        "/data/timeline": lambda r: _json(past.timeline(_page(views, r, False)[0], _wish(r))),
        "/data/sensor": lambda r: _json(views.detail(_sensor(views, r), readings=False)),
        "/data/past": lambda r: _json(past.sensor(_sensor(views, r), _wish(r))),
        "/data/alarms": partial(_alarms, past),
    }
    app.add_routes(web.get(address, paced(answer)) for address, answer in answers.items())
    app.add_routes([web.get("/healthz", partial(_health, views))])
    if access.control:
        app.add_routes(control_routes(views.runner, access))
    return app


def _sensors(views: Views, request: web.Request) -> web.Response:
    (names, total), (offset, limit) = _page(views, request, True), _window(request)
    response = _json(list(map(views.summary, names)))
    response.headers["X-Total-Count"] = str(total)
    if offset + limit < total:
        following = URL("sensors").with_query(request.query).update_query(offset=offset + limit)
        response.headers["Link"] = f'<{following}>; rel="next"'
    return response


def _overview(views: Views, request: web.Request) -> web.Response:
    names, total = _page(views, request, False)
    lists = {"sensors": names, "urgent": views.board.urgent(URGENT)}
    summaries = {title: list(map(views.summary, each)) for title, each in lists.items()}
    return _json({"total": total, **summaries})


def _alarms(past: Past, request: web.Request) -> web.Response:
    query = request.query
    which = query.get("route") or None, query.get("search", "")
    return _json(past.alarms(*which, *_window(request), notices=query.get("of") == "notices"))


def _page(views: Views, request: web.Request, urgent_first: bool) -> tuple[list[SensorName], int]:
    """Its sensors, and how many match."""
    (offset, limit), query = _window(request), request.query
    route = query.get("route") or None
    names = views.find(query.get("search", ""), route, urgent_first=urgent_first)
    return names[offset : offset + limit], len(names)


def _window(request: web.Request) -> tuple[int, int]:
    offset, limit = _whole(request, "offset", 0), _whole(request, "limit", PAGE)
    if not 1 <= limit <= LARGEST_PAGE:
        raise web.HTTPBadRequest(
            text=f"give a limit from 1 to {LARGEST_PAGE}, and page by offset\n"
        )
    return offset, limit


def _sensor(views: Views, request: web.Request) -> SensorName:
    names = views.named(request.query.get("key", ""), request.query.get("route") or None)
    if not names:
        raise web.HTTPNotFound(text="no sensor has this key\n")
    if len(names) > 1:
        routes = ", ".join(route for route, _ in names)
        raise web.HTTPBadRequest(text=f"several routes have this key: give route, of {routes}\n")
    return names[0]


def _wish(request: web.Request) -> Wish:
    def seconds(name: str, least: float) -> float | None:
        if not (text := request.query.get(name)):
            return None
        with suppress(ValueError):
            if least <= (number := float(text)) < _MOST_SECONDS:
                return number
        raise web.HTTPBadRequest(text=f"{name} must be a number of seconds, not {text!r:.60}\n")

    return Wish(seconds("span", 0.001), seconds("until", -_MOST_SECONDS))


def _metrics(registry: CollectorRegistry, request: web.Request) -> web.Response:
    encode, content_type = choose_encoder(request.headers.get("Accept", ""))
    return web.Response(body=encode(registry), headers={"Content-Type": content_type})


async def _health(views: Views, _: web.Request) -> web.Response:
    connections = views.connections()
    status = "ok" if all(connections.values()) else "disconnected"
    status = "stuck" if views.runner.stuck else status
    return _json({"status": status, "connections": connections}, 200 if status == "ok" else 503)


async def _file(path: Path, _: web.Request) -> web.FileResponse:
    return web.FileResponse(path)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _whole(request: web.Request, name: str, default: int) -> int:
    text = request.query.get(name, str(default))
    if not text.isdecimal() or len(text) > 9:
        raise web.HTTPBadRequest(text=f"{name} must be a whole number, not {text!r:.60}\n")
    return int(text)


def _json(value: object, status: int = 200) -> web.Response:
    """Strict JSON, in which NaN and the infinities are null."""
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")
