"""Takes an agent's requests on loopback, and passes each to the replay that made it."""

import asyncio
import json
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from secrets import compare_digest, token_urlsafe
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from whatifd.base.faults import Fault
from whatifd.config.models import ApiName
from whatifd.models.http import HttpClient, proxy_for
from whatifd.models.wire import Listener, WireReply, WireRequest, from_json
from whatifd.replay.relay.bare import Address, origin_for
from whatifd.replay.workers.addresses import HOST, child_at, endpoint_of

if TYPE_CHECKING:
    from aiohttp import web

Handler = Callable[[WireRequest, Listener], Awaitable[WireReply]]

_MAX_REQUEST_BYTES = 64 * 2**20
_APIS: dict[str, ApiName | None] = {
    "completions": None,
    "embeddings": None,
    "moderations": None,
    "rerank": None,
    "responses": "openai-responses",
    "messages": "anthropic",
}
_OF_ONE_HOP = frozenset(
    (
        "host",
        "connection",
        "keep-alive",
        "transfer-encoding",
        "content-length",
        "content-encoding",
        "accept-encoding",
    )
)


class Relay:
    """Only a caller that knows `url` is served, or one that `child_connected` knows.

    Attributes:
        handlers: What answers each child's model calls, while it runs a replay.
        child_connected: Gives the child that made a connection from one address to another, if one did.
        strays: Calls that no replay made, as on import, and that are yet to be counted.
    """

    def __init__(self, timeout_s: float, endpoints: Mapping[str, str] | None = None) -> None:
        self.child_connected: Callable[[Address, Address], int | None] = lambda peer, relay: None
        self._endpoints, self._callers = endpoints or {}, WeakKeyDictionary[object, int | None]()
        self.handlers: dict[int, Handler] = {}
        self.strays: list[tuple[WireRequest, WireReply]] = []
        self._socket = socket.create_server((HOST, 0), backlog=1024)
        self._secret, self._timeout_s = token_urlsafe(24), timeout_s
        self.url = f"http://{HOST}:{self._socket.getsockname()[1]}/{self._secret}"
        self._client = HttpClient()
        self._listening: asyncio.Server | None = None
        self._web: web.Server | None = None

    async def start(self) -> None:
        loop = asyncio.get_running_loop()
        self._listening = await loop.create_server(self._connection, sock=self._socket, backlog=1024)

    async def close(self) -> None:
        (self._listening or self._socket).close()
        if self._web:
            self._web.pre_shutdown()
            await self._web.shutdown(0.05)
        await self._client.close()

    def _connection(self) -> asyncio.Protocol:
        from aiohttp import web  # An agent that calls no model need not wait for this.

        self._web = self._web or web.Server(self._handle, access_log=None)
        return self._web()

    async def _handle(self, incoming: "web.BaseRequest") -> "web.StreamResponse":
        from aiohttp import web

        _, secret, child, endpoint, path = [*incoming.raw_path.split("/", 4), "", "", ""][:5]
        if compare_digest(secret.encode(errors="replace"), self._secret.encode()) and child.isdigit():
            number, url = (
                int(child) or child_at(incoming.remote or HOST),
                _joined(endpoint_of(endpoint), path),
            )
        elif (caller := await self._caller(incoming)) is None:
            return web.Response(status=403)
        elif origin := origin_for(incoming.path, self._endpoints):
            number, url = caller, origin + incoming.raw_path
        else:
            reason = "several base URLs are set, so the client must keep the path of the one that it uses"
            return web.Response(status=403, text=refusal(reason).text)
        headers = {name.lower(): v for name, v in incoming.headers.items() if name.lower() not in _OF_ONE_HOP}
        data = await incoming.clone(client_max_size=_MAX_REQUEST_BYTES).read()
        request = _model_call(url, headers, data) if incoming.method == "POST" else None
        if request is None:
            return await self._pass_on(incoming.method, url, headers, data)
        handler = self.handlers.get(number, self._stray)
        stream = web.StreamResponse(headers={"content-type": "text/event-stream"})

        async def listener(piece: bytes) -> None:
            if incoming.transport and not incoming.transport.is_closing():
                await stream.prepare(incoming)
                await stream.write(piece)

        reply = await handler(request, listener)
        if stream.prepared:
            if reply.status != 200 and incoming.transport:
                incoming.transport.abort()
            return stream
        kind = "text/event-stream" if reply.is_stream else "application/json"
        # What was worth another try has had it.
        headers = {"content-type": kind, "x-should-retry": "false"}
        return web.Response(status=reply.status, body=reply.text.encode(), headers=headers)

    async def _caller(self, incoming: "web.BaseRequest") -> int | None:
        connection = incoming.transport
        if connection is None or not incoming.raw_path.startswith("/"):
            return None
        if connection not in self._callers:
            addresses = map(connection.get_extra_info, ("peername", "sockname"))
            self._callers[connection] = await asyncio.to_thread(self.child_connected, *addresses)
        return self._callers[connection]

    async def _stray(self, request: WireRequest, listener: Listener) -> WireReply:
        if request.body.get("tools") or request.body.get("functions"):
            return refusal("this request offers tools, and belongs to no replay that could answer them")
        reply = await self._client.post(request, self._timeout_s)
        if isinstance(reply, Fault):
            return refusal(reply.summary, status=reply.status or 502)
        with suppress(ValueError):
            reply.body(request.api)
            self.strays += [(request, reply)] if reply.status == 200 else []
        return reply

    async def _pass_on(self, method: str, url: str, headers: dict[str, str], data: bytes) -> "web.Response":
        """For what is no model call, such as listing the models or counting tokens."""
        from aiohttp import ClientError, web

        try:
            async with self._client.session.request(
                method, url, headers=headers, data=data or None, proxy=proxy_for(url), allow_redirects=False
            ) as reply:
                kept = {name: v for name, v in reply.headers.items() if name.lower() not in _OF_ONE_HOP}
                return web.Response(status=reply.status, body=await reply.read(), headers=kept)
        except ClientError as error:
            return web.Response(status=502, text=refusal(type(error).__name__).text)


def refusal(reason: str, *, status: int = 400) -> WireReply:
    """An error in a shape that the OpenAI and Anthropic SDKs both read."""
    error = {"type": "invalid_request_error", "message": f"whatifd: {reason}."}
    return WireReply(status=status, text=json.dumps({"type": "error", "error": error}))


def _joined(endpoint: str, path: str) -> str:
    # Some clients take Anthropic's base URL to end in /v1, as their own default does.
    if endpoint == "https://api.anthropic.com" and not path.startswith("v1/"):
        endpoint += "/v1"
    return f"{endpoint.rstrip('/')}/{path.lstrip('/')}"


def _model_call(url: str, headers: dict[str, str], data: bytes) -> WireRequest | None:
    path = url.partition("?")[0].rstrip("/")
    if (last := path.rpartition("/")[2]) not in _APIS:
        return None
    try:
        body = from_json(data)
    except ValueError:
        return None
    if not isinstance(body, dict) or (last == "messages" and "messages" not in body):
        return None
    api = "openai-chat" if path.endswith("/chat/completions") else _APIS[last]
    return WireRequest(api=api, url=url, model=str(body.get("model", "")), body=body, headers=headers)
