"""nginx with several workers under load: attacks, and far more workers than CPUs.

nginx/load.c is the client. It shares the machine with the workers.

In an attack, 16 connections keep 32 requests in flight each, and 8 honest ones send a request every
4 ms. A run fails if an honest request is denied. The percentiles with 32 workers include the timer,
and are rounded down by up to 6%.
"""

import ctypes
import json
import os
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

from .case import Case, Failed, Fixtures, Group, Meter
from .jobs import TOKEN_BUCKET, policy_text
from .nginx_module import built_modules
from .peer_servers import NGINX_CONFIG, NGINX_STATE_BYTES, await_start, load_modules
from .programs import Process, on_path, output_of, scratch_folder, started

LIMITERS = ("limit_req", "ratemap")
ROOM = 100_000  # ratemap's default `keys`
BURST = 100
ALL_KEYS = 10**9  # a key has nine digits
ATTACK_COLUMNS = ("1,000 requests a second", "worker ns", "honest p50 µs", "honest p99 µs")
TAIL_COLUMNS = ("p50", "p99", "p99.9", "max")

# Neither limiter logs its denials, which would take longer than everything else.
SERVER = """
location = /stopwatch {{ return 200 "{tail}"; }}
location = / {{ {directives} empty_gif; }}
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _children(parent: int) -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # the process has ended
            if int(stat.read_text().rpartition(")")[2].split()[1]) == parent:
                found.append(int(stat.parent.name))
    return found


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def await_workers(master: Process, port: int, expected: int) -> list[int]:
    await_start(master, lambda: len(_children(master.pid)) >= expected and is_listening(port))
    return _children(master.pid)


def cpu_ns_of(process: int) -> int:
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(process, ctypes.byref(clock)) != 0:
        raise Failed("a server has ended")
    return time.clock_gettime_ns(clock.value)


class Running(NamedTuple):
    port: int
    workers: list[int]

    def load(self, fixtures: Fixtures, milliseconds: int, **fields: int) -> dict[str, int]:
        options = fixtures.options
        fields |= {"port": self.port, "milliseconds": options.scaled(milliseconds, least=1)}
        arguments = [f"{name}={value}" for name, value in fields.items()]
        return dict(json.loads(output_of([options.build / "bench/bench-load", *arguments])))

    def cpu_ns(self) -> int:
        return sum(map(cpu_ns_of, self.workers))

    def read_tail(self) -> list[float]:
        with socket.create_connection(("127.0.0.1", self.port)) as connection:
            connection.sendall(b"GET /stopwatch HTTP/1.0\r\n\r\n")
            with connection.makefile("rb") as reply:
                return [float(figure) for figure in reply.read().rpartition(b"\n")[2].split()]


@dataclass(frozen=True)
class Workers:
    """An nginx on the first two CPUs. With `is_timed`, it admits everything."""

    limiter: str
    count: int
    scenario: str  # each has a server of its own
    is_timed: bool = False

    def _directives(self, folder: Path, room: int) -> tuple[str, str]:
        """For the http block and for the location."""
        if self.limiter == "limit_req":
            size = max(room * NGINX_STATE_BYTES, 2**16)
            burst = 10**9 if self.is_timed else BURST - 1
            return (
                f"limit_req_zone $args zone=z:{size} rate=1r/m;",
                f"limit_req zone=z burst={burst} nodelay; "
                "limit_req_status 429; limit_req_log_level info;",
            )
        if self.limiter == "ratemap":
            limit = TOKEN_BUCKET.many_keys if self.is_timed else f"limit = 1/m\nburst = {BURST}"
            file = folder / "limits.ini"
            file.write_text(policy_text(f"{limit}\nkeys = {room}\n[http]\nheaders = none\n"))
            return f'ratemap_config "{file}";', "ratemap bench key=$args; ratemap_log_level info;"
        return "", ""

    def _config(self, fixtures: Fixtures, folder: Path, port: int) -> str:
        module, stopwatch = built_modules(fixtures.options)
        modules = [module] * (self.limiter == "ratemap") + [stopwatch] * self.is_timed
        http, directives = self._directives(folder, fixtures.options.scaled(ROOM))
        tail = "$stopwatch_tail" if self.is_timed else ""
        return NGINX_CONFIG.format(
            modules=load_modules(modules),
            processes=f"worker_processes {self.count};",
            events="",
            http=http,
            listen=f"127.0.0.1:{port} reuseport",
            server=SERVER.format(tail=tail, directives=directives),
        )

    @contextmanager
    def open(self, fixtures: Fixtures) -> Iterator[Running]:
        program, port = on_path("nginx"), free_port()
        cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
        with scratch_folder() as folder:
            config = folder / "nginx.conf"
            config.write_text(self._config(fixtures, folder, port))
            command = [on_path("taskset"), "-c", cpus, program, "-e", "stderr"]
            # A master that is killed leaves its workers behind.
            with started([*command, "-p", folder, "-c", config], signal.SIGTERM) as master:
                yield Running(port, await_workers(master, port, self.count))


def _attack_case(limiter: str, attack: str) -> Case:
    is_flood = attack == "new keys"

    def prepare(fixtures: Fixtures) -> Meter:
        nginx = fixtures.get(Workers(limiter, 4, attack))
        first_keys = count(0, 10**6)  # more than one run can send

        def run(honest: int) -> dict[str, int]:
            keys = {"first_key": next(first_keys), "keys": ALL_KEYS} if is_flood else {}
            return nginx.load(fixtures, 300, attackers=16, honest=honest, **keys)

        def meter() -> list[float]:
            before_ns = nginx.cpu_ns()
            seen = run(honest=8)
            cpu_ns, requests = nginx.cpu_ns() - before_ns, seen["admitted"] + seen["denied"]
            wrong = seen["denied"] if is_flood or limiter not in LIMITERS else seen["admitted"] - 1
            if seen["honest_denied"] > 0 or wrong > 0:  # one token may have been refilled
                raise Failed(f"{limiter} gave wrong answers to {attack}: {seen}")
            return [
                requests / seen["ns"] * 1e6,
                cpu_ns / (requests + seen["honest_admitted"]),
                seen["honest_p50_ns"] / 1000,
                seen["honest_p99_ns"] / 1000,
            ]

        # This exhausts the hot key, or fills the table.
        needed = 4 * fixtures.options.scaled(ROOM) if is_flood else BURST
        while needed > 0:
            needed -= run(honest=0)["admitted"]
        return meter

    return Case(f"{attack}, {limiter}", ATTACK_COLUMNS, prepare)


def _crowded_case(limiter: str, keys: int, name: str) -> Case:
    def prepare(fixtures: Fixtures) -> Meter:
        nginx = fixtures.get(Workers(limiter, 32, name, is_timed=True))

        def meter() -> list[float]:
            nginx.read_tail()
            if nginx.load(fixtures, 500, attackers=256, keys=keys)["denied"] > 0:
                raise Failed(f"{limiter} denied a request that is within its limit")
            return nginx.read_tail()

        meter()  # inserts the keys
        return meter

    return Case(f"{name}, {limiter}", TAIL_COLUMNS, prepare)


def groups() -> list[Group]:
    rows = (*LIMITERS, "no limit")
    attacks = [_attack_case(row, attack) for attack in ("hot key", "new keys") for row in rows]
    sizes = {"1 key": 1, "10k keys": 10**4}
    crowded = [_crowded_case(row, keys, name) for name, keys in sizes.items() for row in LIMITERS]
    crowded.append(_crowded_case("no limit", 1, "1 key"))
    return [
        Group("nginx-attack", "4 workers under attack, beside honest clients", attacks, 15, 3),
        Group("nginx-32-workers", "ns in a request's limit, on 2 CPUs", crowded, 9, 3),
    ]
