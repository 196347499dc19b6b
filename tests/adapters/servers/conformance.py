"""Tests that every adapter must pass. Inherit Conformance and Site, and set `server_type`."""

import http.client
import itertools
import re
import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from urllib.parse import urlencode

from conformance_bodies import Bodies
from conformance_capacity import FairRate, Permits
from conformance_matching import Matching, Refusals
from conformance_responses import Responses
from harness import TIMEOUT, USER, hourly, wait_until

HTTP = "[http]\ntrusted_proxies = 127.0.0.1, 10.0.0.0/8\n"
TEN = hourly("ten") + "[route ten]\nmatch = /ten\napply = ten by ip\n"
ONE_PERMIT = "[policy one]\nalgorithm = concurrency\nlimit = 1\nhold = 1h\n"
FAR = "[policy far]\nlimit = 10/h\nscope = cluster\nlease = off\non_unreachable = deny\n"
SHADOWED = "[route shadowed]\nmatch = /ten\napply = ten by all\n"  # a warning after TEN

LOGIN_SPELLINGS = [
    "/auth/login",
    "/auth/login/",
    "/auth/login?x=1",
    "//auth/login",
    "/auth//login",
    "/auth/./login",
    "/x/../auth/login",
    "/../auth/login",
    "/auth/%6cogin",
    "/auth/%256cogin",
    "/auth%2Flogin",
    "/x/%2e%2e/auth/login",
    "http://example.com/auth/login",
]

# The X-Forwarded-For lines that a trusted proxy sends, and the expected key.
FORWARDED = [
    ([], "127.0.0.1"),
    ([""], "127.0.0.1"),
    (["198.51.100.1, 192.0.2.7"], "192.0.2.7"),
    (["198.51.100.1", "192.0.2.7"], "192.0.2.7"),
    (["192.0.2.7,10.1.2.3"], "192.0.2.7"),
    (["10.9.9.9, 10.1.2.3"], "10.9.9.9"),
    (["192.0.2.7:51234"], "192.0.2.7"),
    (["::ffff:192.0.2.7"], "192.0.2.7"),
    (["::FFFF:c000:207"], "192.0.2.7"),
    (["2001:DB8:1:2:0:0:0:9"], "2001:db8:1:2::/64"),
    (["[2001:db8:1:2::ffff]:443"], "2001:db8:1:2::/64"),
    (["192.0.2.7, unknown"], "127.0.0.1"),
]


