"""`ratemap serve`: the admin listener, Unix sockets, and decisions that come from records."""

import fcntl
import http.client
import json
import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlencode

from harness import NASTY_KEY, RATEMAP, SAFE_TEXT, wait_until
from test_serve import Served, read_to_end

POLICIES = """
[http]
trusted_proxies = 127.0.0.1
[policy quota]
limit = 10/month
[policy login]
limit = 1/h
ban = 1d
ban_scope = client
[policy gate]
algorithm = concurrency
limit = 1
hold = 1h
[policy door]
algorithm = concurrency
limit = 1
hold = 1h
[policy pool]
algorithm = fair-share
limit = 1
max_wait = 1m
[route login]
match = POST /login
apply = login by ip
"""
READS = ["peek", "overrides", "bans", "show", "denials", "explain"]
CHANGES = ["charge", "refund", "reset", "release", "override", "grant", "ban", "unban", "allow"]
CHANGES += ["save"]


class Administered(Served):
    def setUp(self):
        super().setUp()
        policies = f"snapshot = {self.folder}/state\nmax_records = 8\n{POLICIES}"
        self.start("--admin=127.0.0.1:0", workers=1, policies=policies)
        self.admin = ("127.0.0.1", self.announced["admin"]["port"])

    def call(self, method, path, body=None, headers=None):
        with closing(http.client.HTTPConnection(*self.admin, timeout=30)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            text = response.read().decode()
        self.assertRegex(text, SAFE_TEXT)
        return response.status, json.loads(text)

    def ok(self, method, path, body=None, headers=None):
        status, answer = self.call(method, path, body, headers)
        self.assertEqual(status, 200, answer)
        return answer

    def refuses(self, status, message, *request):
        actual, answer = self.call(*request)
        self.assertEqual(actual, status, answer)
        self.assertIn(message, answer["error"])

    def auth(self, client, method="GET", target="/"):
        names = ["X-Forwarded-For", "X-Forwarded-Method", "X-Forwarded-Uri"]
        return self.get("/auth", headers=dict(zip(names, [client, method, target], strict=True)))


class Calls(Administered):
    def test_usage_is_read_and_changed(self):
        key = "policy=quota&key=acme"
        self.assertEqual(self.ok("POST", f"/charge?{key}&cost=12")["debt"], 2)
        peeked = self.ok("GET", f"/peek?{key}")
        self.assertEqual(
            (peeked["allowed"], peeked["next_reset"][7:]), (False, "-01T00:00:00+00:00")
        )
        self.assertEqual(self.ok("POST", f"/refund?{key}&cost=5")["remaining"], 3)
        self.assertTrue(self.ok("POST", f"/reset?{key}")["reset"])
        self.assertEqual(self.json_of("peek", "quota", "acme")["remaining"], 10)

    def test_records_reach_the_ordinary_listener(self):
        self.ok("POST", "/override", "policy=quota&key=acme&limit=50/month&unlimited=false")
        self.ok("POST", "/grant?policy=quota&key=acme", "amount=5")
        self.assertEqual(json.loads(self.get("/check/quota?key=acme").body)["remaining"], 54)
        self.ok("POST", "/grant?policy=quota&key=acme&clear")
        self.ok("POST", "/override?policy=quota&key=acme&clear=true")
        self.assertEqual(json.loads(self.get("/check/quota?key=acme").body)["remaining"], 8)

    def test_an_override_may_be_a_weight(self):
        answer = self.ok("POST", "/override", "policy=pool&key=acme&weight=4")
        self.assertEqual(answer["record"]["weight"], 4)
        self.refuses(400, "from 1 to 1000", "POST", "/override", "policy=pool&key=acme&weight=0")

    def test_the_answers_are_those_of_the_commands(self):
        self.ok("POST", "/override?policy=login&key=192.0.2.7&unlimited")
        self.ok("POST", "/ban?policy=gate&key=192.0.2.7&reason=a+b")
        self.ok("POST", "/allow?key=10.0.0.0/8")
        self.get("/check/gate?key=192.0.2.7")
        for path, line in (
            ("/overrides?policy=login", "overrides login"),
            ("/bans", "bans"),
            ("/show?key=192.0.2.7", "show 192.0.2.7"),
            ("/denials?since=1h&policy=gate", "denials --since=1h --policy=gate"),
            (
                "/explain?method=POST&target=/login&header=A:b&header=X-Forwarded-For:192.0.2.7",
                "explain POST /login --from=192.0.2.7",
            ),
        ):
            answer = self.ok("GET", path)
            self.assertEqual(answer, self.json_of(*line.split()))
            self.assertIn("192.0.2.7", json.dumps(answer))

    def test_a_key_may_have_any_bytes(self):
        key = urlencode({"key": b"a\0" + NASTY_KEY})
        self.ok("POST", "/ban?policy=quota", key)
        self.assertEqual(self.get(f"/check/quota?{key}").status, 429)
        self.assertEqual(self.get("/check/quota?key=a").status, 200)
        self.assertEqual(self.ok("POST", f"/unban?{key}"), {"removed": 1})
        self.assertIn("nothing changed", self.ok("POST", f"/unban?{key}")["notes"][0])

    def test_a_permit_token_releases_every_permit_of_a_check_once(self):
        self.assertNotIn("permit", json.loads(self.get("/check/quota?key=a").body))
        permit = json.loads(self.get("/check/gate,quota,door?key=a").body)["permit"]
        self.assertNotIn("permit", json.loads(self.get("/check/door?key=a").body))
        self.refuses(400, "is not one that /check has given", "POST", f"/release?permit={permit},")
        self.assertEqual(self.get("/check/gate?key=a").status, 429)

        self.assertEqual(self.ok("POST", f"/release?permit={permit}"), {"released": True})
        self.assertEqual(self.get("/check/gate,door?key=a").status, 200)
        self.assertFalse(self.ok("POST", f"/release?permit={permit}")["released"])
        self.assertEqual(self.get("/check/gate?key=a").status, 429)

    def test_the_only_worker_answers_other_calls_while_a_check_waits_for_a_permit(self):
        permit = json.loads(self.get("/check/pool?key=a").body)["permit"]
        with ThreadPoolExecutor(1) as threads:
            waiting = threads.submit(self.get, "/check/pool?key=b")
            wait_until(lambda: b'ratemap_waiting{policy="pool"} 1' in self.get("/metrics").body)
            self.assertTrue(self.ok("POST", f"/release?permit={permit}")["released"])
            self.assertEqual(waiting.result().status, 200)

    def test_save_writes_only_the_configured_snapshot(self):
        self.refuses(400, 'parameter "file"', "POST", f"/save?file={self.folder}/other")
        self.assertEqual(self.ok("POST", "/save"), {"saved": f"{self.folder}/state"})
        self.assertTrue((self.folder / "state").exists())

    def test_bad_input_is_refused_and_sets_nothing(self):
        for status, message, path in (
            (400, 'does not accept the parameter "fro"', "/ban?key=192.0.2.1&fro=1d"),
            (400, 'does not accept the parameter "from"', f"/ban?from={self.config}"),
            (400, "needs the parameter key", "/ban"),
            (400, "only once", "/ban?key=192.0.2.1&key=192.0.2.2"),
            (400, "may not contain a NUL", "/ban?key=192.0.2.1&for=1d%00"),
            (400, "true or false", "/override?policy=quota&key=a&unlimited=no"),
            (400, '"5/"', "/override?policy=quota&key=a&limit=5/"),
            (400, '"soon"', "/ban?key=192.0.2.1&for=soon"),
            (400, "key", "/grant?policy=quota&key=&amount=1"),
            (400, "at most 64 headers", "/explain?" + "header=a:b&" * 65),
            (404, "unknown policy", "/reset?policy=no&key=a"),
            (404, "does not exist", "/release?permit=no:" + "0" * 32),
            (404, "unknown path", "/check/quota"),
        ):
            with self.subTest(path):
                self.refuses(status, message, "POST", path)
        self.refuses(415, "x-www-form", "POST", "/ban", "{}", {"Content-Type": "application/json"})
        self.refuses(400, "percent-encoded form", "POST", "/ban?policy=quota", "key=a\n")
        self.assertFalse(any((self.ok("GET", "/bans") | self.ok("GET", "/overrides")).values()))

    def test_a_full_table_is_a_conflict(self):
        for number in range(8):
            self.ok("POST", f"/ban?key=192.0.2.{number}")
        self.refuses(409, "max_records", "POST", "/ban?key=192.0.2.8")


class Access(Administered):
    def test_the_ordinary_listener_has_none_of_the_calls(self):
        for name in READS + CHANGES:
            self.assertEqual(self.get(f"/{name}?key=192.0.2.1", "POST").status, 404, name)

    def test_a_change_needs_post(self):
        for name in CHANGES:
            self.refuses(405, "needs POST", "GET", f"/{name}?key=192.0.2.1")
        self.assertEqual(self.ok("GET", "/bans")["bans"], [])

    def test_requests_from_web_pages_are_refused(self):
        self.refuses(403, "Origin", "POST", "/ban?key=192.0.2.1", None, {"Origin": "null"})
        self.refuses(403, "Host", "GET", "/bans", None, {"Host": "page.example:80"})
        for host in ("localhost:1", "[::1]:1"):
            self.assertEqual(self.ok("GET", "/bans", None, {"Host": host})["bans"], [])

    def test_a_call_that_waits_for_the_lock_delays_no_check(self):
        with self.region.open("rb") as region, socket.create_connection(self.admin, 30) as waiting:
            fcntl.flock(region, fcntl.LOCK_EX)
            waiting.sendall(b"POST /ban?policy=quota&key=a HTTP/1.0\r\nContent-Length: 0\r\n\r\n")
            for _ in range(5):
                self.assertEqual(self.get("/check/quota?key=a").status, 200)
            fcntl.flock(region, fcntl.LOCK_UN)
            self.assertRegex(read_to_end(waiting), rb"(?s)\AHTTP/1.0 200.*X-Ratemap-Worker: 2\r")

    def test_its_worker_is_replaced(self):
        self.expected_log = r"\A(ratemap: worker [12] .*replacing it\n){2}\Z"
        old = self.workers()
        for pid in old:
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: len(self.workers() - old) == 2)
        self.assertEqual(self.ok("POST", "/ban?key=192.0.2.1")["set"], 1)


