"""The classes Limiter and Permit."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, Literal, NoReturn, Self, TypeAlias, TypeVar, cast

from . import _native, _process, _waiting
from ._control import KeyControl
from ._errors import ConfigError
from ._frameworks import denial_class
from ._native import Core, Decision
from ._types import File, Key, PolicyInfo, Request, Stats

OpenMode: TypeAlias = Literal["apply-or-attach", "apply", "attach", "private"]
Function = TypeVar("Function", bound=Callable[..., Any])

_NAME = re.compile(r"[\w.-]*")
_OPEN_FLAGS = {
    "apply-or-attach": _native.RATEMAP_OPEN_OR_ATTACH,
    "apply": 0,
    "attach": _native.RATEMAP_OPEN_ATTACH_ONLY,
    "private": _native.RATEMAP_OPEN_PRIVATE,
}


def _encode(text: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"policy text must be a str, not {type(text).__name__}")
    if "\0" in text:
        raise ConfigError("the policy text contains a NUL character")
    return text.encode(errors="surrogateescape")


def _prefixed(prefix: str, key: Key) -> Key:
    """An invalid key is left as it is, so that the check refuses it."""
    if isinstance(key, bytes):
        return key and prefix.encode() + key
    return prefix + key if isinstance(key, str) and key else key


def _bounded(requests: Iterable[Request]) -> tuple[Request, ...]:
    """Stops one past the maximum, so that even an endless iterable is rejected."""
    return tuple(islice(requests, _native.RATEMAP_REQUESTS_MAX + 1))


class Permit:
    """A single-use context manager, sync or async. It waits for admission or raises RateLimited,
    and releases any permits when the block ends."""

    __slots__ = ("_decision", "_steps")

    def __init__(self, limiter: Core, requests: tuple[Request, ...], timeout: float | None) -> None:
        self._steps = [_waiting.wait(limiter, requests, timeout)]

    def _take_steps(self) -> _waiting.Steps[Decision]:
        try:
            return self._steps.pop()
        except IndexError:
            raise RuntimeError("a Permit is for one block; call permit() again") from None

    def _hold(self, decision: Decision) -> Decision:
        if not decision:
            denial = denial_class()(decision.policy, decision.retry_after)
            denial.decision = decision
            raise denial
        self._decision = decision
        return decision

    def __enter__(self) -> Decision:
        return self._hold(_waiting.run(self._take_steps()))

    def __exit__(self, *_: object) -> None:
        self._decision.release()

    async def __aenter__(self) -> Decision:
        return self._hold(await _waiting.run_async(self._take_steps()))

    async def __aexit__(self, *_: object) -> None:
        self._decision.release()


class Limiter(KeyControl):
    """A policy file and its region. Threads and forked children may share one limiter.

    A key is bytes or a str, which is encoded as UTF-8. A `with` block closes the limiter, and calls
    in other threads then finish or raise ClosedError.

    The limiter follows its file to a new region, and keeps the old one mapped until it is closed.
    One that was made by from_text() stays in its region.
    """

    def __init__(self, config: File, *, open_mode: OpenMode = "apply-or-attach") -> None:
        self._load(os.fsencode(config), False, open_mode)

    @classmethod
    def from_text(cls, text: str, *, open_mode: OpenMode = "apply") -> Self:
        """Opens policy text, in which `region` defaults to `private`."""
        limiter = cls.__new__(cls)
        limiter._load(_encode(text), True, open_mode)
        return limiter

    def _load(
        self, source: bytes, is_text: bool, mode: OpenMode, closes_early: bool = False
    ) -> None:
        if mode not in _OPEN_FLAGS:
            raise ValueError(f"open_mode must be one of {', '.join(_OPEN_FLAGS)}, not {mode!r}")
        file = b"" if is_text or mode == "private" else _process.absolute(source)
        if reason := self._open(source, is_text, _OPEN_FLAGS[mode], file, closes_early):
            _process.log.error("ratemap: keeping the live policies: %s", reason)
        _process.drain_log()

    def _reattach(self) -> None:
        """For the calls that need no syncer."""
        if self._needs & _native.RATEMAP_WORKER_NEEDS_OPEN:
            _process.prepare(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Limiter cannot be pickled or copied; open the file in each process")

    # The C extension calls the next two methods.

    def _prepare_now(self) -> None:
        _process.prepare(self)

    def _resolve(self, decision: Decision) -> Decision:
        return _waiting.run(_waiting.resolve(decision, with_delay=False))

    def check_all(self, requests: Iterable[Request]) -> Decision:
        """Charges all of up to 256 (policy, key) or (policy, key, cost), or charges none."""
        if self._needs:
            _process.prepare(self)
        decision = self._begin(_bounded(requests))
        return self._resolve(decision) if decision._is_pending else decision

    async def check_async(self, policy: str, key: Key, cost: float = 1) -> Decision:
        """Like check(), but does not block the event loop while it waits for Redis or a permit.
        If it is cancelled before Redis replies, nothing is charged. Outside asyncio and trio, a
        call that has to wait raises RuntimeError."""
        return await self.check_all_async(((policy, key, cost),))

    async def check_all_async(self, requests: Iterable[Request]) -> Decision:
        if self._needs:
            await _waiting.run_async(_waiting.prepare(self))
        decision = self._begin(_bounded(requests))
        if decision._is_pending:
            await _waiting.run_async(_waiting.resolve(decision, with_delay=False))
        return decision

    def wait(
        self, policy: str, key: Key, cost: float = 1, *, timeout: float | None = None
    ) -> Decision:
        """Sleeps until admitted, and then for any delay. Returns a denial as soon as it is clear
        that the request cannot be admitted within `timeout` seconds. Each attempt may take as long
        as the policy's `max_wait`, or as `timeout` in [redis].

        A waiter notices a release, a reset or a new limit within 50 ms. Under a cluster policy, it
        sleeps for `retry_after` instead. An interrupted wait holds no permit, but stays charged if
        its delay had started.
        """
        return self.wait_all(((policy, key, cost),), timeout=timeout)

    def wait_all(self, requests: Iterable[Request], *, timeout: float | None = None) -> Decision:
        return _waiting.run(_waiting.wait(self, _bounded(requests), timeout))

    async def wait_async(
        self, policy: str, key: Key, cost: float = 1, *, timeout: float | None = None
    ) -> Decision:
        return await self.wait_all_async(((policy, key, cost),), timeout=timeout)

    async def wait_all_async(
        self, requests: Iterable[Request], *, timeout: float | None = None
    ) -> Decision:
        return await _waiting.run_async(_waiting.wait(self, _bounded(requests), timeout))

    def permit(
        self, policy: str, key: Key, cost: float = 1, *, timeout: float | None = 0
    ) -> Permit:
        """Like wait(), but returns a Permit for a `with` or `async with` block."""
        return Permit(self, ((policy, key, cost),), timeout)

    def permit_all(self, requests: Iterable[Request], *, timeout: float | None = 0) -> Permit:
        return Permit(self, _bounded(requests), timeout)

    def limit(
        self,
        policy: str,
        key: Key | Callable[..., Key] = "all",
        cost: float | Callable[..., float] = 1,
        *,
        timeout: float | None = 0,
    ) -> Callable[[Function], Function]:
        """Decorates a function, async or not, so that each call runs under permit(). `key` and
        `cost` may be functions of the call's arguments. `policy` may be a limit such as
        "10/minute", which each function then has to itself."""
        if not isinstance(policy, str):
            raise TypeError('name a policy: @limiter.limit("NAME")')
        _waiting.timeout_seconds(timeout)

        def permit_for(prefix: str, arguments: Any, keywords: Any) -> Permit:
            return self.permit(
                policy,
                _prefixed(prefix, key(*arguments, **keywords) if callable(key) else key),
                cost(*arguments, **keywords) if callable(cost) else cost,
                timeout=timeout,
            )

        def decorator(function: Function) -> Function:
            if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
                raise TypeError(
                    f"{function!r} is a generator, so its work continues after the call; "
                    "use `with limiter.permit(...)` inside it"
                )

            named: Any = function if hasattr(function, "__qualname__") else type(function)
            prefix = "" if _NAME.fullmatch(policy) else f"{named.__module__}.{named.__qualname__}:"

            def limited(*arguments: Any, **keywords: Any) -> Any:
                with permit_for(prefix, arguments, keywords):
                    return function(*arguments, **keywords)

            async def limited_async(*arguments: Any, **keywords: Any) -> Any:
                async with permit_for(prefix, arguments, keywords):
                    return await function(*arguments, **keywords)

            is_async = any(map(inspect.iscoroutinefunction, [function, type(function).__call__]))
            return cast(Function, functools.wraps(function)(limited_async if is_async else limited))

        return decorator

    def _apply_and_log(self, source: bytes, is_text: bool) -> None:
        self._reattach()
        for warning in self._apply(source, is_text):
            _process.log.warning("ratemap: %s", warning)

    def apply(self, config: File) -> None:
        """Applies a policy file to the region, for all its users. Counts are kept."""
        self._apply_and_log(os.fsencode(config), False)

    def apply_text(self, text: str) -> None:
        self._apply_and_log(_encode(text), True)

    def policies(self) -> list[str]:
        """Returns the names of the live policies."""
        self._reattach()
        return self._policies()

    def describe(self, policy: str) -> PolicyInfo:
        self._reattach()
        return PolicyInfo(**self._read_policy(policy))

    def stats(self, policy: str) -> Stats:
        """Returns the counters. It reads the policy's whole table to count the live keys."""
        self._reattach()
        return Stats(**self._read_policy(policy, True))
