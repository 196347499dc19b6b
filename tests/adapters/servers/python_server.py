"""gunicorn and uvicorn, with the package's middleware."""

import os
import shutil
import signal
import socket
from contextlib import suppress
from pathlib import Path

from harness import BUILD, PRELOAD, USER, WORKERS, Server, is_alive, program, wait_until


class PythonServer(Server):
    loads = WORKERS  # how many times the application is loaded at startup

    def copy_files(self):
        """Copies the package and the applications to a folder that USER can read."""
        shutil.copytree(
            BUILD / "adapters/python/ratemap", self.folder / "ratemap", dirs_exist_ok=True
        )
        shutil.copy(Path(__file__).with_name("python_apps.py"), self.folder)
        for path in self.folder.rglob("*"):
            path.chmod(path.stat().st_mode | (0o555 if path.is_dir() else 0o444))

    def process_options(self):
        settings = {
            "LIMITS": str(self.site.config),
            "ON_ERROR": self.on_error,
            "BACKEND": str(self.site.backend.port),
            "PYTHONPATH": str(self.folder),
        }
        if PRELOAD:
            settings["PYTHONMALLOC"] = "malloc"  # so that the sanitizer sees each object
        return {"env": os.environ | settings}

    def is_ready(self):
        return super().is_ready() and self.log().count("loaded\n") >= self.loads


class Gunicorn(PythonServer):
    application = "python_apps:wsgi()"
    options = []

    def command(self):
        self.copy_files()
        return [
            program("gunicorn"),
            *["--bind", f"127.0.0.1:{self.port}", "--workers", str(WORKERS)],
            *["--timeout", "0", "--graceful-timeout", "2"],
            *(["--user", USER, "--group", USER] if USER else []),
            *self.options,
            self.application,
        ]


class PreloadedGunicorn(Gunicorn):
    options = ["--preload"]
    loads = 1


class GunicornWithUvicornWorkers(Gunicorn):
    application = "python_apps:asgi()"
    options = ["--worker-class", "uvicorn.workers.UvicornWorker", "--forwarded-allow-ips", ""]


class Uvicorn(PythonServer):
    application = ["--factory", "python_apps:asgi", "--lifespan", "on"]

    def command(self):
        self.copy_files()
        return [
            program("uvicorn"),
            *["--host", "127.0.0.1", "--port", str(self.port), "--workers", str(WORKERS)],
            *["--no-proxy-headers", "--no-access-log"],
            *self.application,
        ]

    def process_options(self):
        return super().process_options() | ({"user": USER, "group": USER} if USER else {})

    def workers(self):
        """Excludes multiprocessing's resource tracker."""
        found = []
        for pid in super().workers():
            with suppress(OSError):
                if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    found.append(pid)
        return found

    def kill_workers(self):
        """uvicorn 0.17 does not replace dead workers, so restart it, as systemd would."""
        killed = self.workers()
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        wait_until(lambda: not any(map(is_alive, killed)) and not self.is_listening())
        self.loads += WORKERS
        self.start()

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
