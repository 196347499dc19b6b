"""The limiter's calls for overrides, credits, bans, the denial log and snapshots."""

import math
import os
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

from . import _native, _process
from ._errors import InvalidArgumentError
from ._native import (
    RATEMAP_RECORD_ALLOW,
    RATEMAP_RECORD_BAN,
    RATEMAP_RECORD_CREDIT,
    RATEMAP_RECORD_OVERRIDE,
    Core,
)
from ._types import Denial, Duration, Explanation, File, Key, KeyUsage, Record

_DENIALS = 0  # in place of a record type
_MAX_SECONDS = 9e9  # as nanoseconds, this fits in 63 bits


def _nanoseconds(seconds: object, what: str, other_types: str) -> int:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise TypeError(f"{what} must be seconds or {other_types}, not {type(seconds).__name__}")
    if not 0 <= seconds <= _MAX_SECONDS:
        raise InvalidArgumentError(f"{what} must be from 0 to 9e9 seconds, not {seconds!r}")
    return math.ceil(seconds * 1e9)


def _duration_ns(duration: Duration | None) -> int:
    if duration is None:
        return 0
    if isinstance(duration, str):
        return _native.parse_duration(duration)
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if seconds == 0:  # the library would take it for no end
        raise InvalidArgumentError("the duration is 0; pass None for the default")
    return _nanoseconds(seconds, "the duration", 'a timedelta or text such as "7d"')


def _to_bytes(text: object, what: str) -> bytes:
    if not isinstance(text, str | bytes):
        raise TypeError(f"{what} must be a str or bytes, not {type(text).__name__}")
    return text.encode(errors="surrogateescape") if isinstance(text, str) else text


