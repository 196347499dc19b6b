"""Runs Debian's HAProxy, and Debian's nginx with its Lua module, with the ratemap Lua module."""

import os
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path

from harness import BUILD, SOURCE, USER, WORKERS, Server, is_alive, program, wait_until
from nginx_server import PROCESSES, TEMPORARY_PATHS, Nginx
from scripts import examples

# Where tools/dev unpacks nginx's Lua module.
NGINX_LUA = SOURCE / "build/nginx-lua/usr"


def install(folder):
    """Puts the module together in a folder that workers can read. Returns Lua's environment."""
    target = folder / "lua"
    if not target.exists():
        shutil.copytree(SOURCE / "adapters/lua", target, ignore=shutil.ignore_patterns("*.[ch]"))
        shutil.copytree(NGINX_LUA / "share/lua/5.1", target, dirs_exist_ok=True)
        for library in (BUILD / "adapters/lua").glob("*.so"):
            shutil.copy(library, target / "ratemap")
    return os.environ | {"LUA_PATH": f"{target}/?.lua;;", "LUA_CPATH": f"{target}/?.so;;"}


HAPROXY_CONFIG = """
global
    nbthread {threads}
    maxconn 200
    {user}
defaults
    option abortonclose
    timeout connect 30s
    timeout client 30s
    timeout server 30s
{site}
"""
HAPROXY_SITE = """
global
    {settings}
    setenv RATEMAP_CONFIG {config}
    setenv RATEMAP_ON_ERROR {on_error}
    lua-load-per-thread {module}
frontend web
    mode http
    bind 127.0.0.1:{port}
    {rules}
    default_backend app
backend app
    mode http
    server app 127.0.0.1:{backend}
"""
BY_ROUTES = "http-request lua.ratemap\nhttp-response lua.ratemap_response"


class HaProxy(Server):
    """One worker with WORKERS threads. `settings` are global, and `rules` are the frontend's."""

    def __init__(
        self,
        site,
        on_error="allow",
        settings="tune.bufsize 131072\ninsecure-fork-wanted",
        rules="filter lua.ratemap\n" + BY_ROUTES,
    ):
        super().__init__(site, on_error)
        self.settings, self.rules = settings, rules
        self.module = site.folder / "lua/ratemap/haproxy.lua"

    def site_text(self):
        return HAPROXY_SITE.format(
            **vars(self), config=self.site.config, backend=self.site.backend.port
        )

    def command(self):
        user = f"user {USER}\ngroup {USER}" if USER else ""
        text = HAPROXY_CONFIG.format(threads=WORKERS, user=user, site=self.site_text())
        (self.folder / "haproxy.cfg").write_text(text)
        return [program("haproxy"), "-W", "-db", "-f", self.folder / "haproxy.cfg"]

    def process_options(self):
        return {"env": install(self.site.folder)}

    def is_ready(self):
        return self.log().count("Loading success") > self.loads and self.takes_signals()

    def start(self):
        self.loads = self.log_file.exists() and self.log().count("Loading success")
        return super().start()

    def stop(self):
        """Also asserts that no Lua function failed, because HAProxy then just continues."""
        was_running = self.process
        super().stop()
        if was_running:
            self.site.assertNotRegex(self.log(), "Lua (function|filter|sample-fetch|converter) '")

    def takes_signals(self):
        """The master executes itself again after each start, and handles no signal meanwhile."""
        process = Path(f"/proc/{self.process.pid}")
        if b"HAPROXY_MWORKER_WAIT_ONLY" not in (process / "environ").read_bytes():
            return False
        masks = dict(re.findall(r"Sig(Cgt|Blk):\s*(\w+)", (process / "status").read_text()))
        return (int(masks["Cgt"], 16) & ~int(masks["Blk"], 16)) >> (signal.SIGUSR2 - 1) & 1

    def reload(self):
        old, self.loads = self.workers(), self.log().count("Loading success")
        self.process.send_signal(signal.SIGUSR2)
        wait_until(self.is_ready, self.log)
        return old

    def kill_workers(self):
        """The master exits with its worker, and a service manager starts it again."""
        killed = self.workers()
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        wait_until(lambda: not any(map(is_alive, killed)))
        self.start()


OPENRESTY_CONFIG = """
load_module {modules}/ndk_http_module.so;
load_module {modules}/ngx_http_lua_module.so;
{processes}
events {{}}
http {{
    {temporary_paths}
    access_log off;
    {site}
}}
"""
OPENRESTY_SITE = """
init_by_lua_block {{
    limits = require "ratemap.openresty"
    limits.init("{config}", {{ on_error = "{on_error}" }})
}}
upstream backend {{ server 127.0.0.1:{backend}; }}
{http}
server {{
    listen 127.0.0.1:{port};
    lua_check_client_abort on;
    {server}
}}
"""
PHASES = """
access_by_lua_block { limits.access() }
header_filter_by_lua_block { limits.header_filter() }
log_by_lua_block { limits.log() }
"""


class OpenResty(Nginx):
    def __init__(
        self,
        site,
        on_error="allow",
        server=PHASES + "location / { proxy_pass http://backend; }",
        **more,
    ):
        super().__init__(site, on_error, server, **more)

    def site_text(self):
        site = self.site
        return OPENRESTY_SITE.format(
            **vars(self) | {"config": site.config}, backend=site.backend.port
        )

    def config_text(self):
        return OPENRESTY_CONFIG.format(
            modules=NGINX_LUA / "lib/nginx/modules",
            processes=PROCESSES,
            temporary_paths=TEMPORARY_PATHS,
            site=self.site_text(),
        )

    def process_options(self):
        return {"env": install(self.site.folder)}


def quick_start(server_type, site, page, language):
    """Starts a server with the first policy file and configuration of a page of the manual."""
    policies, config = examples(page, "ini")[0], examples(page, language)[0]
    site.configure(policies[policies.index("[policy") :])
    server = server_type(site)
    for old, new in [
        ("/etc/ratemap/limits.ini", str(site.config)),
        ("/usr/share/lua/5.3", str(site.folder / "lua")),
        ("bind :80", f"bind 127.0.0.1:{server.port}"),
        ("listen 80", f"listen 127.0.0.1:{server.port}"),
        ("127.0.0.1:8000", f"127.0.0.1:{site.backend.port}"),
    ]:
        config = config.replace(old, new)
    server.site_text = lambda: config
    return server.start()
