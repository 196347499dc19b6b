"""The exceptions. native/errors.c looks them up by name."""

import math
from typing import Self

from ._native import Decision


class Error(Exception):
    """A call failed. A denial is not an error."""


class ConfigError(Error):
    """A policy file or a file to import is unreadable or invalid, or names a different region."""


class RegionError(Error):
    """The region is missing, destroyed, corrupt, busy, full or too large, or access was denied."""


class UnknownPolicyError(Error, LookupError):
    """The policy does not exist, or has been removed."""


class InvalidKeyError(Error, ValueError):
    """The key is empty or longer than 4,096 bytes."""


class InvalidCostError(Error, ValueError):
    """The cost is negative or not finite."""


class BodySizeError(Error, ValueError):
    """A route's key is in a body of more than 64 KiB."""


class BodyTypeError(Error, ValueError):
    """A route's key is in a body of another type or encoding."""


class _BodyNeeded(Exception):
    """Tells the middleware to read the body and check again. Nothing has been charged."""


class InvalidArgumentError(Error, ValueError):
    """A limit, an amount, a duration or an address is invalid."""


class CounterOverflowError(Error, OverflowError):
    """A store's counter would not fit in 32 bits."""


class UnreachableError(Error):
    """Redis did not confirm a reset."""


class ClosedError(Error):
    """The limiter has been closed."""


class RateLimited(Exception):
    """A permit or a decorated call was denied. Pickling drops its `decision`."""

    decision: Decision

    def __init__(self, policy: str, retry_after: float) -> None:
        Exception.__init__(self, policy, retry_after)  # not super(): see _frameworks.py
        self.policy = policy
        self.retry_after = retry_after

    def __reduce__(self) -> tuple[type[Self], tuple[str, float]]:
        return type(self), (self.policy, self.retry_after)

    def __str__(self) -> str:
        if math.isinf(self.retry_after):
            return f"denied by {self.policy}: the cost can never be admitted, or the key is banned"
        return f"denied by {self.policy}: retry in {self.retry_after:.6g} s"
