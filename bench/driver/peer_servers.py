"""The peers that are servers. Each listens on a Unix socket in a folder of its own.

nginx's figure is a difference between larger numbers, so it is the noisiest. It includes the second
lock and unlock that nginx needs for every zone but the last, and no clock read, because nginx
caches the time. Redis runs subjects/token_bucket.lua, without persistence.
"""

import hashlib
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from .case import Case, Failed, Fixtures, Meter
from .programs import Command, Process, finish, on_path, scratch_folder, started
from .runner import Job, Timing, program_for

START_SECONDS = 30
SCRIPT = Path(__file__).parent.parent / "subjects/token_bucket.lua"


def _accepts(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


@contextmanager
def reply_to(request: bytes, path: Path | str) -> Iterator[BinaryIO]:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        connection.sendall(request)
        with connection.makefile("rb") as reply:
            yield reply


def await_start(server: Process, is_ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not is_ready():
        if server.poll() is not None:
            finish(server)
        if time.monotonic() > deadline:
            raise Failed(f"{server.args!r} did not start in {START_SECONDS} seconds")
        time.sleep(0.01)


@contextmanager
def _serving(command: Command, path: Path) -> Iterator[Process]:
    with started(command) as server:
        await_start(server, lambda: _accepts(path))
        yield server


def serving_redis(path: Path, port: int = 0) -> AbstractContextManager[Process]:
    command: Command = [on_path("redis-server"), "--bind", "127.0.0.1", "--port", str(port)]
    return _serving([*command, "--unixsocket", path, "--dir", path.parent, "--save", ""], path)


@dataclass(frozen=True)
class Redis:
    """A server for one job. Opening it yields that job, pointed at the server."""

    job: Job

    @contextmanager
    def open(self, fixtures: Fixtures) -> Iterator[Job]:
        on_path("redis-server")
        program_for(self.job.subject, fixtures.options)
        with scratch_folder() as folder:
            path = folder / "socket"
            with serving_redis(path):
                yield replace(self.job, socket=str(path), resource=self._load_script(path))

    @staticmethod
    def _load_script(path: Path) -> str:
        script = SCRIPT.read_bytes()
        request = b"*3\r\n$6\r\nSCRIPT\r\n$4\r\nLOAD\r\n$%d\r\n%b\r\n" % (len(script), script)
        with reply_to(request, path) as reply:
            answer = reply.readline()
        if not answer.startswith(b"$"):
            raise Failed(f"Redis refused {SCRIPT.name}: {answer!r}")
        return hashlib.sha1(script, usedforsecurity=False).hexdigest()

    def case(self, row: str, column: str, timing: Timing) -> Case:
        return Case(row, [column], lambda fixtures: timing.meter(fixtures, fixtures.get(self)))


# `return` would answer before limit_req runs.
NGINX_CONFIG = """
{modules}
daemon off;
{processes}
pid pid;
error_log error.log;
events {{ {events} }}
http {{
    access_log off;
    keepalive_requests 1000000000;
    keepalive_timeout 1h;
    client_body_temp_path temp;
    fastcgi_temp_path temp;
    proxy_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    {http}
    server {{
        listen {listen};
        {server}
    }}
}}
"""
NGINX_STATE_BYTES = 128
NGINX_BYTES_PER_KEY = 160  # with room to spare


def load_modules(modules: Sequence[Path]) -> str:
    return " ".join(f'load_module "{module.resolve()}";' for module in modules)


def limit_req_zone(name: str, key: str, keys: int) -> str:
    return f"limit_req_zone {key} zone={name}:{keys * NGINX_BYTES_PER_KEY + 2**20} rate=1r/m;"


def limit_req(name: str) -> str:
    """Admits every request of a run."""
    return f"limit_req zone={name} burst=1000000000 nodelay;"


@contextmanager
def serving_nginx(keys: int, http: str, server: str, modules: Sequence[Path] = ()) -> Iterator[Job]:
    """`http` and `server` are directives for those blocks. Gives a job that is pointed at it."""
    program = on_path("nginx")
    with scratch_folder() as folder:
        path, config = folder / "socket", folder / "nginx.conf"
        config.write_text(
            NGINX_CONFIG.format(
                modules=load_modules(modules),
                processes="master_process off;",  # so that the process is the worker
                events="",
                http=http,
                listen=f"unix:{path}",
                server=server,
            )
        )
        with _serving([program, "-e", "stderr", "-p", folder, "-c", config], path) as process:
            yield Job("nginx", keys, socket=str(path), server_pid=process.pid)


@dataclass(frozen=True)
class Nginx:
    """limit_req's cost: what each zone after the first adds to a request's CPU time."""

    keys: int
    zones: int

    def open(self, fixtures: Fixtures) -> AbstractContextManager[Job]:
        names = [f"z{number}" for number in range(self.zones)]
        keys = fixtures.options.scaled(self.keys)
        return serving_nginx(
            self.keys,
            " ".join(limit_req_zone(name, "$args", keys) for name in names),
            f"""add_header Limit $limit_req_status;
            location = /one {{ {limit_req(names[0])} empty_gif; }}
            location = /all {{ {" ".join(map(limit_req, names))} empty_gif; }}""",
        )

    def case(self, row: str, column: str, timing: Timing) -> Case:
        def prepare(fixtures: Fixtures) -> Meter:
            job = fixtures.get(self)
            stacked = timing.meter(fixtures, replace(job, resource="/all"))
            single = timing.meter(fixtures, replace(job, resource="/one", fill=0))

            def slope() -> list[float]:
                # In this order, whatever the first warms for the second is in nginx's favour.
                (single_ns,), (stacked_ns,) = single(), stacked()
                return [(stacked_ns - single_ns) / (self.zones - 1)]

            return slope

        return Case(row, [column], prepare)
