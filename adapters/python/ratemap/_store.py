"""What the stores for other limiters share."""

import os
from functools import cache, lru_cache

from ._native import Store
from ._process import absolute
from ._types import File

DEFAULT_URL = "ratemap://"


@cache
def open_store(location: File) -> Store:
    """One for each URL or policy file, since Django creates a cache object for every thread."""
    return Store(absolute(os.fsencode(location)))


@lru_cache(maxsize=256)
def sliding_log(limit: int, seconds: float) -> str:
    return f"sliding-log:{limit}/{seconds}s"
