"""Rate limiting middleware for a WSGI application."""

# Without this, every request would evaluate the annotations of a nested function.
from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from . import _process, _waiting
from ._errors import Error, _BodyNeeded
from ._middleware import DECISION, Middleware
from ._native import Decision, merge_headers
from ._refusal import ErrorResponse, Headers
from ._types import Target
from ._wsgi_io import HeldResponse, SettledResponse, has_unmarked_end, read_body

__all__ = ["RateLimitMiddleware"]

# Werkzeug's ProxyFix replaces SCRIPT_NAME with a header, and keeps the original here.
_PROXY_FIX = "werkzeug.proxy_fix.orig"

_ABSOLUTE_TARGET = re.compile(r"[\w+.-]*://(?:[^/?#\\]*@)?([^/?#\\]*)")


def _encode(mount: str, environ: WSGIEnvironment) -> str:
    """Returns a target for the application's decoded path, in which "?", "#" and "%" are text."""
    path = environ.get("PATH_INFO", "").removeprefix("/")
    return quote(f"{mount}/{path}", encoding="latin-1", errors="replace")


def _full_target(raw: str, environ: WSGIEnvironment) -> Target:
    """Returns the raw target, or the application's path where that may not follow from it."""
    raw, _, query = raw.partition("?")
    if query := environ.get("QUERY_STRING") or query:
        query = "?" + query.replace("#", "%23")
    absolute = _ABSOLUTE_TARGET.match(raw) if raw[:1] != "/" else None
    host = absolute[1] if absolute else ""

    mount = environ.get(_PROXY_FIX, environ).get("SCRIPT_NAME")
    mount = mount.rstrip("/") if mount else ""

    # gunicorn lets a SCRIPT_NAME header replace the configured mount. It ignores Script-Name, but
    # both become the same variable, so the path is given with either mount.
    if "HTTP_SCRIPT_NAME" in environ:
        header = environ["HTTP_SCRIPT_NAME"].rstrip("/")
        if f"{mount}/".startswith(f"{header}/"):
            configured = os.environ.get("SCRIPT_NAME", "").rstrip("/") + mount.removeprefix(header)
            target = _encode(configured, environ) + query
            return target, configured, _encode(mount, environ), mount, host
    elif raw.startswith(f"{mount}/") and "#" not in raw:
        return raw + query, mount, "", "", ""
    return _encode(mount, environ) + query, mount, raw if raw.startswith("/") else "", mount, host


def _respond(
    response: ErrorResponse, environ: WSGIEnvironment, start: StartResponse
) -> list[bytes]:
    start(response.status_line, response.headers.copy())
    return [] if environ.get("REQUEST_METHOD") == "HEAD" else [response.body]


def _respond_with(
    app: WSGIApplication, response: ErrorResponse, environ: WSGIEnvironment, start: StartResponse
) -> Iterable[bytes]:
    """Lets `app` respond instead of `response`, whose CORS headers are kept."""

    def start_with_cors(
        status: str, headers: Headers, exc_info: Any = None
    ) -> Callable[[bytes], object]:
        cors = response.missing_cors({name.lower() for name, _ in headers})
        return start(status, [*headers, *cors], exc_info)

    return app(environ, start_with_cors if response.cors else start)


class RateLimitMiddleware(Middleware[WSGIApplication]):
    """Limits a WSGI application by the policy file's routes, or by one `policy`.

    A route that charges by the response uses the last status that is given to start_response before
    the first chunk. That is 500 if the application raises, and 499 if there is none. Such a
    response is wrapped, so the server cannot use sendfile. Its time runs until it is closed.

    A route with a key in the body answers 400 if the body cannot be read. That includes a chunked
    body, unless the server sets wsgi.input_terminated.

    A `key` function gets a repeated header's lines joined by commas, and decoded as Latin-1. To
    share a non-ASCII key with a route, encode it as Latin-1.
    """

    def _target(self, environ: WSGIEnvironment) -> Target:
        raw: str = environ.get("RAW_URI") or environ.get("REQUEST_URI") or ""
        if "HTTP_SCRIPT_NAME" in environ:
            if "," in environ["HTTP_SCRIPT_NAME"]:  # the mount could be any part of it
                raise self._invalid("the Script-Name header is given twice")
        elif not environ.get("SCRIPT_NAME") and _PROXY_FIX not in environ and "#" not in raw:
            query = environ.get("QUERY_STRING")
            if raw and raw[0] == "/" and (not query or query == raw.partition("?")[2]):
                return raw  # the usual request
        return _full_target(raw, environ)

    def _read_body(self, environ: WSGIEnvironment) -> bytes:
        if has_unmarked_end(environ):
            raise self._invalid("the body needs a Content-Length")
        try:
            return read_body(environ)
        except Exception as error:  # each server has its own exceptions
            raise self._invalid(f"the body cannot be read ({type(error).__name__})") from None

    def _decide(self, environ: WSGIEnvironment) -> Decision | None:
        if self._limiter._needs:
            _process.prepare(self._limiter)
        method, peer = environ.get("REQUEST_METHOD", "GET"), environ.get("REMOTE_ADDR") or ""
        target = self._target(environ)
        try:
            decision = self._begin(environ, method, target, peer, environ, None)
        except _BodyNeeded:
            decision = self._begin(environ, method, target, peer, environ, self._read_body(environ))
        if decision is not None and decision._must_wait:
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
            return _respond(error.for_request(self._limiter, environ), environ, start_response)
        if decision is None:
            return self.app(environ, start_response)

        def start(
            status: str, headers: list[tuple[str, str]], exc_info: Any = None
        ) -> Callable[[bytes], object]:
            return start_response(status, merge_headers(headers, ours, False), exc_info)

        try:
            ours = decision._save_headers()
            environ[DECISION] = decision
            if decision._needs_response:
                settled = SettledResponse(decision, start_response)
                start_response = settled.start
                return settled.call(self.app, environ, start)
            if decision:
                response = self.app(environ, start)
                return HeldResponse(response, decision) if decision._has_permit else response

            denial = self._denial.for_request(self._limiter, environ, decision)
            if self._denied:
                return _respond_with(self._denied, denial, environ, start)
            return _respond(denial, environ, start)
        except BaseException:
            decision._end()
            raise
