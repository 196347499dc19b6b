"""Runs the test scripts and examples of a language's package."""

import struct
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from harness import PRELOAD, SOURCE, TIMEOUT

sys.path.append(str(SOURCE / "tests/docs/manual"))
pages = import_module("pages")


def examples(page, language, heading=None):
    return [block.text for block in pages.blocks(f"docs/how-to/{page}.md", heading, language)]


def with_frozen_clock(site, environment):
    """The script moves the clock by writing to the file FROZEN_CLOCK; see frozen_clock.c."""
    shim, clock = site.folder / "frozen_clock.so", site.folder / "clock"
    source = Path(__file__).with_name("frozen_clock.c")
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", shim, source], check=True)
    clock.write_bytes(struct.pack("q", 1_600_000_000_000))  # in the past, so that timers end
    return environment | {
        "FROZEN_CLOCK": str(clock),
        "LD_PRELOAD": f"{shim} {PRELOAD or ''}",
        "ASAN_OPTIONS": environment.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }


def with_redis(site, environment):
    """The script may stop and continue the process REDIS_PID."""
    process, section = site.start_redis()
    return environment | {"REDIS_PID": str(process.pid), "REDIS_SECTION": section}


def output_of(site, *command, env, cwd=None, timeout=4 * TIMEOUT):
    done = subprocess.run(
        command,
        env=env,
        cwd=cwd or site.folder,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    site.assertEqual(done.returncode, 0, done.stdout + done.stderr)
    return done.stdout