class Decisions(Administered):
    def test_an_unlimited_key_has_null_figures_and_no_headers(self):
        self.succeeds("override", "quota", "a", "--unlimited")
        response = self.get("/check/quota?key=a")
        self.assertEqual((response.status, response.headers["RateLimit"]), (200, None))
        self.assertIsNone(json.loads(response.body)["limit"])

    def test_a_client_ban_covers_every_request_until_it_is_lifted(self):
        self.assertEqual(
            [self.auth("192.0.2.7", "POST", "/login").status for _ in "12"], [200, 429]
        )
        response = self.auth("192.0.2.7")
        self.assertEqual(json.loads(response.body)["policy"], "client-ban")
        self.assertGreater(int(response.headers["Retry-After"]), 3600)
        self.ok("POST", "/unban?key=192.0.2.7")
        self.assertEqual(self.auth("192.0.2.7", "POST", "/login").status, 200)

    def test_a_permanent_ban_has_no_retry_time_and_spares_a_named_key(self):
        self.succeeds("ban", "127.0.0.0/8")
        response = self.get("/check/quota")
        body = json.loads(response.body)
        self.assertEqual((response.status, response.headers["Retry-After"]), (429, None))
        self.assertEqual(
            [body[name] for name in ("policy", "key", "reason", "retry_after")],
            ["client-ban", "127.0.0.1", "banned", None],
        )
        self.assertEqual(self.get("/check/quota?key=a").status, 200)


