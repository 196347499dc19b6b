"""An exact, lock-free rate limiter that the processes of one host share.

The middleware is in ratemap.wsgi and ratemap.asgi. ratemap.django and ratemap.starlette answer a
denial in a request handler with 429. ratemap.limits and ratemap.django have the stores for other
limiters.
"""

# ruff: noqa: F403, F405
from ._errors import *
from ._limiter import Limiter, Permit
from ._native import VERSION as _VERSION
from ._native import Decision
from ._types import Denial, Duration, Explanation, Key, KeyUsage, PolicyInfo, Record, Request, Stats

__version__ = _VERSION
__all__ = [
    "BodySizeError", "BodyTypeError", "ClosedError", "ConfigError", "CounterOverflowError",
    "Decision", "Denial", "Duration", "Error", "Explanation", "InvalidArgumentError",
    "InvalidCostError", "InvalidKeyError", "Key", "KeyUsage", "Limiter", "Permit", "PolicyInfo",
    "RateLimited", "Record", "RegionError", "Request", "Stats", "UnknownPolicyError",
    "UnreachableError",
]  # fmt: skip

# Tracebacks and pickles contain a class's module name, and private module names may change.
for _class in map(globals().get, __all__):
    if isinstance(_class, type) and _class.__module__ != __name__:
        _class.__module__ = __name__
