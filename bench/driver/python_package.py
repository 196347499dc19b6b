"""A check from Python, beside the in-memory one of the `limits` package."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .case import Case, Fixtures, Group, Meter, Options, Skipped
from .programs import Command, Process, answer_of, started

SUBJECT = Path(__file__).parent.parent / "subjects/python_checks.py"
TRIAL_CHECKS = 2000
ROUND_NS = 20e6
COLUMNS = {"1 key": 1, "10k keys": 10**4}

# Not the moving window of `limits`, which is slower: it makes a lock for each request.
ROWS = [
    ("ratemap", "token-bucket"),
    ("ratemap", "fixed-window"),
    ("limits", "fixed-window"),
    ("limits", "fixed-window-elastic-expiry"),
]


def _time(process: Process, checks: int) -> float:
    return float(answer_of(process, str(checks)))


def meter_of(process: Process, options: Options) -> Meter:
    """For a script that answers a number of checks with the ns that one took."""
    trial_ns = _time(process, options.scaled(TRIAL_CHECKS))
    checks = options.scaled(round(ROUND_NS / trial_ns) + 1)
    return lambda: [_time(process, checks)]


@dataclass(frozen=True)
class Subject:
    """Each has an interpreter to itself, as `limits` runs a thread that would disturb the rest."""

    package: str
    algorithm: str
    keys: int

    @contextmanager
    def open(self, fixtures: Fixtures) -> Iterator[Process]:
        folder = fixtures.options.build.resolve() / "adapters/python"
        if not any(folder.glob("ratemap/_native*.so")):
            raise Skipped("built without -Dpython=enabled")
        python = (folder / "interpreter").read_text().strip()
        command: Command = ["/usr/bin/env", f"PYTHONPATH={folder}", python, "-B", SUBJECT]
        keys = str(fixtures.options.scaled(self.keys))
        with started([*command, self.package, self.algorithm, keys]) as process:
            yield process

    def meter(self, fixtures: Fixtures) -> Meter:
        return meter_of(fixtures.get(self), fixtures.options)


def groups() -> list[Group]:
    cases = [
        Case(f"{package}, {algorithm}", [column], Subject(package, algorithm, keys).meter)
        for package, algorithm in ROWS
        for column, keys in COLUMNS.items()
    ]
    return [Group("python", "ns for an admitted check from Python", cases, rounds=25, starts=5)]
