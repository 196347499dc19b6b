"""The groups that time checks.

They use the installed shared library, with counters enabled and a private region. Keys have 12
bytes, and are inserted before timing starts. A run fails unless every check was admitted (or, for
`denied`, denied), the counters agree, and the table still has every key or has evicted in a flood.

`verdict` is an admitted check with `out = NULL` on uniformly random keys, and `decision` also fills
in the struct. `zipf` picks the k-th key with a probability proportional to 1/k. `batch` includes
the time to fill in 32 requests. `floor` is one clock_gettime and one 8-byte CAS.

Several processes are pinned to a CPU each, and timed from the first start to the last finish. If
`hashing` does not halve with two of them, the host ran both CPUs on one core. Percentiles come from
a second pass that times every check, and are those of the worst process. With many keys they exceed
the mean, because consecutive checks overlap their cache misses.
"""

import os
from collections.abc import Iterator
from dataclasses import replace

from .case import Case, Group
from .jobs import (
    ALGORITHMS,
    CONCURRENCY,
    FLOOR,
    TOKEN_BUCKET,
    Algorithm,
    fair_pool,
    fair_rate,
    on_system_clock,
    peer_admitted,
    peer_denied,
    permits,
    policy_text,
    routes,
    three_limits,
)
from .peer_servers import Nginx, Redis
from .runner import Job, Timing

SIZES = {"1-key": 1, "10k-keys": 10**4, "1M-keys": 10**6, "10M-keys": 10**7}
STOCK_FOLLY_MAPS = ["folly-map", "folly-simd-map"]
TUNED_FOLLY_MAPS = ["folly-map-tuned", "folly-simd-map-tuned"]

# A server takes minutes to fill with more.
SERVER_KEYS_MAX = 10**6


def _algorithm_cases(algorithm: Algorithm, keys: int, timing: Timing) -> Iterator[Case]:
    row, job = algorithm.name, algorithm.admitted(keys)
    yield timing.case(row, "verdict", job)
    yield replace(timing, usage="decision").case(row, "decision", job)
    if keys > 1:
        yield replace(timing, order="zipf").case(row, "zipf", job)
    if keys <= 10**6 or algorithm is TOKEN_BUCKET:
        yield timing.case(row, "denied", algorithm.denied(keys))
    if keys > 1 or algorithm is TOKEN_BUCKET:
        yield replace(timing, usage="batch").case(row, "batch", job)
        yield replace(timing, usage="batch-decision").case(row, "batch-decision", job)


def _peer_cases(keys: int, timing: Timing) -> Iterator[Case]:
    bare = ["folly-bucket"] if keys == 1 else []
    for peer in [*bare, *STOCK_FOLLY_MAPS, *TUNED_FOLLY_MAPS, "mutex"]:
        job = peer_admitted(peer, keys)
        yield timing.case(peer, "verdict", job)
        if keys == 1 or (peer == "mutex" and keys <= 10**6):
            yield timing.case(peer, "denied", peer_denied(peer, keys))
        if keys > 1:
            yield replace(timing, order="zipf").case(peer, "zipf", job)


def _server_cases(keys: int, timing: Timing) -> Iterator[Case]:
    # Zones compete for the caches, so large ones are stacked no higher than it takes to see them.
    nginx = Nginx(keys, zones=17 if keys == 1 else 3 if keys < 10**6 else 2)
    yield nginx.case("nginx", "verdict", replace(timing, milliseconds=3 * timing.milliseconds))
    for usage in "pipelined", "round-trip":
        row, calls = f"redis-{usage}", replace(timing, usage=usage)
        yield Redis(peer_admitted("redis", keys)).case(row, "verdict", calls)
        if keys == 1:
            yield Redis(peer_denied("redis", keys)).case(row, "denied", calls)


def _size_group(name: str, keys: int) -> Group:
    is_large = keys >= 10**6
    timing = Timing(milliseconds=20 if is_large else 5)
    cases = [Timing(milliseconds=5).case("floor", "verdict", FLOOR)]
    for algorithm in ALGORITHMS:
        cases += _algorithm_cases(algorithm, keys, timing)
    if keys == 1:
        row, job = f"{TOKEN_BUCKET.name}, system clock", on_system_clock(TOKEN_BUCKET.admitted(1))
        cases += [replace(timing, usage=use).case(row, use, job) for use in ("verdict", "decision")]
    cases += _peer_cases(keys, timing)
    if keys <= SERVER_KEYS_MAX:
        cases += _server_cases(keys, timing)
    caption = f"ns for each check, with {name.replace('-', ' ')}"
    if is_large:
        return Group(name, caption, cases, rounds=15)
    return Group(name, caption, cases, rounds=25, starts=5)


