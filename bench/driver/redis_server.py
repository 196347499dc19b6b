"""A Redis for the cluster's groups, which can be asked what it has done, and made to fail."""

import re
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .case import Failed, Fixtures
from .peer_servers import reply_to, serving_redis
from .programs import on_path, output_of, scratch_folder

# Redis counts what a script does beside the script. Anything not named here is taken for a call.
WITHIN_SCRIPTS = {"del", "hdel", "hget", "hgetall", "hmget", "hset", "pexpire", "time"}


@dataclass(frozen=True)
class ClusterSupport:
    """Returns the load program, or skips the case."""

    @contextmanager
    def open(self, fixtures: Fixtures) -> Iterator[Path]:
        on_path("redis-server")
        program = fixtures.options.build / "bench/bench-cluster"
        output_of([program, "probe"])
        yield program


class RedisServer(ExitStack):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.socket = folder / "socket"

    def start(self) -> None:
        self._process = self.enter_context(serving_redis(self.socket))

    def kill(self) -> None:
        self.close()

    def hang(self) -> None:
        self._process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._process.send_signal(signal.SIGCONT)

    def section(self, hosts: int, timeout_ms: int) -> str:
        return f"[redis]\nurl = unix://{self.socket}\nhosts = {hosts}\ntimeout = {timeout_ms}ms\n"

    def calls(self) -> int:
        """Redis's own count of its clients' commands, excluding this query."""
        with reply_to(b"INFO commandstats\r\n", self.socket) as reply:
            heading = reply.readline()
            if not heading.startswith(b"$"):
                raise Failed(f"Redis refused INFO: {heading!r}")
            return calls_in(reply.read(int(heading[1:])).decode())


def calls_in(commandstats: str) -> int:
    counts = re.findall(r"^cmdstat_([^:]+):calls=(\d+)", commandstats, re.MULTILINE)
    return sum(int(count) for name, count in counts if name not in WITHIN_SCRIPTS | {"info"})


@contextmanager
def fresh_redis() -> Iterator[RedisServer]:
    with scratch_folder() as folder, RedisServer(folder) as server:
        server.start()
        yield server
