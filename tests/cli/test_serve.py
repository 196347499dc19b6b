"""Tests `ratemap serve`: its endpoints, processes, reloads and metrics."""

import http.client
import json
import os
import re
import resource
import signal
import socket
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from harness import NASTY_KEY, RATEMAP, SAFE_TEXT, Case, children_of, is_alive, wait_until

POLICIES = """
[policy ten]
algorithm = sliding-log
limit = 10/h
keys = 100
[policy quick]
limit = 1/s
keys = 100
[policy spaced]
algorithm = leaky-bucket
limit = 1/s
queue = 1000
keys = 100
[policy gate]
algorithm = concurrency
limit = 1
hold = 1h
keys = 100
"""


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


class Served(Case):
    def start(self, *arguments, workers=4, host="127.0.0.1", policies=POLICIES, **options):
        self.configure(policies)
        self.log = self.folder / "log"
        with self.log.open("wb") as log:
            self.server = subprocess.Popen(
                [RATEMAP, "serve", "-c", self.config, "--json", "--listen", f"{host}:0"]
                + ["--workers", str(workers), *arguments],
                stdout=subprocess.PIPE,
                stderr=log,
                **options,
            )
        self.expected_log = r"\A\Z"
        self.addCleanup(self.stop)
        self.announced = json.loads(self.server.stdout.readline())
        self.address = (host.strip("[]"), self.announced["port"])

    def stop(self):
        self.server.terminate()
        self.server.communicate(timeout=30)
        self.assertRegex(self.log.read_text(), self.expected_log)

    def workers(self):
        return set(children_of(self.server.pid))

    def get(self, path, method="GET", headers=None):
        with closing(http.client.HTTPConnection(*self.address, timeout=30)) as connection:
            connection.request(method, path, headers=headers or {})
            response = connection.getresponse()
            response.body = response.read()
            return response

    def send(self, data):
        connection = socket.create_connection(self.address, timeout=30)
        self.addCleanup(connection.close)
        connection.sendall(data)
        return connection

    def burst(self, path, count):
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(self.get, [path] * count))