def _beside_floor() -> Group:
    """Long enough to include the periods in which other guests of a host slow the CPU."""
    timing, job = Timing(), TOKEN_BUCKET.admitted(1)
    cases = [timing.case("floor", "verdict", FLOOR)]
    for usage in "verdict", "decision":
        cases.append(replace(timing, usage=usage).case(TOKEN_BUCKET.name, usage, job))
    return Group("30-seconds", "ns for each check of one key", cases, rounds=500, starts=20)


def _calls() -> Group:
    timing = Timing(milliseconds=5)
    cases = []
    for column, keys in ("1 key", 1), ("10k keys", 10**4):
        job = TOKEN_BUCKET.admitted(keys)
        for row, usage, used in (
            ("12-byte key", "verdict", job),
            ("40-byte key", "40-bytes", replace(job, fill=0)),
            ("3 checks", "3-checks", three_limits(keys)),
            ("check_all of 3", "check-all", three_limits(keys)),
        ):
            cases.append(replace(timing, usage=usage).case(row, column, used))
    flood = TOKEN_BUCKET.flooded(10**4)
    cases.append(replace(timing, order="new").case("new key that evicts", "10k keys", flood))
    return Group("calls", "ns for each kind of call on token buckets", cases, rounds=50, starts=10)


def _routes() -> Group:
    shapes = {
        "literal": ("/api/v1/things%04d/*", "/api/v1/things%04d/42"),
        "placeholder": ("/api/{version}/things%04d/{id}", "/api/v1/things%04d/42"),
    }
    cases = [
        Timing(milliseconds=5).case(row, column, routes(count, pattern, target))
        for row, count in (("only route", 1), ("last of 1,000", 1000))
        for column, (pattern, target) in shapes.items()
    ]
    return Group("routes", "ns to match a request and build its key", cases, rounds=25, starts=5)


def _new_keys() -> Group:
    timing, keys = Timing(order="new"), 10**5
    cases = []
    for algorithm in ALGORITHMS:
        cases.append(timing.case(algorithm.name, "free-slot", algorithm.new_keys(keys)))
        cases.append(timing.case(algorithm.name, "evicting", algorithm.flooded(keys)))
    caption = "ns for each check in a flood of keys never seen before, with room for 100k"
    return Group("new-keys", caption, cases, rounds=15)


def _latency() -> Group:
    timing = Timing()
    cases = [
        replace(timing, usage="nothing").percentile_case("timer alone", FLOOR),
        timing.percentile_case("floor", FLOOR),
    ]
    for size in "1-key", "1M-keys":
        keys = SIZES[size]
        jobs = {algorithm.name: algorithm.admitted(keys) for algorithm in ALGORITHMS}
        for peer in "folly-simd-map", "folly-map-tuned", "mutex":
            jobs[peer] = peer_admitted(peer, keys)
        cases += [timing.percentile_case(f"{name}, {size}", job) for name, job in jobs.items()]
    for name, job in (
        ("token-bucket", TOKEN_BUCKET.admitted(1)),
        ("mutex", peer_admitted("mutex", 1)),
    ):
        cases.append(
            timing.percentile_case(f"{name}, 1-key, 2 processes", replace(job, processes=2))
        )
    caption = "ns for one check; the percentiles include the timer, and the mean does not"
    return Group("latency", caption, cases, rounds=15)


def _crowded() -> Group:
    timing = Timing(milliseconds=200)
    cases = []
    for size in "1-key", "10k-keys":
        keys = SIZES[size]
        jobs = {
            TOKEN_BUCKET.name: TOKEN_BUCKET.admitted(keys),
            "mutex": peer_admitted("mutex", keys),
        }
        for name, job in jobs.items():
            crowded = replace(job, processes=32, crowded=True)
            cases.append(timing.percentile_case(f"{name}, {size}", crowded))
    caption = "ns for one check on 2 CPUs; the mean is elapsed time, and the rest include the timer"
    return Group("32-processes", caption, cases, rounds=9, starts=3)


