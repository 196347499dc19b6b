"""Runs the nginx benchmark at a tiny scale. No test depends on the timings."""

import sys
import unittest
from importlib import import_module

from harness import BUILD, PRELOAD, SOURCE

sys.path.insert(0, str(SOURCE))
Options = import_module("bench.driver.case").Options
GROUPS = import_module("bench.driver.nginx_module").groups()
LOAD_GROUPS = import_module("bench.driver.nginx_load").groups()
POOL_GROUPS = import_module("bench.driver.worker_pool").groups()


class Benchmark(unittest.TestCase):
    @unittest.skipIf(PRELOAD, "the benchmark starts nginx without the sanitizer's runtime")
    def test_every_row_is_measured_on_requests_that_its_limiter_has_admitted(self):
        for group in GROUPS:
            table = group.measure(Options(BUILD, 0.0005), rounds=1)
            self.assertEqual(table.skipped, {})
            for case in group.cases:
                self.assertEqual(list(map(len, table.rows[case.row].values())), [1, 1], case.row)

    @unittest.skipIf(PRELOAD, "the benchmark starts nginx without the sanitizer's runtime")
    def test_every_row_under_load_has_its_figures(self):
        for group in LOAD_GROUPS:
            table = group.measure(Options(BUILD, 0.02), rounds=1)
            self.assertEqual(table.skipped, {})
            for case in group.cases:
                figures = [samples[0] for samples in table.rows[case.row].values()]
                self.assertEqual([figure > 0 for figure in figures], [True] * 4, case.row)

    @unittest.skipIf(PRELOAD, "the benchmark starts nginx without the sanitizer's runtime")
    def test_no_tenant_of_the_pool_gets_more_workers_than_its_limiter_gives(self):
        pool, weights = (group.measure(Options(BUILD, 0.02), rounds=1) for group in POOL_GROUPS)
        for (row, figures), most in zip(pool.rows.items(), [8, 7, 2, 6, 7, 6], strict=True):
            self.assertLessEqual(figures["busy, one alone"][0], most, row)
            self.assertGreater(figures["served %"][0], 0, row)
        self.assertGreater(weights.rows["weights 3 and 1"]["ratio"][0], 0)

    def test_a_build_without_the_module_is_skipped_with_the_reason(self):
        table = GROUPS[0].measure(Options(BUILD / "nothing", 0.0005), rounds=1)
        self.assertEqual(table.rows, {})
        self.assertEqual(set(table.skipped.values()), {"built without the nginx module"})
