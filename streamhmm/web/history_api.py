"""The history's lists, with the flags of `streamhmm history` as parameters."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import msgspec
from aiohttp import web
from yarl import URL

from streamhmm.service.config import refuse_unknown
from streamhmm.service.history.query import FIELDS, TOTALS, query_of
from streamhmm.service.history.reader import History
from streamhmm.service.history.rows import LISTS

PAGE, LARGEST_PAGE = 10_000, 100_000  # records; totals come whole unless a limit is given
_UNESCAPED_PLUS = re.compile(r"(?:(?<=:\d\d)|(?<=\.\d{3})|(?<=\.\d{6})|^) (?=\d\d:?\d\d$)")


def handlers(history: History | None) -> dict[str, Callable[[web.Request], web.Response]]:
    return {f"/api/{of}": partial(_answer, history, of) for of in (*LISTS, TOTALS)}


def _answer(history: History | None, of: str, request: web.Request) -> web.Response:
    if not history:
        raise web.HTTPNotFound(text="the service keeps no history: it has --no-history\n")
    given = dict(request.query)
    for name in given.keys() & {"since", "until", "timezone"}:
        given[name] = _UNESCAPED_PLUS.sub("+", given[name])  # in an address, + is a space
    found: Sequence[object]
    try:
        refuse_unknown(given, [*FIELDS, "offset", "limit"], ValueError)
        query, offset = query_of(of, given), _whole(given, "offset", 0, 10**9) or 0
        limit = _whole(given, "limit", 1, LARGEST_PAGE)
        span = query.sensors(history), query.since, query.until
        if of == TOTALS:
            total = len(found := history.totals(*span, query.by, query.zone))
            found = found[offset:][:limit]
        else:
            found, total = history.records(of, *span, offset=offset, limit=limit or PAGE)
    except LookupError as error:
        raise web.HTTPNotFound(text=f"{error}\n") from None
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from None
    response = web.Response(body=msgspec.json.encode(found), content_type="application/json")
    response.headers["X-Total-Count"] = str(total)
    if (end := offset + len(found)) < total:
        following = URL(of).with_query(request.query).update_query(offset=end)
        response.headers["Link"] = f'<{following}>; rel="next"'
    return response


def _whole(given: dict[str, str], name: str, least: int, most: int) -> int | None:
    if (text := given.get(name)) is None:
        return None
    if not (text.isdecimal() and len(text) <= 10 and least <= int(text) <= most):
        raise ValueError(f"{name}: give a whole number from {least} to {most:,}, not {text!r:.60}")
    return int(text)
