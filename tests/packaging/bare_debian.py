"""Runs the README's demo and tests on a bare Debian. This is slow, so it runs only if named."""

import unittest

from machine import Machine
from manual_steps import steps_of


class BareDebian(unittest.TestCase):
    def test_demo_and_test_install_their_dependencies_and_pass(self):
        (commands,) = steps_of("README.md", "Demo and tests")
        output = Machine().clone().run("if command -v cc python3; then exit 1; fi", commands)
        self.assertRegex(output, r"\b40 × 429")
        self.assertRegex(output, r"Fail: +0\b")
