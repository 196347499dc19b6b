"""The commands with cluster policies, against a real Redis."""

import json
import select
import shutil
import signal
import socket
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster_harness import PASSWORD, ClusterCase, Host, Redis, Server
from harness import EXAMPLES, RATEMAP, Case, wait_until
from test_serve import read_to_end

HOST_POLICIES = """
[policy own]
limit = 10/d
keys = 100
[policy gate]
algorithm = concurrency
limit = 1
hold = 1h
keys = 100
"""
POLICIES = f"""{HOST_POLICIES}
[policy exact]
limit = 10/d
keys = 100
scope = cluster
lease = off
[policy leased]
limit = 10/d
keys = 100
scope = cluster
[policy batched]
limit = 1000/366d
keys = 100
scope = cluster
lease = 50
[policy quick]
limit = 5/s
burst = 1
keys = 100
scope = cluster
on_unreachable = deny
[policy spaced]
algorithm = leaky-bucket
limit = 5/s
queue = 10000
keys = 100
scope = cluster
lease = off
"""


class Records(ClusterCase):
    def test_a_record_waits_for_a_syncer_and_then_reaches_the_other_host(self):
        first, second = Host(self, "first", POLICIES), Host(self, "second", POLICIES)
        for line in ("ban 192.0.2.0/24 --cluster", "override exact a --limit=50/d"):
            done = first.run(*line.split())
            self.assertIn(b"on every host", done.stdout)
            self.assertRegex(done.stderr, b"stay on this host for now, .* has no syncer")
        self.assertEqual(first.json_of("stats")["records"]["unsynced"], 2)

        first.sync()
        second.sync()
        wait_until(lambda: second.json_of("show", "a")["policies"]["exact"]["limit"] == 50)
        wait_until(lambda: not second.json_of("explain", "GET", "/", "--from=192.0.2.7")["allowed"])
        done = second.run("unban", "192.0.2.0/24")
        self.assertEqual((done.stdout, done.stderr), (b"1 record removed\n", b""))
        wait_until(lambda: first.json_of("bans")["bans"] == [])


