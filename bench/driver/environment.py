"""The machine and the software that a run's figures belong to."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

from .case import Failed, Options
from .programs import output_of


def _find(pattern: str, file: str) -> str:
    try:
        found = re.search(pattern, Path(file).read_text())
    except OSError:
        found = None
    return found[1] if found else "unknown"


def _version(program: str, option: str) -> list[str]:
    if not shutil.which(program):
        return []
    said = subprocess.run([program, option], capture_output=True, text=True, check=False)
    return [f"{program} {v}" for v in re.findall(r"\d+\.\d+\.\d+", said.stdout + said.stderr)[:1]]


def _folly(options: Options) -> list[str]:
    """Only its package has a version, and tools/dev puts that beside the build."""
    program = options.build / "bench/bench-folly"
    if not program.exists():
        return []
    packages = options.build.parent.glob("folly/conda-meta/folly-*.json")
    return [" ".join(package.name.split("-")[:2]) for package in packages] or ["folly"]


def use_library(folder: Path) -> None:
    os.environ["LD_LIBRARY_PATH"] = str(folder.resolve())


def describe(options: Options, library_folder: Path | None) -> dict[str, str]:
    about = output_of([options.build / "bench/bench-region", "library"])
    version, compiler, loaded = about.splitlines()
    if library_folder and Path(loaded).parent.resolve() != library_folder.resolve():
        raise Failed(f"{loaded} was loaded, and not the library in {library_folder}")

    cpu = _find(r"model name\s*: (.*)", "/proc/cpuinfo")
    clock = _find(r"(\S+)", "/sys/devices/system/clocksource/clocksource0/current_clocksource")
    huge_pages = [
        _find(r"\[(\w+)\]", f"/sys/kernel/mm/transparent_hugepage/{name}")
        for name in ("enabled", "shmem_enabled")
    ]
    peers = _folly(options) + _version("nginx", "-v") + _version("redis-server", "--version")
    origin = "installed" if library_folder else "as built"
    setting = {
        "machine": f"{cpu}, {platform.machine()}, {len(os.sched_getaffinity(0))} CPUs",
        "kernel": "Linux {}, clock {}, huge pages {} (shared memory: {})".format(
            platform.release().partition("-")[0], clock, *huge_pages
        ),
        "library": f"ratemap {version}, {compiler}, {origin}",
        "peers": ", ".join(peers) or "none",
    }
    if options.scale != 1:
        setting["scale"] = f"{options.scale:g} of the keys and rounds named: NOT A MEASUREMENT"
    return setting