class KeyControl(Core):
    """A base class of Limiter."""

    def _prepare_if_needed(self) -> None:
        """A cluster policy's usage and records need the syncer."""
        if self._needs:
            _process.prepare(self)

    def _change(
        self, kind: int, policy: str | None, duration: Duration | None = None, **fields: Any
    ) -> int:
        self._prepare_if_needed()
        return self._change_record(kind, policy, duration_ns=_duration_ns(duration), **fields)

    def _records(self, kind: int, policy: str | None, key: Key | None) -> list[Record]:
        self._prepare_if_needed()
        return [Record(**fields) for fields in self._list(kind, policy, key)]

    def override(
        self,
        policy: str,
        key: Key,
        limit: str = "",
        *,
        burst: float = 0,
        weight: int = 0,
        duration: Duration | None = None,
    ) -> None:
        """Gives a key its own limit, such as "50000/month" or "unlimited". It keeps its usage.
        In a fair-share policy, a key has a weight instead of a limit."""
        given = {} if limit == "" else {"limit": limit}
        self._change(
            RATEMAP_RECORD_OVERRIDE, policy, duration, key=key, burst=burst, weight=weight, **given
        )

    def import_overrides(
        self, policy: str, file: File, *, burst: float = 0, duration: Duration | None = None
    ) -> int:
        """Sets an override for each line "KEY LIMIT" of a file, or none. Returns their number."""
        return self._change(
            RATEMAP_RECORD_OVERRIDE, policy, duration, path=os.fsencode(file), burst=burst
        )

    def clear_override(self, policy: str, key: Key) -> bool:
        """Returns whether the key had an override. It keeps its usage."""
        return self._change(RATEMAP_RECORD_OVERRIDE, policy, key=key, clear=True) > 0

    def overrides(self, *, policy: str | None = None, key: Key | None = None) -> list[Record]:
        return self._records(RATEMAP_RECORD_OVERRIDE, policy, key)

    def grant(
        self, policy: str, key: Key, amount: float, *, duration: Duration | None = None
    ) -> None:
        """Adds one-off credit, which is spent after the key's regular allowance."""
        self._change(RATEMAP_RECORD_CREDIT, policy, duration, key=key, amount=amount)

    def clear_credit(self, policy: str, key: Key) -> bool:
        """Returns whether the key had credit."""
        return self._change(RATEMAP_RECORD_CREDIT, policy, key=key, clear=True) > 0

    def credits(self, *, policy: str | None = None, key: Key | None = None) -> list[Record]:
        return self._records(RATEMAP_RECORD_CREDIT, policy, key)

    def ban(
        self,
        key: Key,
        *,
        policy: str | None = None,
        duration: Duration | None = None,
        reason: str = "",
        cluster: bool = False,
    ) -> None:
        """Bans a key in `policy`, or else an address or network from all HTTP requests."""
        self._change(RATEMAP_RECORD_BAN, policy, duration, key=key, reason=reason, cluster=cluster)

    def import_bans(
        self,
        file: File,
        *,
        policy: str | None = None,
        duration: Duration | None = None,
        reason: str = "",
        cluster: bool = False,
    ) -> int:
        """Bans the network or key on each line of a file, or none. Returns their number."""
        path = os.fsencode(file)
        return self._change(
            RATEMAP_RECORD_BAN, policy, duration, path=path, reason=reason, cluster=cluster
        )

    def unban(self, key: Key, *, policy: str | None = None) -> bool:
        """Ends the ban in `policy`, or else everywhere. Returns whether there was one."""
        return self._change(RATEMAP_RECORD_BAN, policy, key=key, clear=True) > 0

    def bans(self, *, policy: str | None = None, key: Key | None = None) -> list[Record]:
        return self._records(RATEMAP_RECORD_BAN, policy, key)

    def allow(
        self,
        network: str,
        *,
        duration: Duration | None = None,
        reason: str = "",
        cluster: bool = False,
    ) -> None:
        """Exempts the HTTP requests of an address or network from limits and bans."""
        self._change(
            RATEMAP_RECORD_ALLOW, None, duration, key=network, reason=reason, cluster=cluster
        )

    def clear_allowed(self, network: str) -> bool:
        """Returns whether the network was allowed."""
        return self._change(RATEMAP_RECORD_ALLOW, None, key=network, clear=True) > 0

    def allowed_networks(self) -> list[Record]:
        return self._records(RATEMAP_RECORD_ALLOW, None, None)

    def usage(self, policy: str, key: Key) -> KeyUsage:
        """Describes a key under one policy. Charges nothing."""
        self._prepare_if_needed()
        return KeyUsage(**self._usage(policy, key))

    def show(self, key: Key) -> dict[str, KeyUsage]:
        """Describes a key under every policy."""
        self._prepare_if_needed()
        return {policy: self.usage(policy, key) for policy in self._policies()}

    def denials(
        self, *, policy: str | None = None, key: Key | None = None, since: float | datetime = 0
    ) -> list[Denial]:
        """Reads the denial log, oldest first. `since` is a datetime or a Unix time."""
        seconds = since.timestamp() if isinstance(since, datetime) else since
        since_ns = _nanoseconds(seconds, "since", "a datetime")
        self._prepare_if_needed()
        return [Denial(**fields) for fields in self._list(_DENIALS, policy, key, since_ns)]

    def explain(
        self,
        method: str,
        target: str,
        address: str,
        headers: Mapping[str, str] | Iterable[tuple[str, str]] = (),
        body: bytes | str | None = None,
    ) -> Explanation:
        """Tells what the routes would decide for a request from `address`. Charges nothing."""
        pairs = headers.items() if isinstance(headers, Mapping) else headers
        self._prepare_if_needed()
        fields = self._explain(
            _to_bytes(method, "the method"),
            _to_bytes(target, "the target"),
            _to_bytes(address, "the address"),
            [(_to_bytes(name, "a name"), _to_bytes(value, "a value")) for name, value in pairs],
            None if body is None else _to_bytes(body, "the body"),
        )
        return Explanation(**fields)

    def address_key(self, address: str) -> str:
        """Returns the key that routes use for an IP address, such as "2001:db8:1:2::/64"."""
        self._prepare_if_needed()
        if key := self._address_key(_to_bytes(address, "the address")):
            return key
        raise InvalidArgumentError(f"{address!r:.80} is not an IP address")

    def save(self, file: File | None = None) -> None:
        """Writes a snapshot of the region, by default to the policy file's `snapshot`."""
        self._prepare_if_needed()
        if file is None:
            self._save()
        else:
            self._save(os.fsencode(file))
