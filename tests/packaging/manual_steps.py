"""Turns a section of the manual into the shell commands of somebody who follows it."""

import re
import shlex
import sys

from machine import SOURCE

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
        exchanges = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.MULTILINE)
        return "\n".join(prints(command, output) for command, output in exchanges)
    if name := re.search(r"[Ww]rite `([^`]+)`", block.before):
        return write(name[1], block.text)
    raise AssertionError(f"{block}: the page does not say which file this goes in")


def follow(page, heading):
    """A step for each block."""
    blocks = pages.blocks(page, heading)
    assert blocks, f"{page} has no example under {heading}"
    return [step_of(block) for block in blocks]


def ends_in_429(steps):
    assert steps[-1].endswith(" 429 Too Many Requests\n'"), steps[-1]
    return steps


def quick_start(server):
    """Its first step installs the packages."""
    return ends_in_429(follow(f"docs/how-to/{server}.md", "Quick start"))


def installing(heading):
    return follow("docs/getting-started/install.md", heading)


LEAVE_CHECKOUT = 'cd "$(mktemp -d)"'
README_INSTALL, *README_USE = ends_in_429(follow("README.md", "Use"))
WRITE_POLICIES, WRITE_PROGRAM, RUN_PROGRAM = README_USE[:3]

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
