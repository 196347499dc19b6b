"""The benchmark's command lines. Their arguments are checked here; tests/bench runs the cases."""

import gzip
import shlex
import sys

from harness import Case, runs
from pages import EXAMPLES, SOURCE


class Benchmarks(Case):
    def selection(self, line):
        words = shlex.split(line, comments=True)
        self.assertEqual(words[:2], ["tools/dev", "bench"])
        driver = sys.executable, "-B", "-m", "bench.driver"
        environment = self.environment | {"PYTHONPATH": str(SOURCE)}
        return self.run_program(*driver, *words[2:], "--list", env=environment)

    @runs("reference/performance.md", "Running the benchmark", "sh")
    def test_every_command_line_is_accepted_and_selects_something(self, lines):
        for line in lines.splitlines():
            self.assertIn("1-key/token-bucket/verdict", self.selection(line))

    @runs("reference/accuracy.md", "Figures", "sh")
    def test_a_log_of_one_s_own_joins_the_comparison_of_windows(self, line):
        log = (EXAMPLES / "access.log").read_bytes()
        (self.folder / "access.log.gz").write_bytes(gzip.compress(log))
        self.assertIn("accuracy/access at 10, sliding-log", self.selection(line))
