"""Measures the error of the window algorithms against the sliding log, with `ratemap replay`."""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import accuracy_traffic
from .accuracy_traffic import WINDOW_MS, Request
from .case import Case, Failed, Fixtures, Group, Meter, Skipped
from .jobs import ALGORITHMS, policy_text
from .programs import output_of, scratch_folder

EXACT = "sliding-log"
WINDOWS = [EXACT, "sliding-counter", "fixed-window", "first-request"]
COLUMNS = ["requests", "admitted", "% of the log's", "% decided otherwise", "peak ÷ limit"]
RECORDED_LIMIT = 10


def peak(requests: Sequence[Request], verdicts: Sequence[bool]) -> int:
    """The most that one key was admitted in any (t - window, t]."""
    admitted = defaultdict(list)
    for request, is_admitted in zip(requests, verdicts, strict=True):
        if is_admitted:
            admitted[request.key].append(request.time_ms)
    return max(
        count - bisect_right(times, time_ms - WINDOW_MS)
        for times in admitted.values()
        for count, time_ms in enumerate(times, 1)
    )


def _replay(fixtures: Fixtures, requests: Sequence[Request], window: str, limit: int) -> list[bool]:
    algorithm = next(one for one in ALGORITHMS if one.name == window)
    keys = len({request.key for request in requests})
    settings = algorithm.settings(f"limit = {limit}/{WINDOW_MS}ms\nkeys = {keys}")
    events = "".join(f"{ms // 1000}.{ms % 1000:03} bench {key}\n" for ms, key in requests)
    with scratch_folder() as folder:
        config = folder / "policy.ini"
        config.write_text(policy_text(settings))
        cli = fixtures.options.build / "tools/cli/ratemap"
        lines = output_of([cli, "replay", "-c", config, "--decisions"], events).splitlines()
    if len(lines) != len(requests):
        raise Failed(f"replay decided {len(lines)} of {len(requests)} requests")
    return [json.loads(line)["allowed"] for line in lines]


@dataclass(frozen=True)
class Scenario:
    """Opening it yields its requests, and the sliding log's verdicts on them."""

    name: str
    limit: int
    make_requests: Callable[[Fixtures], list[Request]]

    @contextmanager
    def open(self, fixtures: Fixtures) -> Iterator[tuple[list[Request], list[bool]]]:
        requests = self.make_requests(fixtures)
        verdicts = _replay(fixtures, requests, EXACT, self.limit)
        if peak(requests, verdicts) > self.limit:
            raise Failed(f"the sliding log went over its limit on {self.name} traffic")
        yield requests, verdicts

    def compare(self, window: str, fixtures: Fixtures) -> Meter:
        requests, exact = fixtures.get(self)
        verdicts = exact if window == EXACT else _replay(fixtures, requests, window, self.limit)
        differing = sum(one != other for one, other in zip(verdicts, exact, strict=True))
        return lambda: [
            len(requests),
            sum(verdicts),
            100 * sum(verdicts) / sum(exact),
            100 * differing / len(requests),
            peak(requests, verdicts) / self.limit,
        ]


def _seeded(pattern: Callable[[int, int], list[Request]], limit: int) -> Scenario:
    return Scenario(
        f"{pattern.__name__} at {limit}",
        limit,
        lambda fixtures: pattern(limit, fixtures.options.scaled(4000 // limit, least=2)),
    )


def _recorded(log: Path) -> Scenario:
    name = f"{log.name.partition('.')[0]} at {RECORDED_LIMIT}"
    return Scenario(name, RECORDED_LIMIT, lambda _: accuracy_traffic.recorded(log))


def _lacks_traffic(_: Fixtures) -> Meter:
    raise Skipped("give web access logs with --traffic")


def group(logs: Sequence[Path]) -> Group:
    scenarios = [
        *(
            _seeded(pattern, limit)
            for pattern in (accuracy_traffic.smooth, accuracy_traffic.bursty)
            for limit in (10, 100)
        ),
        Scenario("boundary at 100", 100, lambda _: accuracy_traffic.boundary(100)),
        *map(_recorded, logs),
    ]
    cases = [
        Case(f"{scenario.name}, {window}", COLUMNS, partial(scenario.compare, window))
        for scenario in scenarios
        for window in WINDOWS
    ]
    if not logs:
        cases.append(Case("recorded", COLUMNS, _lacks_traffic))
    caption = "the same requests through each window, at a limit of so many a minute"
    return Group("accuracy", caption, cases, rounds=1, is_exact=True)
