"""Serves one sitting on loopback, to a browser that has the token."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from secrets import compare_digest, token_urlsafe

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from whatifd.base.record import Record
from whatifd.errors import WhatifdError
from whatifd.report import shell
from whatifd.report.data import TraceResult
from whatifd.review.sitting import Choice, Sitting

_HOST = "127.0.0.1"
_PAGE = Path(__file__).parent / "page"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Asked(Record):
    pair: str


class _Answered(_Asked):
    choice: Choice


class ReviewServer:
    """Both callables run in a thread, and may raise `WhatifdError`.

    Args:
        refresh: Brings the run's reports up to date with the labels.
        keep_case: Saves a case to a set, and says what it did.
    """

    def __init__(
        self,
        sitting: Sitting,
        *,
        port: int,
        refresh: Callable[[], object],
        keep_case: Callable[[TraceResult], str],
    ) -> None:
        self._sitting, self._refresh, self._keep_case = sitting, refresh, keep_case
        self._token = token_urlsafe(24)
        try:
            self._socket = socket.create_server((_HOST, port))
        except OSError as error:
            raise WhatifdError(f"Cannot listen on port {port}: {error.strerror}. Leave out --port.") from None
        port = self._socket.getsockname()[1]
        self._hosts = (f"{_HOST}:{port}", f"localhost:{port}")
        self.url = f"http://{self._hosts[0]}/{self._token}/"
        self._labelled, self._finished = asyncio.Event(), asyncio.Event()

    async def serve(self) -> None:
        """Until the person finishes."""
        app = web.Application(middlewares=[self._guard], client_max_size=4096)
        actions = {"answer": self._answer, "undo": self._undo, "keep": self._keep, "finish": self._finish}
        app.router.add_get("/{token}/", self._page)
        app.add_routes(web.post(f"/{{token}}/{name}", action) for name, action in actions.items())
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
        await runner.setup()
        refreshing = asyncio.create_task(self._keep_fresh())
        try:
            await web.SockSite(runner, self._socket).start()
            await self._finished.wait()
        finally:
            refreshing.cancel()
            await runner.cleanup()

    async def _keep_fresh(self) -> None:
        """A large run takes longer to write than a pair does to label, so one write may serve several."""
        while await self._labelled.wait():
            self._labelled.clear()
            with suppress(WhatifdError):  # The command refreshes once more as it ends, and then says why.
                await asyncio.to_thread(self._refresh)

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Another site's page can reach loopback, under its own Origin or, by DNS rebinding, its own Host."""
        host, origin = request.headers.get("Host"), request.headers.get("Origin")
        is_own = origin == f"http://{host}" or (origin is None and request.method == "GET")
        token = request.match_info.get("token", "").encode(errors="replace")
        response: web.StreamResponse
        if not (host in self._hosts and is_own and compare_digest(token, self._token.encode())):
            response = web.Response(status=403, text="Open the address that whatifd review printed.")
        else:
            try:
                response = await handler(request)
            except ValidationError:
                response = self._reply("The request was not understood. Reload the page.", status=400)
            except WhatifdError as error:
                response = self._reply(str(error), status=409)
        response.headers.update(_HEADERS)
        return response

    def _reply(self, note: str = "", *, status: int = 200) -> web.Response:
        return web.json_response({**self._sitting.state(), "note": note}, status=status)

    async def _page(self, request: web.Request) -> web.Response:
        assets = [_PAGE / "review.css", _PAGE / "review.js"]
        text = shell.page(_PAGE / "review.html", assets=assets, data=self._sitting.state(), served=True)
        return web.Response(text=text, content_type="text/html")

    async def _answer(self, request: web.Request) -> web.Response:
        given = _Answered.model_validate_json(await request.read())
        self._sitting.answer(given.pair, given.choice)
        self._labelled.set()
        return self._reply()

    async def _undo(self, request: web.Request) -> web.Response:
        self._sitting.undo()
        self._labelled.set()
        return self._reply("Your last answer was taken back.")

    async def _keep(self, request: web.Request) -> web.Response:
        pair = self._sitting.asked(_Asked.model_validate_json(await request.read()).pair)
        return self._reply(await asyncio.to_thread(self._keep_case, pair.row))

    async def _finish(self, request: web.Request) -> web.Response:
        self._finished.set()
        return self._reply()
