"""Rate limits that the processes of one host share, exactly and without a lock.

The middleware is in ratemap.wsgi and ratemap.asgi.
"""

from ._errors import (
    ClosedError,
    ConfigError,
    Error,
    InvalidCostError,
    InvalidKeyError,
    RateLimited,
    RegionError,
    UnknownPolicyError,
    UnreachableError,
)
from ._limiter import Limiter
from ._native import VERSION as _VERSION
from ._native import Decision
from ._permit import Permit
from ._types import Key, PolicyInfo, Request, Stats

__version__ = _VERSION
__all__ = [
    "ClosedError",
    "ConfigError",
    "Decision",
    "Error",
    "InvalidCostError",
    "InvalidKeyError",
    "Key",
    "Limiter",
    "Permit",
    "PolicyInfo",
    "RateLimited",
    "RegionError",
    "Request",
    "Stats",
    "UnknownPolicyError",
    "UnreachableError",
]

# Tracebacks and pickles name a class by its module, and the private ones may change.
for _class in map(globals().get, __all__):
    if isinstance(_class, type) and _class.__module__ != __name__:
        _class.__module__ = __name__
