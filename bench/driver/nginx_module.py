"""What one limit adds to a request in nginx: ratemap's module beside limit_req.

Each row has an nginx of its own, in which nginx/stopwatch.c times the intervals where a limiter
works. The same intervals in an nginx with no limit, and without ratemap's module, are taken off.
So a row includes what is paid once for a request, and not only what a further directive would add.

Requests are pipelined over a Unix socket, and a sample of over 20 µs is discarded as preempted.
Sending the headers appears only in the time of the whole request.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from .case import Case, Failed, Fixtures, Group, Meter, Options, Skipped
from .jobs import ROOM_FOR_FEW_KEYS, TOKEN_BUCKET, policy_text
from .peer_servers import limit_req, limit_req_zone, reply_to, serving_nginx
from .programs import on_path, scratch_folder
from .runner import Job, Timing

COLUMNS = ("limit", "whole request")
TIMING = Timing(milliseconds=30)

# The client adds "?KEY" to this, and accepts only answers that say "Limit: PASSED".
TARGET = "/"
ROUTED_TARGET = "/?k="
SERVER = """
location = /stopwatch {{ return 200 $stopwatch; }}
location = / {{ {directive} add_header Limit {status}; empty_gif; }}
"""
ROUTE = "[route bench]\nmatch = GET /\napply = bench by {key}\n"


def built_modules(options: Options) -> tuple[Path, Path]:
    """ratemap's module and the stopwatch."""
    built = options.build / "adapters/nginx"
    module, stopwatch = built / "ngx_http_ratemap_module.so", built / "stopwatch.so"
    if not (module.exists() and stopwatch.exists()):
        raise Skipped("built without the nginx module")
    return module, stopwatch


@dataclass(frozen=True)
class Limited:
    """An nginx with one limit, or with none."""

    keys: int = 1
    zone_key: str = ""  # for limit_req
    arguments: str = ""  # for ratemap
    headers: str = "none"
    route_key: str = ""

    def _policies(self, keys: int) -> str:
        limit = TOKEN_BUCKET.one_key if self.keys == 1 else TOKEN_BUCKET.many_keys
        text = policy_text(f"{limit}\nkeys = {max(keys, ROOM_FOR_FEW_KEYS)}\n")
        text += f"[http]\nheaders = {self.headers}\n"
        return text + (ROUTE.format(key=self.route_key) if self.route_key else "")

    @contextmanager
    def open(self, fixtures: Fixtures) -> Iterator[Job]:
        on_path("nginx")
        module, stopwatch = built_modules(fixtures.options)
        keys = fixtures.options.scaled(self.keys)
        http, directive, status, modules = "", "", "PASSED", [stopwatch]
        with scratch_folder() as folder:
            if self.zone_key:
                http = limit_req_zone("bench", self.zone_key, keys)
                directive, status = limit_req("bench"), "$limit_req_status"
            elif self.arguments:
                (folder / "limits.ini").write_text(self._policies(keys))
                http, modules = f'ratemap_config "{folder}/limits.ini";', [module, stopwatch]
                directive, status = f"ratemap {self.arguments};", "$ratemap_status"

            server = SERVER.format(directive=directive, status=status)
            with serving_nginx(self.keys, http, server, modules) as job:
                yield replace(job, resource=ROUTED_TARGET if self.route_key else TARGET)


def _read_stopwatch(job: Job) -> float:
    with reply_to(b"GET /stopwatch HTTP/1.0\r\n\r\n", job.socket) as reply:
        return float(reply.read().rpartition(b"\n")[2])


def _meter(fixtures: Fixtures, nginx: Limited) -> Meter:
    """The time in the intervals, and the worker's CPU time, for a request."""
    job = fixtures.get(nginx)
    send_requests = TIMING.meter(fixtures, job)

    def both() -> list[float]:
        _read_stopwatch(job)
        (whole_ns,) = send_requests()
        if not (intervals_ns := _read_stopwatch(job)):
            raise Failed("nginx's stopwatch timed no request")
        return [intervals_ns, whole_ns]

    return both


def _case(row: str, nginx: Limited) -> Case:
    def prepare(fixtures: Fixtures) -> Meter:
        unlimited, limited = _meter(fixtures, Limited()), _meter(fixtures, nginx)

        def difference() -> list[float]:
            (base_ns, _), (intervals_ns, whole_ns) = unlimited(), limited()
            return [intervals_ns - base_ns, whole_ns]

        return difference

    return Case(row, COLUMNS, prepare)


def _group(name: str, keys: int, caption: str) -> Group:
    rows = {
        "limit_req": Limited(keys, zone_key="$args"),
        "ratemap": Limited(keys, arguments="bench key=$args"),
        "limit_req by address": Limited(keys, zone_key="$binary_remote_addr"),
        "ratemap by address": Limited(keys, arguments="bench"),
        "ratemap with headers": Limited(keys, arguments="bench key=$args", headers="all"),
        "ratemap routes": Limited(keys, arguments="routes", route_key="query:k"),
        "no limit": Limited(),
    }
    cases = [_case(row, nginx) for row, nginx in rows.items()]
    return Group(name, f"ns for an admitted request in nginx, {caption}", cases, 24, starts=3)


def groups() -> list[Group]:
    return [
        # Where a process's memory happens to lie changes a figure here by up to a fifth.
        replace(_group("nginx-1-key", 1, "on one key"), rounds=48, starts=24),
        _group("nginx-10k-keys", 10**4, "on 10,000 keys at random"),
        replace(_group("nginx-1M-keys", 10**6, "on a million keys at random"), starts=1),
    ]
