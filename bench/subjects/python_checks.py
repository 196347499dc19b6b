"""Times checks from Python: python_checks.py PACKAGE ALGORITHM KEYS.

For each line of input, makes that many checks and prints the nanoseconds that one took. Every check
is admitted. Each package is called as its manual shows, in the same loop, which is timed too.
"""

import random
import sys
import time
from collections.abc import Callable
from importlib import import_module
from itertools import cycle, islice
from typing import Any

EXIT_SKIPPED = 77
LIMIT = 10**9  # a day, which no run reaches

# Checks each key, and returns whether all were admitted.
Loop = Callable[[list[str]], bool]


def ratemap_loop(ratemap: Any, algorithm: str, key_count: int) -> Loop:
    policy = f"[policy api]\nalgorithm = {algorithm}\nlimit = {LIMIT}/day\nkeys = {key_count}"
    limiter = ratemap.Limiter.from_text(policy)

    def loop(keys: list[str]) -> bool:
        for key in keys:  # noqa: SIM110 (a generator would add to what is timed)
            if not limiter.check("api", key):
                return False
        return True

    return loop


def limits_loop(limits: Any, strategy: str, _: int) -> Loop:
    limiter = limits.strategies.STRATEGIES[strategy](limits.storage.MemoryStorage())
    limit = limits.parse(f"{LIMIT}/day")

    def loop(keys: list[str]) -> bool:
        for key in keys:  # noqa: SIM110
            if not limiter.hit(limit, key):
                return False
        return True

    return loop


def main(package: str, algorithm: str, key_count: int) -> None:
    try:
        module = import_module(package)
    except ModuleNotFoundError:
        print(f"python_checks: {sys.executable} has no {package} package", file=sys.stderr)
        sys.exit(EXIT_SKIPPED)

    loop = {"ratemap": ratemap_loop, "limits": limits_loop}[package](module, algorithm, key_count)
    keys = [f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}" for number in range(key_count)]
    random.Random(1).shuffle(keys)
    loop(keys)
    turns = cycle(keys)
    for line in sys.stdin:
        batch = list(islice(turns, int(line)))
        start = time.perf_counter_ns()
        if not loop(batch):
            sys.exit(f"python_checks: {package} denied a check")
        print((time.perf_counter_ns() - start) / len(batch), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
