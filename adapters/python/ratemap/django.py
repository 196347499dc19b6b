"""Middleware, a cache backend and REST framework throttles for Django."""

from typing import TYPE_CHECKING

from ._django_cache import RatemapCache
from ._django_middleware import DenialMiddleware, RateLimitMiddleware

if TYPE_CHECKING:
    from ._django_throttles import AnonRateThrottle as AnonRateThrottle
    from ._django_throttles import ScopedRateThrottle as ScopedRateThrottle
    from ._django_throttles import SimpleRateThrottle as SimpleRateThrottle
    from ._django_throttles import UserRateThrottle as UserRateThrottle

__all__ = ["DenialMiddleware", "RateLimitMiddleware", "RatemapCache"]


def __getattr__(name: str) -> object:
    """REST framework is optional, and reads the settings when it is imported."""
    if not name.endswith("RateThrottle"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import _django_throttles

    return getattr(_django_throttles, name)
