"""gunicorn and uvicorn, with the package's middleware."""

import os
import shutil
import signal
import socket
from contextlib import suppress
from pathlib import Path

from harness import BUILD, PRELOAD, SOURCE, USER, WORKERS, Server, is_alive, program, wait_until

CURRENT = SOURCE / "build/python-servers/bin"


class PythonServer(Server):
    """`is_current` selects conda-forge's server and frameworks instead of Debian's. `framework` is
    "plain", "flask" (WSGI), "starlette" (ASGI) or "django". `mount` is a prefix such as "/shop"."""

    loads = None  # how many times the application is loaded at startup, if not by each worker

    def __init__(
        self, site, *, is_current=False, framework="plain", mount="", workers=WORKERS, **options
    ):
        super().__init__(site, **options)
        self.is_current, self.framework, self.mount = is_current, framework, mount
        self.worker_count = workers

    def program(self, name):
        if self.is_current and not (CURRENT / name).exists():
            raise AssertionError(f"{CURRENT / name} is missing; tools/dev servers fetches it")
        return CURRENT / name if self.is_current else program(name)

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
            "FRAMEWORK": self.framework,
            "SCRIPT_NAME": self.mount,  # gunicorn reads it
            "ON_ERROR": self.on_error,
            "BACKEND": str(self.site.backend.port),
            "PYTHONPATH": str(self.folder),
        }
        if PRELOAD:
            settings["PYTHONMALLOC"] = "malloc"  # so that the sanitizer sees each object
        return {"env": os.environ | settings}

    def start(self):
        loads = self.worker_count if self.loads is None else self.loads
        self.loads_when_ready = loads + (self.log_file.exists() and self.log().count("loaded\n"))
        return super().start()

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def is_ready(self):
        has_workers = self.worker_count == 1 or len(self.workers()) >= self.worker_count
        is_loaded = self.log().count("loaded\n") >= self.loads_when_ready
        return has_workers and is_loaded and self.is_listening()


class Gunicorn(PythonServer):
    application = "python_apps:wsgi()"
    options = []

    def command(self):
        self.copy_files()
        return [
            self.program("gunicorn"),
            *["--bind", f"127.0.0.1:{self.port}", "--workers", str(self.worker_count)],
            *["--timeout", "0", "--graceful-timeout", "2"],
            *(["--user", USER, "--group", USER] if USER else []),
            *(["--no-control-socket"] if self.is_current else []),
            *self.options,
            self.application,
        ]


class PreloadedGunicorn(Gunicorn):
    options = ["--preload"]
    loads = 1


class ThreadedGunicorn(Gunicorn):
    options = ["--threads", "2"]


class GunicornWithUvicornWorkers(Gunicorn):
    application = "python_apps:asgi()"
    options = ["--worker-class", "uvicorn.workers.UvicornWorker", "--forwarded-allow-ips", ""]


class DjangoMiddleware(Gunicorn):
    application = "python_apps:with_django_middleware('wsgi')"


class AsyncDjangoMiddleware(GunicornWithUvicornWorkers):
    application = "python_apps:with_django_middleware('asgi')"


class Uvicorn(PythonServer):
    application = ["--factory", "python_apps:asgi"]
    options = []

    def command(self):
        self.copy_files()
        return [
            self.program("uvicorn"),
            *["--host", "127.0.0.1", "--port", str(self.port), "--workers", str(self.worker_count)],
            *["--no-proxy-headers", "--no-access-log", "--root-path", self.mount],
            *(["--lifespan", "on"] if self.framework == "plain" else []),
            *self.options,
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
        self.start()


class Hypercorn(PythonServer):
    """It speaks HTTP/2, and runs the application under trio. Start it with `is_current`."""

    def command(self):
        self.copy_files()
        return [
            self.program("hypercorn"),
            *["--bind", f"127.0.0.1:{self.port}", "--workers", str(self.worker_count)],
            *["--worker-class", "trio", "python_apps:asgi()"],
        ]

    def process_options(self):
        return super().process_options() | ({"user": USER, "group": USER} if USER else {})


class UvicornWithH11(Uvicorn):
    """The default parser is httptools, which reads a target differently."""

    options = ["--http", "h11"]