class Serving(ClusterCase):
    def statuses(self, servers, path):
        with ThreadPoolExecutor(50) as pool:
            responses = list(pool.map(lambda n: servers[n % 2].get(path), range(50)))
        self.assertNotIn("unreachable", {json.loads(one.body)["reason"] for one in responses})
        return Counter(response.status for response in responses)

    def test_two_hosts_share_one_limit(self):
        servers = [Host(self, name, POLICIES).serve() for name in "ab"]
        self.assertEqual(self.statuses(servers, "/check/exact?key=k"), {200: 10, 429: 40})
        leased = self.statuses(servers, "/check/leased?key=k")
        self.assertEqual(set(leased), {200, 429})
        self.assertLessEqual(leased[200], 10)

    def start_pending(self, path):
        self.host = Host(self, "a", POLICIES)
        self.server = self.host.serve(workers=1)
        self.hang_redis()
        connection = self.server.send(path)
        wait_until(lambda: self.host.counter("exact", "waited") == 1)
        return connection

    def test_a_hung_redis_does_not_block_other_requests_on_the_worker(self):
        pending = self.start_pending("/check/exact?key=k%00%2B")
        self.assertEqual(self.server.get("/check/own").status, 200)
        self.assertEqual(self.server.get("/metrics").status, 200)
        self.assertEqual(select.select([pending], [], [], 0)[0], [])
        self.resume_redis()
        head, _, body = read_to_end(pending).partition(b"\r\n\r\n")
        self.assertRegex(head, rb"(?s)^HTTP/1.0 200.*X-RateLimit-Remaining: 9\r")
        self.assertEqual([json.loads(body)[name] for name in ["key", "reason"]], ["k\0+", "ok"])

    def test_a_disconnect_while_pending_leaves_nothing_charged(self):
        pending = self.start_pending("/check/own,gate,exact?key=k")
        pending.shutdown(socket.SHUT_WR)
        self.assertEqual(read_to_end(pending), b"")
        self.resume_redis()
        wait_until(lambda: self.host.json_of("peek", "exact", "k")["remaining"] == 10)
        self.assertEqual(self.host.json_of("peek", "own", "k")["remaining"], 10)
        self.assertEqual(self.server.get("/check/gate?key=k").status, 200)

    def test_a_stopping_server_answers_pending_requests(self):
        pending = self.start_pending("/check/exact?key=k")
        self.server.signal(signal.SIGTERM)
        time.sleep(0.2)
        self.resume_redis()
        self.assertRegex(read_to_end(pending), rb"^HTTP/1.0 200")

    def test_a_polled_decision_is_delayed_and_releases_its_permit_on_a_disconnect(self):
        host = Host(self, "a", POLICIES)
        server = host.serve(workers=1)
        start = time.monotonic()
        self.assertEqual(json.loads(server.get("/check/spaced?key=a&cost=2").body)["delay"], 0.2)
        self.assertGreaterEqual(time.monotonic() - start, 0.2)

        host.run("charge", "spaced", "b", "--cost", "5000")
        waiting = server.send("/check/spaced,gate?key=b")
        wait_until(lambda: host.counter("spaced", "delayed") == 2)
        self.assertEqual(host.counter("gate", "live_keys"), 1)
        waiting.close()
        wait_until(lambda: host.counter("gate", "live_keys") == 0)

    def test_without_redis_it_falls_back_reports_it_and_recovers(self):
        host = Host(self, "a", POLICIES)
        server = host.serve()
        healthy = {"status": "ok", "syncer": True, "reachable": True}
        self.assertEqual(json.loads(server.get("/healthz").body), healthy)

        self.redis.kill()
        host.await_redis(reachable=False)
        answers = [server.get(f"/check/{policy}") for policy in ["exact", "quick"]]
        self.assertEqual([answer.status for answer in answers], [200, 429])
        self.assertEqual({json.loads(answer.body)["reason"] for answer in answers}, {"unreachable"})
        health = server.get("/healthz")
        self.assertEqual(health.status, 200)
        self.assertEqual(
            json.loads(health.body), healthy | {"status": "fallback", "reachable": False}
        )
        metrics = server.get("/metrics").body
        for line in ['fallback_total{policy="quick"} 1', "redis_up 0", "syncer_up 1"]:
            self.assertIn(f"\nratemap_{line}\n", metrics)
        self.assertRegex(server.log(), r"ratemap: worker \d: .*Redis")

        self.redis = Redis(self, self.redis.port)
        host.await_redis()
        self.assertEqual(json.loads(server.get("/check/exact").body)["reason"], "ok")

    def test_sighup_enables_redis_and_the_master_runs_no_syncer(self):
        host = Host(self, "a", POLICIES)
        host.config.write_text(f"[ratemap]\nregion = {host.region}\n{HOST_POLICIES}")
        server = Server(host, workers=2)
        self.assertEqual(json.loads(server.get("/healthz").body), {"status": "ok"})
        host.configure(POLICIES)
        server.signal(signal.SIGHUP)
        wait_until(lambda: json.loads(server.get("/check/exact").body).get("reason") == "ok")
        self.assertEqual(len(list(Path(f"/proc/{server.process.pid}/task").iterdir())), 1)

    def test_the_workers_of_a_private_region_share_a_syncer(self):
        host = Host(self, "a", POLICIES)
        host.region = "private"
        host.configure(POLICIES)
        server = Server(host, workers=2)
        wait_until(lambda: json.loads(server.get("/healthz").body)["reachable"])
        self.assertEqual(self.statuses([server] * 2, "/check/exact"), {200: 10, 429: 40})


