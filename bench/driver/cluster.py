"""The groups that share one quota among hosts, through Redis.

A host is a region with a syncer process and two that check. All are on this machine, and Redis is
on a Unix socket, so there is no network's delay. Every row has a new Redis, and keys never seen.

The quota is what one exact limiter admits of the same requests at the times that they were due
(cluster/report.h), and what is admitted short of it is unused; that includes what is still leased
when the traffic ends. `over limit` is the most that a key's admissions ever stood above its limit
(cluster/overshoot.h), and `over bound` is that less hosts x overdraft. A check that falls back is
denied, so it can only count against the quota. `late ms` is the most that a check began late.
Calls are from Redis's own commandstats: scripts, probes and leases given back at the end.

`even` traffic is equal on all hosts, `skewed` has 90% on one, and `moving` is all on one host,
which changes every 830 ms. Processes sleep between checks, so `mean ns` is with cold caches.
"""

import itertools
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from .case import Case, Fixtures, Group, Meter
from .cluster_load import Load, Traffic
from .jobs import ROOM_FOR_FEW_KEYS, TOKEN_BUCKET, policy_text
from .programs import scratch_folder
from .redis_server import ClusterSupport, RedisServer, fresh_redis
from .runner import Job, Timing

LIMIT = 10_000
OVERDRAFT = 5
HOST_COUNTS = [1, 2, 4, 8]
LEASED = ["token-bucket", "fixed-window", "sliding-counter"]

# The moves are out of step with the windows, which last a second.
SHAPES = {
    "even": Traffic(LIMIT),
    "skewed": Traffic(LIMIT, hot_percent=90),
    "moving": Traffic(LIMIT, hot_percent=100, move_ms=830),
}

# Nearly every check is a host's first of its key, and one stranded token is half of the limit.
COLD, COLD_LIMIT = Traffic(5000, keys=10_000), "2/s"


def cluster_policy(algorithm: str, limit: str, *lines: str, fallback: str = "deny") -> str:
    scope = ["scope = cluster", f"on_unreachable = {fallback}"]
    return "\n".join([f"algorithm = {algorithm}", f"limit = {limit}", *scope, *lines])


def _case(
    row: str, columns: Sequence[str], run: Callable[[Fixtures, int], Sequence[float]]
) -> Case:
    """Each round has the next seed."""

    def prepare(fixtures: Fixtures) -> Meter:
        fixtures.get(ClusterSupport())
        seeds = itertools.count(1)
        return lambda: run(fixtures, next(seeds))

    return Case(row, columns, prepare)


QUOTA_COLUMNS = [
    "quota",
    "% of quota",
    "unused",
    "over limit",
    "over bound",
    "% denied",
    "fallback",
    "calls in 1k checks",
    "mean ns",
    "late ms",
]


def _quota_figures(load: Load, overdraft: int, fixtures: Fixtures, seed: int) -> list[float]:
    found = load.run(fixtures, seed)
    return [
        found.quota,
        100 * found.admitted / found.quota,
        max(found.quota - found.admitted, 0),
        found.overshoot,
        found.overshoot - load.traffic.hosts * overdraft,
        100 * (found.offered - found.admitted) / found.offered,
        found.fallback,
        1000 * found.calls / found.offered,
        round(found.total_ns / found.offered),
        found.latest_ns / 1e6,
    ]


def _quota_case(
    algorithm: str, shape: str, traffic: Traffic, overdraft: int = 0, limit: str = f"{LIMIT}/s"
) -> Case:
    hosts = f"{traffic.hosts} host{'s' if traffic.hosts > 1 else ''}"
    row = f"{algorithm}, {hosts}, {shape}" + (f", overdraft {overdraft}" if overdraft else "")
    load = Load(traffic, cluster_policy(algorithm, limit, f"overdraft = {overdraft}"))
    return _case(row, QUOTA_COLUMNS, partial(_quota_figures, load, overdraft))


