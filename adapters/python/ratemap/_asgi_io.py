"""Reads an ASGI request's messages ahead of the application, and watches for its response."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any, Self, TypeAlias

from . import _process, _waiting
from ._native import RATEMAP_BODY_MAX, Decision

Scope: TypeAlias = MutableMapping[str, Any]
Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]

_DISCONNECTS = {"http.disconnect", "websocket.disconnect"}
_RESPONSES = {"http.response.start", "websocket.http.response.start"}
_HANDSHAKE_STATUSES = {"websocket.accept": 101, "websocket.close": 403}
_READ_AHEAD_BYTES = 65536
_READ_AHEAD_MESSAGES = 1024


async def read_body(scope: Scope, receive: Receive) -> tuple[bytes | None, Receive]:
    """Reads until the body ends or is too large. Returns it, or None if the client has gone, and a
    `receive` that repeats it. That gives one message, so that tiny chunks take no extra memory."""
    if scope["type"] != "http":
        return b"", receive

    buffer, has_more = bytearray(), True
    while has_more and len(buffer) <= RATEMAP_BODY_MAX:
        message = await receive()
        if message["type"] == "http.disconnect":
            return None, receive
        buffer += message.get("body", b"")
        has_more = message.get("more_body", False)

    body = bytes(buffer)
    unread: list[Message] = [{"type": "http.request", "body": body, "more_body": has_more}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return body, replay


class ReadAhead:
    """Detects a disconnect while a request waits, and buffers other messages for the application.
    It never cancels a read before the request ends, because that could lose a message."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._messages: deque[Message] = deque()
        self._reading: asyncio.Future[Message] | None = None

    async def stays_connected(self, steps: _waiting.Steps[Decision]) -> bool:
        """Takes the steps, unless the client disconnects first. Under trio it reads nothing."""
        if _waiting.running_trio():
            await _waiting.run_async(steps)
            return True
        waiting = asyncio.create_task(_waiting.run_async(steps))
        try:
            return await self._read_during(waiting)
        finally:
            waiting.cancel()

    async def _read_during(self, waiting: asyncio.Future[Any]) -> bool:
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


class Settlement:
    """Settles a request by the first message of its response. If the application ends without one,
    the server sends 500. After a disconnect or a cancellation, the request has no status."""

    def __init__(self, decision: Decision, receive: Receive, send: Send) -> None:
        self._decision, self._receive, self._send = decision, receive, send
        self._is_connected = True

    def _settle(self, status: int, headers: list[Any]) -> None:
        self._decision._respond(status, headers)
        _process.drain_log()

    async def receive(self) -> Message:
        message = await self._receive()
        if message["type"] in _DISCONNECTS:
            self._is_connected = False
        return message

    async def send(self, message: Message) -> None:
        if self._decision._needs_response:
            kind = message["type"]
            status = message["status"] if kind in _RESPONSES else _HANDSHAKE_STATUSES.get(kind)
            if status:
                self._settle(status, list(message.get("headers", ())))
        await self._send(message)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._is_connected and (error is None or isinstance(error, Exception)):
            self._settle(500, [])
