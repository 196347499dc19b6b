"""HAProxy, OpenResty and Envoy's rate limit service, each beside what its users have today."""

import json
import os
import re
import shutil
import signal
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from .case import Case, Failed, Fixtures, Group, Meter, Skipped
from .jobs import TOKEN_BUCKET, peer_admitted, policy_text
from .nginx_load import cpu_ns_of, free_port, is_listening
from .peer_servers import NGINX_CONFIG, Redis, await_start, load_modules, reply_to
from .programs import Command, Process, answer_of, on_path, output_of, scratch_folder, started
from .runner import Timing
from .stores import SOURCE, SUBJECTS

KEYS = 10**4
NGINX_LUA = SOURCE / "build/nginx-lua/usr"
HAPROXY_COLUMNS = ("1,000 requests a second", "HAProxy ns")


def _pinned(cpu: int, *command: str | Path) -> Command:
    cpus = sorted(os.sched_getaffinity(0))
    return [on_path("taskset"), "-c", str(cpus[cpu % len(cpus)]), *command]


def _with_lua(fixtures: Fixtures, folder: Path, version: str) -> Command:
    """Puts the module together in the folder. Returns the start of a command that can load it."""
    library = fixtures.options.build / f"adapters/lua/native{version}.so"
    if not library.exists():
        raise Skipped("built without -Dlua=enabled")
    shutil.copytree(SOURCE / "adapters/lua", folder, dirs_exist_ok=True)
    shutil.copy(library, folder / "ratemap")
    path = ";".join(f"{each}/?.lua" for each in (folder, SUBJECTS, NGINX_LUA / "share/lua/5.1"))
    return ["/usr/bin/env", f"LUA_PATH={path}", f"LUA_CPATH={folder}/?.so"]


def _nginx(folder: Path, listen: str, server: str, http: str = "", modules: str = "") -> Command:
    config = folder / "nginx.conf"
    fields = {"modules": modules, "processes": "master_process off;", "events": ""}
    config.write_text(NGINX_CONFIG.format(**fields, http=http, listen=listen, server=server))
    return [on_path("nginx"), "-e", "stderr", "-p", folder, "-c", config]


HAPROXY_RULES = {
    "no limit": "",
    "stick table": """
        stick-table type string len 16 size 100k expire 1h store http_req_rate(10s)
        http-request track-sc0 query
        http-request deny deny_status 429 if { sc_http_req_rate(0) gt 1000000000 }""",
    "converter": "http-request deny deny_status 429 if { query,lua.ratemap_denies(bench) -m bool }",
    "empty Lua converter": "http-request deny deny_status 429 if { query,lua.empty -m bool }",
    "request action": "http-request lua.ratemap",
    "empty Lua action": "http-request lua.empty",
    "both actions": "http-request lua.ratemap\nhttp-response lua.ratemap_response",
    "both actions and the filter": (
        "filter lua.ratemap\nhttp-request lua.ratemap\nhttp-response lua.ratemap_response"
    ),
}
HAPROXY_CONFIG = """
global
    nbthread 1
    maxconn 200
    setenv RATEMAP_CONFIG {folder}/limits.ini
    lua-load-per-thread {folder}/ratemap/haproxy.lua
    lua-load-per-thread {folder}/empty.lua
defaults
    mode http
    timeout connect 1m
    timeout client 1m
    timeout server 1m
frontend bench
    bind 127.0.0.1:{port}
    {rules}
    default_backend app
backend app
    http-reuse always
    server app 127.0.0.1:{backend}
"""
EMPTY_LUA = """
core.register_action("empty", { "http-req" }, function() end)
core.register_converters("empty", function() return false end)
"""
WRK_SCRIPT = """
local requests = {{}}
function init()
    for key = 1, {keys} do requests[key] = wrk.format("GET", ("/?k=%09d"):format(key)) end
end
function request() return requests[math.random({keys})] end
"""


@dataclass(frozen=True)
class Backend:
    @contextmanager
    def open(self, fixtures: Fixtures) -> Iterator[int]:
        port = free_port()
        with scratch_folder() as folder:
            command = _nginx(folder, f"127.0.0.1:{port}", "return 200 ok;")
            with started(_pinned(1, *command)) as nginx:
                await_start(nginx, lambda: is_listening(port))
                yield port


