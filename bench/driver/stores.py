"""Other limiters with ratemap as their store, beside their in-memory and their Redis stores.

One process takes 100 keys in turn, because the in-memory stores are fastest with few keys. The
Python requests are over their limit, which spares those stores a write to their logs.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .case import Case, Fixtures, Group, Meter, Skipped
from .nginx_load import free_port
from .peer_servers import serving_redis
from .programs import Command, Process, on_path, scratch_folder, started
from .python_package import meter_of

SOURCE = Path(__file__).resolve().parents[2]
SUBJECTS = SOURCE / "bench/subjects"
STORES = "ratemap", "memory", "Redis"

# Each row's language, and the name that its subject knows it by.
ROWS = {
    "limits, fixed-window": ("python", "fixed-window"),
    "limits, moving-window": ("python", "moving-window"),
    "limits, sliding-window-counter": ("python", "sliding-window-counter"),
    "Django cache, add and incr": ("python", "cache"),
    "Django REST framework throttle": ("python", "throttle"),
    "express-rate-limit, middleware": ("node", "middleware"),
    "express-rate-limit, store alone": ("node", "store"),
    "Rack::Attack, middleware": ("ruby", "middleware"),
    "Rack::Attack, cache.count": ("ruby", "count"),
}


def _needed(path: Path) -> Path:
    if not path.exists():
        raise Skipped(f"{path.name} is missing; tools/dev bench builds or installs it")
    return path


def _command(language: str, build: Path, folder: Path) -> Command:
    """The packages are put together in the folder, as their installers would do."""
    built, tools = build / "adapters" / language, SOURCE / "build"
    if language == "python":
        _needed(built / "ratemap/limits.py")
        python = _needed(tools / "python-servers/bin/python3")
        return [f"PYTHONPATH={built}", python, "-B", SUBJECTS / "python_stores.py"]

    shutil.copytree(SOURCE / "adapters" / language / "lib", folder / "lib")
    if language == "node":
        shutil.copy(_needed(built / "ratemap.node"), folder / "lib")
        path = f"NODE_PATH={folder}:{tools}/node/node_modules"
        return [path, _needed(tools / "node/bin/node"), SUBJECTS / "node_stores.js"]
    shutil.copy(_needed(built / "native.so"), folder / "lib/ratemap")
    return [f"RUBYLIB={folder}/lib", on_path("ruby"), SUBJECTS / "ruby_stores.rb"]


@dataclass(frozen=True)
class LoopbackRedis:
    @contextmanager
    def open(self, fixtures: Fixtures) -> Iterator[str]:
        port = free_port()
        with scratch_folder() as folder, serving_redis(folder / "socket", port):
            yield f"redis://127.0.0.1:{port}"


@dataclass(frozen=True)
class Subject:
    language: str
    call: str
    store: str

    @contextmanager
    def open(self, fixtures: Fixtures) -> Iterator[Process]:
        redis = fixtures.get(LoopbackRedis())  # without it, a row would lack a column
        with scratch_folder("/dev/shm") as memory, scratch_folder() as folder:
            url = {"ratemap": f"ratemap://{memory}/region", "memory": "memory://", "Redis": redis}
            command = _command(self.language, fixtures.options.build.resolve(), folder)
            with started(["/usr/bin/env", *command, self.call, url[self.store]]) as process:
                yield process

    def meter(self, fixtures: Fixtures) -> Meter:
        return meter_of(fixtures.get(self), fixtures.options)


def group() -> Group:
    cases = [
        Case(row, [store], Subject(*subject, store).meter)
        for row, subject in ROWS.items()
        for store in STORES
    ]
    return Group("stores", "ns for a request to another limiter", cases, rounds=60, starts=3)
