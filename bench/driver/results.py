"""A run's results. Tables, targets and charts are made from this alone."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import NamedTuple, Self


class Summary(NamedTuple):
    low: float
    median: float
    high: float

    @classmethod
    def of(cls, samples: Sequence[float]) -> Self:
        """The quartiles: half of the samples lie between `low` and `high`."""
        if len(samples) == 1:
            return cls(samples[0], samples[0], samples[0])
        return cls(*statistics.quantiles(samples, n=4, method="inclusive"))


def ratios(numerators: Sequence[float], denominators: Sequence[float]) -> list[float]:
    """Round by round, so that a slow period of the machine affects both sides."""
    return [top / bottom for top, bottom in zip(numerators, denominators, strict=True)]


@dataclass
class Table:
    """`rows[ROW][COLUMN]` holds a sample for each round, and `skipped[ROW]` a reason."""

    caption: str
    rows: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows.values() for column in row))


@dataclass
class Results:
    setting: dict[str, str]
    groups: dict[str, Table] = field(default_factory=dict)

    def samples(self, name: str) -> list[float]:
        """`name` is GROUP/ROW/COLUMN. Empty if that was not measured."""
        group, row, column = name.split("/")
        return self.groups.get(group, Table("")).rows.get(row, {}).get(column, [])

    @classmethod
    def from_json(cls, text: str) -> Self:
        saved = json.loads(text)
        groups = {name: Table(**table) for name, table in saved["groups"].items()}
        return cls(dict(saved["setting"]), groups)

    def to_json(self, **derived: object) -> str:
        return json.dumps(asdict(self) | derived)
