"""Public type aliases and result records."""

import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, TypeAlias

from ._native import Decision

File: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Duration: TypeAlias = float | timedelta | str  # seconds, or text such as "7d"
Reason: TypeAlias = Literal[
    "ok", "limit", "too-costly", "table-full", "dry-run", "unreachable", "banned", "overloaded"
]
Key: TypeAlias = str | bytes
Request: TypeAlias = tuple[str, Key] | tuple[str, Key, float]  # policy, key and cost

# The target of a ratemap_http_request, alone or with its mount, other_target, other_mount and host.
Target: TypeAlias = Key | tuple[Key, Key, Key, Key, Key]


@dataclass(frozen=True, kw_only=True)
class Stats:
    """A policy's counters, summed over all processes that use the region."""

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
    bans_started: int = 0
    in_use: float = 0  # the permits that are held, or a fair share's recent rate
    waiting: int = 0
    reclaimed: int = 0
    unowned: int = 0


@dataclass(frozen=True, kw_only=True)
class PolicyInfo:
    """A live policy. `algorithm` and `scope` are spelled as in the policy file."""

    algorithm: str
    limit: float
    cost_unit: float
    scope: str
    dry_run: bool
    summary: str
    in_flight: bool = False  # it limits the permits that are held, and not a rate


@dataclass(frozen=True, kw_only=True)
class Record:
    """An override, a credit, a ban or an allowed network."""

    policy: str | None  # None for a network
    key: str
    is_digest: bool
    cluster: bool
    expires_after: float | None  # None if it lasts until it is cleared
    limit: str | None  # an override's, such as "50000/month" or "unlimited"
    burst: float
    amount: float  # what is left of a credit
    reason: str
    step: int  # an automatic ban's, from 1; otherwise 0
    weight: int = 0  # an override's in a fair-share policy


@dataclass(frozen=True, kw_only=True)
class KeyUsage:
    """One key under one policy. A time is None if there is nothing to end, or it has no end."""

    limit: float | None  # None for an unlimited key, and so is `remaining`
    used: float
    remaining: float | None  # includes credit, and ignores a ban
    reset_at: float | None  # the Unix time at which `used` is back to zero
    override: str | None
    override_expires_after: float | None
    credit: float
    credit_expires_after: float | None
    banned: bool
    ban_expires_after: float | None
    ban_reason: str


@dataclass(frozen=True, kw_only=True)
class Denial:
    """An entry of the denial log: `count` denials between two Unix times."""

    policy: str | None  # None if the client's address was banned
    key: str
    is_digest: bool
    reason: Reason
    first: float
    last: float
    count: int


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """What the routes would decide for a request."""

    route: str | None  # the first that applies a limit; each of `decision.each` has its own
    decision: Decision | None  # None if no limit applies
    keys: tuple[str, ...]  # one for each of `decision.each`