class Syncing(ClusterCase):
    def setUp(self):
        super().setUp()
        self.host = Host(self, "a", POLICIES)

    def is_decided_by_redis(self):
        return self.host.json_of("peek", "exact", "k")["reason"] == "ok"

    def test_a_standby_takes_over_from_one_that_is_killed(self):
        first = self.host.sync()
        self.assertEqual(self.host.run("check", "exact", "k", "--cost=3").returncode, 0)
        second = self.host.start("sync")
        first.kill()
        wait_until(lambda: second.log() and self.is_decided_by_redis())
        self.assertEqual(int(self.host.json_of("peek", "exact", "k")["remaining"]), 7)
        second.stop()
        self.assertFalse(self.host.json_of("stats")["redis"]["syncer"])

    def test_sigterm_returns_the_unused_lease(self):
        syncer, other = self.host.sync("--json"), Host(self, "b", POLICIES)
        other.sync()
        self.host.run("check", "batched", "k")
        syncer.stop()
        self.assertGreater(self.host.counter("batched", "returned"), 0)
        self.assertEqual(int(other.json_of("peek", "batched", "k")["remaining"]), 999)

        reports = [json.loads(line) for line in syncer.output().splitlines()]
        self.assertEqual({tuple(report) for report in reports}, {("time", "message")})
        self.assertEqual(syncer.log(), "")

    def test_sync_changes_no_policy_until_sighup(self):
        self.host.configure(HOST_POLICIES)
        self.host.run("apply")
        self.host.configure(POLICIES)
        syncer = self.host.start("sync")
        wait_until(lambda: "idle until one is added" in syncer.log())
        self.assertIn("the policy file differs", syncer.log())
        self.assertEqual(list(self.host.json_of("stats")["policies"]), ["own", "gate"])

        syncer.signal(signal.SIGHUP)
        wait_until(lambda: "reloaded: 5 changes" in syncer.log())
        wait_until(self.is_decided_by_redis)
        syncer.signal(signal.SIGINT)
        self.assertEqual(syncer.process.wait(timeout=30), 0)

    def test_sync_exits_when_its_region_is_destroyed_and_rejects_a_private_region(self):
        syncer = self.host.sync()
        self.host.run("destroy")
        self.assertEqual(syncer.process.wait(timeout=30), 2)
        self.assertRegex(syncer.log(), r"(?m)^ratemap: region \S+ was destroyed$")

        self.host.region = "private"
        self.host.configure(POLICIES)
        self.fails_with("the region is private", "sync", "-c", self.host.config)

    def test_a_reset_on_one_host_frees_the_key_on_the_other(self):
        other = Host(self, "b", POLICIES)
        self.host.sync()
        other.sync()
        for policy in ["exact", "leased"]:
            self.assertEqual(self.host.run("check", policy, "k", "--cost=10").returncode, 0)
            self.assertEqual(other.run("check", policy, "k").returncode, 1)
            self.succeeds("reset", "-c", self.host.config, policy, "k")
            wait_until(lambda p=policy: other.run("check", p, "k").returncode == 0)

    def test_wait_says_why_it_waits_and_ends_when_redis_admits_it(self):
        waiting = self.host.start("check", "--wait", "--json", "quick", "k")
        wait_until(waiting.log)
        start = time.monotonic()
        self.host.sync()
        for _ in range(2):
            self.assertEqual(self.host.json_of("check", "--wait", "quick", "k")["reason"], "ok")
        self.assertEqual(waiting.process.wait(timeout=30), 0)
        self.assertGreaterEqual(time.monotonic() - start, 0.4)
        self.assertRegex(waiting.log(), r"\Aratemap: note: .*`ratemap sync`\n\Z")

    def assert_all_commands_report(self, cause):
        for command in ["check exact", "check own,exact", "peek exact", "charge exact"]:
            done = self.host.run(*command.split(), "k")
            self.assertEqual(done.returncode, 0, command)
            self.assertRegex(done.stderr.decode(), rf"\Aratemap: note: .*{cause}\n\Z")
        self.assertIn(cause, self.host.run("refund", "exact", "k").stderr.decode())
        self.fails_with(cause, "reset", "-c", self.host.config, "exact", "k")

    def test_a_note_says_whether_the_syncer_or_redis_is_missing(self):
        self.assert_all_commands_report("no syncer; run `ratemap sync`")
        self.host.sync()
        self.succeeds("check", "-c", self.host.config, "exact", "k")
        self.redis.kill()
        self.host.await_redis(reachable=False)
        self.assert_all_commands_report("Redis is unreachable")


