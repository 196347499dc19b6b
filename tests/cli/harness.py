"""Helpers for the command-line tests. RATEMAP is the path of the program under test."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))
from processes import children_of, free_port, is_alive, wait_until

__all__ = ["children_of", "free_port", "is_alive", "wait_until"]

RATEMAP = os.environ["RATEMAP"]
SOURCE = Path(__file__).resolve().parents[2]
EXAMPLES = SOURCE / "docs/examples"
EXAMPLE = EXAMPLES / "api.ini"

NASTY_KEY = b'"\\\r\n\x1b[2J\x7f\xc2\x9b\xe2\x80\xae/\xc3\xa9\xff'
SAFE_TEXT = r"\A[^\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e]+\Z"


class Case(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix="ratemap-test-")
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.region = self.folder / "region"
        self.config = self.folder / "policies.ini"

    def configure(self, policies):
        self.config.write_text(f"[ratemap]\nregion = {self.region}\n{policies}\n")

    def ratemap(self, *arguments, stdin=b"", stdout=subprocess.PIPE):
        return subprocess.run(
            [RATEMAP, *arguments],
            input=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
            env=os.environ | {"RATEMAP_CONFIG": str(self.config)},
            timeout=60,
            check=False,
        )

    def succeeds(self, *arguments, stdin=b"", status=0):
        done = self.ratemap(*arguments, stdin=stdin)
        self.assertEqual((done.returncode, done.stderr), (status, b""))
        return done.stdout.decode()

    def json_of(self, *arguments, stdin=b"", status=0):
        return json.loads(self.succeeds("--json", *arguments, stdin=stdin, status=status))

    def notes(self, message, *arguments):
        done = self.ratemap(*arguments)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stderr.decode(), f"ratemap: note: .*{re.escape(message)}")
        return done.stdout.decode()

    def fails_with(self, message, *arguments):
        done = self.ratemap(*arguments)
        self.assertEqual((done.returncode, done.stdout), (2, b""), done.stderr)
        self.assertIn(message, done.stderr.decode())
        self.assertRegex(done.stderr.decode(), r"\A[^\x00-\x1f\x7f-\x9f]+\n\Z")

    def stats_of(self, policy):
        return self.json_of("stats")["policies"][policy]

    def promtool(self, *arguments, stdin=b""):
        if not shutil.which("promtool"):
            self.skipTest("needs promtool")
        done = subprocess.run(
            ["promtool", *arguments], input=stdin, capture_output=True, timeout=60, check=False
        )
        self.assertEqual(done.returncode, 0, (done.stdout + done.stderr).decode())
