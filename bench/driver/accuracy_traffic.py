"""Requests for the study of accuracy: made from a seed, or read from web servers' logs."""

import gzip
import random
import re
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from .case import Failed

START_MS = 1_700_000_040_000  # a whole minute
WINDOW_MS = 60_000
CLIENTS = 10

ACCESS_LOG_LINE = re.compile(r'(\S+) \S+ \S+ \[(\d\d/\w{3}/\d{4}(?::\d\d){3} [-+]\d{4})\] "')


class Request(NamedTuple):
    time_ms: int
    key: str


def _poisson(chance: random.Random, per_window: float, windows: int) -> list[int]:
    times, time_ms = [], 0.0
    while (time_ms := time_ms + chance.expovariate(per_window / WINDOW_MS)) < windows * WINDOW_MS:
        times.append(START_MS + round(time_ms))
    return times


def smooth(limit: int, windows: int) -> list[Request]:
    """Clients that send at random, at 1.5 times their limit."""
    chance = random.Random(1)
    return sorted(
        Request(time_ms, f"client{client}")
        for client in range(CLIENTS)
        for time_ms in _poisson(chance, 1.5 * limit, windows)
    )


def bursty(limit: int, windows: int) -> list[Request]:
    """Once a window on average, each client sends up to twice its limit within two seconds."""
    chance = random.Random(2)
    return sorted(
        Request(burst_ms + chance.randrange(2000), f"client{client}")
        for client in range(CLIENTS)
        for burst_ms in _poisson(chance, 1, windows)
        for _ in range(chance.randint(1, 2 * limit))
    )


def boundary(limit: int) -> list[Request]:
    """One request opens a window. Then a client sends all it can, just before and after its end."""
    offsets_ms = [0] + [WINDOW_MS - 1] * limit + [WINDOW_MS] * limit
    return [Request(START_MS + offset_ms, "client") for offset_ms in offsets_ms]


def recorded(log: Path) -> list[Request]:
    """By address, in order of time. Lines that are not in the common log format are skipped."""
    try:
        data = log.read_bytes()
        text = (gzip.decompress(data) if log.suffix == ".gz" else data).decode(errors="replace")
        requests = [
            Request(
                int(datetime.strptime(line[2], "%d/%b/%Y:%H:%M:%S %z").timestamp()) * 1000, line[1]
            )
            for line in map(ACCESS_LOG_LINE.match, text.splitlines())
            if line
        ]
    except (OSError, EOFError, ValueError) as error:
        raise Failed(f"{log}: {error}") from error
    if not requests:
        raise Failed(f"{log} has no line in the common or combined log format")
    return sorted(requests)
