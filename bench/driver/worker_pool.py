"""Tenants that compete for 8 synchronous gunicorn workers behind nginx.

A flood sends requests of 1 s. Ten light tenants each send 5 requests of 10 ms a second, and never
retry. `busy, one alone` is the median number of busy workers under one flood alone. `served` and
`p99` are of the light requests beside one flood, and such a request is `in time` if it is served
within twice the p99 of an idle server. `most ÷ least time` compares the worker time of three
floods, after 8 s in which their shares settle.
"""

import signal
import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from .case import Case, Failed, Fixtures, Group, Meter
from .jobs import policy_text
from .nginx_load import await_workers, free_port
from .nginx_module import built_modules
from .peer_servers import NGINX_CONFIG, load_modules
from .programs import on_path, scratch_folder, started
from .tenants import Answer, Run, Tenant, flood, light, run_tenants

WORKERS = 8
APPLICATIONS = Path(__file__).parent.parent / "subjects"
COLUMNS = (
    "busy, one alone",
    "idle p99 ms",
    "served %",
    "p99 ms",
    "in time %",
    "in time %, 3 floods",
    "most ÷ least time",
)

POOL = f"algorithm = fair-share\nlimit = {WORKERS}\n"
ROUTE = "[route all]\nmatch = /*\napply = bench by query:tenant\n"
WEIGHTED = "[route big]\nmatch = /big\napply = bench by query:tenant\nweight = 3\n"

# Unequal, so that equal shares are not merely the result of equal demand.
FLOODS = {"flood": 32, "larger": 64, "smaller": 8}


@dataclass(frozen=True)
class Gunicorn:
    """Every row uses the same one, in turn. Opening it yields its port."""

    @contextmanager
    def open(self, _: Fixtures) -> Iterator[int]:
        port = free_port()
        command = ["env", "PYTHONDONTWRITEBYTECODE=1", on_path("gunicorn"), "--preload"]
        command += ["--bind", f"127.0.0.1:{port}", "--workers", str(WORKERS)]
        command += ["--pythonpath", str(APPLICATIONS), "sleeping_app:application"]
        with started(command, signal.SIGTERM) as master:
            await_workers(master, port, WORKERS)
            yield port


@dataclass(frozen=True)
class Proxy:
    """An nginx with a policy, a limit_conn for each tenant, or neither. It yields its port."""

    policy: str = ""
    limit_conn: int = 0

    def _directives(self, folder: Path) -> tuple[str, str]:
        """For the http block and for the location. Neither limiter logs its denials."""
        if self.policy:
            file = folder / "limits.ini"
            file.write_text(policy_text(self.policy + ROUTE))
            return f'ratemap_config "{file}";', "ratemap routes; ratemap_log_level info;"
        if self.limit_conn:
            return (
                "limit_conn_zone $arg_tenant zone=z:1m;",
                f"limit_conn z {self.limit_conn}; "
                "limit_conn_status 429; limit_conn_log_level info;",
            )
        return "", ""

    @contextmanager
    def open(self, fixtures: Fixtures) -> Iterator[int]:
        program, (module, _) = on_path("nginx"), built_modules(fixtures.options)
        upstream, port = fixtures.get(Gunicorn()), free_port()
        with scratch_folder() as folder:
            http, directives = self._directives(folder)
            config = folder / "nginx.conf"
            config.write_text(
                NGINX_CONFIG.format(
                    modules=load_modules([module] if self.policy else []),
                    processes="worker_processes 2; worker_rlimit_nofile 4096;",
                    events="worker_connections 4096;",  # without a limit, hundreds are queued
                    http=http,
                    listen=f"127.0.0.1:{port} reuseport",
                    server=f"location / {{ {directives} proxy_pass http://127.0.0.1:{upstream}; }}",
                )
            )
            command: list[str | Path] = [program, "-e", "stderr", "-p", folder, "-c", config]
            with started(command, signal.SIGTERM) as master:
                await_workers(master, port, 2)
                yield port


def _light_answers(run: Run) -> list[Answer]:
    return [answer for answer in run.answers if answer.tenant not in FLOODS]


def _p99_ms(run: Run) -> float:
    """Of the light requests that were served."""
    latencies = sorted(answer.latency for answer in _light_answers(run) if answer.work)
    if not latencies:
        raise Failed("no light request was served")
    return latencies[(len(latencies) * 99 + 99) // 100 - 1] * 1000


def _percent_served(run: Run, within_ms: float = float("inf")) -> float:
    answers = _light_answers(run)
    served = [each for each in answers if each.work and each.latency * 1000 <= within_ms]
    return 100 * len(served) / len(answers)


def _median_busy(run: Run) -> float:
    moments = (run.start + (run.end - run.start) * step / 1000 for step in range(1000))
    return statistics.median(map(run.workers_busy_at, moments))


def _pool_case(row: str, proxy: Proxy) -> Case:
    def prepare(fixtures: Fixtures) -> Meter:
        port, second, seeds = fixtures.get(proxy), fixtures.options.scale, count()
        floods = [flood(name, connections, second) for name, connections in FLOODS.items()]

        def run(tenants: Sequence[Tenant], warm_up: float, seconds: float) -> Run:
            return run_tenants(port, tenants, warm_up * second, seconds * second)

        def meter() -> list[float]:
            seed = next(seeds)
            lights = [light(f"light{n}", 5 / second, 0.01 * second, seed) for n in range(10)]
            alone, idle = run(floods[:1], 1, 2), run(lights, 0, 8)
            one = run([*lights, floods[0]], 2, 12)

            # A flood that got nothing at the start gets more for some seconds afterwards.
            three = run([*lights, *floods], 8, 12)
            times = [max(three.worker_seconds(name), 1e-9) for name in FLOODS]
            in_time = [_percent_served(each, 2 * _p99_ms(idle)) for each in (one, three)]
            latency = _p99_ms(idle), _percent_served(one), _p99_ms(one)
            return [_median_busy(alone), *latency, *in_time, max(times) / min(times)]

        return meter

    return Case(row, COLUMNS, prepare)


def _weights_case() -> Case:
    proxy = Proxy(f"algorithm = fair-share\nlimit = 200/s\n{WEIGHTED}")

    def prepare(fixtures: Fixtures) -> Meter:
        port, second = fixtures.get(proxy), fixtures.options.scale

        def meter() -> list[float]:
            tenants = [flood("big", 8, 0), flood("small", 8, 0)]
            run = run_tenants(port, tenants, warm_up=3 * second, seconds=10 * second)
            served = [each.tenant for each in run.answers if each.work and each.work[0] > run.start]
            ratio = served.count("big") / max(served.count("small"), 1)
            return [len(served) / (run.end - run.start), ratio, abs(ratio / 3 - 1) * 100]

        return meter

    return Case("weights 3 and 1", ("admitted a second", "ratio", "% off"), prepare)


def groups() -> list[Group]:
    rows = {
        "no limit": Proxy(),
        "limit_conn 7": Proxy(limit_conn=7),
        "limit_conn 2": Proxy(limit_conn=2),
        "fair-share": Proxy(POOL),
        "fair-share, reserve 1": Proxy(POOL + "reserve = 1\n"),
        "fair-share, max_wait": Proxy(POOL + "max_wait = 50ms\n"),
    }
    cases = [_pool_case(row, proxy) for row, proxy in rows.items()]
    return [
        Group("nginx-pool", "ten light tenants beside floods, on 8 gunicorn workers", cases, 3),
        Group("nginx-weights", "two floods on a fair share of 200/s", [_weights_case()], 3),
    ]
