"""MQTT's bytes in the messages of a WebSocket."""

import asyncio
import ssl
from contextlib import suppress

import aiohttp
from yarl import URL

from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.answers import NoWebSocketError
from streamhmm.transports.mqtt.login import port_of

_CLOSING_SECONDS = 1
_open: set[asyncio.Task[None]] = set()  # a task that nothing refers to may be collected


class WebSocket:
    def __init__(
        self, session: aiohttp.ClientSession, socket: aiohttp.ClientWebSocketResponse
    ) -> None:
        self._session, self._socket = session, socket
        self._unsent: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._sender = asyncio.create_task(self._send())
        _open.add(self._sender)
        self._sender.add_done_callback(_open.discard)

    async def read(self) -> bytes:
        while (message := await self._socket.receive()).type is aiohttp.WSMsgType.BINARY:
            if message.data:
                return bytes(message.data)
        return b""

    def write(self, data: bytes) -> None:
        self._unsent.put_nowait(data)

    def close(self) -> None:
        self._unsent.put_nowait(None)
        self._sender.get_loop().call_later(_CLOSING_SECONDS, self._sender.cancel)

    async def _send(self) -> None:
        async with self._session:
            with suppress(OSError, aiohttp.ClientError):
                while (data := await self._unsent.get()) is not None:
                    await self._socket.send_bytes(data)


async def open_websocket(address: Address, tls: ssl.SSLContext | None) -> WebSocket:
    url = URL.build(scheme=address.scheme, host=address.host, port=port_of(address))
    url /= (address.option("ws_path") or "/mqtt").lstrip("/")
    session = aiohttp.ClientSession(middlewares=[_without_redirects])
    try:
        socket = await session.ws_connect(url, protocols=["mqtt"], ssl=tls or True, max_msg_size=0)
    except BaseException as error:
        await session.close()
        if not isinstance(error, aiohttp.ClientError):
            raise
        if isinstance(error.__cause__, OSError):
            raise error.__cause__ from None
        raise NoWebSocketError("no WebSocket is served there: check ?ws_path=/mqtt") from None
    return WebSocket(session, socket)


async def _without_redirects(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """The password would follow a redirect to wherever that led."""
    response = await send(request)
    if response.status != 101:
        response.close()
        raise aiohttp.ClientError
    return response