class Monitoring(ClusterCase):
    def test_every_output_shows_the_leases(self):
        host = Host(self, "a", POLICIES)
        server = host.serve()
        host.run("check", "batched", "k")
        wait_until(lambda: host.counter("batched", "leases") == 1)

        stats = host.json_of("top", "--interval=.05")
        batched, redis = stats["policies"]["batched"], stats["redis"]
        names = ["fallback", "waited", "leased", "mean_lease", "overdrawn", "waited_per_second"]
        self.assertEqual([batched[name] for name in names], [0, 1, 50, 50, 0, 0])
        self.assertTrue(0 < redis["latency"]["samples"] <= redis["calls"])

        *_, leases, calls = host.run("stats").stdout.decode().split("\n\n")
        self.assertRegex(leases, r"\nbatched +0 +1 +1 +50 +\d+ +0 +50.0\n")
        self.assertRegex(calls, r"\nyes +yes +[1-9]\d* +0 +0 +\d+ +\d+\n")
        top = host.run("top", "--interval=.05").stdout.decode()
        self.assertRegex(top, r"(?s)Redis: reachable.*\nbatched +0 +0 +1 +0 +1 +50 ")

        metrics = server.get("/metrics").body
        self.assertIn('\nratemap_leased_tokens_total{policy="batched"} 50\n', metrics)
        self.assertRegex(metrics, r"\nratemap_redis_call_duration_seconds_count [1-9]")
        self.promtool("check", "metrics", stdin=metrics.encode())

    def test_the_password_is_in_no_output_and_not_in_the_region(self):
        host = Host(self, "a", POLICIES)
        shown = [host.run("apply"), host.run("validate"), host.run("validate", "--json")]
        syncer, server = host.sync(), host.serve()
        self.assertEqual(host.json_of("check", "exact", "k")["reason"], "ok")
        self.redis.kill()
        host.await_redis(reachable=False)
        host.config.write_text(host.config.read_text().replace(PASSWORD, f"{PASSWORD}-2"))
        host.config.write_text(host.config.read_text().replace("hosts = 2", "hosts = 3"))
        for command in ["apply --dry-run", "apply", "stats --json", "reset exact k", "verify"]:
            shown.append(host.run(*command.split()))
        host.config.write_text(host.config.read_text().replace("redis://", "radish://"))
        shown.append(host.run("validate"))
        self.assertEqual(shown[-1].returncode, 2)

        texts = [(done.stdout + done.stderr).decode() for done in shown]
        texts += [syncer.log(), server.log(), server.get("/metrics").body]
        for text in texts:
            self.assertNotIn(PASSWORD, text)
        self.assertFalse(PASSWORD.encode() in host.region.read_bytes())


class Examples(Case):
    def test_validate_says_how_each_policy_is_shared(self):
        example = EXAMPLES / "cluster.ini"
        policies = self.json_of("validate", "-c", example)["policies"]
        tenant, names = policies["api.tenant"], ["scope", "lease", "overdraft", "on_unreachable"]
        self.assertEqual([tenant[name] for name in names], ["cluster", "auto", 5, "local"])
        self.assertIn(f"\n    {tenant['sharing']}\n", self.succeeds("validate", "-c", example))
        self.assertEqual(policies["api.address"]["scope"], "host")
        self.assertNotIn("lease", policies["api.address"])

    def test_systemd_accepts_the_unit(self):
        if not shutil.which("systemd-analyze"):
            self.skipTest("needs systemd-analyze")
        unit = self.folder / "ratemap-sync.service"
        text = (EXAMPLES / unit.name).read_text().replace("/usr/local/bin/ratemap", RATEMAP)
        unit.write_text(text.replace("/bin/kill", "/bin/true"))
        done = subprocess.run(
            ["systemd-analyze", "verify", unit], capture_output=True, text=True, check=False
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertNotIn(unit.name, done.stderr)