class Responses(Served):
    def test_fifty_parallel_requests_get_exactly_the_limit(self):
        self.start()
        responses = self.burst("/check/ten?key=a", 50)
        self.assertEqual(Counter(response.status for response in responses), {200: 10, 429: 40})
        self.assertGreater(len({response.headers["X-Ratemap-Worker"] for response in responses}), 1)

    def test_waiting_for_retry_after_gets_an_admission(self):
        self.start()
        denial = next(one for one in self.burst("/check/quick", 8) if one.status == 429)
        self.assertEqual(denial.reason, "Too Many Requests")
        self.assertEqual(denial.headers["RateLimit"], '"quick";r=0;t=1')
        self.assertEqual(denial.headers["RateLimit-Policy"], '"quick";q=1;w=1')
        self.assertEqual(denial.headers["X-RateLimit-Remaining"], "0")
        time.sleep(int(denial.headers["Retry-After"]))
        admission = self.get("/check/quick")
        self.assertEqual((admission.status, admission.headers["Retry-After"]), (200, None))

    def test_the_key_defaults_to_the_address_and_can_be_reset(self):
        self.start()
        self.assertEqual(self.get("/check/ten?cost=10").status, 200)
        self.assertEqual(self.get("/check/ten?key=127.0.0.1").status, 429)
        self.succeeds("reset", "ten", "127.0.0.1")
        self.assertEqual(self.get("/check/ten").status, 200)

    def test_an_ipv6_client_is_keyed_by_its_prefix(self):
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            self.skipTest("no IPv6 loopback")
        self.start(host="[::1]")
        self.assertEqual(json.loads(self.get("/check/ten").body)["key"], "::/64")

    def test_a_key_is_decoded_once_and_not_truncated(self):
        self.start()
        spellings = {
            "a%00b": "a\0b",
            "a%00c": "a\0c",
            "a+%2B%2526": "a +%26",
            "%0d%0aX:1": "\r\nX:1",
        }
        for spelling, key in {**spellings, "%41" * 4096: "A" * 4096}.items():
            response = self.get(f"/check/t%65n?keys=x&key={spelling}&cost=10")
            self.assertEqual((response.status, json.loads(response.body)["key"]), (200, key))

    def test_a_bad_request_is_refused_and_charges_nothing(self):
        self.start()
        for path in ["/", "/check", "/check/", "/check/other", "/check/ten%00", "/check/ten/x"]:
            self.assertEqual(self.get(path).status, 404, path)
        queries = ["key=", "key", "key=a&key=b", "key=" + "k" * 4097, "cost=1&cost=0", "cost="]
        for query in [*queries, "cost=-1", "cost=nan", "cost=1%00", "cost=1e999"]:
            response = self.get(f"/check/ten?{query}")
            self.assertEqual(response.status, 400, query)
            self.assertIn("error", json.loads(response.body))
        self.assertEqual(self.get("/check/ten?cost=10").status, 200)
        self.assertRegex(self.get("/metrics").body, rb"\nratemap_\w*invalid\w* 10\n")

    def test_one_connection_carries_many_requests_of_any_method(self):
        self.start()
        methods = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
        requests = "".join(f"{method} /check/ten HTTP/1.1\r\nHost: x\r\n\r\n" for method in methods)
        last = "GET /healthz HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n"
        answers = read_to_end(self.send((requests + last).encode()))
        self.assertEqual(answers.count(b"HTTP/1.1 200 OK"), 8)
        self.assertEqual(answers.count(b'"allowed":true'), 6)

    def test_oversized_requests_are_refused(self):
        self.start()
        headers = self.send(b"GET /check/ten HTTP/1.1\r\nX: " + b"x" * 33000 + b"\r\n\r\n")
        self.assertRegex(headers.recv(100), rb"^HTTP/1.1 (400|413)")
        body = self.send(b"POST /check/ten HTTP/1.1\r\nContent-Length: 65537\r\n\r\n")
        self.assertRegex(body.recv(100), rb"^HTTP/1.1 413")

    def test_an_idle_connection_is_closed_but_not_one_that_is_delayed(self):
        self.start("--idle-timeout", "1")
        idle, stalled = self.send(b""), self.send(b"GET /check/ten HTTP/1.1\r\nHo")
        start = time.monotonic()
        kept = self.send(
            b"GET /healthz HTTP/1.1\r\n\r\nGET /check/spaced?cost=2.5 HTTP/1.1\r\n\r\n"
        )
        kept.recv(1)
        kept.sendall(b"GET /check/ten HTTP/1.1\r\nConnection: close\r\n\r\n")
        self.assertEqual(read_to_end(kept).count(b" 200 OK\r\n"), 3)
        self.assertGreaterEqual(time.monotonic() - start, 1.5)
        self.assertEqual((read_to_end(idle), read_to_end(stalled)), (b"", b""))

    def test_a_delay_blocks_no_other_request_and_ends_when_its_client_hangs_up(self):
        self.start(workers=1)
        self.get("/healthz")
        descriptors = Path(f"/proc/{self.workers().pop()}/fd")
        before = len(list(descriptors.iterdir()))
        waiting = [
            self.send(f"GET /check/spaced?key={key}&cost=900 HTTP/1.1\r\n\r\n".encode())
            for key in "ab"
        ]
        wait_until(lambda: self.ratemap("peek", "spaced", "b", "--cost=900").returncode == 1)
        self.assertEqual(self.get("/check/ten").status, 200)
        waiting[0].close()
        waiting[1].setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
        waiting[1].close()
        wait_until(lambda: len(list(descriptors.iterdir())) <= before)


class SlowClients(Served):
    def test_a_request_that_keeps_trickling_in_is_cut_off(self):
        self.start("--idle-timeout", "1", workers=1)
        post, health = b"POST /check/ten HTTP/1.1\r\n", b"GET /healthz HTTP/1.1\r\n\r\n"
        chunked = post + b"Transfer-Encoding: chunked\r\n\r\n"
        starts_and_pieces = [
            (b"GET /", b"a"),
            (post + b"X: ", b"a"),
            (post, b"X: a\r\n"),
            (post + b"Content-Length: 60000\r\n\r\n", b"a"),
            (post + b"Expect: 100-continue\r\nContent-Length: 60000\r\n\r\n", b"a"),
            (chunked, b"1\r\na\r\n"),
            (chunked + b"0\r\n", b"X: a\r\n"),
            (health + post, b"X: a\r\n"),
        ]
        pieces = {self.send(start): piece for start, piece in starts_and_pieces}
        kept = self.send(health)
        kept.recv(1000)
        kept.sendall(post)
        pieces[kept] = b"X: a\r\n"

        def all_are_closed():
            time.sleep(0.1)  # so that no request reaches a size limit
            for connection, piece in list(pieces.items()):
                try:
                    connection.send(piece)
                except ConnectionError:
                    del pieces[connection]
            return not pieces

        wait_until(all_are_closed)
        self.assertEqual(self.stats_of("ten")["allowed"], 0)

    def test_each_request_on_a_connection_has_its_own_deadline(self):
        self.start("--idle-timeout", "2", workers=1)
        connection = self.send(b"")
        for _ in range(10):
            connection.sendall(b"GET /healthz HTTP/1.1\r\n")
            time.sleep(0.25)
            connection.sendall(b"\r\n")
            self.assertRegex(connection.recv(1000), rb"^HTTP/1.1 200")


