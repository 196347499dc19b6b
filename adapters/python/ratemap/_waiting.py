"""Every wait, written once as steps that a thread or an event loop can take.

A step is a number of seconds to sleep, or a call that blocks. Whoever gives up closes the steps,
and that cancels the ticket and frees the permits.
"""

import math
import time
from collections.abc import Awaitable, Callable, Generator
from functools import partial
from typing import Any, TypeAlias, TypeVar

from . import _syncer
from ._native import Core, Decision
from ._types import Key, Request

Result = TypeVar("Result")
Step: TypeAlias = float | Callable[[], None]
Steps: TypeAlias = Generator[Step, None, Result]

# A release, a reset or a new limit can end a wait early. Each look is twice as late as the last.
FIRST_LOOK = 0.001
LATEST_LOOK = 0.05
LONGEST_SLEEP = 3600


def run(steps: Steps[Result]) -> Result:
    try:
        while True:
            if callable(step := next(steps)):
                step()
            else:
                time.sleep(step)
    except StopIteration as end:
        result: Result = end.value
        return result
    finally:
        steps.close()


async def run_async(steps: Steps[Result]) -> Result:
    try:
        while True:
            await _as_awaitable(next(steps))
    except StopIteration as end:
        result: Result = end.value
        return result
    finally:
        steps.close()


def _as_awaitable(step: Step) -> Awaitable[None]:
    import asyncio  # slow to import, and most programs never get here

    return asyncio.to_thread(step) if callable(step) else asyncio.sleep(step)


def tend_syncer(limiter: Core) -> Steps[None]:
    if limiter._needs_syncer():
        yield partial(_syncer.start, limiter)


def settle(decision: Decision, *, waits_out_delay: bool) -> Steps[Decision]:
    try:
        while decision._is_pending:
            yield decision.retry_after
            decision._poll()
        if waits_out_delay and decision.delay:
            yield decision.delay
            decision._end_delay()
    except BaseException:
        decision._abandon()
        raise
    return decision


def seconds_in(timeout: float | None) -> float:
    if timeout is None:
        return math.inf
    if not timeout >= 0:
        raise ValueError(f"a timeout is seconds from 0 up, or None; not {timeout!r}")
    return timeout


def _next_look(policy: dict[str, Any], wait: float, left: float, look: float) -> float | None:
    """None if there will be no room in the seconds that are `left`."""
    if math.isinf(wait) or left <= 0:
        return None
    if policy["algorithm"] == "concurrency":
        return min(wait, left, look)
    if wait > left:
        return None
    return min(wait, LONGEST_SLEEP if policy["scope"] == "cluster" else LATEST_LOOK)


def _await_room(
    limiter: Core, denials: list[tuple[Request, Decision]], deadline: float
) -> Steps[bool]:
    """By peeks, so that waiting does not count as being denied again and again."""
    look = FIRST_LOOK
    while denials:
        left, pause, on_host = deadline - time.monotonic(), 0.0, []
        for request, denial in denials:
            policy = limiter._describe(request[0])
            seconds = _next_look(policy, denial.retry_after, left, look)
            if seconds is None:
                return False
            pause = max(pause, seconds)
            if policy["scope"] == "host":  # any other peek may be a call to Redis
                on_host.append(request)
        yield pause
        yield from tend_syncer(limiter)
        look = min(2 * look, LATEST_LOOK)
        denials = [(request, seen) for request in on_host if not (seen := limiter.peek(*request))]
    return True


def _cost_of(_policy: str, _key: Key, cost: float = 1) -> float:
    return float(cost)


def _denials(
    limiter: Core, requests: tuple[Request, ...], decision: Decision
) -> list[tuple[Request, Decision]]:
    """What to peek at. A policy and key that were given twice need room for both costs, each of
    which is rounded up by itself."""
    alike: dict[tuple[str, bytes], list[tuple[Request, Decision]]] = {}
    for request, part in zip(requests, decision.each, strict=True):
        if not part:
            policy, key = request[:2]
            key = key.encode(errors="surrogateescape") if isinstance(key, str) else key
            alike.setdefault((policy, key), []).append((request, part))

    denials = []
    for (policy, key), parts in alike.items():
        request, part = parts[0]
        if len(parts) > 1:
            unit = limiter._describe(policy)["cost_unit"]
            costs = [_cost_of(*given) for given, _ in parts]
            units = sum(math.ceil(round(cost / unit, 6)) for cost in costs)
            request = policy, key, round(units * unit, 3)
        denials.append((request, part))
    return denials


def wait(limiter: Core, requests: tuple[Request, ...], timeout: float | None) -> Steps[Decision]:
    deadline = time.monotonic() + seconds_in(timeout)
    while True:
        yield from tend_syncer(limiter)
        decision = yield from settle(limiter._begin(requests), waits_out_delay=True)
        if decision or time.monotonic() >= deadline:
            return decision
        if not (yield from _await_room(limiter, _denials(limiter, requests, decision), deadline)):
            return decision
