"""Per-process state: starts and stops the syncers, and passes the library's log to `logging`.

A syncer's thread must never wait for the GIL, whose holder may be forking or exiting. It therefore
writes to a queue, which a Python thread reads. Subinterpreters share that queue, so a message can
reach another interpreter's logger.
"""

import atexit
import logging
import os
import selectors
import threading
from contextlib import suppress
from weakref import WeakSet

from . import _native

log = logging.getLogger("ratemap")


class _State:
    """A forked child starts again with new locks, no log thread and no syncers."""

    def __init__(self) -> None:
        self.lock, self.log_lock = threading.RLock(), threading.RLock()
        self.limiters: WeakSet[_native.Core] = WeakSet()
        self.logged: set[str] = set()
        self.has_log_thread = self.is_exiting = False


_state = _State()
os.register_at_fork(after_in_child=lambda: _State.__init__(_state))


def absolute(config: bytes) -> bytes:
    """A file is read again to reattach, and by then the working directory may have changed."""
    return config if config.startswith(b"ratemap://") else os.path.abspath(config)  # noqa: PTH100


def log_line(level: int, message: str) -> None:
    if level == _native.RATEMAP_LOG_SYNCER:
        log.warning("ratemap syncer: %s", message)
    elif level == _native.RATEMAP_LOG_WARNING:
        log.warning("ratemap: %s", message)
    elif level == _native.RATEMAP_LOG_ERROR:
        log.error("ratemap: %s", message)


def drain_log() -> None:
    """Logs the queued lines. It takes no lock if there are none."""
    while line := _native.log_next():
        log_line(*line)


def flush_log() -> None:
    """Also waits for a line that another thread is flushing, unless its handler is stuck."""
    if (lock := _state.log_lock).acquire(timeout=1):
        try:
            drain_log()
        finally:
            lock.release()


def _forward_log(fd: int) -> None:
    with selectors.DefaultSelector() as selector:  # eventlet removes select.poll
        selector.register(fd, selectors.EVENT_READ)
        while True:
            selector.select()
            flush_log()


def log_once(message: str) -> None:
    """Takes no lock for a repeat, so that a slow handler cannot block every failing request."""
    if message not in _state.logged:
        with _state.lock:
            is_new = message not in _state.logged
            _state.logged.add(message)
        if is_new:
            log.error("ratemap: %s", message)


def _start_log_thread() -> None:
    # If the thread cannot start, the messages stay queued until the next flush.
    with _state.lock, suppress(OSError, RuntimeError):
        if not _state.has_log_thread and not _state.is_exiting:
            fd = _native.log_fd()
            threading.Thread(None, _forward_log, "ratemap-log", [fd], daemon=True).start()
            _state.has_log_thread = True


def prepare(limiter: _native.Core) -> None:
    """Reattaches and starts the syncer, if those are due. Waits up to a second for Redis."""
    with _state.lock:
        _state.limiters.add(limiter)
    if limiter._prepare(_state.is_exiting):
        _start_log_thread()
    flush_log()


@atexit.register
def _stop_syncers() -> None:
    """Returns the unused leases to Redis."""
    with _state.lock:
        _state.is_exiting = True
        limiters = list(_state.limiters)
    for limiter in limiters:
        limiter._prepare(_state.is_exiting)
    flush_log()
