from collections.abc import Iterable
from typing import Any, Final, final

from ._types import Key, Reason, Request, Target

VERSION: str
RATEMAP_REQUESTS_MAX: int
RATEMAP_BODY_MAX: int
RATEMAP_ERR_KEY: int
RATEMAP_ERR_COST: int
RATEMAP_ERR_BODY_SIZE: int
RATEMAP_ERR_BODY_TYPE: int
RATEMAP_ERR_SYSTEM: int
RATEMAP_OPEN_ATTACH_ONLY: int
RATEMAP_OPEN_PRIVATE: int
RATEMAP_OPEN_OR_ATTACH: int
RATEMAP_RECORD_OVERRIDE: int
RATEMAP_RECORD_CREDIT: int
RATEMAP_RECORD_BAN: int
RATEMAP_RECORD_ALLOW: int
RATEMAP_COUNTER_GET: int
RATEMAP_COUNTER_ADD: int
RATEMAP_COUNTER_SET: int
RATEMAP_COUNTER_DELETE: int
RATEMAP_COUNTER_IF_PRESENT: int
RATEMAP_COUNTER_IF_ABSENT: int
RATEMAP_COUNTER_RENEW: int
RATEMAP_COUNTER_BOUNDED: int
RATEMAP_WORKER_NEEDS_OPEN: int
RATEMAP_LOG_ERROR: int
RATEMAP_LOG_WARNING: int
RATEMAP_LOG_SYNCER: int

def log_next() -> tuple[int, str] | None: ...
def log_fd() -> int: ...
def merge_headers(own: Iterable[Any], saved: object, for_asgi: bool, /) -> list[Any]: ...
def parse_duration(text: str, /) -> int: ...

@final
class Decision:
    allowed: Final[bool]
    reason: Final[Reason]
    policy: Final[str]
    route: Final[str | None]
    limit: Final[float]
    remaining: Final[float]
    debt: Final[float]
    refunded: Final[float]
    retry_after: Final[float]
    reset_after: Final[float]
    delay: Final[float]
    each: Final[tuple[Decision, ...]]
    _has_permit: Final[bool]
    _is_pending: Final[bool]
    _must_wait: Final[bool]
    _needs_response: Final[bool]
    _limiter: Final[Core]
    def __bool__(self) -> bool: ...
    def headers(self) -> list[tuple[str, str]]: ...
    def release(self) -> bool: ...
    def renew(self) -> bool: ...
    def _save_headers(self) -> object: ...
    def _respond(self, status: int, headers: list[Any], /) -> None: ...
    def _end(self) -> bool: ...
    def _resume(self) -> None: ...

@final
class Store:
    def __new__(cls, location: bytes, /) -> Store: ...
    # Returns the value after the call, or None if a condition was false. Times are in seconds.
    def count(
        self,
        table: str,
        key: Key,
        action: int,
        flags: int = 0,
        amount: int = 0,
        ttl: float | None = 0,
        most: int = 0,
        /,
    ) -> int | None: ...
    def time_left(self, table: str, key: Key, /) -> float: ...
    # Returns the verdict, what remains, and the time until more does. A cost of 0 only peeks.
    def check(self, definition: str, key: Key, cost: float, /) -> tuple[bool, float, float]: ...
    # Without a key, clears all and returns their number.
    def clear(self, definition: str, key: Key | None, /) -> int: ...
    def policies(self) -> list[str]: ...

class Core:
    closed: Final[bool]
    _needs: Final[int]
    def check(self, policy: str, key: Key, cost: float = 1) -> Decision: ...
    def peek(self, policy: str, key: Key, cost: float = 1) -> Decision: ...
    def refund(self, policy: str, key: Key, cost: float = 1) -> Decision: ...
    def charge(self, policy: str, key: Key, cost: float = 1) -> Decision: ...
    def reset(self, policy: str, key: Key) -> None: ...
    def close(self) -> None: ...
    def _open(
        self, source: bytes, is_text: bool, flags: int, file: bytes, closes_early: bool, /
    ) -> str: ...
    def _prepare(self, is_exiting: bool, /) -> bool: ...
    def _begin(self, requests: tuple[Request, ...], /) -> Decision: ...
    def _begin_request(
        self,
        method: str,
        target: Target,
        peer: str,
        headers: object,
        body: bytes | None,
        fails_closed: bool,
        rule: tuple[str, Key, float] | None,
        /,
    ) -> Decision | None: ...
    def _refusal(
        self, headers: object, status: int, denial_or_code: Decision | int, /
    ) -> tuple[str | None, bytes, list[tuple[str, str]]] | None: ...
    def _count_invalid(self) -> None: ...
    def _policies(self) -> list[str]: ...
    def _apply(self, source: bytes, is_text: bool, /) -> list[str]: ...
    def _read_policy(self, policy: str, stats: bool = False, /) -> dict[str, Any]: ...
    def _change_record(
        self,
        kind: int,
        policy: str | None,
        /,
        *,
        key: Key = ...,
        path: bytes = ...,
        clear: bool = False,
        duration_ns: int = 0,
        limit: str = ...,
        burst: float = 0,
        amount: float = 0,
        reason: str = ...,
        cluster: bool = False,
        weight: int = 0,
    ) -> int: ...
    def _save(self, path: bytes = ..., /) -> int: ...
    def _list(
        self, kind: int, policy: str | None, key: Key | None, since_ns: int = 0, /
    ) -> list[dict[str, Any]]: ...
    def _usage(self, policy: str, key: Key, /) -> dict[str, Any]: ...
    def _explain(
        self,
        method: bytes,
        target: bytes,
        peer: bytes,
        headers: list[tuple[bytes, bytes]],
        body: bytes | None,
        /,
    ) -> dict[str, Any]: ...
    def _address_key(self, address: bytes, /) -> str | None: ...
