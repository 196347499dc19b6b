"""Runs the benchmarks of the gateways at a tiny scale. No test depends on the timings."""

import sys
import unittest
from importlib import import_module

from harness import BUILD, SOURCE, without_sanitizer

sys.path.insert(0, str(SOURCE))
Options = import_module("bench.driver.case").Options
GROUPS = import_module("bench.driver.gateways").groups()


@without_sanitizer
class Benchmark(unittest.TestCase):
    def test_every_row_is_measured_on_requests_that_its_limiter_has_admitted(self):
        for group in GROUPS:
            table = group.measure(Options(BUILD, 0.01), rounds=1)
            self.assertEqual(table.skipped, {})
            for case in group.cases:
                self.assertEqual(
                    [*map(len, table.rows[case.row].values())], [1] * len(case.columns)
                )
                self.assertGreater(min(map(min, table.rows[case.row].values())), 0, case.row)
