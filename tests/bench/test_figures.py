"""The driver's arithmetic, on figures whose answers are known."""

import gzip
import unittest

from bench.driver import accuracy, accuracy_traffic, tables, targets
from bench.driver.accuracy_traffic import Request
from bench.driver.case import matches
from bench.driver.programs import scratch_folder
from bench.driver.results import Results, Summary, Table


def outcome(
    case: str, group: str, rows: dict[str, list[float]], column: str = "verdict"
) -> targets.Outcome:
    table = Table("", {row: {column: samples} for row, samples in rows.items()})
    found = targets.outcomes(Results({}, {group: table}))
    return next(one for one in found if one.case == case)


class Figures(unittest.TestCase):
    def test_a_summary_is_the_quartiles(self) -> None:
        self.assertEqual(Summary.of([900, 1, 3, 2, 4]), (2, 3, 4))
        self.assertEqual(Summary.of([7]), (7, 7, 7))

    def test_a_cell_is_the_median_and_half_the_middle_half(self) -> None:
        text = tables.group("g", Table("ns", {"r": {"c": [10, 18, 20, 22, 90]}}), markdown=True)
        self.assertEqual(text, "g: ns\n\n|  | c |\n|---|--:|\n| r | 20.0 ±10% |\n")

    def test_ratios_are_taken_round_by_round(self) -> None:
        # The medians' ratio is 0.5, which would meet the target.
        rows = {"token-bucket": [10.0, 15.0, 50.0], "floor": [10.0, 30.0, 40.0]}
        found = outcome("1 key: verdict ÷ floor, upper quartile", "30-seconds", rows)
        self.assertEqual((found.measured, found.result), ((0.75, 1, 1.125), "missed"))

    def test_an_upper_quartile_target_is_not_met_by_the_median(self) -> None:
        rows = {"token-bucket": [5.0, 5.0, 15.0], "floor": [10.0, 10.0, 10.0]}
        found = outcome("1 key: verdict ÷ floor, upper quartile", "30-seconds", rows)
        self.assertEqual((found.measured, found.result), ((0.5, 0.5, 1), "missed"))

    def test_the_cost_of_headers_leaves_out_the_check(self) -> None:
        rows = {"ratemap with headers": [150.0], "ratemap": [100.0]}
        found = outcome("in nginx: five headers ÷ the check", "nginx-1-key", rows, "limit")
        self.assertEqual((found.measured, found.result), ((0.5, 0.5, 0.5), "met"))

    def test_the_faster_of_a_peers_forms_counts(self) -> None:
        rows = {"token-bucket": [10.0], "folly-map": [90.0], "folly-simd-map": [40.0]}
        found = outcome("10k keys: times faster than folly's map", "10k-keys", rows)
        self.assertEqual((found.measured, found.result), ((4, 4, 4), "met"))

    def test_a_target_without_its_peer_is_not_met(self) -> None:
        found = outcome("1 key: times faster than nginx", "1-key", {"token-bucket": [1.0]})
        self.assertEqual(found.result, "not measured")

    def test_patterns_match_part_by_part(self) -> None:
        for pattern in "a", "a/b*", "*/x|bb/c":
            self.assertTrue(matches(pattern, "a/bb/c"), pattern)
        for pattern in "bb", "a/b", "a/bb/c/d":
            self.assertFalse(matches(pattern, "a/bb/c"), pattern)

    def test_the_peak_counts_one_keys_admissions_in_a_half_open_window(self) -> None:
        requests = [Request(ms, "a") for ms in (0, 1, 2, 60_000)] + [Request(60_000, "b")]
        self.assertEqual(accuracy.peak(requests, [True] * 5), 3)
        self.assertEqual(accuracy.peak(requests, [True, False, True, True, True]), 2)

    def test_a_log_is_read_in_order_of_time(self) -> None:
        lines = (
            b'192.0.2.1 - - [01/Jan/1970:00:00:09 +0000] "GET / HTTP/1.1" 200 1\n'
            b"the rest of a broken line\n"
            b'192.0.2.2 - bob [01/Jan/1970:01:00:05 +0100] "GET / HTTP/1.1" 200 1\n'
        )
        with scratch_folder() as folder:
            (folder / "log.gz").write_bytes(gzip.compress(lines))
            requests = accuracy_traffic.recorded(folder / "log.gz")
        self.assertEqual(requests, [(5000, "192.0.2.2"), (9000, "192.0.2.1")])
