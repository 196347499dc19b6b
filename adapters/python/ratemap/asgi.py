"""Rate limits for an ASGI application."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import closing
from functools import partial
from typing import Any, TypeAlias
from urllib.parse import quote

from . import _waiting
from ._errors import Error
from ._middleware import DECISION, CostSource, Gate, KeySource, OnError, Refusal, headers_of
from ._limiter import File, Limiter
from ._native import Decision

__all__ = ["RateLimitMiddleware"]

Scope: TypeAlias = MutableMapping[str, Any]
Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]

# Frameworks differ in how they spell the three arguments' types.
Application: TypeAlias = Callable[[Any, Any, Any], Awaitable[None]]

_WITH_HEADERS = {"http.response.start", "websocket.accept", "websocket.http.response.start"}
_DISCONNECTS = {"http.disconnect", "websocket.disconnect"}
_READ_AHEAD_BYTES = 65536
_READ_AHEAD_MESSAGES = 1024


def _target(scope: Scope) -> bytes:
    """The target as it was sent; or else what the server made of it, encoded again."""
    path = scope.get("raw_path") or quote(scope["path"], errors="replace")
    if isinstance(path, str):  # as some WebSocket servers give it
        path = path.encode(errors="replace")
    return b"%b?%b" % (path.partition(b"?")[0], scope.get("query_string", b""))


def _can_answer(scope: Scope) -> bool:
    return scope["type"] == "http" or "websocket.http.response" in (scope.get("extensions") or ())


async def _refuse(refusal: Refusal, scope: Scope, receive: Receive, send: Send) -> None:
    kind = "http.response"
    if scope["type"] == "websocket":
        kind = "websocket.http.response"
        if (await receive())["type"] != "websocket.connect":
            return
    if not _can_answer(scope):
        await send({"type": "websocket.close"})  # the server answers 403
        return

    headers = [(name.lower().encode(), value.encode()) for name, value in refusal.headers]
    body = b"" if scope.get("method") == "HEAD" else refusal.body
    await send({"type": f"{kind}.start", "status": refusal.status, "headers": headers})
    await send({"type": f"{kind}.body", "body": body})


class _Inbox:
    """Listens for a hang-up while a request waits, and keeps what else comes for the application.
    A read is never cancelled while the request lives, as that could lose a message."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._messages: deque[Message] = deque()
        self._reading: asyncio.Future[Message] | None = None

    async def lasts_through(self, waiting: asyncio.Future[Any]) -> bool:
        room = _READ_AHEAD_BYTES
        while not waiting.done() and room > 0 and len(self._messages) < _READ_AHEAD_MESSAGES:
            reading = self._reading = asyncio.ensure_future(self._receive())
            await asyncio.wait([waiting, reading], return_when=asyncio.FIRST_COMPLETED)
            if reading.done():
                self._reading, message = None, reading.result()
                if message["type"] in _DISCONNECTS:
                    return False
                self._messages.append(message)
                room -= len(message.get("body", b""))
        await waiting
        return True

    async def receive(self) -> Message:
        if self._messages:
            return self._messages.popleft()
        if reading := self._reading:
            message = await asyncio.shield(reading)
            self._reading = None
            return message
        return await self._receive()

    def close(self) -> None:
        if self._reading:
            self._reading.cancel()


class RateLimitMiddleware:
    """Limits `app` by the policy file's routes, or else by one `policy`.

    `limiter` is a Limiter or a policy file. `key` and `cost` may be functions of the scope; a key
    of None is the client's address. `denied` is an application that answers HTTP requests in place
    of the plain `status`. If the limiter itself fails, `on_error` admits or answers 503.
    """

    def __init__(
        self,
        app: Application,
        limiter: Limiter | File,
        *,
        policy: str | None = None,
        key: KeySource = None,
        cost: CostSource = 1,
        status: int = 429,
        denied: Application | None = None,
        on_error: OnError = "allow",
    ) -> None:
        self.app = app
        self._gate = Gate(limiter, policy, key, cost, status, on_error)
        self._refuse: Application = partial(_refuse, self._gate.denial)
        self._denied: Application = denied or self._refuse

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] not in ("http", "websocket"):
            return await self.app(scope, receive, send)
        if self._gate.needs_preparing():
            await asyncio.to_thread(self._gate.prepare)

        headers = scope.get("headers", [])
        if not isinstance(headers, list):
            headers = list(headers)
            scope = {**scope, "headers": headers}
        method, peer = scope.get("method", "GET"), next(iter(scope.get("client") or ()), None) or ""
        try:
            decision = self._gate.begin(scope, method, _target(scope), peer, headers)
        except Refusal as refusal:
            return await _refuse(refusal, scope, receive, send)
        if decision is None:
            return await self.app(scope, receive, send)

        try:
            must_wait = decision._is_pending or decision.delay
            await (self._wait if must_wait else self._answer)(decision, scope, receive, send)
        finally:
            decision._abandon()

    async def _wait(self, decision: Decision, scope: Scope, receive: Receive, send: Send) -> None:
        app: Application = partial(self._answer, decision)
        steps = _waiting.settle(decision, waits_out_delay=True)
        waiting = asyncio.create_task(_waiting.run_async(steps))
        with closing(_Inbox(receive)) as inbox:
            try:
                if not await inbox.lasts_through(waiting):
                    return
            except Error as error:
                app = self._app_after(error)
            finally:
                waiting.cancel()
            await app(scope, inbox.receive, send)

    def _app_after(self, failure: Error) -> Application:
        try:
            self._gate.fail(failure)
        except Refusal as refusal:
            return partial(_refuse, refusal)
        return self.app

    async def _answer(self, decision: Decision, scope: Scope, receive: Receive, send: Send) -> None:
        added = headers_of(decision, Decision._asgi_headers)

        async def send_with_headers(message: Message) -> None:
            if message["type"] in _WITH_HEADERS:
                message = {**message, "headers": [*message.get("headers", ()), *added]}
            await send(message)

        app = self.app if decision else self._denied if scope["type"] == "http" else self._refuse
        await app({**scope, DECISION: decision}, receive, send_with_headers)
