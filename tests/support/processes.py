"""Helpers for tests that start processes: polling, free ports and the process tree."""

import socket
import time
from pathlib import Path

TIMEOUT = 60


def wait_until(condition, what="the condition"):
    """Returns the condition's first true value. `what` may be a function, called on failure."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what() if callable(what) else what}")
        time.sleep(0.01)
    return value


def free_port(case):
    """Returns a port and keeps it bound until the test ends, so that nobody else is given it.
    A server that sets SO_REUSEADDR can still listen on it."""
    holder = case.enterContext(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


def resource_counts(pid, *names):
    """Returns the number of open files, and the bytes mapped from files with one of `names` in
    their paths. The number of mappings varies, because the kernel merges neighbours."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    ranges = [line.split()[0].split("-") for line in lines if any(name in line for name in names)]
    mapped = sum(int(end, 16) - int(start, 16) for start, end in ranges)
    return len(list(Path(f"/proc/{pid}/fd").iterdir())), mapped


def parent_of(pid):
    """Returns the parent's pid, or None if the process has exited."""
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()[:2]
    except (OSError, ValueError):
        return None
    return None if state == b"Z" else int(parent)


def is_alive(pid):
    return parent_of(pid) is not None


def children_of(pid):
    pids = (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit())
    return sorted(child for child in pids if parent_of(child) == pid)
