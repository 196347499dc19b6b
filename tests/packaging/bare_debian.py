"""The README's two commands. It repeats the whole of `tools/dev test`, so it runs only if named."""

import unittest

from manual_steps import follow
from machine import Machine


class BareDebian(unittest.TestCase):
    def test_the_readmes_two_commands_install_what_they_need_and_pass(self):
        (commands,) = follow("README.md", "ratemap")
        output = Machine().clone().run("if command -v cc python3; then exit 1; fi", commands)
        self.assertRegex(output, r"\b40 × 429")
        self.assertRegex(output, r"Fail: +0\b")
