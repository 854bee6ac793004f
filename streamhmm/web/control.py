"""The addresses that change something. They exist only under --http-control."""

import logging
from functools import partial

import msgspec
from aiohttp import web

from streamhmm.formats.events import Command
from streamhmm.service.runner import Runner
from streamhmm.service.state.requests import described
from streamhmm.web.access import Access

log = logging.getLogger(__name__)

ACTIONS = ("accept", "freeze", "resume", "name")


class _Order(msgspec.Struct, forbid_unknown_fields=True):
    key: str
    route: str | None = None
    names: dict[str, str] | None = None


def control_routes(runner: Runner, access: Access) -> list[web.RouteDef]:
    return [web.post(f"/api/{each}", partial(_act, runner, access, each)) for each in ACTIONS]


async def _act(runner: Runner, access: Access, action: str, request: web.Request) -> web.Response:
    if not access.is_own_page(request.headers):
        raise web.HTTPForbidden(text="another site's page may change nothing here\n")
    if request.content_type != "application/json":  # which no other site can send unasked
        raise web.HTTPUnsupportedMediaType(text="send JSON, as Content-Type: application/json\n")
    try:
        wish = msgspec.json.decode(await request.read(), type=_Order)
        if (action == "name") != (wish.names is not None):
            raise ValueError('"names" is needed for /api/name, and only there')
        names = wish.names and {state: name.strip() for state, name in wish.names.items()}
        await runner.control(command := Command(action, wish.key, names, route=wish.route or None))
    except (msgspec.DecodeError, ValueError) as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from None
    except RuntimeError as error:
        raise web.HTTPConflict(text=f"{error}\n") from None
    log.info("%.200s, from the dashboard at %s", described(command), request.remote)
    return web.Response(status=204)