class ForwardAuth(Served):
    def setUp(self):
        super().setUp()
        route = "[route all]\nmatch = /*\napply = ten by header:Host\ncost = 10\n"
        self.start(workers=1, policies=POLICIES + route)

    def status(self, host, query=""):
        headers = {"X-Forwarded-Method": "GET", "X-Forwarded-Uri": "/", "Host": "ratemap"}
        return self.get("/auth" + query, headers=headers | host).status

    def test_the_host_is_the_last_one_that_a_proxy_forwarded(self):
        hosts = ["a.example", "b.example", "a.example", "c.example, b.example"]
        statuses = [self.status({"X-Forwarded-Host": host}) for host in hosts]
        self.assertEqual(statuses, [200, 200, 429, 429])

    def test_a_domain_name_in_host_wins_unless_the_query_says_otherwise(self):
        self.expected_log = r"\Aratemap: worker 1: .* call /auth\?host=forwarded\n\Z"
        sites = [{"Host": "a.example:8080", "X-Forwarded-Host": name} for name in "bc"]
        self.assertEqual([self.status(site) for site in sites], [200, 429])
        self.assertEqual([self.status(site, "?host=forwarded") for site in sites], [200, 200])
        self.assertEqual(self.status({"Host": "127.0.0.1:8080", "X-Forwarded-Host": "d"}), 200)
        self.assertEqual(self.status({"Host": "[::1]:8080", "X-Forwarded-Host": "d"}), 429)

    def test_a_proxy_that_forwards_no_host_is_logged_once(self):
        self.expected_log = r"\Aratemap: worker 1: .* set X-Forwarded-Host.*\n\Z"
        self.assertEqual([self.status({}), self.status({})], [200, 429])


class Regions(Served):
    def statuses(self, path):
        return Counter(response.status for response in self.burst(path, 20))

    def test_a_warning_is_logged_once_for_all_workers(self):
        routes = "".join(f"[route {name}]\nmatch = /a\napply = ten by ip\n" for name in "ab")
        self.start(policies=POLICIES + routes)
        self.expected_log = r"\Aratemap: \S+:\d+: warning: .*\n\Z"
        self.assertEqual(self.statuses("/healthz"), {200: 20})

    def test_a_change_that_starting_makes_is_logged_once(self):
        self.configure(POLICIES.replace("10/h", "15/h"))
        self.succeeds("apply")
        self.start()
        self.expected_log = r"\Aratemap: .*ten: 15 per hour.* -> 10 per hour.*\n\Z"

    def test_a_destroyed_region_is_unavailable_until_it_is_created_again(self):
        self.start(workers=1)
        self.expected_log = "the limiter works again"
        self.assertEqual(self.get("/healthz").status, 200)
        self.succeeds("destroy")
        self.assertEqual((self.get("/healthz").status, self.get("/check/ten").status), (503, 503))
        self.assertEqual(self.get("/metrics").status, 503)
        self.succeeds("apply")
        wait_until(lambda: self.get("/healthz").status == 200)
        self.assertEqual(self.statuses("/check/ten"), {200: 10, 429: 10})

    def test_a_region_whose_file_is_removed_still_limits_and_reports_the_split(self):
        self.start()
        self.assertEqual(self.get("/check/ten?cost=10").status, 200)
        self.region.unlink()
        self.expected_log = r"\A(ratemap: worker \d: split brain: .*\n){0,4}\Z"
        self.assertEqual({response.status for response in self.burst("/healthz", 20)}, {503})
        self.assertEqual(self.get("/check/ten").status, 429)
        metrics = read_to_end(self.send(b"GET /metrics HTTP/1.0\r\n\r\n"))
        self.assertIn(b"\nratemap_region_split 1\n", metrics)

    def test_a_worker_moves_to_a_new_region_and_answers_the_requests_that_it_holds(self):
        self.start(workers=1)
        self.expected_log = "(?s)worker 1: split brain.*worker 1: moved to the new region"
        delayed = self.send(b"GET /check/spaced?key=a&cost=3 HTTP/1.1\r\n\r\n")
        wait_until(lambda: self.stats_of("spaced")["allowed"] == 1)
        self.region.unlink()
        self.succeeds("charge", "ten", "a", "--cost", "7")
        wait_until(lambda: self.get("/healthz").status == 200)
        self.assertEqual(self.statuses("/check/ten?key=a"), {200: 3, 429: 17})
        self.assertIn(b"\nratemap_region_split 0\n", self.get("/metrics").body)
        self.assertRegex(delayed.recv(1000), rb"^HTTP/1.1 200")
        maps = Path(f"/proc/{self.workers().pop()}/maps")
        removed = re.compile(re.escape(str(self.region.parent)) + r"/\S+ \(deleted\)")
        wait_until(lambda: not removed.search(maps.read_text()))

    def test_sighup_applies_the_file_to_the_new_region(self):
        self.start(workers=1)
        self.expected_log = "reloaded: 1 change"
        self.region.unlink()
        self.succeeds("apply")
        self.configure(POLICIES.replace("10/h", "15/h"))
        self.server.send_signal(signal.SIGHUP)
        wait_until(lambda: "reloaded" in self.log.read_text())
        self.assertEqual(self.get("/check/ten").headers["X-RateLimit-Limit"], "15")


