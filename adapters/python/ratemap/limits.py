"""A storage for the `limits` package, and so for Flask-Limiter and slowapi.

Importing this module registers the schemes ratemap:// and async+ratemap://.
"""

import sys
import time
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any

import limits.aio.storage
import limits.storage

from . import _native
from ._errors import Error
from ._store import DEFAULT_URL, open_store, sliding_log

__all__ = ["AsyncRatemapStorage", "RatemapStorage"]

_COUNTERS = "counter:limits"
_ADD, _GET = _native.RATEMAP_COUNTER_ADD, _native.RATEMAP_COUNTER_GET


def _bases(module: Any) -> list[type]:
    """Versions before 4.1 have no sliding window counter."""
    names = ["Storage", "MovingWindowSupport", "SlidingWindowCounterSupport"]
    return [getattr(module, name) for name in names if hasattr(module, name)]


class _Calls:
    """The storage's methods, without the wrappers that `limits` adds."""

    base_exceptions = Error

    def __init__(self, uri: str | None = None, **options: Any) -> None:
        self._store = open_store((uri or DEFAULT_URL).removeprefix("async+"))
        super().__init__(uri, **options)  # type: ignore[call-arg]

    def incr(self, key: str, expiry: int, amount: int = 1, *, elastic_expiry: bool = False) -> int:
        flags = _native.RATEMAP_COUNTER_RENEW if elastic_expiry else 0
        try:
            return self._store.count(_COUNTERS, key, _ADD, flags, amount, expiry) or 0
        except OverflowError:  # an exception could make the caller fail open
            return sys.maxsize

    def get(self, key: str) -> int:
        return self._store.count(_COUNTERS, key, _GET) or 0

    def get_expiry(self, key: str) -> float:
        return time.time() + self._store.time_left(_COUNTERS, key)

    def acquire_entry(self, key: str, limit: int, expiry: int, amount: int = 1) -> bool:
        return self._store.check(sliding_log(limit, expiry), key, amount)[0]

    def get_moving_window(self, key: str, limit: int, expiry: int) -> tuple[float, int]:
        _, remaining, oldest_left = self._store.check(sliding_log(limit, expiry), key, 0)
        return time.time() - (oldest_left and expiry - oldest_left), limit - int(remaining)

    # A sliding window counter is two counters, as `limits` reads it without giving the limit.

    def acquire_sliding_window_entry(
        self, key: str, limit: int, expiry: int, amount: int = 1
    ) -> bool:
        window, elapsed = divmod(time.time(), expiry)
        previous = self._store.count(_COUNTERS, f"{key}/{int(window) - 1}", _GET) or 0
        room = min(limit - int(previous * (expiry - elapsed) / expiry), 2**31 - 1)
        name, flags = f"{key}/{int(window)}", _native.RATEMAP_COUNTER_BOUNDED
        return self._store.count(_COUNTERS, name, _ADD, flags, amount, 2 * expiry, room) is not None

    def get_sliding_window(self, key: str, expiry: int) -> tuple[int, float, int, float]:
        window, elapsed = divmod(time.time(), expiry)
        previous, current = (_Calls.get(self, f"{key}/{int(window) - age}") for age in (1, 0))
        return previous, expiry - elapsed if previous else 0.0, current, 2 * expiry - elapsed

    def clear_sliding_window(self, key: str, expiry: int) -> None:
        window = int(time.time() // expiry)
        for age in 1, 0:
            self._store.clear(_COUNTERS, f"{key}/{window - age}")

    def check(self) -> bool:
        try:
            _Calls.get(self, "check")
        except Error:
            return False
        return True

    def _clear(self, key: str | None) -> int:
        cleared = self._store.clear(_COUNTERS, key)
        logs = [name for name in self._store.policies() if name.startswith("sliding-log:")]
        return cleared + sum(self._store.clear(name, key) for name in logs)

    def reset(self) -> int:
        return self._clear(None)

    def clear(self, key: str) -> None:
        if key is None:
            raise TypeError("the key must be a str or bytes, not NoneType")
        self._clear(key)


class RatemapStorage(_Calls, *_bases(limits.storage)):  # type: ignore[misc]
    """Counts in the region that the URI names, which all the processes of a host share."""

    STORAGE_SCHEME = ("ratemap",)


def _awaitable(method: Callable[..., Any]) -> Callable[..., Coroutine[Any, Any, Any]]:
    @wraps(method)
    async def call(*arguments: Any, **keywords: Any) -> Any:
        return method(*arguments, **keywords)

    return call


class AsyncRatemapStorage(_Calls, *_bases(limits.aio.storage)):  # type: ignore[misc]
    """The same for limits.aio. No call waits, so each runs in the event loop."""

    STORAGE_SCHEME = ("async+ratemap",)

    vars().update(
        (name, _awaitable(method))
        for name, method in vars(_Calls).items()
        if not name.startswith("_") and name != "base_exceptions"
    )
