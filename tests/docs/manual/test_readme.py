"""Runs the README's examples. tests/packaging also runs its build commands, on a bare Debian."""

import json
import os
import shutil
import subprocess

import pages
from harness import RATEMAP, ServerCase, is_listening, runs, wait_until

NOBODY = 65534


class Readme(ServerCase):
    @runs("../README.md", "Quick start", "ini")
    def setUp(self, policies):
        super().setUp()
        self.policies = policies
        self.configure(policies)

    @runs("../README.md", "Quick start", "console")
    def test_the_quick_start_reaches_a_429_without_root(self, session):
        # The unprivileged user may not be able to read the build folder.
        shutil.copy(RATEMAP, self.folder)
        for name, mode in (".", 0o1777), ("ratemap", 0o755), ("limits.ini", 0o644):
            (self.folder / name).chmod(mode)
        identity = {} if os.geteuid() else {"user": NOBODY, "group": NOBODY, "extra_groups": []}

        *_, build_and_serve = pages.blocks("README.md", "Quick start", "sh")
        serve = self.localize(build_and_serve.text.splitlines()[-1])
        arguments = serve.removeprefix("build/cli/tools/cli/ratemap").removesuffix("&").split()
        self.start("./ratemap", *arguments, env={}, stdout=subprocess.DEVNULL, **identity)
        wait_until(lambda: is_listening(self.ports[8000]), lambda: serve)
        self.run_session(self.localize(session))
        self.assertRegex(session, r" 429 Too Many Requests\n\Z")
        self.assertNotEqual((self.folder / "ratemap.demo").stat().st_uid, 0)

    @runs("../README.md", "Use it in a server", "ini")
    def test_the_route_applies_the_login_policy(self, route):
        self.configure(self.policies + route)
        request = {"time": 1e9, "remote_addr": "192.0.2.7", "request": "POST /auth/login HTTP/1.1"}
        decisions = self.replay(f"{json.dumps(request)}\n" * 11)
        self.assertEqual([each["allowed"] for each in decisions], [True] * 10 + [False])
