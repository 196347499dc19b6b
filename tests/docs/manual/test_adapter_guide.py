"""Compiles and runs the example of docs/how-to/writing-an-adapter.md."""

import re

import pages
from harness import Case, runs

PAGE = "how-to/writing-an-adapter.md"


def without_countdown(output):
    """The seconds left in the minute depend on how fast the machine is."""
    return re.sub(r"(?m)(;t=|Retry-After: )(60|5\d)$", r"\g<1>60", output)


class Example(Case):
    @runs(PAGE, "A complete example", None)
    def test_the_adapter_prints_what_the_page_shows(self, source, policies, session):
        self.compile(source).rename(self.folder / "adapter")
        self.configure(policies)
        [(command, output)] = pages.commands(session)
        self.assertEqual(without_countdown(self.shell(command)), output)

    @runs(PAGE, "A complete example", "c")
    def test_the_adapter_fails_open_and_logs_once_without_a_policy_file(self, source):
        lines = self.run_program(self.compile(source), input="GET / 192.0.2.7\n" * 3).splitlines()
        self.assertRegex(lines[0], r"^ratemap: cannot open the limiter: .*limits\.ini")
        self.assertEqual(lines[1:], ["200 ERROR"] * 3)
