"""Breaks a copy of the library in one way at a time.

The scheduler must fail each time, and the seed that it prints must fail in the same way.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from mutations import BREAKS

ROOT = Path(__file__).resolve().parents[3]
COPY = ROOT / "build/breaks"
PROGRAM = "tests/concurrency/scheduler/schedules"
BARE_PROGRAMS = ["clock", "mailbox", "leases"]


def run(*command):
    return subprocess.run(command, cwd=COPY, capture_output=True, text=True, check=False)


def must_run(*command):
    done = run(*command)
    if done.returncode != 0:
        sys.exit(done.stdout + done.stderr)


def prepare():
    shutil.rmtree(COPY, ignore_errors=True)
    for name in ["debian", "include", "lib", "tests"]:
        shutil.copytree(ROOT / name, COPY / name)
    for name in ["meson.build", "meson_options.txt"]:
        shutil.copy(ROOT / name, COPY)
    options = ["-Dcli=disabled", "-Dman=disabled", "-Dtests=enabled", "-Ddebug=false"]
    must_run("meson", "setup", "out", *options)


def edited(source, edits):
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        if source.count(old) != 1:
            sys.exit(f"this is no longer in the source just once, so update the break:\n{old}")
        source = source.replace(old, new)
    return source


def bare_finding(name, count):
    program = f"tests/concurrency/scheduler/{name}"
    must_run("ninja", "-C", "out", program)
    said = run(f"out/{program}", count).stderr
    found = re.search(r"seed (\d+): (.*)", said)
    if found and run(f"out/{program}", "1", found[1]).stderr == said:
        return f"{found[2]} (seed {found[1]})"
    return None


def finding(schedules):
    """What the scheduler says, if its seed says the same."""
    if schedules.split()[0] in BARE_PROGRAMS:
        return bare_finding(*schedules.split())
    must_run("ninja", "-C", "out", PROGRAM)
    said = run(f"out/{PROGRAM}", *schedules.split()).stderr
    found = re.search(r"(?:schedules: )?(.*); see it again with: schedules replay (\S+)", said)
    if found and run(f"out/{PROGRAM}", "replay", found[2]).stderr == said:
        return f"{found[1]} (seed {found[2]})"
    return None


def main():
    prepare()
    missed = 0
    for name, (schedules, file, *edits) in BREAKS.items():
        path = COPY / "lib" / file
        source = path.read_text()
        path.write_text(edited(source, edits))
        found = finding(schedules)
        path.write_text(source)
        print(f"{name}:\n    {found or 'NOT FOUND'}", flush=True)
        missed += found is None
    sys.exit(f"{missed} of {len(BREAKS)} were not found" if missed else 0)


if __name__ == "__main__":
    main()
