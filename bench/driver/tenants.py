"""Tenants that send requests to a pool of workers. subjects/sleeping_app.py answers them."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from .case import Failed

RETRY_SECONDS = 0.02


class Answer(NamedTuple):
    tenant: str
    latency: float
    work: tuple[float, float] | None  # when a worker began and ended it; None for a denial


class Run:
    """The tenants send until `end`. Figures leave out what happens before `start`."""

    def __init__(self, port: int, warm_up: float, seconds: float) -> None:
        self.port = port
        self.start = time.monotonic() + warm_up
        self.end = self.start + seconds
        self.answers: list[Answer] = []

    async def ask(self, tenant: str, seconds: float) -> Answer:
        sent = time.monotonic()
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(f"GET /{tenant}?tenant={tenant}&seconds={seconds} HTTP/1.0\r\n\r\n".encode())
        head, _, body = (await reader.read()).partition(b"\r\n\r\n")
        writer.close()
        if head[9:12] not in (b"200", b"429"):
            raise Failed(f"nginx answered {head[:80]!r}")
        times = [float(word) for word in body.split()] if head[9:12] == b"200" else None
        return Answer(tenant, time.monotonic() - sent, (times[0], times[1]) if times else None)

    def worker_seconds(self, tenant: str) -> float:
        spans = [each.work for each in self.answers if each.tenant == tenant and each.work]
        return sum(max(0, min(ended, self.end) - max(began, self.start)) for began, ended in spans)

    def workers_busy_at(self, moment: float) -> int:
        return sum(each.work[0] <= moment < each.work[1] for each in self.answers if each.work)


Tenant = Callable[[Run], Awaitable[object]]


def flood(name: str, connections: int, seconds: float) -> Tenant:
    """Each connection sends its next request at once, or soon after a denial."""

    async def keep_asking(run: Run, seed: int) -> None:
        pauses = random.Random(seed)
        while time.monotonic() < run.end:
            await asyncio.sleep(pauses.uniform(0, 2 * RETRY_SECONDS))
            while (answer := await run.ask(name, seconds)).work:
                run.answers.append(answer)
                if time.monotonic() >= run.end:
                    return

    return lambda run: asyncio.gather(*(keep_asking(run, seed) for seed in range(connections)))


def light(name: str, per_second: float, seconds: float, seed: int) -> Tenant:
    """Requests arrive at random, without regard to earlier answers. None is retried."""

    async def send(run: Run) -> None:
        gaps, moment = random.Random(f"{name} {seed}"), time.monotonic()
        sent = []
        while (moment := moment + gaps.expovariate(per_second)) < run.end:
            await asyncio.sleep(moment - time.monotonic())
            sent.append((moment, asyncio.create_task(run.ask(name, seconds))))
        for moment, task in sent:
            answer = await task
            if moment >= run.start:
                run.answers.append(answer)

    return send


def run_tenants(port: int, tenants: Sequence[Tenant], warm_up: float, seconds: float) -> Run:
    """Returns when every request has its answer, so the pool is idle again."""

    async def run_all() -> Run:
        run = Run(port, warm_up, seconds)
        await asyncio.gather(*(tenant(run) for tenant in tenants))
        return run

    return asyncio.run(run_all())
