"""Times a Python limiter with one of its stores: python_stores.py CALL URL.

For each line of input, makes that many calls and prints the nanoseconds that one took.
"""

import sys
import time
from collections.abc import Callable
from importlib import import_module
from itertools import cycle, islice
from types import SimpleNamespace
from typing import Any

KEYS = [f"10.0.0.{number}" for number in range(100)]
BACKENDS = {
    "ratemap": "ratemap.django.RatemapCache",
    "memory": "django.core.cache.backends.locmem.LocMemCache",
    "redis": "django.core.cache.backends.redis.RedisCache",
}

# Returns whether the request was admitted, at a limit of 100 an hour.
Call = Callable[[str], object]


def limits_call(strategy: str, url: str) -> Call:
    import_module("ratemap.limits")
    limits = import_module("limits")
    limiter = limits.strategies.STRATEGIES[strategy](limits.storage.storage_from_string(url))
    limit = limits.parse("100/hour")
    return lambda key: limiter.hit(limit, strategy, key)


def django_call(name: str, url: str) -> Call:
    scheme = url.partition(":")[0]
    import_module("django.conf").settings.configure(
        CACHES={"default": {"BACKEND": BACKENDS[scheme], "LOCATION": url}},
        REST_FRAMEWORK={"DEFAULT_THROTTLE_RATES": {"anon": "100/hour"}},
        RATEMAP_STORE=url,
    )
    if name == "cache":  # the calls of django-ratelimit
        cache = import_module("django.core.cache").caches["default"]
        return lambda key: cache.add(key, 1, 3600) or cache.incr(key) <= 100

    module = import_module("ratemap.django" if scheme == "ratemap" else "rest_framework.throttling")
    throttle: Any = module.AnonRateThrottle
    requests = {
        key: SimpleNamespace(user=None, META={"REMOTE_ADDR": key}, headers={}) for key in KEYS
    }
    return lambda key: throttle().allow_request(requests[key], None)


def main(name: str, url: str) -> None:
    call = (django_call if name in ("cache", "throttle") else limits_call)(name, url)
    admitted = sum(bool(call(key)) for key in KEYS * 101)
    if not 100 * len(KEYS) <= admitted < 101 * len(KEYS):
        sys.exit(f"python_stores: {admitted} requests were admitted")
    turns = cycle(KEYS)
    for line in sys.stdin:
        batch = list(islice(turns, int(line)))
        start = time.perf_counter_ns()
        for key in batch:
            call(key)
        print((time.perf_counter_ns() - start) / len(batch), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