@contextmanager
def load_on(server, target):
    """Sends requests in the background. Errors are ignored, because tests kill workers."""
    is_over = threading.Event()

    def keep_asking():
        while not is_over.is_set():
            with suppress(OSError, http.client.HTTPException):
                server.ask(target)

    threads = [threading.Thread(target=keep_asking) for _ in range(4)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        is_over.set()
        for thread in threads:
            thread.join()


class Limits(FairRate, Matching, Refusals):
    """The tests that also apply to a proxy that uses forward auth."""

    server_type = None
    workers_read_the_file = True

    # Whether a proxy adds the client's address to X-Forwarded-For before the limiter sees it.
    is_forwarded = False

    # Whether the limiter sees the application's response headers.
    merges_headers = True

    # Targets that the server rejects before it checks any limit, with the status that it sends.
    refused_spellings = {}

    def serve(self, text, **options):
        """`text` may start with more settings for [http]."""
        self.configure(HTTP + text)
        return self.server_type(self, **options).start()

    def assert_retry_after_is_accurate(self, server):
        denial = wait_until(lambda: (answer := server.ask("/slow")).status == 429 and answer)
        time.sleep(int(denial.headers["Retry-After"]))
        self.assertEqual(server.ask("/slow").status, 200)

    def test_limits_and_retry_after_are_exact_under_load_and_when_workers_are_killed(self):
        server = self.serve(
            TEN
            + hourly("busy", 1000000)
            + "[route busy]\nmatch = /busy\napply = busy by ip\n"
            + "[policy slow]\nlimit = 1/s\n[route slow]\nmatch = /slow\napply = slow by ip\n"
        )
        self.assertEqual(server.statuses(50, "/ten"), {200: 10, 429: 40})
        self.assert_retry_after_is_accurate(server)
        self.assertEqual(server.statuses(4, "/ten", source="127.0.0.2"), {200: 4})

        with load_on(server, "/busy"):
            wait_until(lambda: self.stats()["routes"]["busy"]["allowed"] >= 20)
            server.kill_workers()
            self.assertEqual(server.statuses(50, "/ten", source="127.0.0.2"), {200: 6, 429: 44})
            self.assertEqual(server.statuses(50, "/ten", source="127.0.0.3"), {200: 10, 429: 40})
            self.assertEqual(server.ask("/ten").status, 429)
            self.assert_retry_after_is_accurate(server)

        # 127.0.0.1 is a trusted proxy, so each of its requests that names no client falls back.
        counts = {"allowed": 30, "denied": 125, "key_fallbacks": 0 if self.is_forwarded else 51}
        counts["response_fallbacks"] = 0
        self.assertEqual(self.stats()["routes"]["ten"], counts)

    def test_admitted_and_denied_responses_have_each_header_once(self):
        server = self.serve(hourly("two", 2) + "[route all]\nmatch = /a\napply = two by ip")
        before = int(time.time())
        for status, remaining in (200, 1), (200, 0), (429, 0):
            answer = server.ask("/a")
            every = answer.headers.get_all
            self.assertEqual(answer.status, status)
            self.assertEqual(every("X-RateLimit-Limit"), ["2"])
            self.assertEqual(every("X-RateLimit-Remaining"), [str(remaining)])
            self.assertEqual(every("RateLimit-Policy"), ['"two";q=2;w=3600'])
            (reset,), (quota,) = every("X-RateLimit-Reset"), every("RateLimit")
            self.assertTrue(before + 3599 <= int(reset) <= time.time() + 3602, reset)
            self.assertRegex(quota, rf'^"two";r={remaining};t=3[56]\d\d$')
            self.assertEqual(every("Retry-After"), [quota[-4:]] if status == 429 else None)

        unlimited = server.ask("/other")
        self.assertEqual((unlimited.status, unlimited.headers["RateLimit"]), (200, None))

    def test_no_spelling_of_a_path_bypasses_a_limit(self):
        server = self.serve(
            hourly("shut", 0)
            + "[route login]\nmatch = POST /auth/login\napply = shut by ip\n"
            + "[route api]\nmatch = GET /api/*\napply = shut by ip\n"
        )
        for target in LOGIN_SPELLINGS:
            with self.subTest(target):
                expected = self.refused_spellings.get(target, 429)
                self.assertEqual(server.ask(target, "POST").status, expected)
        for method, target, status in [
            ("GET", "/auth/login", 200),
            ("POST", "/auth/login2", 200),
            ("POST", "/auth/login/x", 200),
            ("HEAD", "/api/a", 429),
            ("GET", "/api/", 429),
            ("GET", "/api", 429),
            ("GET", "/apiary", 200),
        ]:
            with self.subTest(method=method, target=target):
                self.assertEqual(server.ask(target, method).status, status)

    def test_no_spelling_of_a_forwarded_address_bypasses_a_limit(self):
        server = self.serve(TEN)
        cases = [("127.0.0.1", lines, key) for lines, key in FORWARDED]
        for source, lines, key in [*cases, ("127.0.0.7", ["198.51.100.1"], "127.0.0.7")]:
            with self.subTest(source=source, lines=lines):
                headers = [f"X-Forwarded-For: {line}" for line in lines]
                self.assertEqual(server.ask("/ten", headers=headers, source=source).status, 200)
                self.assertEqual(self.remaining("ten", key), 9)
                self.ratemap("reset", "ten", key)

    def test_keys_come_from_headers_cookies_and_the_query_or_else_from_the_address(self):
        server = self.serve(
            hourly("ten")
            + "[route h]\nmatch = /h\napply = ten by header:X-Api-Key\n"
            + "[route c]\nmatch = /c\napply = ten by cookie:sid\n"
            + "[route q]\nmatch = /q\napply = ten by query:user\n"
        )
        server.ask("/h", headers=["x-api-KEY: alice"])
        server.ask("/c", headers=["Cookie: a=b; sid=alice"])
        server.ask("/q?a=b&user=al%69ce")
        self.assertEqual(self.remaining("ten", "alice"), 7)

        server.ask("/h")
        server.ask("/h", headers=["X-Api-Key:"])
        server.ask("/h", headers=["X-Api-Key: 127.0.0.1"], source="127.0.0.7")
        self.assertEqual(self.remaining("ten", "127.0.0.1"), 8)
        self.assertEqual(server.ask("/h", headers=["X-Api-Key: " + "k" * 4097]).status, 400)

    def serve_by(self, key):
        return self.serve(hourly("two", 2) + f"[route all]\nmatch = /*\napply = two by {key}\n")

    def assert_one_quota(self, server, key, *requests):
        """Each of the three requests is a list of header lines."""
        statuses = [server.ask(headers=headers).status for headers in requests]
        self.assertEqual(statuses, [200, 200, 429])
        self.assertEqual(self.remaining("two", key), 0)

    def test_every_spelling_of_a_credential_has_one_quota(self):
        server = self.serve_by("header:Authorization")
        spellings = [[f"Authorization: {text}"] for text in ("Bearer k", "bearer k", "BEARER  k")]
        self.assert_one_quota(server, "Bearer k", *spellings)
        self.assertEqual(server.ask(headers=["Authorization: Bearer K"]).status, 200)

    def test_a_repeated_key_header_is_one_key_or_is_refused(self):
        server = self.serve_by("header:X-Api-Key")
        self.assertEqual(server.ask(headers=["X-Api-Key: a", "X-Api-Key: b"]).status, 400)
        self.assert_one_quota(server, "c", *(["X-Api-Key: c"] * count for count in (1, 2, 3)))

    def test_an_underscore_in_the_name_of_a_key_header_matches_a_hyphen(self):
        self.assert_one_quota(self.serve_by("header:X_Api_Key"), "k", *[["X-Api-Key: k"]] * 3)

    def test_every_spelling_of_a_host_has_one_quota(self):
        server = self.serve_by("header:Host")
        spellings = [[f"Host: {text}"] for text in ("a.example", "A.Example:80", "a.example.")]
        self.assert_one_quota(server, "a.example", *spellings)
        self.assertEqual(server.ask(headers=["Host: b.example"]).status, 200)

    def test_the_stricter_of_our_headers_and_the_applications_are_sent(self):
        if not self.merges_headers:
            self.skipTest("the limiter never sees the response")
        server = self.serve(hourly("ten") + "[route own]\nmatch = /own\napply = ten by ip\n")
        for theirs, limit, remaining in ("0", "99", "0"), ("50", "10", "8"):
            own = {"x-ratelimit-limit": "99", "X-RateLimit-Remaining": theirs}
            own |= {"RateLimit": '"app";r=1', "Retry-After": "7"}
            every = server.ask("/own?" + urlencode(own)).headers.get_all
            self.assertEqual(every("X-RateLimit-Limit"), [limit])
            self.assertEqual(every("X-RateLimit-Remaining"), [remaining])
            self.assertEqual(len(every("X-RateLimit-Reset", [])), limit == "10")
            self.assertEqual(every("Retry-After"), ["7"])
            items = ",".join(every("RateLimit")).split(",")
            names = sorted(item.strip().partition(";")[0] for item in items)
            self.assertEqual(names, ['"app"', '"ten"'])

    def test_placeholders_match_one_segment_and_any_matches_every_method(self):
        patterns = ["/user/{id}/mail", "/team/:id", "/file/*/raw", "ANY /login", "ALL /signup"]
        routes = [
            f"[route r{number}]\nmatch = {pattern}\napply = shut by ip\n"
            for number, pattern in enumerate(patterns)
        ]
        server = self.serve(hourly("shut", 0) + "".join(routes))
        expected = dict.fromkeys(
            ["/user/7/mail", "/team/7", "/file/a/raw", "/login", "/signup"], 429
        )
        expected |= dict.fromkeys(["/user/mail", "/user/7/8/mail", "/team/7/x"], 200)
        statuses = {target: server.ask(target, "POST").status for target in expected}
        self.assertEqual(statuses, expected)

    def assert_logs(self, server, text):
        """Every process that opens the file may log the line once."""
        count = wait_until(lambda: server.log().count(text), server.log)
        self.assertLessEqual(count, len(server.workers()) + 1, server.log())

    def test_a_warning_about_the_file_is_logged(self):
        server = self.serve(TEN + SHADOWED)
        self.assertEqual(server.statuses(20, "/ten"), {200: 10, 429: 10})
        self.assert_logs(server, "warning: route shadowed")

    def test_a_change_that_opening_the_file_makes_is_logged(self):
        self.configure(HTTP + TEN)
        self.ratemap("apply")
        server = self.serve(TEN.replace("10/h", "17/h"))
        self.assertEqual(server.statuses(20, "/ten"), {200: 17, 429: 3})
        self.assert_logs(server, "changed ten")
        self.assertRegex(server.log(), r"changed.*ten.*\b10\b.*\b17\b")

    def test_a_split_region_is_logged_and_the_workers_move_to_the_new_one(self):
        server = self.serve(TEN)
        self.assertEqual(server.statuses(50, "/ten"), {200: 10, 429: 40})
        self.region.unlink()
        self.ratemap("apply")

        # Each worker moves by itself, so try a new client until one limit applies.
        sources = (f"127.1.{number // 250}.{number % 250 + 1}" for number in itertools.count())

        def has_one_limit():
            source = next(sources)
            statuses = server.statuses(50, "/ten", source=source)
            return statuses == {200: 10, 429: 40} and self.remaining("ten", source) == 0

        wait_until(has_one_limit, server.log)
        self.assert_logs(server, "split brain")

    def test_a_tier_is_accepted_only_from_a_trusted_proxy(self):
        server = self.serve(
            hourly("pro", 100)
            + "[route pro]\nmatch = /ten\nwhen = header:X-Plan pro\napply = pro by ip\n"
            + TEN
        )
        for source, limit in ("127.0.0.1", "100"), ("127.0.0.7", "10"):
            answer = server.ask("/ten", headers=["X-Plan: pro"], source=source)
            self.assertEqual(answer.headers["X-RateLimit-Limit"], limit)

    def test_apply_changes_limits_and_routes_under_running_workers(self):
        server = self.serve(TEN)
        self.assertEqual(server.statuses(8, "/ten"), {200: 8})
        self.configure(hourly("ten", 15) + "[route new]\nmatch = /new\napply = ten by ip")
        self.ratemap("apply")
        self.assertEqual(server.statuses(20, "/new"), {200: 7, 429: 13})
        self.assertEqual(server.statuses(8, "/ten"), {200: 8})

    def assert_refused_for(self, answer, seconds, limit=None):
        """`seconds` is None for a ban that has no end, and `limit` for that of an address."""
        self.assertEqual((answer.status, answer.headers["X-RateLimit-Limit"]), (429, limit))
        self.assertEqual("RateLimit" in answer.headers, limit is not None)
        if seconds is None:
            self.assertNotIn("Retry-After", answer.headers)
        else:
            self.assertAlmostEqual(int(answer.headers["Retry-After"]), seconds, delta=TIMEOUT)

    def assert_not_limited(self, answer):
        names = [name for name in answer.headers if "ratelimit" in name.lower()]
        self.assertEqual((answer.status, names), (200, []))

    def test_a_banned_key_is_refused_and_so_is_its_client_if_the_scope_says_so(self):
        server = self.serve(
            hourly("key", 1, "ban = 2h")
            + hourly("client", 1, "ban = 3h\nban_scope = client")
            + "[route key]\nmatch = /key\napply = key by ip\n"
            + "[route client]\nmatch = /client\napply = client by header:X-Key\n"
        )
        ask = partial(server.ask, headers=["X-Key: k"], source="127.0.0.2")
        self.assertEqual(ask("/key").status, 200)
        self.assert_refused_for(ask("/key"), 7200, "1")
        self.assert_not_limited(ask("/other"))

        self.assertEqual(ask("/client").status, 200)
        self.assert_refused_for(ask("/client"), 10800, "1")
        self.assert_refused_for(ask("/other"), 10800)
        self.assert_not_limited(ask("/other", source="127.0.0.3"))

        self.ratemap("unban", "127.0.0.2")
        self.assertEqual([ask(target).status for target in ("/key", "/client")], [200, 200])
        self.ratemap("ban", "--policy", "key", "127.0.0.2")
        self.assert_refused_for(ask("/key"), None, "1")

    def test_a_banned_network_is_refused_on_every_path_unless_it_is_allowed(self):
        server = self.serve(TEN)
        self.ratemap("ban", "127.0.1.0/24")
        self.ratemap("ban", "2001:db8::/32", "--for", "2h")
        self.ratemap("allow", "127.0.1.7")
        for target in "/ten", "/other":
            self.assert_refused_for(server.ask(target, source="127.0.1.2"), None)
            forwarded = server.ask(target, headers=["X-Forwarded-For: 2001:db8:1::7"])
            self.assert_refused_for(forwarded, 7200)
            self.assert_not_limited(server.ask(target, source="127.0.1.7"))
        self.assertEqual(server.statuses(12, "/ten", source="127.0.1.7"), {200: 12})
        self.assertEqual(self.stats()["http"]["banned"], 4)

    def test_headers_report_a_keys_own_limit_and_an_unlimited_key_gets_none(self):
        server = self.serve_by("header:X-Key")
        self.ratemap("override", "two", "large", "--limit", "50/h")
        self.ratemap("grant", "two", "large", "5")
        self.ratemap("override", "two", "free", "--unlimited")
        headers = server.ask(headers=["X-Key: large"]).headers
        names = "X-RateLimit-Limit", "X-RateLimit-Remaining", "RateLimit-Policy"
        self.assertEqual([headers[name] for name in names], ["50", "54", '"two";q=50;w=3600'])
        for _ in range(3):
            self.assert_not_limited(server.ask(headers=["X-Key: free"]))

    def test_a_leaky_bucket_delays_requests(self):
        server = self.serve(
            "[policy paced]\nalgorithm = leaky-bucket\nlimit = 5/s\nqueue = 5\n"
            "[route all]\nmatch = /*\napply = paced by all\n"
        )
        start = time.monotonic()
        self.assertEqual(server.statuses(4), {200: 4})
        self.assertGreater(time.monotonic() - start, 0.59)

    def test_a_worker_that_starts_while_the_file_is_bad_keeps_the_live_policies(self):
        server = self.serve(TEN)
        self.assertEqual(server.statuses(4, "/ten"), {200: 4})
        self.configure("[policy ten]\nlimit = plenty")
        server.kill_workers()
        self.assertEqual(server.statuses(20, "/ten"), {200: 6, 429: 14})
        if self.workers_read_the_file:
            wait_until(lambda: 'limit "plenty"' in server.log(), server.log)


class Conformance(Limits, Bodies, Permits, Responses):
    """Adds the tests for an adapter that runs inside the server."""

    # Whether a worker can detect during a delay that its client has disconnected.
    notices_hang_ups = True

    def test_workers_run_unprivileged(self):
        if not USER:
            self.skipTest("needs root, to change users")
        server = self.serve(TEN)
        self.assertEqual(server.ask("/ten").status, 200)
        wait_until(lambda: {server.user_of(pid) for pid in server.workers()} == {USER})

    def test_a_permit_is_held_until_the_request_ends(self):
        server = self.serve(
            ONE_PERMIT
            + hourly("loose", 1000)
            + "[route all]\nmatch = /*\napply = loose by ip, one by all\n"
        )
        held = server.send("/held")
        self.assertTrue(self.backend.arrivals.acquire(timeout=TIMEOUT))
        self.assertEqual(server.ask().status, 429)
        self.backend.gate.set()
        self.assertEqual(server.receive(held).status, 200)
        wait_until(lambda: self.remaining("one", "all") == 1)

    def test_a_client_that_disconnects_during_a_delay_releases_its_permit(self):
        period = "h" if self.notices_hang_ups else "3s"
        server = self.serve(
            ONE_PERMIT
            + f"[policy paced]\nalgorithm = leaky-bucket\nlimit = 1/{period}\nqueue = 5\n"
            + "[route all]\nmatch = /*\napply = one by all, paced by all\n"
        )
        self.assertEqual(server.ask().status, 200)
        wait_until(lambda: self.remaining("one", "all") == 1)
        with server.send() as waiting:
            wait_until(lambda: self.stats()["routes"]["all"]["allowed"] == 2)
            waiting.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        wait_until(lambda: self.remaining("one", "all") == 1)

    def test_a_failed_limiter_fails_open_and_each_worker_logs_it_once(self):
        server = self.serve(TEN)
        self.assertEqual(server.statuses(50, "/ten"), {200: 10, 429: 40})
        self.ratemap("destroy")
        statuses = server.statuses(50, "/ten")
        self.assertEqual(statuses[200] + statuses[429], 50)
        messages = wait_until(lambda: server.log().count("was destroyed"), server.log)
        self.assertLessEqual(messages, len(server.workers()), server.log())
        self.assertGreater(statuses[200], 10)

    def test_the_workers_reattach_when_a_destroyed_region_is_recreated(self):
        server = self.serve(TEN)
        self.assertEqual(server.statuses(50, "/ten"), {200: 10, 429: 40})
        self.ratemap("destroy")
        self.assertIn(200, server.statuses(20, "/ten"))
        self.ratemap("apply")
        wait_until(lambda: server.statuses(20, "/ten") == {429: 20}, server.log)

    def test_a_failed_limiter_fails_closed_if_configured_to(self):
        server = self.serve(TEN, on_error="deny")
        self.assertEqual(server.statuses(50, "/ten"), {200: 10, 429: 40})
        self.ratemap("destroy")
        self.assertIn(503, server.statuses(20, "/ten"))

    def test_the_workers_start_the_syncer_when_a_cluster_policy_is_added(self):
        server = self.serve(TEN)
        self.assertEqual(server.statuses(8, "/ten"), {200: 8})
        _, redis = self.start_redis()
        self.configure(redis + FAR + "[route all]\nmatch = /*\napply = far by ip\n")
        self.ratemap("apply")
        wait_until(lambda: server.ask(source="127.0.0.2").status == 200, server.log)
        self.assertEqual(server.statuses(50), {200: 10, 429: 40})


class Preloaded(Conformance):
    """For a server that loads its application, and so opens the limiter, before it forks."""

    workers_read_the_file = False

    def test_the_workers_share_a_private_region(self):
        self.config.write_text("[ratemap]\nregion = private\n" + TEN)
        self.assertEqual(self.server_type(self).start().statuses(50, "/ten"), {200: 10, 429: 40})


def keep_only(case, pattern):
    """Drops the conformance tests whose names do not match, for a variant of another server."""
    for name in dir(Conformance):
        if name.startswith("test_") and not re.search(pattern, name):
            setattr(case, name, None)
