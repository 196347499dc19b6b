"""Rate limits for a WSGI application."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any
from urllib.parse import quote
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from . import _waiting
from ._errors import Error
from ._middleware import DECISION, CostSource, Gate, KeySource, OnError, Refusal, headers_of
from ._limiter import File, Limiter
from ._native import Decision

__all__ = ["RateLimitMiddleware"]


def _target(environ: WSGIEnvironment) -> str:
    """The target as it was sent; or else what the server made of it, encoded again."""
    raw: str = environ.get("RAW_URI") or environ.get("REQUEST_URI") or ""
    path = environ.get("PATH_INFO", "")

    # gunicorn before 22 lets a client's SCRIPT_NAME header cut any prefix off the path.
    if "HTTP_SCRIPT_NAME" not in environ:
        if raw.startswith("/"):
            return raw
        path = environ.get("SCRIPT_NAME", "") + path
    path = quote(path, encoding="latin-1", errors="replace")
    return f"/{path.removeprefix('/')}?{environ.get('QUERY_STRING', '')}"


def _refuse(refusal: Refusal, environ: WSGIEnvironment, start: StartResponse) -> list[bytes]:
    start(refusal.status_line, refusal.headers.copy())
    return [] if environ.get("REQUEST_METHOD") == "HEAD" else [refusal.body]


class _Holding:
    """A response that holds its request's permits until the server closes it."""

    def __init__(self, response: Iterable[bytes], decision: Decision) -> None:
        self._response = response
        self._decision = decision

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._response)

    def close(self) -> None:
        try:
            if hasattr(self._response, "close"):
                self._response.close()
        finally:
            self._decision.release()


class RateLimitMiddleware:
    """Limits `app` by the policy file's routes, or else by one `policy`.

    `limiter` is a Limiter or a policy file. `key` and `cost` may be functions of the environ; a key
    of None is the client's address. `denied` is an application that answers in place of the plain
    `status`. If the limiter itself fails, `on_error` admits or answers 503.
    """

    def __init__(
        self,
        app: WSGIApplication,
        limiter: Limiter | File,
        *,
        policy: str | None = None,
        key: KeySource = None,
        cost: CostSource = 1,
        status: int = 429,
        denied: WSGIApplication | None = None,
        on_error: OnError = "allow",
    ) -> None:
        self.app = app
        self._gate = Gate(limiter, policy, key, cost, status, on_error)
        self._denied = denied or partial(_refuse, self._gate.denial)

    def _decide(self, environ: WSGIEnvironment) -> Decision | None:
        gate = self._gate
        if gate.needs_preparing():
            gate.prepare()

        method, peer = environ.get("REQUEST_METHOD", "GET"), environ.get("REMOTE_ADDR") or ""
        decision = gate.begin(environ, method, _target(environ), peer, environ)
        if decision is not None and (decision._is_pending or decision.delay):
            try:
                _waiting.run(_waiting.settle(decision, waits_out_delay=True))
            except Error as error:
                gate.fail(error)
                return None
        return decision

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        try:
            decision = self._decide(environ)
        except Refusal as refusal:
            return _refuse(refusal, environ, start_response)
        if decision is None:
            return self.app(environ, start_response)

        def start(
            status: str, headers: list[tuple[str, str]], exc_info: Any = None
        ) -> Callable[[bytes], object]:
            return start_response(status, [*headers, *added], exc_info)

        try:
            added = headers_of(decision, Decision.headers)
            environ[DECISION] = decision
            response = (self.app if decision else self._denied)(environ, start)
            return _Holding(response, decision) if decision._has_permit else response
        except BaseException:
            decision.release()
            raise
