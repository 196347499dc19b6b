import os
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, Literal, NoReturn, Self, TypeAlias, TypeVar

from . import _native, _syncer, _waiting
from ._errors import ConfigError
from ._native import Decision
from ._permit import Permit, decorate
from ._types import Key, PolicyInfo, Request, Stats

File: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
OpenMode: TypeAlias = Literal["apply-or-attach", "apply", "attach", "private"]
Function = TypeVar("Function", bound=Callable[..., Any])

_OPEN_FLAGS = {
    "apply-or-attach": _native.RATEMAP_OPEN_OR_ATTACH,
    "apply": 0,
    "attach": _native.RATEMAP_OPEN_ATTACH_ONLY,
    "private": _native.RATEMAP_OPEN_PRIVATE,
}


def _encode(text: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"policy text is a str, not {type(text).__name__}")
    if "\0" in text:
        raise ConfigError("the policy text holds a NUL character")
    return text.encode(errors="surrogateescape")


def _bounded(requests: Iterable[Request]) -> tuple[Request, ...]:
    """Just enough of too many for the check to refuse them."""
    return tuple(islice(requests, _native.RATEMAP_REQUESTS_MAX + 1))


class Limiter(_native.Core):
    """A policy file, and the region that holds its state. Safe to share between threads, and with
    forked children."""

    def __init__(self, config: File, *, open_mode: OpenMode = "apply-or-attach") -> None:
        self._open_as(os.fsencode(config), False, open_mode)

    @classmethod
    def from_text(cls, text: str, *, open_mode: OpenMode = "apply") -> Self:
        """Opens policy text, in which `region` defaults to `private`."""
        limiter = cls.__new__(cls)
        limiter._open_as(_encode(text), True, open_mode)
        return limiter

    def _open_as(self, source: bytes, is_text: bool, open_mode: OpenMode) -> None:
        if open_mode not in _OPEN_FLAGS:
            raise ValueError(f"open_mode is one of {', '.join(_OPEN_FLAGS)}; not {open_mode!r}")
        if why := self._open(source, is_text, _OPEN_FLAGS[open_mode]):
            _syncer.log.error("ratemap: keeping the live policies: %s", why)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Limiter cannot be pickled or copied; open the file in each process")

    # The extension calls these two.

    def _start_syncer(self) -> None:
        _syncer.start(self)

    def _settle(self, decision: Decision) -> Decision:
        return _waiting.run(_waiting.settle(decision, waits_out_delay=False))

    def check_all(self, requests: Iterable[Request]) -> Decision:
        """Admits and charges every (policy, key) or (policy, key, cost), or charges none."""
        if self._needs_syncer():
            self._start_syncer()
        decision = self._begin(_bounded(requests))
        return self._settle(decision) if decision._is_pending else decision

    async def check_async(self, policy: str, key: Key, cost: float = 1) -> Decision:
        """check(), which lets the loop run while Redis is asked."""
        return await self.check_all_async(((policy, key, cost),))

    async def check_all_async(self, requests: Iterable[Request]) -> Decision:
        if self._needs_syncer():
            await _waiting.run_async(_waiting.tend_syncer(self))
        decision = self._begin(_bounded(requests))
        if decision._is_pending:
            await _waiting.run_async(_waiting.settle(decision, waits_out_delay=False))
        return decision

    def wait(
        self, policy: str, key: Key, cost: float = 1, *, timeout: float | None = None
    ) -> Decision:
        """Sleeps until admitted, and then for any delay. Returns a denial as soon as it is plain
        that there will be no room within `timeout` seconds."""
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
        """wait() for a `with` or `async with` block: raises RateLimited if denied, and frees a
        concurrency permit when the block ends."""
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
        `cost` may be functions of the call's arguments."""
        if not isinstance(policy, str):
            raise TypeError('name a policy: @limiter.limit("NAME")')
        _waiting.seconds_in(timeout)

        def permit_for(*arguments: Any, **keywords: Any) -> Permit:
            return self.permit(
                policy,
                key(*arguments, **keywords) if callable(key) else key,
                cost(*arguments, **keywords) if callable(cost) else cost,
                timeout=timeout,
            )

        def decorator(function: Function) -> Function:
            limited: Function = decorate(function, permit_for)
            return limited

        return decorator

    def apply(self, config: File) -> None:
        """Makes the region match a policy file, for all its users. Counts carry over."""
        self._apply(os.fsencode(config), False)

    def apply_text(self, text: str) -> None:
        self._apply(_encode(text), True)

    def describe(self, policy: str) -> PolicyInfo:
        return PolicyInfo(**self._describe(policy))

    def stats(self, policy: str) -> Stats:
        """Reads the policy's whole table, to count its live keys."""
        return Stats(**self._stats(policy))