def _process_counts() -> list[int]:
    """Always with 2, so that a single CPU reports that it skipped them."""
    cpus = len(os.sched_getaffinity(0))
    return sorted({2, cpus} | {2**power for power in range(cpus.bit_length())})


def _sharing(name: str, count: int) -> dict[str, Job]:
    """The ways for `count` processes to use an algorithm's keys, or the mutex table's."""
    algorithm = next((one for one in ALGORITHMS if one.name == name), None)

    def admitted(keys: int, own_keys: bool) -> Job:
        if algorithm is CONCURRENCY:
            job = permits(keys, held=int(keys > 1))
        elif algorithm:
            job = algorithm.admitted(keys, sharers=1 if own_keys else count)
        else:
            job = peer_admitted(name, keys)
        return replace(job, own_keys=own_keys)

    return {
        "one key": admitted(1, own_keys=False),
        "one denied key": algorithm.denied(1) if algorithm else peer_denied(name, 1),
        "a key each": admitted(1, own_keys=True),
        "10k keys each": admitted(10**4, own_keys=True),
        "10k shared keys": admitted(10**4, own_keys=False),
    }


def _processes() -> Group:
    timing = Timing(milliseconds=5)
    cases = []
    for count in _process_counts():
        for row, usage in ("floor, a word each", "verdict"), ("hashing, nothing shared", "hashing"):
            job = replace(FLOOR, processes=count)
            cases.append(replace(timing, usage=usage).case(row, str(count), job))
        for name in [algorithm.name for algorithm in ALGORITHMS] + ["mutex"]:
            for sharing, job in _sharing(name, count).items():
                releases = name == CONCURRENCY.name and not job.denied
                calls = replace(timing, usage="take-and-release") if releases else timing
                cases.append(
                    calls.case(f"{name}, {sharing}", str(count), replace(job, processes=count))
                )
    caption = (
        "elapsed ns for each check, by the number of processes; half the time is twice the checks"
    )
    return Group("processes", caption, cases, rounds=24, starts=3)


def _permits() -> Group:
    alone = replace(CONCURRENCY.admitted(64), fill=0, repeats=1)
    in_turn = Timing(order="in-turn", milliseconds=5)
    cases = [
        replace(in_turn, usage="decision").case("take, none held", "ns", alone),
        replace(in_turn, usage="release").case("release", "ns", replace(alone, refund=False)),
    ]
    both = replace(in_turn, usage="take-and-release")
    of_four = policy_text(CONCURRENCY.settings("limit = 4\nhold = 1d"))
    cases.append(
        both.case("take and release, limit 4", "ns", replace(permits(1, 0), policy=of_four))
    )
    for held in 0, 10, 100, 1000:
        cases.append(both.case(f"take and release, {held} others held", "ns", permits(1, held)))
    oldest = replace(in_turn, usage="take-and-release-oldest")
    row = "take, and release the oldest of 1000"
    cases.append(oldest.case(row, "ns", replace(permits(1, 0), held=1000)))
    return Group("permits", "ns for each permit", cases, rounds=15, starts=3)


def _fair_share() -> Group:
    timing, keys = Timing(milliseconds=5), 10**4
    rates = {TOKEN_BUCKET.name: TOKEN_BUCKET.admitted(keys), "rate": fair_rate(keys)}
    cases = [
        replace(timing, usage=usage).case(row, usage, job)
        for row, job in rates.items()
        for usage in ("verdict", "decision")
    ]
    pools = {f"in flight, {held} held": fair_pool(keys, held) for held in (8, 64, 512)}
    pools["concurrency"] = replace(permits(keys, 0), held=8)
    for column, usage in ("take and release", "take-and-release-oldest"), ("owned", "owned-oldest"):
        cases += [replace(timing, usage=usage).case(row, column, job) for row, job in pools.items()]
    return Group("fair-share", "ns for each check, with 10k keys", cases, rounds=25, starts=5)


def groups() -> list[Group]:
    sizes = [_size_group(name, keys) for name, keys in SIZES.items()]
    alone = [*sizes, _beside_floor(), _calls(), _routes(), _new_keys(), _permits()]
    return [*alone, _fair_share(), _latency(), _processes(), _crowded()]
