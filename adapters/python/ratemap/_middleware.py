"""What the WSGI and ASGI middleware do alike."""

import math
import os
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, Literal, TypeAlias

from . import _syncer
from ._errors import Error, InvalidCostError, InvalidKeyError, RegionError
from ._limiter import File, Limiter
from ._native import Decision
from ._types import Key

# Each is given WSGI's environ or ASGI's scope.
KeySource: TypeAlias = Key | Callable[[Any], Key | None] | None
CostSource: TypeAlias = float | Callable[[Any], float]
OnError: TypeAlias = Literal["allow", "deny"]

DECISION = "ratemap.decision"
REOPEN_SECONDS = 1


class Refusal(Exception):
    """An answer that is not the application's."""

    def __init__(self, status: int, detail: str = "") -> None:
        try:
            phrase = HTTPStatus(status).phrase
        except ValueError:
            phrase = "Denied"
        self.status = status
        self.status_line = f"{status} {phrase}"
        self.body = f"{phrase}{detail and ': '}{detail}\n".encode()
        self.headers = [
            ("Content-Type", "text/plain; charset=utf-8"),
            ("Content-Length", str(len(self.body))),
        ]


class Gate:
    def __init__(
        self,
        limiter: Limiter | File,
        policy: str | None,
        key: KeySource,
        cost: CostSource,
        status: int,
        on_error: OnError,
    ) -> None:
        if not isinstance(policy, str | None):
            raise TypeError(f"policy is a name, or None for the routes; not {policy!r}")
        if policy is None and (key is not None or cost != 1):
            raise ValueError("key and cost need a policy; a route has its own")
        if not callable(key) and not isinstance(key, str | bytes | None):
            raise TypeError(f"key is a str, bytes or a function of the request; not {key!r}")
        if not callable(cost) and not 0 <= cost < math.inf:
            raise ValueError(f"cost is a number from 0 up, or a function; not {cost!r}")
        if not isinstance(status, int) or not 400 <= status <= 599:
            raise ValueError(f"status is from 400 to 599; not {status!r}")
        if on_error not in ("allow", "deny"):
            raise ValueError(f'on_error is "allow" or "deny"; not {on_error!r}')

        self.denial = Refusal(int(status))
        self._policy, self._key, self._cost, self._on_error = policy, key, cost, on_error
        self.limiter: Limiter | None = None
        self._file: str | bytes | None = None
        self._has_lost_region = False
        if isinstance(limiter, Limiter):
            self.limiter = limiter
        else:
            self._file = os.path.abspath(limiter)  # noqa: PTH100 (it may be bytes)
            self._open(self._file)

    def _open(self, file: str | bytes) -> None:
        """Whoever destroyed a region meant it, so that is not made again, but only looked for."""
        self._reopen_at = time.monotonic() + REOPEN_SECONDS  # first, so that no other thread tries
        lost = self.limiter
        try:
            self.limiter = Limiter(file) if lost is None else Limiter(file, open_mode="attach")
        except Error as error:
            if lost is None:
                self._complain(error)
            return
        self._has_lost_region = False
        if lost is not None:
            lost.close()

    def _complain(self, error: Error) -> None:
        self._failure = error.with_traceback(None)
        verb = "admitting" if self._on_error == "allow" else "refusing"
        _syncer.complain(f"{verb} requests unchecked: {error}")

    def fail(self, error: Error) -> None:
        """The limiter's own failure: returns if the request is to be admitted."""
        self._complain(error)
        if isinstance(error, RegionError) and self._file:
            self._has_lost_region = True
        if self._on_error == "deny":
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE.value)

    def _needs_opening(self) -> bool:
        is_shut = self.limiter is None or self._has_lost_region
        return is_shut and time.monotonic() >= self._reopen_at

    def needs_preparing(self) -> bool:
        return self._needs_opening() or (self.limiter is not None and self.limiter._needs_syncer())

    def prepare(self) -> None:
        """What may block: opening the file again, and starting the syncer."""
        if self._file and self._needs_opening():
            self._open(self._file)
        if self.limiter is not None and self.limiter._needs_syncer():
            self.limiter._start_syncer()

    def _terms(self, policy: str, request: object) -> tuple[str, Key, float]:
        key = self._key(request) if callable(self._key) else self._key
        try:
            cost = self._cost(request) if callable(self._cost) else self._cost
        except ValueError:
            raise Refusal(HTTPStatus.BAD_REQUEST.value, "the cost is not a number") from None
        return policy, b"" if key is None else key, cost

    def begin(
        self,
        request: object,
        method: str,
        target: str | bytes,
        peer: str,
        headers: dict[str, Any] | list[Any],
    ) -> Decision | None:
        """Never waits. Returns None for a request that goes on unchecked, or raises Refusal."""
        if self.limiter is None:
            self.fail(self._failure)
            return None
        terms: tuple[Any, ...] = () if self._policy is None else self._terms(self._policy, request)
        try:
            return self.limiter._begin_request(method, target, peer, headers, *terms)
        except (InvalidKeyError, InvalidCostError) as error:
            raise Refusal(HTTPStatus.BAD_REQUEST.value, str(error)) from None
        except Error as error:
            self.fail(error)
            return None


def headers_of(decision: Decision, render: Callable[[Decision], list[Any]]) -> list[Any]:
    """Empty if the limiter has been closed under the request."""
    try:
        return render(decision)
    except Error:
        return []