@dataclass(frozen=True)
class HaProxy:
    """One thread on the first CPU. wrk and the backend share the second."""

    row: str

    @contextmanager
    def open(self, fixtures: Fixtures) -> Iterator[Meter]:
        programs, port = (on_path("haproxy"), on_path("wrk")), free_port()
        backend = fixtures.get(Backend())
        with scratch_folder() as folder:
            lua = _with_lua(fixtures, folder, "53")
            route = "[route all]\nmatch = /*\napply = bench by query:k\n"
            rules = HAPROXY_RULES[self.row]
            for name, text in {
                "limits.ini": policy_text(f"{TOKEN_BUCKET.many_keys}\n{route}"),
                "empty.lua": EMPTY_LUA,
                "wrk.lua": WRK_SCRIPT.format(keys=fixtures.options.scaled(KEYS)),
                "haproxy.cfg": HAPROXY_CONFIG.format(
                    folder=folder, port=port, rules=rules, backend=backend
                ),
            }.items():
                (folder / name).write_text(text)
            load = _pinned(1, programs[1], "-t1", "-c32", "-d1s", "-s", folder / "wrk.lua")
            with started(
                _pinned(0, *lua, programs[0], "-db", "-f", folder / "haproxy.cfg")
            ) as server:
                await_start(server, lambda: is_listening(port))
                self._require_limiter(port)
                yield lambda: self._time(server, [*load, f"http://127.0.0.1:{port}"])

    def _require_limiter(self, port: int) -> None:
        """A limiter that has failed open would admit a key that is too long."""
        if "lua.ratemap" not in HAPROXY_RULES[self.row]:
            return
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", "/?k=" + "k" * 5000)
            if connection.getresponse().status == 200:
                raise Failed(f"HAProxy does not check requests with {self.row}")

    def _time(self, server: Process, load: Command) -> list[float]:
        before_ns, report = cpu_ns_of(server.pid), output_of(load)
        found = re.search(r"(\d+) requests in.*Requests/sec:\s*([\d.]+)", report, re.DOTALL)
        if not found or "Non-2xx" in report or "errors" in report:
            raise Failed(f"{self.row} did not admit every request:\n{report}")
        return [float(found[2]) / 1000, (cpu_ns_of(server.pid) - before_ns) / int(found[1])]

    def meter(self, fixtures: Fixtures) -> Meter:
        return fixtures.get(self)


