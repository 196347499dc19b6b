"""The cluster's groups at a tiny scale. Nothing here depends on how long anything takes."""

import json
import os
import subprocess
import sys
import unittest
from pathlib import Path

from bench.driver import cluster
from bench.driver.case import Fixtures, Options, Skipped
from bench.driver.cluster_load import Load, Traffic
from bench.driver.jobs import LONG_PERIOD
from bench.driver.redis_server import ClusterSupport, calls_in

BUILD = Path(os.environ["BUILD"])

# 200 requests, at a limit that gives back nothing while they last.
BRIEF = Traffic(2000, hosts=2, milliseconds=100)
LIMIT = f"20/{LONG_PERIOD}"


class Counting(unittest.TestCase):
    def test_probes_are_calls_and_what_a_script_does_is_not(self) -> None:
        counts = {"evalsha": 100, "hget": 100, "ping": 20, "script|load": 3, "info": 1}
        text = "".join(f"cmdstat_{name}:calls={n},usec=9\r\n" for name, n in counts.items())
        self.assertEqual(calls_in(text), 123)


class WithRedis(unittest.TestCase):
    def setUp(self) -> None:
        self.fixtures = self.enterContext(Fixtures(Options(BUILD, scale=1)))
        try:
            self.fixtures.get(ClusterSupport())
        except Skipped as reason:
            self.skipTest(str(reason))

    def test_hosts_that_share_nothing_show_as_overshoot(self) -> None:
        for algorithm in cluster.LEASED:
            found = Load(BRIEF, f"algorithm = {algorithm}\nlimit = {LIMIT}").run(self.fixtures, 1)
            self.assertEqual((found.quota, found.admitted, found.overshoot), (20, 40, 20))

    def test_without_leases_the_quota_is_met_exactly_and_each_admission_is_a_call(self) -> None:
        policy = cluster.cluster_policy("token-bucket", LIMIT, "lease = off")
        found = Load(BRIEF, policy, timeout_ms=10_000).run(self.fixtures, 1)
        self.assertEqual((found.offered, found.admitted, found.overshoot), (200, 20, 0))
        self.assertGreaterEqual(found.calls, 20)

    def test_a_row_of_each_group_runs(self) -> None:
        patterns = [
            "cluster-overload/sliding-counter, 4 hosts, moving, overdraft 5",
            "cluster-half-load/fixed-window, 4 hosts, skewed",
            "cluster-cold-keys/token-bucket, 1 host, cold",
            "cluster-calls/denied key",
            "cluster-cost/token-bucket*/verdict",
            "cluster-faults/*auto",
        ]
        options = ["--build", str(BUILD), "--scale", "0.001", "--rounds", "1", "--json"]
        command = [sys.executable, "-B", "-m", "bench.driver", *options, *patterns]
        run = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(run.returncode, 0, run.stderr)

        results = json.loads(run.stdout)
        self.assertEqual([len(one["rows"]) for one in results["groups"].values()], [1] * 4 + [3, 3])
        verdicts = {target["case"]: target["result"] for target in results["targets"]}
        case = "cluster, 3 × the limit, with overdraft: tokens over the bound"
        self.assertEqual(verdicts[case], "met")
