from dataclasses import dataclass
from typing import TypeAlias

Key: TypeAlias = str | bytes

# A policy, a key and perhaps a cost.
Request: TypeAlias = tuple[str, Key] | tuple[str, Key, float]


@dataclass(frozen=True, kw_only=True)
class Stats:
    """A policy's counters, over all the region's users."""

    allowed: int
    denied: int
    delayed: int
    would_deny: int
    ran_dry: int
    evicted: int
    table_full: int
    live_keys: int
    capacity: int
    fallback: int
    waited: int


@dataclass(frozen=True, kw_only=True)
class PolicyInfo:
    """A live policy. `algorithm` and `scope` are as the policy file spells them."""

    algorithm: str
    limit: float
    cost_unit: float
    scope: str
    dry_run: bool
    summary: str