class Listening(Served):
    def on_sockets(self):
        paths = [self.folder / "check", self.folder / "admin"]
        self.start(f"--listen=unix:{paths[0]}", f"--admin=unix:{paths[1]}", workers=2)
        return paths

    def ask(self, path, request):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(30)
            connection.connect(str(path))
            connection.sendall(f"GET {request} HTTP/1.0\r\nHost: any.example\r\n\r\n".encode())
            return json.loads(read_to_end(connection).splitlines()[-1])

    def test_unix_sockets_serve_and_are_removed_at_the_end(self):
        check, admin = self.on_sockets()
        self.assertEqual(self.announced["admin"], {"url": f"unix:{admin}", "port": None})
        self.expected_log = r"\A.*the client is a Unix socket; add `unix` to trusted_proxies.*\n\Z"
        self.assertEqual(self.ask(check, "/check/ten")["key"], "unix")
        self.assertEqual(self.ask(admin, "/peek?policy=ten&key=unix")["remaining"], 9)
        second = ["serve", f"--listen=unix:{check}"]
        self.fails_with(f"cannot listen on unix:{check}: ", *second)
        in_use = rb": Address (already )?in use\n"  # glibc's and musl's
        self.assertRegex(self.ratemap(*second).stderr, in_use)
        self.assertEqual(self.ask(check, "/healthz"), {"status": "ok"})
        self.server.terminate()
        self.server.wait(timeout=30)
        self.assertEqual((check.exists(), admin.exists()), (False, False))

    def test_a_dead_socket_is_replaced_but_no_other_file(self):
        with socket.socket(socket.AF_UNIX) as dead:
            dead.bind(str(self.folder / "check"))
        check, _ = self.on_sockets()
        self.assertEqual(self.ask(check, "/healthz"), {"status": "ok"})

        other = f"--listen=unix:{self.folder}/other"
        self.fails_with("cannot listen", "serve", other, f"--admin=unix:{self.config}")
        self.assertEqual((self.config.exists(), (self.folder / "other").exists()), (True, False))
        self.fails_with("1 to 107 bytes", "serve", "--listen=unix:" + "x" * 108)
        self.fails_with('--admin "8081" must be', "serve", other, "--admin=8081")

    def test_there_is_no_admin_listener_by_default(self):
        self.start(workers=1)
        self.assertEqual((len(self.workers()), "admin" in self.announced), (1, False))

    def test_an_address_that_is_not_loopback_gets_a_warning(self):
        isolated = ["unshare", "--net", "--map-root-user"]
        if subprocess.run([*isolated, "true"], capture_output=True, check=False).returncode:
            self.skipTest("needs a network namespace, so that the listener is not exposed")
        self.configure("[policy a]\nlimit = 1/s")
        words = [RATEMAP, "serve", "-c", self.config, "--listen=0.0.0.0:0", "--admin=0.0.0.0:0"]
        with subprocess.Popen(
            isolated + words, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as server:
            announced = server.stdout.readline()
            server.terminate()
            self.assertRegex(server.communicate(timeout=30)[1], b"warning: .* no authentication")
        self.assertIn(b"; admin on http://0.0.0.0:", announced)
