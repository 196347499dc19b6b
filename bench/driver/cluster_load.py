"""The driver's side of cluster/main.c."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from .case import Fixtures, Options
from .programs import answer_of, finish, scratch_folder, started
from .redis_server import ClusterSupport, RedisServer, fresh_redis

TIMEOUT_MS = 50


@dataclass(frozen=True)
class Traffic:
    """Fields of cluster/load.h."""

    rate: int
    hosts: int = 4
    callers: int = 2
    standby: bool = False
    milliseconds: int = 3000
    keys: int = 1
    hot_percent: int = 0
    move_ms: int = 0


@dataclass(frozen=True)
class Result:
    """What cluster/report.c prints; and Redis's count, from the start to the syncers' end."""

    offered: int
    quota: int
    admitted: int
    overshoot: int
    fallback: int
    waited: int
    total_ns: int
    longest_ns: int
    latest_ns: int
    last_fallback_ns: int
    hosts_in_fallback: int
    calls: int


# Runs beside the traffic, and is given the process id of the first host's syncer.
FaultInjector = Callable[[RedisServer, int], None]


@dataclass(frozen=True)
class Load:
    traffic: Traffic
    policy: str  # the lines of its section
    timeout_ms: int = TIMEOUT_MS

    def milliseconds(self, options: Options) -> int:
        return options.scaled(self.traffic.milliseconds)

    def _arguments(self, options: Options, redis: RedisServer, folder: Path) -> list[str]:
        sections = redis.section(self.traffic.hosts, self.timeout_ms) + "[policy bench]\n"
        room = max(self.traffic.keys, 100)
        counts = asdict(self.traffic) | {"milliseconds": self.milliseconds(options)}
        return [
            f"folder={folder}",
            f"policy={sections}{self.policy}\nkeys = {room}",
            *(f"{name}={int(count)}" for name, count in counts.items()),
        ]

    def run(
        self, fixtures: Fixtures, seed: int, inject_fault: FaultInjector | None = None
    ) -> Result:
        program = fixtures.get(ClusterSupport())
        with fresh_redis() as redis, scratch_folder("/dev/shm") as folder:
            arguments = self._arguments(fixtures.options, redis, folder)
            with started([program, f"seed={seed}", *arguments]) as process:
                syncer = int(answer_of(process))
                calls_before = redis.calls()
                print(file=process.stdin, flush=True)
                if inject_fault:
                    inject_fault(redis, syncer)
                found = json.loads(finish(process))
            return Result(**found, calls=redis.calls() - calls_before)
