"""Rate limiting middleware for a WSGI application."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any
from urllib.parse import quote
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from . import _process, _waiting
from ._errors import Error
from ._middleware import DECISION, ErrorResponse, Middleware
from ._native import Decision

__all__ = ["RateLimitMiddleware"]


def _target(environ: WSGIEnvironment) -> str:
    """Returns the raw request target, or else encodes the server's decoded path again."""
    raw: str = environ.get("RAW_URI") or environ.get("REQUEST_URI") or ""
    path = environ.get("PATH_INFO", "")

    # gunicorn before 22 lets a client's SCRIPT_NAME header remove any prefix from the path.
    if "HTTP_SCRIPT_NAME" not in environ:
        if raw.startswith("/"):
            return raw
        path = environ.get("SCRIPT_NAME", "") + path
    path = quote(path, encoding="latin-1", errors="replace")
    return f"/{path.removeprefix('/')}?{environ.get('QUERY_STRING', '')}"


def _respond(
    response: ErrorResponse, environ: WSGIEnvironment, start: StartResponse
) -> list[bytes]:
    start(response.status_line, response.headers.copy())
    return [] if environ.get("REQUEST_METHOD") == "HEAD" else [response.body]


class _PermitResponse:
    """A response that holds its request's permits until the server closes it."""

    def __init__(self, response: Iterable[bytes], decision: Decision) -> None:
        self._response, self._decision = response, decision

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._response)

    def close(self) -> None:
        try:
            if hasattr(self._response, "close"):
                self._response.close()
        finally:
            self._decision.release()


class RateLimitMiddleware(Middleware[WSGIApplication]):
    """Limits a WSGI application by the policy file's routes, or by one `policy`."""

    def _decide(self, environ: WSGIEnvironment) -> Decision | None:
        if self._limiter._needs_preparing:
            _process.prepare(self._limiter)
        method, peer = environ.get("REQUEST_METHOD", "GET"), environ.get("REMOTE_ADDR") or ""
        decision = self._begin(environ, method, _target(environ), peer, environ)
        if decision is not None and (decision._is_pending or decision.delay):
            try:
                _waiting.run(_waiting.resolve(decision, with_delay=True))
            except Error as error:
                self._fail(error)
                return None
        return decision

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        try:
            decision = self._decide(environ)
        except ErrorResponse as error:
            return _respond(error, environ, start_response)
        if decision is None:
            return self.app(environ, start_response)

        def start(
            status: str, headers: list[tuple[str, str]], exc_info: Any = None
        ) -> Callable[[bytes], object]:
            return start_response(status, [*headers, *added], exc_info)

        try:
            added = decision._response_headers(False)
            environ[DECISION] = decision
            app = self.app if decision else self._denied or partial(_respond, self._denial)
            response = app(environ, start)
            return _PermitResponse(response, decision) if decision._has_permit else response
        except BaseException:
            decision.release()
            raise
