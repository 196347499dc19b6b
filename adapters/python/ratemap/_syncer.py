"""Starts this process's syncers, and logs what they report.

A syncer's thread never enters the interpreter. It writes to a socket, which a Python thread reads.
"""

import atexit
import logging
import os
import socket
import threading
from contextlib import suppress
from weakref import WeakSet

from ._errors import ClosedError, Error
from ._native import Core

log = logging.getLogger("ratemap")

REPORT_BYTES = 2048
EXIT_PATIENCE = 1  # seconds, for a log handler that is stuck


class _Relay:
    def __init__(self) -> None:
        self.reader, self.writer = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.reader.settimeout(None)  # whatever socket.setdefaulttimeout says
        self.thread = threading.Thread(target=self._run, name="ratemap-log", daemon=True)
        self.thread.start()

    def _run(self) -> None:
        while report := self.reader.recv(REPORT_BYTES):
            log.warning("ratemap syncer: %s", report.decode(errors="replace"))

    def finish(self) -> None:
        """The descriptors stay open, as a daemon thread may be starting a syncer even now."""
        self.writer.shutdown(socket.SHUT_WR)
        self.thread.join(EXIT_PATIENCE)
        if not self.thread.is_alive():
            self.reader.detach()
            self.writer.detach()

    def close(self) -> None:
        self.reader.close()
        self.writer.close()


class _Process:
    """What a forked child must not take over."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.relay: _Relay | None = None
        self.limiters: WeakSet[Core] = WeakSet()
        self.complaints: set[str] = set()
        self.is_ending = False


_process = _Process()


def complain(message: str) -> None:
    """Logs an error, once in each process."""
    if message not in _process.complaints:
        with _process.lock:
            is_new = message not in _process.complaints
            _process.complaints.add(message)
        if is_new:
            log.error("ratemap: %s", message)


def start(limiter: Core) -> None:
    """Waits up to a second for Redis. Without a syncer, `on_unreachable` decides."""
    try:
        with _process.lock:
            if _process.is_ending:
                limiter._sync_stop()
                return
            relay = _process.relay = _process.relay or _Relay()
            _process.limiters.add(limiter)
        with suppress(ClosedError):
            limiter._sync_start(relay.writer)
    except (Error, OSError, RuntimeError) as error:
        limiter._sync_put_off()
        complain(f"cannot start a syncer: {error}")


@atexit.register
def _stop_all() -> None:
    """So that unused leases go back to Redis."""
    with _process.lock:
        _process.is_ending = True
        limiters = list(_process.limiters)
    for limiter in limiters:
        limiter._sync_stop()
    if relay := _process.relay:
        relay.finish()


def _start_afresh() -> None:
    global _process
    if _process.relay:
        _process.relay.close()
    _process = _Process()


os.register_at_fork(after_in_child=_start_afresh)
