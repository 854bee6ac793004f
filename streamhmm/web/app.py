"""The dashboard's addresses. All of them only read."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from yarl import URL

from streamhmm.web.access import Access
from streamhmm.web.assets import PLOTLY, STATIC
from streamhmm.web.views import Views

PAGE, LARGEST_PAGE = 100, 1000
_REST = 4  # times as long as an answer took: the engine keeps four fifths of the interpreter
_HEADERS = {
    # Plotly writes styles into the page.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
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
    files |= {f"/static/{path.name}": path for path in (*STATIC.iterdir(), PLOTLY)}
    app = web.Application(middlewares=[guard])
    app.on_response_prepare.append(_add_headers)
    app.add_routes(web.get(address, partial(_file, path)) for address, path in files.items())
    app.add_routes(
        [
            web.get("/api/sensors", paced(partial(_sensors, views))),
            web.get("/api/sensor", paced(partial(_sensor, views))),
            web.get("/api/status", paced(lambda _: _json(views.status()))),
            web.get("/metrics", paced(partial(_metrics, registry))),
            web.get("/healthz", partial(_health, views)),
        ]
    )
    return app


def _sensors(views: Views, request: web.Request) -> web.Response:
    offset, limit = _whole(request, "offset", 0), _whole(request, "limit", PAGE)
    if not 1 <= limit <= LARGEST_PAGE:
        raise web.HTTPBadRequest(
            text=f"give a limit from 1 to {LARGEST_PAGE}, and page by offset\n"
        )
    keys = views.find(request.query.get("search", ""), request.query.get("route") or None)
    response = _json([views.summary(name) for name in keys[offset : offset + limit]])
    response.headers["X-Total-Count"] = str(len(keys))
    if offset + limit < len(keys):
        following = URL("sensors").with_query(request.query).update_query(offset=offset + limit)
        response.headers["Link"] = f'<{following}>; rel="next"'
    return response


def _sensor(views: Views, request: web.Request) -> web.Response:
    names = views.named(request.query.get("key", ""), request.query.get("route") or None)
    if not names:
        raise web.HTTPNotFound(text="no sensor has this key\n")
    if len(names) > 1:
        routes = ", ".join(route for route, _ in names)
        raise web.HTTPBadRequest(text=f"several routes have this key: give route, of {routes}\n")
    return _json(views.detail(names[0]))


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
