"""`ratemap stats`, and the example alerts and dashboard that use its metrics."""

import json
import re

from harness import EXAMPLES, Case

POLICIES = """
[policy p]
algorithm = sliding-log
limit = 2/h
keys = 100
[policy trial]
limit = 1/d
dry_run = true
record_keys = false
"""
SHARED = """
[redis]
url = unix:///nonexistent
[policy shared]
limit = 1/d
keys = 100
scope = cluster
"""


def metrics_in(text):
    """The names of the metrics. A histogram is named by its buckets."""
    names = set(re.findall(r"ratemap_\w+", re.sub(r"(?m)^#.*", "", text)))
    return {name for name in names if not name.endswith(("_sum", "_count"))}


class Stats(Case):
    def setUp(self):
        super().setUp()
        self.configure(POLICIES)
        for key in "aaaaab":
            self.ratemap("check", "p", key)
            self.ratemap("check", "trial", key)

    def test_the_json_counters_match_the_decisions(self):
        strict, trial = self.stats_of("p"), self.stats_of("trial")
        names = ["allowed", "denied", "would_deny", "ran_dry", "evicted", "live_keys", "capacity"]
        self.assertEqual([strict[name] for name in names], [3, 3, 0, 1, 0, 2, 100])
        self.assertEqual([trial[name] for name in names], [6, 0, 4, 2, 0, 2, 100000])
        self.assertEqual(
            [(key["key"], key["denials"]) for key in strict["denied_keys"]], [("a", 3)]
        )
        self.assertEqual(trial["denied_keys"], [])
        self.assertGreater(strict["latency"]["samples"], 0)

    def test_the_table_has_a_row_for_each_policy(self):
        heading, strict, _ = (line.split() for line in self.succeeds("stats").splitlines())
        row = dict(zip(heading, strict, strict=True))
        self.assertEqual((row["POLICY"], row["ALLOWED"], row["LIVE_KEYS"]), ("p", "3", "2"))

    def test_prometheus_accepts_the_metrics(self):
        metrics = self.succeeds("stats", "--prometheus")
        self.assertIn('\nratemap_would_deny_total{policy="trial"} 4\n', metrics)
        self.fails_with("not both", "stats", "--prometheus", "--json")
        self.promtool("check", "metrics", stdin=metrics.encode())

    def test_cluster_metrics_appear_only_with_a_cluster_policy(self):
        commands = ["stats", "stats --json", "stats --prometheus", "top --interval=.05"]
        for command in commands:
            self.assertNotRegex(
                self.succeeds(*command.split()), "(?i)redis|(?<!key_)fallback|lease"
            )
        self.configure(POLICIES + SHARED)
        self.succeeds("apply")
        for command in commands:
            self.assertRegex(
                self.succeeds(*command.split()), "(?is)(?=.*redis)(?=.*(?<!key_)fallback)"
            )
        self.assertNotIn("fallback", self.stats_of("p"))
        self.assertNotIn('fallback_total{policy="p"}', self.succeeds("stats", "--prometheus"))

    def test_every_output_counts_the_records_without_naming_a_key(self):
        self.configure(
            "max_auto_bans = 2\n[policy p]\nlimit = 0/h\n[policy b]\nlimit = 1/h\nban = 1d"
        )
        self.succeeds("apply")
        for key in "xxyyzz":
            self.ratemap("check", "b", key)
        for line in (
            "ban --policy=p secret",
            "ban 192.0.2.0/24",
            *(f"allow 10.0.0.{number}" for number in range(2)),
            *(f"override p {number} --unlimited" for number in range(3)),
            *(f"grant p {number} 1" for number in range(4)),
        ):
            self.succeeds(*line.split())

        stats = self.json_of("stats")
        names = ["bans", "bans_started", "overrides", "credits"]
        counts = [[policy[name] for name in names] for policy in stats["policies"].values()]
        self.assertEqual(counts, [[1, 0, 3, 4], [2, 3, 0, 0]])
        self.assertEqual(
            stats["records"],
            {"banned_networks": 1, "allowed_networks": 2, "used": 11, "max_records": 10000}
            | {"auto_bans": 2, "max_auto_bans": 2, "evicted_bans": 1, "unsynced": 0},
        )
        for command in (["stats"], ["top", "--interval=.05"]):
            self.assertRegex(self.succeeds(*command), r"CREDITS\np +1 +0 +3 +4\nb +2 +3 +0 +0\n")
        self.assertIn("1 banned, 2 allowed", self.succeeds("top", "--interval=.05"))

        metrics = self.succeeds("stats", "--prometheus")
        for sample in ('bans{policy="b"} 2', "banned_networks 1", "evicted_bans_total 1"):
            self.assertIn(f"\nratemap_{sample}\n", metrics)
        self.assertNotRegex(metrics, r"secret|192\.0")

    def test_it_says_which_clock_is_in_use(self):
        self.configure("clock = system\n" + POLICIES)
        self.assertIn("clock auto -> system", self.succeeds("apply"))
        self.assertEqual(json.loads(self.succeeds("stats", "--json"))["clock"], "system")
        self.assertIn("\nratemap_region_cpu_clock 0\n", self.succeeds("stats", "--prometheus"))

    def offered_metrics(self):
        pool = "[policy pool]\nalgorithm = fair-share\nlimit = 8\n"
        route = "[route r]\nmatch = /*\napply = pool\n"
        descriptor = "[descriptor d]\ndomain = edge\nmatch = user\napply = p\n"
        self.configure(POLICIES + SHARED + pool + route + descriptor)
        self.succeeds("apply")
        return metrics_in(self.succeeds("stats", "--prometheus"))

    def test_the_alerts_use_only_metrics_that_exist(self):
        used = metrics_in((EXAMPLES / "alerts.yml").read_text())
        self.assertGreater(len(used), 3)
        self.assertLessEqual(used, self.offered_metrics())

    def test_the_dashboard_shows_every_metric_but_the_regions_own(self):
        offered = {name for name in self.offered_metrics() if "_region_" not in name}
        self.assertEqual(metrics_in((EXAMPLES / "grafana.json").read_text()), offered)

    def test_the_dashboards_queries_parse(self):
        panels = json.loads((EXAMPLES / "grafana.json").read_text())["panels"]
        queries = [target["expr"] for panel in panels for target in panel["targets"]]
        rules = [
            {"record": f"query:{index}", "expr": query.replace("$__rate_interval", "1m")}
            for index, query in enumerate(queries)
        ]
        path = self.folder / "queries.yml"
        path.write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
        self.promtool("check", "rules", path)

    def test_each_alert_fires_on_its_fault_and_none_on_healthy_traffic(self):
        healthy = {"allowed_total": "0+600x60", "live_keys": "10x60", "capacity_keys": "100x60"}
        healthy |= {"region_split": "0x60", "syncer_up": "1x60", "redis_up": "1x60"}
        healthy["fallback_total"] = healthy["http_failed_open_total"] = "7x60"
        healthy["http_failed_closed_total"] = "0x60"
        healthy |= {f"{name}_total": "0x60" for name in ["denied", "evicted", "table_full"]}
        healthy |= {"records": "10x60", "max_records": "100x60"}
        healthy |= {"evicted_bans_total": "3x60", "unsynced_records": "0 4 0x58"}
        healthy |= {"route_response_fallbacks_total": "2x60", "unowned_total": "0x60"}
        healthy |= {"descriptor_allowed_total": "0+600x60", "descriptor_denied_total": "0x60"}
        healthy["http_unmatched_descriptors_total"] = "0+5x60"
        faults = {
            None: {},
            "RatemapEvictingLiveKeys": {"evicted_total": "0+5x60"},
            "RatemapTableFull": {"table_full_total": "0+5x60"},
            "RatemapNearCapacity": {"live_keys": "90x60"},
            "RatemapRecordsNearCapacity": {"records": "90x60"},
            "RatemapEvictingBans": {"evicted_bans_total": "0+5x60"},
            "RatemapRecordsUnsynced": {"unsynced_records": "4x60"},
            "RatemapRegionSplit": {"region_split": "1x60"},
            "RatemapFailingOpen": {"http_failed_open_total": "0+5x60"},
            "RatemapFailingClosed": {"http_failed_closed_total": "0+5x60"},
            "RatemapNoDescriptorMatches": {"descriptor_allowed_total": "0x60"},
            "RatemapResponsesMissing": {"route_response_fallbacks_total": "0+5x60"},
            "RatemapPermitsUnowned": {"unowned_total": "0+5x60"},
            "RatemapDenyingMuch": {"denied_total": "0+600x60"},
            "RatemapFallingBack": {"fallback_total": "0+5x60"},
            "RatemapRedisUnreachable": {"redis_up": "0x60"},
            "RatemapNoSyncer": {"syncer_up": "0x60", "redis_up": "0x60"},
        }
        tests = [
            {
                "input_series": [
                    {"series": f'ratemap_{name}{{policy="p"}}', "values": values}
                    for name, values in (healthy | fault).items()
                ],
                "promql_expr_test": [
                    {
                        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                        "eval_time": "45m",
                        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}]
                        if alert
                        else [],
                    }
                ],
                "interval": "1m",
            }
            for alert, fault in faults.items()
        ]
        path = self.folder / "alert-tests.yml"
        path.write_text(json.dumps({"rule_files": [str(EXAMPLES / "alerts.yml")], "tests": tests}))
        self.promtool("test", "rules", path)
