"""Mutation tests: inserts one known bug at a time in a copy of the library.

The scheduler must find each bug, and the seed that it prints must reproduce the same failure.
With --quick, only QUICK are run, and the others are only checked to still match the source.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from mutations import MUTATIONS, QUICK

ROOT = Path(__file__).resolve().parents[3]
COPY = ROOT / "build/mutation"
PROGRAM = "tests/concurrency/scheduler/schedules"
PROTOCOL_PROGRAMS = ["capacity", "clock", "mailbox", "takeover", "leases", "records"]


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
    for name in ["meson.build", "meson_options.txt", "package.json"]:
        shutil.copy(ROOT / name, COPY)
    options = ["-Dcli=disabled", "-Dman=disabled", "-Dtests=enabled", "-Dredis=disabled"]
    # Most of the time goes to compiling, since most bugs are found within a few schedules.
    options += ["-Ddebug=false", "-Doptimization=0"]
    must_run("meson", "setup", "out", *options)


def edited(source, edits):
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        if source.count(old) != 1:
            sys.exit(f"update mutations.py: this text must occur exactly once in its file:\n{old}")
        source = source.replace(old, new)
    return source


def find_in_protocol(name, count):
    program = f"tests/concurrency/scheduler/{name}"
    must_run("ninja", "-C", "out", program)
    report = run(f"out/{program}", count).stderr
    found = re.search(r"seed (\d+): (.*)", report)
    if found and run(f"out/{program}", "1", found[1]).stderr == report:
        return f"{found[2]} (seed {found[1]})"
    return None


def find_bug(schedules):
    """Returns the scheduler's report, if replaying its seed gives the same one."""
    if schedules.split()[0] in PROTOCOL_PROGRAMS:
        return find_in_protocol(*schedules.split())
    must_run("ninja", "-C", "out", PROGRAM)
    report = run(f"out/{PROGRAM}", *schedules.split()).stderr
    found = re.search(r"(?:schedules: )?(.*); see it again with: schedules replay (\S+)", report)
    if found and run(f"out/{PROGRAM}", "replay", found[2]).stderr == report:
        return f"{found[1]} (seed {found[2]})"
    return None


def main():
    for _, file, *edits in MUTATIONS.values():
        edited((ROOT / "lib" / file).read_text(), edits)
    names = QUICK if sys.argv[1:] == ["--quick"] else list(MUTATIONS)

    prepare()
    missed = 0
    for name in names:
        schedules, file, *edits = MUTATIONS[name]
        path = COPY / "lib" / file
        source = path.read_text()
        path.write_text(edited(source, edits))
        found = find_bug(schedules)
        path.write_text(source)
        print(f"{name}:\n    {found or 'NOT FOUND'}", flush=True)
        missed += found is None
    sys.exit(f"{missed} of {len(names)} were not found" if missed else 0)


if __name__ == "__main__":
    main()
