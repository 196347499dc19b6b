#!/usr/bin/env python3
"""Runs tests that use the real clock, and reruns one that fails while the machine stalls.

A syncer that cannot run for 400 ms misses its heartbeat, and checks then fall back. That is correct
behaviour, but it fails any test that expects exact counts. A watchdog that is independent of the
tests detects such stalls. A failure without a stall, a crash and a sanitizer report are final.
"""

import argparse
import os
import shlex
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

ATTEMPTS = 3
TICK_SECONDS = 0.05

# A heartbeat is sent every 100 ms and is valid for 400 ms, so a stall of 300 ms can expire it.
STALL_SECONDS = 0.25

FATAL_OUTPUT = ("CRASH", "Sanitizer", "runtime error:")


class Watchdog:
    """Sleeps in one thread on each CPU, because a hypervisor can stall a single virtual CPU."""

    def __init__(self) -> None:
        self.stalls: list[tuple[float, float]] = []
        self.last_tick = dict.fromkeys(os.sched_getaffinity(0), time.monotonic())
        for cpu in self.last_tick:
            threading.Thread(target=self.watch, args=(cpu,), daemon=True).start()

    def watch(self, cpu: int) -> None:
        os.sched_setaffinity(0, {cpu})
        while True:
            time.sleep(TICK_SECONDS)
            now = time.monotonic()
            if now - self.last_tick[cpu] >= STALL_SECONDS:
                self.stalls.append((self.last_tick[cpu], now))
            self.last_tick[cpu] = now

    def longest_stall_since(self, start: float) -> float:
        """Returns seconds. It includes a stall that a thread has not recorded yet."""
        now = time.monotonic()
        unrecorded = now - min(self.last_tick.values())
        return max([unrecorded, *(end - begin for begin, end in self.stalls if end > start)])


def run_with_retries(command: list[str], watchdog: Watchdog) -> int:
    """Prints the output of every attempt, and returns the exit status of the last."""
    for attempt in range(1, ATTEMPTS + 1):
        start = time.monotonic()
        result = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
        )
        stall = watchdog.longest_stall_since(start)
        output = result.stdout.decode(errors="replace")
        print(f"{shlex.join(command)}\n{output}", end="", flush=True)

        crashed = result.returncode < 0 or any(word in output for word in FATAL_OUTPUT)
        if result.returncode == 0 or crashed or stall < STALL_SECONDS:
            break
        print(f"attempt {attempt} of {ATTEMPTS} failed during a stall of {stall * 1000:.0f} ms")
    return result.returncode


def criterion_tests(program: list[str]) -> list[str]:
    """Lists the tests as SUITE/NAME."""
    listing = subprocess.check_output([*program, "--list"], encoding="utf-8")
    names, suite = [], ""
    for line in listing.splitlines():
        if ":" in line:
            suite = line.partition(":")[0]
        else:
            names.append(f"{suite}/{line.split()[1]}")
    if not names:
        sys.exit(f"{shlex.join(program)} lists no tests")
    return names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--criterion-jobs",
        type=int,
        metavar="N",
        help="run each test of a Criterion program separately, N at a time",
    )
    parser.add_argument("program")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    command = [options.program, *options.arguments]
    watchdog = Watchdog()

    if not options.criterion_jobs:
        sys.exit(run_with_retries(command, watchdog))

    # Meson names the emulator here in a cross build.
    program = [*shlex.split(os.environ.get("MESON_EXE_WRAPPER", "")), *command]
    names = criterion_tests(program)
    with ThreadPoolExecutor(options.criterion_jobs) as pool:
        statuses = pool.map(
            lambda name: run_with_retries([*program, "--filter", name], watchdog), names
        )
    failed = [name for name, status in zip(names, statuses, strict=True) if status != 0]
    print(f"{len(names) - len(failed)} of {len(names)} tests passed")
    if failed:
        sys.exit("failed: " + " ".join(failed))


if __name__ == "__main__":
    main()
