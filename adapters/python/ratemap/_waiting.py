"""The waits, written once as generators that either a thread or an event loop can run.

Each step is a number of seconds to sleep, or a blocking call. Closing a generator early cancels
its ticket and releases its permits.
"""

import math
import sys
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias, TypeVar

from . import _process
from ._native import Core, Decision
from ._types import Request

Result = TypeVar("Result")
Step: TypeAlias = float | Callable[[], None]
Steps: TypeAlias = Generator[Step, None, Result]

# A release, a reset or a new limit can end a wait early, so waits poll with exponential backoff.
MIN_POLL = 0.001
MAX_POLL = 0.05
MAX_SLEEP = 3600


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


def running_trio() -> Any:
    """Returns the trio module if the caller is one of its tasks, and otherwise None."""
    if trio := sys.modules.get("trio"):
        with suppress(RuntimeError, AttributeError):  # the latter while it is being imported
            trio.lowlevel.current_task()
            return trio
    return None


async def _take_step(step: Step) -> None:
    if trio := running_trio():
        await (trio.to_thread.run_sync(step) if callable(step) else trio.sleep(step))
    else:
        import asyncio  # slow to import, and most programs do not need it

        await (asyncio.to_thread(step) if callable(step) else asyncio.sleep(step))


async def run_async(steps: Steps[Result]) -> Result:
    try:
        while True:
            await _take_step(next(steps))
    except StopIteration as end:
        result: Result = end.value
        return result
    finally:
        steps.close()


def prepare(limiter: Core) -> Steps[None]:
    if limiter._needs:
        yield partial(_process.prepare, limiter)


def resolve(decision: Decision, *, with_delay: bool) -> Steps[Decision]:
    """Polls a pending decision until it is decided, and optionally sleeps for its delay."""
    try:
        while decision._is_pending:
            yield decision.retry_after
            decision._resume()
        if with_delay and decision.delay:
            yield decision.delay
            decision._resume()
    except BaseException:
        decision._end()
        raise
    return decision


def timeout_seconds(timeout: float | None) -> float:
    if timeout is None:
        return math.inf
    if not timeout >= 0:
        raise ValueError(f"timeout must be 0 or more seconds, or None, not {timeout!r}")
    return timeout


def _sleep_time(policy: dict[str, Any], wait: float, left: float, interval: float) -> float | None:
    """Returns None if the request cannot be admitted in the seconds that are `left`."""
    if math.isinf(wait) or left <= 0:
        return None
    if policy["in_flight"]:
        return min(wait, left, interval)
    if wait > left:
        return None
    return min(wait, MAX_SLEEP if policy["scope"] == "cluster" else MAX_POLL)


def _wait_for_capacity(
    limiter: Core, denials: list[tuple[Request, Decision]], deadline: float
) -> Steps[bool]:
    """Polls with peek(), so that one wait counts as only one denial."""
    interval = MIN_POLL
    while denials:
        left, pause, on_host = deadline - time.monotonic(), 0.0, []
        for request, denial in denials:
            policy = limiter._read_policy(request[0])
            seconds = _sleep_time(policy, denial.retry_after, left, interval)
            if seconds is None:
                return False
            pause = max(pause, seconds)
            if policy["scope"] == "host":  # any other peek may be a call to Redis
                on_host.append(request)
        yield pause
        yield from prepare(limiter)
        interval = min(2 * interval, MAX_POLL)
        denials = [(request, seen) for request in on_host if not (seen := limiter.peek(*request))]
    return True


def _denials(
    limiter: Core, requests: tuple[Request, ...], decision: Decision
) -> list[tuple[Request, Decision]]:
    """Returns the denied requests. A repeated policy and key becomes one request for the sum of
    the costs, each of which is rounded up separately."""
    groups: dict[tuple[str, bytes], list[tuple[Request, Decision]]] = {}
    for request, part in zip(requests, decision.each, strict=True):
        if not part:
            policy, key = request[:2]
            key = key.encode(errors="surrogateescape") if isinstance(key, str) else key
            groups.setdefault((policy, key), []).append((request, part))

    denials = []
    for (policy, key), parts in groups.items():
        request, part = parts[0]
        if len(parts) > 1:
            unit = limiter._read_policy(policy)["cost_unit"]
            costs = [float((*given, 1)[2]) for given, _ in parts]  # the cost defaults to 1
            units = sum(math.ceil(round(cost / unit, 6)) for cost in costs)
            request = policy, key, round(units * unit, 3)
        denials.append((request, part))
    return denials


def wait(limiter: Core, requests: tuple[Request, ...], timeout: float | None) -> Steps[Decision]:
    deadline = time.monotonic() + timeout_seconds(timeout)
    while True:
        yield from prepare(limiter)
        decision = yield from resolve(limiter._begin(requests), with_delay=True)
        if decision or time.monotonic() >= deadline:
            return decision
        denials = _denials(limiter, requests, decision)
        if not (yield from _wait_for_capacity(limiter, denials, deadline)):
            return decision
