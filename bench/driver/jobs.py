"""Limits under which every check must be admitted, or every check denied, however fast it is.

Where there are many keys, each one's first charge outlasts the run. Otherwise keys would expire
between their checks, and the table would be nearly empty.

Logs and permits would fill up, so they are timed in short runs, less the timer's overhead, and are
emptied in between. With many keys, most of their checks follow a refund, and so read the clock with
a fence.
"""

import time
from dataclasses import dataclass, replace

from .runner import FLOOD_FACTOR, Job

# Processes with a key each should not meet in one cache line of a tiny table.
ROOM_FOR_FEW_KEYS = 100

FLOOR = Job("floor")

# A clock-aligned window of this length does not end today, and so not during a run.
LONG_PERIOD = "366d" if int(time.time()) // 86400 % 366 < 365 else "365d"


def policy_text(settings: str, region: str = "region = private") -> str:
    return f"[ratemap]\n{region}\n[policy bench]\n{settings}"


@dataclass(frozen=True)
class Algorithm:
    name: str
    selector: str
    one_key: str  # admits 10^9 checks a second, unless `entries` is set
    many_keys: str  # a charge lasts for minutes
    once: str  # admits one check
    briefly: str  # a charge lasts for a millisecond
    entries: int = 0  # the charges that a key can hold under `many_keys`, if each takes memory

    def settings(self, limit: str) -> str:
        return f"{self.selector}\n{limit}"

    def _job(self, limit: str, keys: int) -> Job:
        policy = policy_text(self.settings(limit))
        return Job("ratemap", keys, policy=policy, room=ROOM_FOR_FEW_KEYS)

    def admitted(self, keys: int, sharers: int = 1) -> Job:
        """`sharers` is how many processes use each key."""
        job = self._job(self.one_key if keys == 1 else self.many_keys, keys)
        if not self.entries:
            return job
        if keys > 1:
            return replace(job, repeats=max((self.entries - 1) // sharers, 1), refund=True)
        if self is SLIDING_LOG:
            # With these pauses, its window never holds more than two intervals.
            return replace(job, repeats=7500 // sharers, pause_us=510)
        return replace(job, fill=0, repeats=8, refund=True)

    def denied(self, keys: int) -> Job:
        return replace(self._job(self.once, keys), denied=True)

    def new_keys(self, keys: int) -> Job:
        """Each new key finds an expired slot."""
        return replace(self._job(self.briefly, keys), fill=0)

    def flooded(self, keys: int) -> Job:
        """Each must evict another."""
        return replace(self._job(self.many_keys, FLOOD_FACTOR * keys), floods=True)


def _bucket(name: str, depth: str) -> Algorithm:
    return Algorithm(
        name,
        f"algorithm = {name}",
        one_key=f"limit = 100000/s\n{depth} = 10000000000",
        many_keys=f"limit = 4/h\n{depth} = 10000000",
        once="limit = 1/d" + ("\nqueue = 0" if depth == "queue" else ""),
        briefly="limit = 1/ms",
    )


def _window(name: str, selector: str, period: str) -> Algorithm:
    return Algorithm(
        name,
        selector,
        one_key="limit = 16000000/10ms",
        many_keys=f"limit = 16000000/{period}",
        once=f"limit = 1/{period}",
        briefly="limit = 1/ms",
    )


TOKEN_BUCKET = _bucket("token-bucket", "burst")
SLIDING_LOG = Algorithm(
    "sliding-log",
    "algorithm = sliding-log",
    one_key="limit = 16000/ms",
    many_keys="limit = 16/d",
    once="limit = 1/d",
    briefly="limit = 16/ms",
    entries=16,
)
CONCURRENCY = Algorithm(
    "concurrency",
    "algorithm = concurrency",
    one_key="limit = 2000\nhold = 1d",
    many_keys="limit = 8\nhold = 1d",
    once="limit = 1\nhold = 1d",
    briefly="limit = 8\nhold = 1ms",
    entries=8,
)

ALGORITHMS = [
    TOKEN_BUCKET,
    _bucket("leaky-bucket", "queue"),
    _window("fixed-window", "algorithm = fixed-window", LONG_PERIOD),
    _window("first-request", "algorithm = fixed-window\nalign = first-request", "d"),
    SLIDING_LOG,
    _window("sliding-counter", "algorithm = sliding-counter", LONG_PERIOD),
    CONCURRENCY,
]


def on_system_clock(job: Job) -> Job:
    return replace(job, policy=job.policy.replace("[ratemap]", "[ratemap]\nclock = system"))


def permits(keys: int, held: int) -> Job:
    """For a usage that releases what it takes."""
    return replace(CONCURRENCY.admitted(keys), fill=held, repeats=0, refund=False)


def fair_rate(keys: int) -> Job:
    """The burst outlasts the run, and so does a key's moving average."""
    settings = "algorithm = fair-share\nlimit = 100000/s\nburst = 1000000000"
    return replace(TOKEN_BUCKET.admitted(keys), policy=policy_text(settings))


def fair_pool(keys: int, held: int) -> Job:
    """For a usage that releases the oldest of `held` permits."""
    settings = f"algorithm = fair-share\nlimit = {2 * held}\nhold = 1d"
    return replace(permits(keys, 0), policy=policy_text(settings), held=held)


def three_limits(keys: int) -> Job:
    """TOKEN_BUCKET's limit, in three policies."""
    limit = TOKEN_BUCKET.one_key if keys == 1 else TOKEN_BUCKET.many_keys
    room = max(keys, ROOM_FOR_FEW_KEYS)
    others = "".join(f"\n[policy {name}]\n{limit}\nkeys = {room}" for name in ("second", "third"))
    policy = policy_text(limit, f"region = private{others}")
    return replace(TOKEN_BUCKET.admitted(keys), policy=policy)


def routes(count: int, pattern: str, target: str) -> Job:
    """The request matches only the last route. `pattern` and `target` take a route's number."""
    names = [f"r{number}" for number in range(1, count)] + ["wanted"]
    sections = "".join(
        f"\n[route {name}]\nmatch = GET {pattern % number}\napply = bench by ip"
        for number, name in enumerate(names)
    )
    policy = policy_text("limit = 1/s", f"region = private{sections}")
    return Job("routes", policy=policy, resource=target % (count - 1))


def peer_admitted(subject: str, keys: int) -> Job:
    """The limits of TOKEN_BUCKET."""
    if keys == 1:
        return Job(subject, interval_us=10, burst=10**10)
    return Job(subject, keys, interval_us=900 * 10**6, burst=10**7)


def peer_denied(subject: str, keys: int) -> Job:
    return Job(subject, keys, denied=True, interval_us=86400 * 10**6)
