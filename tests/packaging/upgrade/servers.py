"""nginx and gunicorn, from whichever packages of ratemap are installed when they start."""

import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

NGINX_CONFIG = """
include /etc/nginx/modules-enabled/*ratemap.conf;
user www-data;
daemon off;
worker_processes 2;
pid {folder}/nginx.pid;
error_log stderr warn;
events {{}}
http {{
    access_log off;
    ratemap_config {folder}/limits.ini;
    ratemap routes;
    ratemap_log_level info;
    server {{
        listen 127.0.0.1:{port};
        location / {{ empty_gif; }}
    }}
}}
"""

APPLICATION = """
from ratemap.wsgi import RateLimitMiddleware

def hello(environ, start_response):
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [b"hello"]

app = RateLimitMiddleware(hello, "limits.ini")
"""


def wait_until(condition, what):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)


class Server:
    def __init__(self, folder, port):
        self.folder, self.port = folder, port

    def __str__(self):
        return f"{type(self).__name__} of {self.folder.name}"

    def start(self):
        self.process = subprocess.Popen(self.command(), cwd=self.folder)
        wait_until(self.is_listening, self)

    def stop(self):
        self.process.send_signal(self.graceful_stop)
        assert self.process.wait(120) == 0, f"{self} failed"

    def is_listening(self):
        assert self.process.poll() is None, f"{self} has exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def runs_replaced_code(self):
        """Whether the workers use a module that an upgrade has since replaced."""
        pid = self.process.pid
        workers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        lines = [line for w in workers for line in Path(f"/proc/{w}/maps").read_text().splitlines()]
        modules = [line for line in lines if "ratemap" in line and ".so" in line]
        assert modules, f"{self} has not loaded ratemap"
        return any(line.endswith("(deleted)") for line in modules)


class Nginx(Server):
    graceful_stop = signal.SIGQUIT

    def command(self):
        config = self.folder / "nginx.conf"
        config.write_text(NGINX_CONFIG.format(folder=self.folder, port=self.port))
        return ["nginx", "-c", config]


class Gunicorn(Server):
    graceful_stop = signal.SIGTERM

    def command(self):
        (self.folder / "site_app.py").write_text(APPLICATION)
        options = ["--workers=2", "--user=www-data", "--log-level=warning"]
        return ["gunicorn", *options, f"--bind=127.0.0.1:{self.port}", "site_app:app"]


class Syncer:
    """`ratemap sync`, which is the leader if it starts before the servers."""

    def __init__(self, host):
        self.host = host

    def start(self):
        self.process = subprocess.Popen(self.host.command("sync"))
        wait_until(self.host.region.exists, "the region")
        wait_until(self.has_redis, "Redis")

    def has_redis(self):
        return "\nratemap_redis_up 1\n" in self.host.ratemap("stats", "--prometheus")

    def stop(self):
        self.process.terminate()
        assert self.process.wait(120) == 0, "the syncer failed"

    def runs_replaced_code(self):
        return Path(f"/proc/{self.process.pid}/exe").readlink().name.endswith("(deleted)")


class Host:
    """A region with its own servers. Two hosts share nothing but Redis."""

    def __init__(self, index, policies):
        self.folder = Path(f"/srv/host-{index}")
        self.region = Path(f"/dev/shm/ratemap.{self.folder.name}")
        self.folder.mkdir()
        shutil.chown(self.folder, "www-data")
        settings = f"[ratemap]\nregion = {self.folder.name}\nowner = www-data\n"
        (self.folder / "limits.ini").write_text(settings + policies)
        self.servers = [Nginx(self.folder, 8000 + index), Gunicorn(self.folder, 9000 + index)]
        self.syncers = [Syncer(self)] if "[redis]" in policies else []

    def command(self, name, *arguments):
        return ["ratemap", name, "-c", self.folder / "limits.ini", *arguments]

    def ratemap(self, *arguments):
        return subprocess.check_output(self.command(*arguments), text=True)
