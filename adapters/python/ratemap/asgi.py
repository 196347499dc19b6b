"""Rate limiting middleware for an ASGI application."""

# Without this, every request would evaluate the annotations of a nested function.
from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from typing import Any, TypeAlias
from urllib.parse import quote

from . import _waiting
from ._asgi_io import Message, ReadAhead, Receive, Scope, Send, Settlement, read_body
from ._errors import Error, _BodyNeeded
from ._middleware import DECISION, Middleware
from ._native import Decision, merge_headers
from ._refusal import ErrorResponse, Headers
from ._types import Target

__all__ = ["RateLimitMiddleware"]

# Each framework declares different types for the three arguments.
Application: TypeAlias = Callable[[Any, Any, Any], Awaitable[None]]

_WITH_HEADERS = {"http.response.start", "websocket.accept", "websocket.http.response.start"}
_QUESTION_MARK, _NUMBER_SIGN = b"?#"  # an int is faster to search for


def _target(scope: Scope) -> Target:
    """Returns the raw request target, or else encodes the server's decoded path again."""
    path = scope.get("raw_path") or quote(scope["path"], errors="replace")
    if isinstance(path, str):  # some WebSocket servers give a str
        path = path.encode(errors="replace")
    if _QUESTION_MARK in path:
        path = path.partition(b"?")[0]
    query = scope.get("query_string", b"")
    target: bytes = path + b"?" + query
    if _NUMBER_SIGN in target:
        if "#" in scope.get("path", ""):  # the server has not taken it for the start of a fragment
            path = path.replace(b"#", b"%23")
        target = path + b"?" + query.replace(b"#", b"%23")
    if not (root := scope.get("root_path")):
        return target

    # Starlette's Mount extends root_path, and keeps the server's in app_root_path.
    root = scope.get("app_root_path", root) or ""
    if not (mount := root.rstrip("/").encode(errors="replace")):
        return target

    # uvicorn before 0.26 leaves the mount out of the path. The path without it still counts,
    # because other servers let a header set root_path.
    prefix = quote(mount).encode()
    is_included = (path + b"/").startswith((mount + b"/", prefix + b"/"))
    return target, mount, b"" if is_included else prefix + path, mount, b""


def _encode(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode(), value.encode()) for name, value in headers]


async def _respond(response: ErrorResponse, scope: Scope, receive: Receive, send: Send) -> None:
    kind = "http.response"
    if scope["type"] == "websocket":
        kind = "websocket.http.response"
        if (await receive())["type"] != "websocket.connect":
            return
        if kind not in (scope.get("extensions") or ()):
            return await send({"type": "websocket.close"})  # the server responds with 403

    headers = _encode(response.headers)
    body = b"" if scope.get("method") == "HEAD" else response.body
    await send({"type": f"{kind}.start", "status": response.status, "headers": headers})
    await send({"type": f"{kind}.body", "body": body})


async def _respond_with(
    app: Application, response: ErrorResponse, scope: Scope, receive: Receive, send: Send
) -> None:
    """Lets `app` respond instead of `response`, whose CORS headers are kept."""

    async def send_with_cors(message: Message) -> None:
        if message["type"] == "http.response.start":
            own = list(message.get("headers", ()))
            cors = response.missing_cors({name.decode("latin-1").lower() for name, _ in own})
            message = {**message, "headers": own + _encode(cors)}
        await send(message)

    await app(scope, receive, send_with_cors if response.cors else send)


class RateLimitMiddleware(Middleware[Application]):
    """Limits an ASGI application by the policy file's routes, or by one `policy`.

    A route that charges by the response uses the status of http.response.start. Without one, that
    is 499 after a disconnect or a cancellation, and otherwise 500. An accepted WebSocket has 101,
    and one that is closed first has 403. The response time runs until the application returns.

    A request is dropped if its client disconnects while its body is read for a key. Under asyncio,
    the same happens during a wait, unless over 64 KiB of the body arrived first.

    A denied WebSocket gets `status` if the server supports that, and otherwise 403. Lifespan events
    are not checked.
    """

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] not in ("http", "websocket"):
            return await self.app(scope, receive, send)
        if self._limiter._needs:
            await _waiting.run_async(_waiting.prepare(self._limiter))

        headers = scope.get("headers", [])
        if not isinstance(headers, list):
            headers = list(headers)
            scope = {**scope, "headers": headers}
        method, peer = scope.get("method", "GET"), next(iter(scope.get("client") or ()), None) or ""
        target = _target(scope)
        try:
            try:
                decision = self._begin(scope, method, target, peer, headers, None)
            except _BodyNeeded:
                body, receive = await read_body(scope, receive)
                if body is None:
                    return None
                decision = self._begin(scope, method, target, peer, headers, body)
        except ErrorResponse as error:
            return await _respond(error.for_request(self._limiter, headers), scope, receive, send)
        if decision is None:
            return await self.app(scope, receive, send)

        answer = self._settle if decision._needs_response else self._answer
        try:
            await (self._wait if decision._must_wait else answer)(decision, scope, receive, send)
        finally:
            decision._end()

    async def _wait(self, decision: Decision, scope: Scope, receive: Receive, send: Send) -> None:
        app: Application
        with closing(ReadAhead(receive)) as reader:
            try:
                if not await reader.stays_connected(_waiting.resolve(decision, with_delay=True)):
                    return
                app = partial(self._settle if decision._needs_response else self._answer, decision)
            except Error as error:
                try:
                    self._fail(error)
                    app = self.app
                except ErrorResponse as response:
                    app = partial(
                        _respond, response.for_request(self._limiter, scope.get("headers", []))
                    )
            await app(scope, reader.receive, send)

    async def _settle(self, decision: Decision, scope: Scope, receive: Receive, send: Send) -> None:
        with Settlement(decision, receive, send) as settlement:
            await self._answer(decision, scope, settlement.receive, settlement.send)

    async def _answer(self, decision: Decision, scope: Scope, receive: Receive, send: Send) -> None:
        ours = decision._save_headers()

        async def send_with_headers(message: Message) -> None:
            if message["type"] in _WITH_HEADERS:
                headers = merge_headers(message.get("headers", ()), ours, True)
                message = {**message, "headers": headers}
            await send(message)

        app = self.app if decision else self._denier(decision, scope)
        await app({**scope, DECISION: decision}, receive, send_with_headers)

    def _denier(self, decision: Decision, scope: Scope) -> Application:
        denial = self._denial.for_request(self._limiter, scope.get("headers", []), decision)
        if self._denied and scope["type"] == "http":
            return partial(_respond_with, self._denied, denial)
        return partial(_respond, denial)
