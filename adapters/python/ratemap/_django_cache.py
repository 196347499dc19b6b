"""A Django cache backend that holds integers, which is all that django-ratelimit stores."""

from typing import Any

from django.core.cache.backends.base import DEFAULT_TIMEOUT, BaseCache

from . import _native
from ._store import DEFAULT_URL, open_store

_COUNTERS = "counter:django"
_ADD, _SET = _native.RATEMAP_COUNTER_ADD, _native.RATEMAP_COUNTER_SET
_IF_PRESENT = _native.RATEMAP_COUNTER_IF_PRESENT


def _integer(value: object) -> int:
    if type(value) is not int:
        raise TypeError(
            f"a ratemap cache holds only integers, not {type(value).__name__}; "
            "use it for rate limits alone, and another cache for anything else"
        )
    return value


class RatemapCache(BaseCache):  # type: ignore[misc]
    """Atomic counters in the region that LOCATION names, which a host's processes share."""

    def __init__(self, location: str, params: dict[str, Any]) -> None:
        super().__init__(params)
        self._store = open_store(location or DEFAULT_URL)

    def _count(
        self, key: object, version: int | None, action: int, flags: int, value: object, timeout: Any
    ) -> int | None:
        ttl = self.default_timeout if timeout is DEFAULT_TIMEOUT else timeout
        name = self.make_key(key, version)
        return self._store.count(_COUNTERS, name, action, flags, _integer(value), ttl)

    def add(
        self, key: object, value: int, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        flags = _native.RATEMAP_COUNTER_IF_ABSENT
        return self._count(key, version, _SET, flags, value, timeout) is not None

    def set(
        self, key: object, value: int, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> None:
        self._count(key, version, _SET, 0, value, timeout)

    def touch(
        self, key: object, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        flags = _IF_PRESENT | _native.RATEMAP_COUNTER_RENEW
        return self._count(key, version, _ADD, flags, 0, timeout) is not None

    def incr(self, key: object, delta: int = 1, version: int | None = None) -> int:
        value = self._count(key, version, _ADD, _IF_PRESENT, delta, None)
        if value is None:
            raise ValueError(f"key {key!r} is not in the cache")
        return value

    async def aincr(self, key: object, delta: int = 1, version: int | None = None) -> int:
        """The base class would read and then write, which is not atomic."""
        return self.incr(key, delta, version)

    def get(self, key: object, default: Any = None, version: int | None = None) -> Any:
        value = self._count(key, version, _native.RATEMAP_COUNTER_GET, 0, 0, None)
        return default if value is None else value

    def delete(self, key: object, version: int | None = None) -> bool:
        return self._count(key, version, _native.RATEMAP_COUNTER_DELETE, 0, 0, None) is not None

    def clear(self) -> None:
        self._store.clear(_COUNTERS, None)