class Processes(Served):
    def test_dead_workers_are_replaced_and_the_counts_stay(self):
        self.start()
        self.expected_log = r"\A(.* ended with signal 9; replacing it\n){4}\Z"
        self.assertEqual(self.get("/check/ten?cost=7").status, 200)
        first = self.workers()
        for pid in first:
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not any(map(is_alive, first)))
        statuses = Counter(response.status for response in self.burst("/check/ten", 30))
        self.assertEqual(statuses, {200: 3, 429: 27})
        wait_until(lambda: len(self.workers()) == 4)

    def test_sigterm_answers_waiting_requests_and_stops_all_workers(self):
        self.start()
        workers = self.workers()
        soon = self.send(b"GET /check/spaced?key=a&cost=2 HTTP/1.1\r\n\r\n")
        late = self.send(b"GET /check/spaced?key=b&cost=900 HTTP/1.1\r\n\r\n")
        wait_until(lambda: self.ratemap("peek", "spaced", "b", "--cost=900").returncode == 1)
        self.server.terminate()
        self.assertRegex(read_to_end(soon), rb"^HTTP/1.1 200")
        self.assertRegex(read_to_end(late), rb"^HTTP/1.1 503")
        self.assertEqual(self.server.wait(timeout=30), 0)
        self.assertFalse(any(map(is_alive, workers)))

    def test_workers_do_not_outlive_a_killed_master(self):
        self.start()
        workers = self.workers()
        self.assertEqual(len(workers), 4)
        self.server.kill()
        wait_until(lambda: not any(map(is_alive, workers)))

    def test_a_worker_survives_running_out_of_descriptors(self):
        self.start(
            workers=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        )
        cause = "(Too many open files|No file descriptors available)"  # glibc's and musl's
        self.expected_log = rf"\A(.*{cause}; pausing for a second\n){{1,30}}\Z"
        connections = [self.send(b"") for _ in range(40)]
        wait_until(self.log.read_text)
        for connection in connections:
            connection.close()
        self.assertEqual(self.get("/healthz").status, 200)

    def test_a_bad_address_or_a_taken_port_is_an_error(self):
        self.start()
        self.fails_with(" in use", "serve", "--listen", f"127.0.0.1:{self.address[1]}")
        for address in ["8080", ":8080", "[]:8080", "::1:8080", "127.0.0.1:65536", "127.0.0.1:"]:
            self.fails_with("must be ADDR:PORT", "serve", "--listen", address)
        self.fails_with("from 1 to 512", "serve", "--workers", "0")


