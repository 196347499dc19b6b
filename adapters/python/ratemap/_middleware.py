"""The base class of the WSGI and ASGI middleware."""

import math
import os
from collections.abc import Callable
from typing import Any, Generic, Literal, TypeVar

from . import _native, _process
from ._errors import BodySizeError, BodyTypeError, Error, InvalidCostError, InvalidKeyError
from ._limiter import Limiter
from ._native import Decision
from ._refusal import ErrorResponse
from ._types import File, Key, Target

App = TypeVar("App")
DECISION = "ratemap.decision"

# The HTTP status and the library's code of each error that a client can cause.
_CLIENT_ERRORS: dict[type[Error], tuple[int, int]] = {
    InvalidKeyError: (400, _native.RATEMAP_ERR_KEY),
    InvalidCostError: (400, _native.RATEMAP_ERR_COST),
    BodySizeError: (413, _native.RATEMAP_ERR_BODY_SIZE),
    BodyTypeError: (415, _native.RATEMAP_ERR_BODY_TYPE),
}


class Middleware(Generic[App]):
    def __init__(
        self,
        app: App,
        limiter: Limiter | File,
        *,
        policy: str | None = None,
        key: Key | Callable[[Any], Key | None] | None = None,
        cost: float | Callable[[Any], float] = 1,
        status: int = 429,
        denied: App | None = None,
        on_error: Literal["allow", "deny"] = "allow",
    ) -> None:
        """`limiter` is a Limiter or a policy file. `key` and `cost` may be functions of the environ
        or scope, and a key of None means the client's address. `denied` is an application that
        handles denied HTTP requests. `on_error` fails open ("allow") or closed with 503 ("deny").
        The response is 400 if the key or cost is invalid, or the cost function raises ValueError.
        """
        if not isinstance(policy, str | None):
            raise TypeError(f"policy must be a name, or None for the routes, not {policy!r}")
        if policy is None and (key is not None or cost != 1):
            raise ValueError("key and cost need a policy; a route sets its own")
        if not callable(key) and not isinstance(key, str | bytes | None):
            raise TypeError(f"key must be a str, bytes or a function of the request, not {key!r}")
        if not callable(cost) and not 0 <= cost < math.inf:
            raise ValueError(f"cost must be a function or a finite number, 0 or more, not {cost!r}")
        if not isinstance(status, int) or not 400 <= status <= 599:
            raise ValueError(f"status must be from 400 to 599, not {status!r}")
        if on_error not in ("allow", "deny"):
            raise ValueError(f'on_error must be "allow" or "deny", not {on_error!r}')

        self.app, self._denied, self._denial = app, denied, ErrorResponse(int(status))
        self._policy, self._key, self._cost = policy, key, cost
        self._fails_closed = on_error == "deny"
        if isinstance(limiter, Limiter):
            self._limiter = limiter
            return
        self._limiter = Limiter.__new__(Limiter)
        file = _process.absolute(os.fsencode(limiter))
        try:
            self._limiter._load(file, False, "apply-or-attach", closes_early=True)
        except Error as error:
            self._log_failure(error)

    def _log_failure(self, error: Error) -> None:
        mode = "closed" if self._fails_closed else "open"
        _process.log_once(f"failing {mode}: {error}")

    def _fail(self, error: Error) -> None:
        """Handles a failure of the limiter. Returns to fail open, or raises to fail closed."""
        self._log_failure(error)
        if self._fails_closed:
            raise ErrorResponse(503)

    def _invalid(self, detail: str, code: int = _native.RATEMAP_ERR_KEY) -> ErrorResponse:
        self._limiter._count_invalid()
        return ErrorResponse(400, detail, code)

    def _rule(self, policy: str, request: object) -> tuple[str, Key, float]:
        key = self._key(request) if callable(self._key) else self._key
        try:
            cost = self._cost(request) if callable(self._cost) else self._cost
        except ValueError:
            raise self._invalid("the cost is not a number", _native.RATEMAP_ERR_COST) from None
        return policy, b"" if key is None else key, cost

    def _begin(
        self,
        request: object,
        method: str,
        target: Target,
        peer: str,
        headers: object,
        body: bytes | None,
    ) -> Decision | None:
        """Never blocks. Returns None if the request goes on unchecked, or raises ErrorResponse.
        Without a `body`, it may also raise _BodyNeeded."""
        limiter, fails_closed = self._limiter, self._fails_closed
        rule = None if self._policy is None else self._rule(self._policy, request)
        try:
            decision = limiter._begin_request(
                method, target, peer, headers, body, fails_closed, rule
            )
        except Error as error:
            if type(error) in _CLIENT_ERRORS:
                status, code = _CLIENT_ERRORS[type(error)]
                raise ErrorResponse(status, str(error), code) from None
            self._fail(error)
            return None
        if decision is not None:  # its key may have fallen back
            _process.drain_log()
        return decision
