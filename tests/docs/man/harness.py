"""Parses the command's --help, which the man pages and the completions must match.

RATEMAP is the path of the program under test.
"""

import functools
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

RATEMAP = Path(os.environ["RATEMAP"])
ROOT = Path(__file__).resolve().parents[3]


def output_of(*words, **settings):
    done = subprocess.run(
        words, capture_output=True, encoding="utf-8", timeout=120, check=False, **settings
    )
    if done.returncode != 0 or done.stderr:
        raise AssertionError(f"{words} exited with {done.returncode}: {done.stderr}")
    return done.stdout


@functools.cache
def commands():
    return sorted(re.findall(r"^  (\w+)  ", output_of(RATEMAP, "--help"), re.MULTILINE))


@functools.cache
def options_of(command):
    """Maps each long option to the name of its value, or to "" for a flag."""
    text = output_of(RATEMAP, command, "--help")
    return dict(re.findall(r"^  (?:-\w,|   ) (--[\w-]+) ?(\S*)", text, re.MULTILINE))


def common_options():
    return set.intersection(*(set(options_of(command)) for command in commands()))


class Case(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix="ratemap-test-")
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.region = self.folder / "region"
        self.environment = os.environ | {
            "HOME": str(self.folder),
            "LC_ALL": "C.UTF-8",
            "PATH": f"{RATEMAP.parent}:{os.environ['PATH']}",
        }
        for name in ("RATEMAP_CONFIG", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
            self.environment.pop(name, None)