@dataclass(frozen=True)
class OpenResty:
    """A loop of checks in one request, in an nginx of its own."""

    is_ratemap: bool

    @contextmanager
    def open(self, fixtures: Fixtures) -> Iterator[Meter]:
        modules = [
            NGINX_LUA / f"lib/nginx/modules/{name}_module.so"
            for name in ("ndk_http", "ngx_http_lua")
        ]
        if not modules[-1].exists():
            raise Skipped("nginx's Lua module is missing; tools/dev bench unpacks it")
        with scratch_folder("/dev/shm") as memory, scratch_folder() as folder:
            name = f"ratemap://{memory}/region" if self.is_ratemap else "dict"
            keys, checks = (fixtures.options.scaled(count) for count in (KEYS, 200_000))
            server = f"""location / {{ content_by_lua_block {{
                local checks = require "lua_checks"
                checks.started = checks.started or checks.meter("{name}", {keys})
                ngx.print(checks.started({checks}))
            }} }}"""
            path, http = folder / "socket", "lua_shared_dict bench 10m;"
            command = _nginx(folder, f"unix:{path}", server, http, load_modules(modules))
            with started([*_with_lua(fixtures, folder, "51"), *command]) as nginx:
                await_start(nginx, path.exists)
                yield lambda: [self._time(path)]

    @staticmethod
    def _time(path: Path) -> float:
        with reply_to(b"GET / HTTP/1.0\r\n\r\n", path) as reply:
            head, _, body = reply.read().partition(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 200"):
            raise Failed(f"the Lua loop failed: {(path.parent / 'error.log').read_text()}")
        return float(body)

    def meter(self, fixtures: Fixtures) -> Meter:
        return fixtures.get(self)


def _field(number: int, content: bytes) -> bytes:
    """A protobuf field of under 128 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content


@dataclass(frozen=True)
class EnvoyService:
    """One worker, on a Unix socket as Redis is. h2load can send only one message, so the calls
    are for one of the keys in the table."""

    headers: str

    @contextmanager
    def open(self, fixtures: Fixtures) -> Iterator[Meter]:
        h2load, ratemap = on_path("h2load"), fixtures.options.build / "tools/cli/ratemap"
        with scratch_folder("/dev/shm") as folder:
            config, body, path = folder / "limits.ini", folder / "body", folder / "socket"
            settings = f"limit = 4/h\nburst = 10000000\n[http]\nheaders = {self.headers}\n"
            settings += (
                "[descriptor d]\ndomain = edge\nmatch = generic_key=api, user\napply = bench"
            )
            config.write_text(policy_text(settings, f"region = {folder}/region"))
            entries = (b"generic_key", b"api"), (b"user", b"key000000001")
            descriptor = b"".join(
                _field(1, _field(1, key) + _field(2, value)) for key, value in entries
            )
            message = _field(1, b"edge") + _field(2, descriptor)
            body.write_bytes(struct.pack("!BI", 0, len(message)) + message)

            serve: Command = [ratemap, "serve", "-c", config, "--json", "--workers", "1"]
            serve = [*serve, "--listen", "127.0.0.1:0", "--envoy", f"unix:{path}"]
            calls = fixtures.options.scaled(100_000)
            load: Command = [
                h2load,
                "-n",
                str(calls),
                "-c4",
                "-m64",
                "-d",
                body,
                "-B",
                f"unix:{path}",
            ]
            load = [*load, "-H", "content-type: application/grpc", "-H", "te: trailers"]
            url = "http://bench/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"

            def allowed() -> int:
                stats = json.loads(output_of([ratemap, "stats", "-c", config, "--json"]))
                return int(stats["descriptors"]["d"]["allowed"])

            def meter() -> list[float]:
                before, report = allowed(), output_of(_pinned(1, *load, url))
                found = re.search(r"finished in \S+, ([\d.]+) req/s", report)
                if not found or allowed() - before != calls:
                    raise Failed(f"not every call was admitted:\n{report}")
                return [1e9 / float(found[1])]

            with started(_pinned(0, *serve), signal.SIGTERM) as server:
                self._fill(server, fixtures.options.scaled(KEYS))
                yield meter

    @staticmethod
    def _fill(server: Process, keys: int) -> None:
        try:
            port = json.loads(answer_of(server))["port"]
        except Failed as failure:
            if "built without --envoy" in str(failure):
                raise Skipped("built without -Denvoy=enabled") from None
            raise
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            for key in range(keys):
                connection.request("GET", f"/check/bench?key=key{key:09}")
                connection.getresponse().read()

    def meter(self, fixtures: Fixtures) -> Meter:
        return fixtures.get(self)


def groups() -> list[Group]:
    haproxy = [Case(row, HAPROXY_COLUMNS, HaProxy(row).meter) for row in HAPROXY_RULES]
    openresty = [
        Case(row, ["ns"], OpenResty(row == "ratemap").meter)
        for row in ("ratemap", "shared dictionary")
    ]
    rows = {"gRPC": "all", "gRPC, no headers": "none"}
    grpc = [Case(row, ["ns"], EnvoyService(headers).meter) for row, headers in rows.items()]
    pipelined = Timing(usage="pipelined", milliseconds=200)
    for row, keys in ("Redis, 1 key", 1), ("Redis, 10k keys", KEYS):
        grpc.append(Redis(peer_admitted("redis", keys)).case(row, "ns", pipelined))
    return [
        Group("haproxy", "one thread in front of a backend, with 10,000 keys", haproxy, 9, 3),
        Group("openresty", "ns for a leaky bucket's check, with 10,000 keys", openresty, 30, 3),
        Group("envoy", "ns for a check by one worker, or by a pipelined script", grpc, 15, 3),
    ]
