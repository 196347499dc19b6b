"""Cases, and the interleaving of their rounds."""

import random
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from .results import Table


class Skipped(Exception):
    """This machine cannot run the case."""


class Failed(Exception):
    """A case went wrong, so no figure of the run can be trusted."""


@dataclass(frozen=True)
class Options:
    build: Path
    scale: float

    def scaled(self, count: int, least: int = 64) -> int:
        return max(min(count, least), round(count * self.scale))


Opened = TypeVar("Opened", covariant=True)


class Resource(Hashable, Protocol[Opened]):
    def open(self, fixtures: "Fixtures") -> AbstractContextManager[Opened]: ...


class Fixtures(ExitStack):
    """The processes that a group's cases need. Cases that ask for the same one share it."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        self.options = options
        self._opened: dict[Hashable, Any] = {}

    def get(self, resource: Resource[Opened]) -> Opened:
        if resource not in self._opened:
            self._opened[resource] = self.enter_context(resource.open(self))
        opened: Opened = self._opened[resource]
        return opened


# Times one round, and gives a figure for each of its case's columns.
Meter = Callable[[], Sequence[float]]


@dataclass(frozen=True)
class Case:
    row: str
    columns: Sequence[str]
    prepare: Callable[[Fixtures], Meter]


def matches(pattern: str, name: str) -> bool:
    """Each part of GROUP/ROW/COLUMN may be left off, hold wildcards, or list several with |."""
    parts, name_parts = pattern.split("/"), name.split("/")
    return len(parts) <= len(name_parts) and all(
        any(fnmatchcase(name_part, choice) for choice in part.split("|"))
        for part, name_part in zip(parts, name_parts, strict=False)
    )


@dataclass(frozen=True)
class Group:
    """A table's cases, which take turns in every round."""

    name: str
    caption: str
    cases: Sequence[Case]
    rounds: int
    starts: int = 1  # fresh processes have other addresses, and regions another hash secret
    is_exact: bool = False  # more rounds would give the same figures

    def names(self, case: Case) -> list[str]:
        return [f"{self.name}/{case.row}/{column}" for column in case.columns]

    def only(self, patterns: Sequence[str]) -> Self:
        def is_wanted(case: Case) -> bool:
            return any(matches(pattern, name) for pattern in patterns for name in self.names(case))

        return replace(self, cases=list(filter(is_wanted, self.cases)))

    def measure(self, options: Options, rounds: int | None) -> Table:
        rounds = self.rounds if rounds is None or self.is_exact else rounds
        table = Table(self.caption)
        for start in range(min(self.starts, rounds)):
            with Fixtures(options) as fixtures:
                meters = self._prepare(fixtures, table)
                for number in range(start, rounds, self.starts):
                    # Shuffled, so that no case always inherits the caches of one other.
                    for case, meter in random.Random(number).sample(meters, len(meters)):
                        for column, figure in zip(case.columns, meter(), strict=True):
                            table.rows[case.row][column].append(figure)
        return table

    def _prepare(self, fixtures: Fixtures, table: Table) -> list[tuple[Case, Meter]]:
        meters = []
        for case in self.cases:
            try:
                meters.append((case, case.prepare(fixtures)))
            except Skipped as reason:
                table.skipped[case.row] = str(reason)
                continue
            for column in case.columns:
                table.rows.setdefault(case.row, {}).setdefault(column, [])
        return meters
