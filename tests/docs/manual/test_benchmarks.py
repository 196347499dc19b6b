"""Checks the arguments of the documented benchmark commands. tests/bench runs the benchmarks."""

import gzip
import shlex
import sys

from harness import Case, runs
from pages import EXAMPLES, SOURCE


class Benchmarks(Case):
    def selected_cases(self, line):
        words = shlex.split(line, comments=True)
        self.assertEqual(words[:2], ["tools/dev", "bench"])
        driver = sys.executable, "-B", "-m", "bench.driver"
        environment = self.environment | {"PYTHONPATH": str(SOURCE)}
        return self.run_program(*driver, *words[2:], "--list", env=environment)

    @runs("reference/performance.md", "Running the benchmark", "sh")
    def test_every_command_line_is_accepted_and_selects_something(self, lines):
        for line in lines.splitlines():
            self.assertIn("1-key/token-bucket/verdict", self.selected_cases(line))

    @runs("reference/algorithms.md", "Window accuracy", "sh")
    def test_a_custom_log_is_added_to_the_accuracy_benchmark(self, line):
        log = (EXAMPLES / "access.log").read_bytes()
        (self.folder / "access.log.gz").write_bytes(gzip.compress(log))
        self.assertIn("accuracy/access at 10, sliding-log", self.selected_cases(line))
