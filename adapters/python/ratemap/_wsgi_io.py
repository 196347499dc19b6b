"""Reads a WSGI request's body for the routes, and follows its response until that is closed."""

import io
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from wsgiref.types import InputStream, StartResponse, WSGIApplication, WSGIEnvironment

from . import _process
from ._native import RATEMAP_BODY_MAX, Decision
from ._refusal import Headers


class _Replay(io.RawIOBase):
    """The bytes that have been read from a stream, and then the rest of it."""

    def __init__(self, head: bytes, rest: InputStream) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def has_unmarked_end(environ: WSGIEnvironment) -> bool:
    """Whether there is a chunked body, and reading it from this server could block for ever."""
    has_end = environ.get("CONTENT_LENGTH") or environ.get("wsgi.input_terminated")
    return bool(environ.get("HTTP_TRANSFER_ENCODING")) and not has_end


def _readable_length(environ: WSGIEnvironment) -> int:
    if length := environ.get("CONTENT_LENGTH"):
        return min(int(length), RATEMAP_BODY_MAX + 1)
    return RATEMAP_BODY_MAX + 1 if environ.get("wsgi.input_terminated") else 0


def read_body(environ: WSGIEnvironment) -> bytes:
    """Reads until the body ends or is too large, and replaces wsgi.input so that none is lost."""
    stream, length, buffer = environ["wsgi.input"], _readable_length(environ), bytearray()
    while len(buffer) < length and (piece := stream.read(length - len(buffer))):
        buffer += piece
    body = bytes(buffer)
    is_whole = len(body) <= RATEMAP_BODY_MAX
    environ["wsgi.input"] = (
        io.BytesIO(body) if is_whole else io.BufferedReader(_Replay(body, stream))
    )
    return body


class HeldResponse:
    """A response whose request ends when the server closes it."""

    def __init__(self, response: Iterable[bytes], decision: Decision) -> None:
        self._response, self._decision = response, decision

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._response)

    def close(self) -> None:
        try:
            if hasattr(self._response, "close"):
                self._response.close()
        finally:
            self._decision._end()


class SettledResponse(HeldResponse):
    """A response that settles its request. An application may replace its status until the server
    sends the headers, which is at the first chunk, the first write() or the end of the body."""

    def __init__(self, decision: Decision, start_response: StartResponse) -> None:
        super().__init__((), decision)
        self._start_response = start_response
        self._chunks: Iterator[bytes] | None = None
        self._head: tuple[int, Headers] | None = None

    def start(
        self, status: str, headers: Headers, exc_info: Any = None
    ) -> Callable[[bytes], object]:
        write_to_server = self._start_response(status, headers, exc_info)
        self._head = int(status[:3]), headers

        def write(chunk: bytes) -> object:
            self._settle()
            return write_to_server(chunk)

        return write

    def call(
        self, app: WSGIApplication, environ: WSGIEnvironment, start: StartResponse
    ) -> Iterable[bytes]:
        try:
            self._response = app(environ, start)
        except BaseException:
            self._settle_failure()
            raise
        return self

    def _settle(self) -> None:
        if self._head and self._decision._needs_response:
            self._decision._respond(*self._head)
            _process.drain_log()

    def _settle_failure(self) -> None:
        self._head = 500, []
        self._settle()

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __next__(self) -> bytes:
        try:
            if self._chunks is None:
                self._chunks = iter(self._response)
            chunk = next(self._chunks)
        except StopIteration:
            self._settle()
            raise
        except BaseException:
            self._settle_failure()
            raise
        self._settle()
        return chunk

    def close(self) -> None:
        self._settle()
        super().close()
