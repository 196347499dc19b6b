"""How fast `ratemap replay` gets through an access log, beside a program that only reads it.

The log has a million generated lines from 100,000 clients. Three routes apply a sliding log, a
token bucket and a sliding counter.
"""

import gzip
import json
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from .case import Case, Failed, Fixtures, Group, Meter
from .programs import Command, on_path, output_of, scratch_folder

LINES = 1_000_000
CLIENTS = 100_000
LINES_A_SECOND = 200
FIRST_SECOND = 1_760_000_000

POLICIES = """
[policy login]
algorithm = sliding-log
limit = 10/15m
[policy api]
limit = 2/s
burst = 60
[policy pages]
algorithm = sliding-counter
limit = 100/m
[route login]
match = POST /auth/login
apply = login by ip
[route api]
match = /api/*
apply = api by ip
[route site]
match = /*
apply = pages by ip
"""


class Visit(NamedTuple):
    second: int
    address: str
    method: str
    target: str
    size: int
    referer: str
    agent: str


def _visits(count: int) -> Iterator[Visit]:
    """Clients follow Zipf's law, and a tenth of the lines come up to a minute late."""
    seeded = random.Random(1)
    weights = list(accumulate(1 / rank for rank in range(1, CLIENTS + 1)))
    for number, client in enumerate(seeded.choices(range(CLIENTS), cum_weights=weights, k=count)):
        late = seeded.randrange(60) if seeded.random() < 0.1 else 0
        kind, item = seeded.random(), seeded.randrange(50_000)
        if kind < 0.02:
            method, target = "POST", "/auth/login"
        elif kind < 0.4:
            method, target = "GET", f"/api/v2/items/{item}?fields=name,price"
        else:
            method, target = "GET", f"/catalog/{item % 40}/product-{item}.html"
        yield Visit(
            FIRST_SECOND + number // LINES_A_SECOND - late,
            ".".join(map(str, (client * 2654435761 % 2**32).to_bytes(4))),
            method,
            target,
            seeded.randrange(100_000),
            f"https://shop.example/catalog/{seeded.randrange(40)}/",
            "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) "
            f"Chrome/{100 + client % 30}.0.0.0 Safari/537.36",
        )


@cache
def _stamp(second: int, form: str) -> str:
    return datetime.fromtimestamp(second, UTC).strftime(form)


def _combined(visit: Visit) -> str:
    return (
        f"{visit.address} - - [{_stamp(visit.second, '%d/%b/%Y:%T %z')}] "
        f'"{visit.method} {visit.target} HTTP/1.1" 200 {visit.size} '
        f'"{visit.referer}" "{visit.agent}"\n'
    )


def _json(visit: Visit) -> str:
    return (
        f'{{"time_iso8601":"{_stamp(visit.second, "%FT%T+00:00")}",'
        f'"remote_addr":"{visit.address}","remote_user":"",'
        f'"request":"{visit.method} {visit.target} HTTP/1.1","status":200,'
        f'"body_bytes_sent":{visit.size},"request_time":0.012,'
        f'"http_referer":"{visit.referer}","http_user_agent":"{visit.agent}"}}\n'
    )


@dataclass(frozen=True)
class Log:
    line_of: Callable[[Visit], str]
    is_gzipped: bool = False

    @contextmanager
    def open(self, fixtures: Fixtures) -> Iterator[Path]:
        with scratch_folder() as folder:
            log = folder / "access.log"
            with gzip.open(log, "wt", 6) if self.is_gzipped else log.open("w") as file:
                file.writelines(map(self.line_of, _visits(fixtures.options.scaled(LINES))))
            log.with_name("policies.ini").write_text(POLICIES)
            yield log


def _lines_a_second(lines: int, command: Command) -> float:
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return lines / (time.perf_counter() - start)


def _meter(source: Log, fixtures: Fixtures) -> Meter:
    reader = [on_path("zcat")] if source.is_gzipped else [on_path("wc"), "-l"]
    log, lines = fixtures.get(source), fixtures.options.scaled(LINES)
    cli = fixtures.options.build / "tools/cli/ratemap"
    replay: Command = [cli, "replay", "-c", log.with_name("policies.ini"), log]

    summary = json.loads(output_of([*replay, "--json"]))
    if summary["requests"] != lines or summary["unrouted"] or summary["notes"]:
        raise Failed(f"replay did not check all {lines} lines: {str(summary)[:400]}")
    commands: list[Command] = [replay, [*reader, log]]
    return lambda: [_lines_a_second(lines, command) / 1e6 for command in commands]


def groups() -> list[Group]:
    logs = {"combined": Log(_combined), "gzipped": Log(_combined, True), "json": Log(_json)}
    cases = [Case(row, ["ratemap", "reading"], partial(_meter, log)) for row, log in logs.items()]
    caption = "millions of log lines a second; `reading` is `wc -l`, or `zcat` if gzipped"
    return [Group("replay", caption, cases, rounds=7)]
