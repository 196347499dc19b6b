"""The exceptions. native/errors.c picks among them by name."""

import math
from typing import Self

from ._native import Decision


class Error(Exception):
    """A call failed. A denial is no failure."""


class ConfigError(Error):
    """The policy file is unreadable or wrong, or names another region."""


class RegionError(Error):
    """The region is missing, destroyed, damaged, busy, too large, or not ours to open."""


class UnknownPolicyError(Error, LookupError):
    """The region has no such policy, or no longer has it."""


class InvalidKeyError(Error, ValueError):
    """The key is empty, or over 4,096 bytes."""


class InvalidCostError(Error, ValueError):
    """The cost is negative or not finite."""


class UnreachableError(Error):
    """Redis did not confirm a reset."""


class ClosedError(Error):
    """The limiter has been closed."""


class RateLimited(Exception):
    """A permit or a decorated call was denied. A pickled one leaves its `decision` behind."""

    decision: Decision

    def __init__(self, policy: str, retry_after: float) -> None:
        super().__init__(policy, retry_after)
        self.policy = policy
        self.retry_after = retry_after

    @classmethod
    def _of(cls, decision: Decision) -> Self:
        denial = cls(decision.policy, decision.retry_after)
        denial.decision = decision
        return denial

    def __reduce__(self) -> tuple[type[Self], tuple[str, float]]:
        return type(self), (self.policy, self.retry_after)

    def __str__(self) -> str:
        if math.isinf(self.retry_after):
            return f"denied by {self.policy}: the cost can never fit"
        return f"denied by {self.policy}: retry in {self.retry_after:.6g} s"
