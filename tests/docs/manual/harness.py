"""Runs the manual's examples in a temporary folder. RATEMAP_BUILD is the Meson build folder."""

import functools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import unittest
from contextlib import suppress
from pathlib import Path

import pages

sys.path.append(str(pages.SOURCE / "tests/support"))
from processes import TIMEOUT, children_of, free_port, wait_until

__all__ = ["TIMEOUT", "free_port", "wait_until"]

BUILD = Path(os.environ["RATEMAP_BUILD"]).resolve()
RATEMAP = BUILD / "tools/cli/ratemap"

WORKERS = 4

# The code blocks that have a test.
TESTED_BLOCKS = set()


def runs(page, heading, language):
    """Passes each matching code block as an argument, so adding or removing one fails the test.

    The page's path is relative to docs/.
    """
    blocks = pages.blocks(os.path.normpath(f"docs/{page}"), heading, language)
    TESTED_BLOCKS.update(blocks)

    def decorator(test):
        @functools.wraps(test)
        def with_blocks(self, *texts):
            return test(self, *texts, *(block.text for block in blocks))

        return with_blocks

    return decorator


def program(name):
    found = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    if not found:
        raise AssertionError(f"{name} is not on PATH; tools/dev servers fetches it")
    return found


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Case(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix="ratemap-manual-")
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.environment = os.environ | {
            "PATH": f"{RATEMAP.parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(BUILD / "adapters/python"),
            "RATEMAP_CONFIG": str(self.folder / "limits.ini"),
        }

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def configure(self, text, name="limits.ini"):
        """Writes a policy file with its region in the test's folder, so no real region is used."""
        if "[ratemap]" not in text:
            text = f"[ratemap]\n{text}"
        if not re.search(r"(?m)^region *=", text):
            text = text.replace("[ratemap]", "[ratemap]\nregion = test")
        self.write(name, re.sub(r"(?m)^region *= *", f"region = {self.folder}/ratemap.", text))

    def run_program(self, *command, statuses=(0,), **options):
        """Returns its standard output and standard error."""
        done = subprocess.run(
            command,
            **{"cwd": self.folder, "env": self.environment, "input": ""} | options,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=TIMEOUT,
        )
        self.assertIn(done.returncode, statuses, done.stdout)
        return done.stdout.replace(str(self.folder), "/dev/shm")

    def ratemap(self, *arguments, **options):
        return self.run_program(RATEMAP, *arguments, **options)

    def json_of(self, command, *arguments):
        return json.loads(self.ratemap(command, "--json", *arguments, statuses=(0, 1)))

    def remaining(self, policy, key):
        return self.json_of("peek", "--", policy, key)["remaining"]

    def replay(self, events):
        lines = self.ratemap("replay", "--decisions", input=events).splitlines()
        return [json.loads(line) for line in lines if not line.startswith("ratemap:")]

    def shell(self, script, **options):
        return self.run_program("bash", "-o", "pipefail", "-c", script, **options)

    def run_session(self, session, **options):
        """Runs each command of a console block and compares its output with the block."""
        actual = "".join(
            f"$ {command}\n{self.shell(command, **options)}"
            for command, _ in pages.commands(session)
        )
        self.assertEqual(actual, session)

    def start(self, *command, **options):
        process = subprocess.Popen(
            command,
            **{"cwd": self.folder, "env": self.environment} | options,
            text=True,
            start_new_session=True,
        )
        self.addCleanup(self.stop, process)
        return process

    @staticmethod
    def stop(process):
        with process, suppress(ProcessLookupError):
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)

    def start_logging(self, *command):
        """Starts a program, and returns a function that reads its output so far."""
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as log:
            self.start(*command, stdout=log, stderr=log)
        return Path(log.name).read_text

    def compile(self, source, fragment=""):
        """Compiles the source, with its EXAMPLE line replaced by the fragment."""
        self.write("example.c", source.replace("    EXAMPLE\n", textwrap.indent(fragment, "    ")))
        self.run_program(
            *["cc", "-std=gnu11", "-Wall", "-Wextra", "-Werror", "example.c", "-o", "example"],
            *[f"-I{pages.SOURCE}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib"],
            "-lratemap",
        )
        return self.folder / "example"


class ServerCase(Case):
    """Follows a page whose servers listen on the ports 8000 and 8001, using free ports instead."""

    varying = None  # a pattern for output that depends on the time

    def setUp(self):
        super().setUp()
        self.ports = {port: free_port(self) for port in (8000, 8001)}

    def localize(self, text):
        for port, own in self.ports.items():
            text = text.replace(f"127.0.0.1:{port}", f"127.0.0.1:{own}")
        return re.sub(r"/(etc|var/lib)/ratemap/", f"{self.folder}/", text)

    def start_server(self, port, name, *arguments):
        """Returns the process once it listens and has all its workers."""
        log = self.folder / f"{name}.log"
        with log.open("a") as output:
            process = self.start(program(name), *arguments, stdout=output, stderr=output)

        def is_ready():
            self.assertIsNone(process.poll(), log.read_text())
            return is_listening(self.ports[port]) and len(children_of(process.pid)) == WORKERS

        wait_until(is_ready, log.read_text)
        return process

    def follow(self, session):
        """Like run_session, but ignores what is `varying`."""
        for command, output in pages.commands(self.localize(session)):
            texts = self.shell(command), output.replace(str(self.folder), "/dev/shm")
            actual, expected = (re.sub(self.varying, "…", text) for text in texts)
            self.assertEqual(actual, expected, f"$ {command}\n{texts[0]}")
