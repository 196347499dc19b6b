"""Django REST framework's throttles, with an atomic check in place of their cached history."""

from typing import Any

from django.conf import settings
from rest_framework import throttling

from ._store import DEFAULT_URL, open_store


class SimpleRateThrottle(throttling.SimpleRateThrottle):  # type: ignore[misc]
    """Counts in the region that the setting RATEMAP_STORE names."""

    algorithm = "sliding-log"  # a rate of more than 16,000 needs "sliding-counter"

    def allow_request(self, request: Any, view: Any) -> bool:
        self.key = None if self.rate is None else self.get_cache_key(request, view)
        if self.key is None:
            return True
        store = open_store(getattr(settings, "RATEMAP_STORE", DEFAULT_URL))
        definition = f"{self.algorithm}:{self.num_requests}/{self.duration}s"
        is_allowed, _, self._wait = store.check(definition, str(self.key), 1)
        return is_allowed or bool(self.throttle_failure())

    def wait(self) -> float:
        return self._wait or float(self.duration)


class AnonRateThrottle(throttling.AnonRateThrottle, SimpleRateThrottle):  # type: ignore[misc]
    """Limits each anonymous client by the rate "anon"."""


class UserRateThrottle(throttling.UserRateThrottle, SimpleRateThrottle):  # type: ignore[misc]
    """Limits each user, or else each client, by the rate "user"."""


class ScopedRateThrottle(throttling.ScopedRateThrottle, SimpleRateThrottle):  # type: ignore[misc]
    """Limits each user, or else each client, by the rate of the view's `throttle_scope`."""