class MultiplePolicies(Served):
    def test_a_request_that_one_policy_denies_uses_none_of_the_other(self):
        self.start()
        responses = self.burst("/check/ten,gate?key=a", 30)
        self.assertEqual(Counter(response.status for response in responses), {200: 1, 429: 29})
        self.assertEqual(self.json_of("peek", "ten", "a")["remaining"], 9)
        self.assertEqual(self.get("/check/ten,none?key=a").status, 404)

    def test_a_client_that_hangs_up_during_a_delay_releases_its_permit(self):
        self.start()
        self.get("/check/spaced?key=a&cost=0.5")
        self.succeeds("charge", "spaced", "a", "--cost", "900")
        waiting = self.send(b"GET /check/spaced,gate?key=a HTTP/1.1\r\n\r\n")
        wait_until(lambda: self.stats_of("gate")["live_keys"] == 1)
        waiting.close()
        wait_until(lambda: self.stats_of("gate")["live_keys"] == 0)


class Reloads(Served):
    def reload(self, policies, logged):
        self.configure(policies)
        self.server.send_signal(signal.SIGHUP)
        wait_until(lambda: logged in self.log.read_text())

    def test_sighup_applies_the_file_under_the_same_workers(self):
        self.start()
        self.burst("/check/ten?key=a", 20)
        workers = self.workers()
        changed = POLICIES.replace("10/h", "15/h").replace("quick", "fast")
        self.reload(f"{changed}[http]\nheaders = ietf", "reloaded: 4 changes")
        self.expected_log = r"\Aratemap: changed ten: 10 per hour.* -> 15 per hour"

        responses = self.burst("/check/ten?key=a", 40)
        self.assertEqual(Counter(response.status for response in responses), {200: 5, 429: 35})
        self.assertFalse(any("X-RateLimit-Limit" in response.headers for response in responses))
        self.assertEqual(self.get("/check/fast").status, 200)
        self.assertEqual(self.get("/check/quick").status, 404)
        self.assertEqual(self.workers(), workers)

    def test_a_bad_file_is_logged_and_changes_nothing(self):
        self.start()
        self.reload(POLICIES.replace("10/h", "1/h") + "[policy bad]", "not reloaded")
        self.expected_log = r"\Aratemap: not reloaded: \S+:\d+: policy bad has no limit.*\n\Z"
        self.assertEqual(self.get("/check/ten").headers["X-RateLimit-Limit"], "10")

    def test_a_private_region_is_reloaded_too(self):
        self.region = "private"
        self.start()
        self.burst("/check/ten?key=a", 20)
        self.reload(POLICIES.replace("10/h", "11/h"), "reloaded: 1 change")
        self.expected_log = "changed ten"
        responses = self.burst("/check/ten?key=a", 20)
        self.assertEqual(Counter(response.status for response in responses), {200: 1, 429: 19})


class Metrics(Served):
    def test_every_worker_reports_the_totals_of_all(self):
        self.start()
        self.burst("/check/ten?key=a", 50)
        for response in self.burst("/metrics", 8):
            self.assertRegex(response.headers["Content-Type"], "^text/plain; version=0.0.4")
            self.assertIn(b'\nratemap_allowed_total{policy="ten"} 10\n', response.body)
            self.assertIn(b'\nratemap_denied_total{policy="ten"} 40\n', response.body)
        self.promtool("check", "metrics", stdin=response.body)

    def test_a_denied_key_is_escaped_in_every_output(self):
        self.start()
        key = b"\0" + NASTY_KEY
        denial = self.get(f"/check/ten?key={quote(key)}&cost=11")
        self.assertEqual(json.loads(denial.body)["key"], key.decode(errors="replace"))
        self.assertEqual(
            self.stats_of("ten")["denied_keys"][0]["key"], key.decode(errors="replace")
        )

        top = self.succeeds("top", "--interval", "0.05")
        self.assertTrue(
            top.endswith(r'  \x00"\\x0d\x0a\x1b[2J\x7f\xc2\x9b\xe2\x80\xae/é\xff' + "\n")
        )
        outputs = [top, denial.body.decode(), self.get("/metrics").body.decode()]
        for arguments in [
            "stats",
            "stats --json",
            "stats --prometheus",
            "top --json --interval=.05",
        ]:
            outputs.append(self.succeeds(*arguments.split()))
        for output in outputs:
            self.assertRegex(output, SAFE_TEXT)
