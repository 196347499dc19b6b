import functools
import inspect
from collections.abc import Callable
from typing import Any

from . import _waiting
from ._errors import RateLimited
from ._native import Core, Decision
from ._types import Request


class Permit:
    """For one `with` or `async with`. Waits to be admitted, or raises RateLimited; and frees any
    concurrency permits when the block ends."""

    __slots__ = ("_decision", "_steps")

    def __init__(self, limiter: Core, requests: tuple[Request, ...], timeout: float | None) -> None:
        self._steps = [_waiting.wait(limiter, requests, timeout)]

    def _take_steps(self) -> _waiting.Steps[Decision]:
        try:
            return self._steps.pop()
        except IndexError:
            raise RuntimeError("a permit is for one block; call permit() for each") from None

    def _hold(self, decision: Decision) -> Decision:
        if not decision:
            raise RateLimited._of(decision)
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


def decorate(function: Callable[..., Any], permit_for: Callable[..., Permit]) -> Any:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(
            f"{function!r} is a generator, whose work outlasts the call; "
            "use `with limiter.permit(...)` inside it"
        )

    def limited(*arguments: Any, **keywords: Any) -> Any:
        with permit_for(*arguments, **keywords):
            return function(*arguments, **keywords)

    async def limited_async(*arguments: Any, **keywords: Any) -> Any:
        async with permit_for(*arguments, **keywords):
            return await function(*arguments, **keywords)

    is_async = any(map(inspect.iscoroutinefunction, [function, type(function).__call__]))
    return functools.wraps(function)(limited_async if is_async else limited)