def _overload() -> Group:
    cases = []
    for algorithm, hosts in itertools.product(LEASED, HOST_COUNTS):
        for shape in SHAPES if hosts > 1 else ["even"]:
            traffic = replace(SHAPES[shape], rate=3 * LIMIT, hosts=hosts)
            cases.append(_quota_case(algorithm, shape, traffic))
            if hosts == 4:
                cases.append(_quota_case(algorithm, shape, traffic, OVERDRAFT))
    caption = f"one key at {LIMIT:,} a second, offered 3 times that; the quota is an exact replay's"
    return Group("cluster-overload", caption, cases, rounds=1)


def _half_load() -> Group:
    cases = []
    for algorithm, shape in itertools.product(LEASED, SHAPES):
        traffic = replace(SHAPES[shape], rate=LIMIT // 2)
        cases.append(_quota_case(algorithm, shape, traffic))
        if shape == "moving":
            cases.append(_quota_case(algorithm, shape, traffic, OVERDRAFT))
    caption = f"one key at {LIMIT:,} a second, offered half of that from its first check on"
    return Group("cluster-half-load", caption, cases, rounds=1)


def _cold_keys() -> Group:
    cases = [
        _quota_case(algorithm, "cold", replace(COLD, hosts=hosts), limit=COLD_LIMIT)
        for algorithm, hosts in itertools.product(LEASED, HOST_COUNTS)
    ]
    caption = f"{COLD.keys:,} keys at {COLD_LIMIT} each, offered {COLD.rate:,} a second in all"
    return Group("cluster-cold-keys", caption, cases, rounds=1)


def _call_figures(load: Load, fixtures: Fixtures, seed: int) -> list[float]:
    found = load.run(fixtures, seed)
    return [
        found.offered,
        found.admitted,
        found.fallback,
        found.calls,
        1000 * found.calls / found.offered,
        1000 * found.calls / load.milliseconds(fixtures.options),
    ]


def _calls() -> Group:
    """A hot key is admitted every time: denials would make the calls look fewer."""
    hot = Traffic(LIMIT // 2, milliseconds=2000)
    bucket = partial(cluster_policy, TOKEN_BUCKET.name)
    loads = {
        f"hot key, lease = {lease}": Load(hot, bucket(f"{LIMIT}/s", f"lease = {lease}"))
        for lease in ("auto", "50", "off")
    }
    for algorithm in LEASED[1:]:
        loads[f"hot key, lease = auto, {algorithm}"] = Load(
            hot, cluster_policy(algorithm, f"{LIMIT}/s")
        )
    loads["denied key"] = Load(hot, bucket("1/h"))
    columns = ["checks", "admitted", "fallback", "calls", "calls in 1k checks", "calls a second"]
    cases = [_case(row, columns, partial(_call_figures, load)) for row, load in loads.items()]
    caption = "all that 4 hosts send to Redis for one key, a token bucket unless it says otherwise"
    return Group("cluster-calls", caption, cases, rounds=1)


# Every check of a tight loop must be admitted, and a window must be long enough to lease from.
TIGHT_LOOP_LIMITS = {
    "token-bucket": "limit = 100000/s\nburst = 10000000000",
    "fixed-window": "limit = 10000000000/m",
    "sliding-counter": "limit = 16000000/100ms",
}
WARM_UP_CHECKS = 2_000_000

# The runner fails on a fallback, so a stall of the machine must not cause one.
LONG_TIMEOUT_MS = 5000


@dataclass(frozen=True)
class Leasing:
    """A Redis and a region for one job. Opening it yields that job."""

    settings: str
    fill: int

    @contextmanager
    def open(self, fixtures: Fixtures) -> Iterator[Job]:
        fixtures.get(ClusterSupport())
        with fresh_redis() as redis, scratch_folder("/dev/shm") as folder:
            sections = f"region = {folder}/region\n{redis.section(1, LONG_TIMEOUT_MS)}"
            policy = policy_text(f"{self.settings}\nscope = cluster", sections)
            fill = fixtures.options.scaled(self.fill)
            yield Job("ratemap", fill=fill, policy=policy, room=ROOM_FOR_FEW_KEYS, syncs=True)

    def case(self, row: str, column: str, timing: Timing) -> Case:
        return Case(row, [column], lambda fixtures: timing.meter(fixtures, fixtures.get(self)))


def _cost() -> Group:
    cases = []
    for (algorithm, limit), usage in itertools.product(
        TIGHT_LOOP_LIMITS.items(), ["verdict", "decision"]
    ):
        settings, timing = f"algorithm = {algorithm}\n{limit}", Timing(usage, milliseconds=20)
        host = Job("ratemap", policy=policy_text(settings), room=ROOM_FOR_FEW_KEYS)
        cases.append(timing.case(f"{algorithm}, host", usage, host))
        cases.append(Leasing(settings, WARM_UP_CHECKS).case(f"{algorithm}, leased", usage, timing))
        if algorithm == TOKEN_BUCKET.name:
            direct = Leasing(f"{settings}\nlease = off", fill=1)
            cases.append(direct.case(f"{algorithm}, lease = off", usage, timing))
    caption = "ns for each check of one hot key in a tight loop, with the waits for Redis"
    return Group("cluster-cost", caption, cases, rounds=9)


@dataclass(frozen=True)
class Fault:
    """Without `repair`, recovery is timed from the fault itself."""

    cause: Callable[[RedisServer, int], None]
    repair: Callable[[RedisServer], None] | None = None


FAULTS = {
    "Redis hung": Fault(lambda redis, _: redis.hang(), RedisServer.resume),
    "Redis killed": Fault(lambda redis, _: redis.kill(), RedisServer.start),
    "syncer killed": Fault(lambda _, syncer: os.kill(syncer, signal.SIGKILL)),
}

# Shares of the run. The outage outlasts the hosts' leases.
BEFORE_FAULT, OUTAGE = 0.1, 0.4

FAULT_COLUMNS = [
    "longest ms",
    "longest ÷ timeout",
    "checks",
    "waited",
    "fallback",
    "recovery ms",
    "hosts not recovered",
]


def _fault_figures(load: Load, fault: Fault, fixtures: Fixtures, seed: int) -> list[float]:
    seconds = load.milliseconds(fixtures.options) / 1000
    repaired_ns = 0

    def inject_fault(redis: RedisServer, syncer: int) -> None:
        nonlocal repaired_ns
        time.sleep(BEFORE_FAULT * seconds)
        fault.cause(redis, syncer)
        if fault.repair:
            time.sleep(OUTAGE * seconds)
            fault.repair(redis)
        repaired_ns = time.time_ns()

    found = load.run(fixtures, seed, inject_fault)
    return [
        found.longest_ns / 1e6,
        found.longest_ns / 1e6 / load.timeout_ms,
        found.offered,
        found.waited,
        found.fallback,
        max(found.last_fallback_ns - repaired_ns, 0) / 1e6,
        found.hosts_in_fallback,
    ]


def _faults() -> Group:
    """With `lease = off` no leased tokens can hide a short fault."""
    cases = []
    for name, lease in [*((name, "auto") for name in FAULTS), ("syncer killed", "off")]:
        fault = FAULTS[name]
        traffic = Traffic(LIMIT // 2, standby=True, milliseconds=5000 if fault.repair else 2500)
        policy = cluster_policy("token-bucket", f"{LIMIT}/s", f"lease = {lease}", fallback="local")
        figures = partial(_fault_figures, Load(traffic, policy), fault)
        cases.append(_case(f"{name}, lease = {lease}", FAULT_COLUMNS, figures))
    caption = (
        "4 hosts at half the limit; recovery runs from Redis's return, or from the kill of a"
        " syncer that has a standby, to the last fallback"
    )
    return Group("cluster-faults", caption, cases, rounds=1)


def groups() -> list[Group]:
    return [_overload(), _half_load(), _cold_keys(), _calls(), _cost(), _faults()]
