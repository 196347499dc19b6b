"""Converts sections of the manual into the shell commands that a reader would run."""

import re
import shlex
import sys

from machine import CHECKOUT, PRELUDE, SOURCE

sys.path.append(str(SOURCE / "tests/docs/manual"))
import pages


def write(name, text):
    return f"printf %s {shlex.quote(text)} >{shlex.quote(name)}"


def prints(command, expected):
    step = f"prints {shlex.quote(command)} {shlex.quote(expected)}"
    if address := re.search(r"http://127\.0\.0\.1:?(\d*)", command):
        return f"await_port {address[1] or 80}\n{step}"
    return step


def step_of(block):
    if block.language == "sh":
        return block.text
    if block.language == "console":
        return "\n".join(prints(command, output) for command, output in pages.commands(block.text))
    if name := re.search(r"[Ww]rite `([^`]+)`", block.before):
        return write(name[1], block.text)
    raise AssertionError(f'{block}: the block has no file name; put "Write `NAME`" above it')


def steps_of(page, heading):
    """Returns one shell step for each code block under the heading."""
    blocks = pages.blocks(page, heading)
    assert blocks, f"{page} has no example under {heading}"
    return [step_of(block) for block in blocks]


def ends_in_429(steps):
    assert steps[-1].endswith(" 429 Too Many Requests\n'"), steps[-1]
    return steps


def quick_start(page):
    """Returns the quick start of a how-to page. The first step installs the packages."""
    return ends_in_429(steps_of(f"docs/how-to/{page}.md", "Quick start"))


def install_steps(heading):
    return steps_of("docs/getting-started/install.md", heading)


def without_root(*steps):
    """Returns one step that runs the given steps as a new user, who owns the checkout."""
    script = "\n".join([PRELUDE, 'test "$(id -u)" != 0', *steps])
    return (
        f"useradd --create-home --user-group reader\nchown -R reader: {CHECKOUT}\n"
        "setpriv --reuid reader --regid reader --init-groups --reset-env "
        f"env LANG=C.UTF-8 bash -e -o pipefail -c {shlex.quote(script)}"
    )


LEAVE_CHECKOUT = 'cd "$(mktemp -d)"'
C_INSTALL, *C_EXAMPLE = quick_start("c-library")
WRITE_POLICIES, WRITE_PROGRAM, RUN_PROGRAM = C_EXAMPLE[:3]

FORKING_PYTHON = """\
import os, ratemap
limiter = ratemap.Limiter("limits.ini")
os.fork(), os.fork()
for _ in range(5):
    os.write(1, b"admitted\\n" if limiter.check("login", "alice") else b"denied\\n")
"""
TEN_OF_TWENTY = "     10 admitted\n     10 denied\n"


def python_limits_across_forks(python):
    run = prints(f"{python} login.py | sort | uniq -c", TEN_OF_TWENTY)
    return [LEAVE_CHECKOUT, WRITE_POLICIES, write("login.py", FORKING_PYTHON), run]
