"""Routes in the commands' output, and the /auth endpoint of `serve`."""

import http.client
import json
import signal
from contextlib import closing

import test_serve
from harness import EXAMPLES, wait_until

ROUTES = """
[http]
trusted_proxies = 127.0.0.1
[route login]
match = POST /login
apply = ten by cookie:sid
"""
ONE_FALLBACK = r"\A[^\n]*route login: [^\n]* has no cookie:sid[^\n]*\n\Z"


class Auth(test_serve.Served):
    def setUp(self):
        super().setUp()
        self.start(workers=1)
        self.configure(test_serve.POLICIES + ROUTES)
        self.assertEqual(
            self.succeeds("apply"),
            "added route login: match POST /login; apply ten by cookie:sid\n"
            "changed settings: trusted_proxies none -> 127.0.0.1\n",
        )

    def auth(self, query="", **headers):
        lines = {name.replace("_", "-"): value for name, value in headers.items()}
        with closing(http.client.HTTPConnection(*self.address, timeout=30)) as connection:
            connection.request("GET", "/auth" + query, headers=lines)
            response = connection.getresponse()
            response.json = json.loads(response.read())
            return response

    def login(self, query="", **headers):
        return self.auth(query, X_Forwarded_Method="POST", X_Forwarded_Uri="/login", **headers)

    def test_either_pair_of_headers_names_the_request(self):
        first = self.login(X_Forwarded_For="192.0.2.7")
        second = self.auth(
            X_Original_Method="POST", X_Original_URI="//login?a", X_Forwarded_For="192.0.2.7"
        )
        remaining = [answer.getheader("X-RateLimit-Remaining") for answer in (first, second)]
        self.assertEqual(remaining, ["9", "8"])
        self.assertEqual(self.json_of("peek", "ten", "192.0.2.7")["remaining"], 8)
        self.expected_log = ONE_FALLBACK

    def test_check_finds_the_client_behind_a_trusted_proxy_too(self):
        with closing(http.client.HTTPConnection(*self.address, timeout=30)) as connection:
            connection.request("GET", "/check/ten", headers={"X-Forwarded-For": "192.0.2.7"})
            self.assertEqual(json.load(connection.getresponse())["key"], "192.0.2.7")

    def test_a_call_without_a_clear_original_method_and_uri_is_rejected(self):
        for answer in [
            self.auth(),
            self.auth(X_Forwarded_Uri="/login"),
            self.login(X_Original_Method="GET"),
        ]:
            self.assertEqual(answer.status, 400)
            self.assertIn("X-Forwarded-Method", answer.json["error"])

    def test_a_denial_can_be_a_403_and_never_shows_the_key(self):
        statuses = [self.login(Cookie="sid=secret").status for _ in range(11)]
        self.assertEqual(statuses, [200] * 10 + [429])

        denial = self.login("?refuse_with=403", Cookie="sid=secret")
        self.assertEqual((denial.status, denial.getheader("X-Ratemap-Status")), (403, "429"))
        self.assertEqual((denial.json["allowed"], denial.json["policy"]), (False, "ten"))
        self.assertNotIn("secret", str(denial.json))
        self.assertEqual(self.login("?refuse_with=200", Cookie="sid=secret").status, 429)

    def test_a_failed_limiter_fails_open_by_default_and_each_cause_is_logged_once(self):
        self.succeeds("destroy")
        self.assertEqual([self.login().status, self.login().status], [200, 200])
        self.assertEqual(self.login("?on_error=deny").status, 503)
        self.expected_log = (
            r"\A.*cannot check requests: .*the region was destroyed.*\n"
            r".*cannot open the limiter: there is no region.*\n\Z"
        )

    def test_counts_by_route_are_in_every_form_of_stats(self):
        for _ in range(12):
            self.login()
        self.auth(X_Forwarded_Method="GET", X_Forwarded_Uri="/other")
        self.expected_log = ONE_FALLBACK

        stats = self.json_of("stats")
        login = {"allowed": 10, "denied": 2, "key_fallbacks": 12, "response_fallbacks": 0}
        self.assertEqual(stats["routes"], {"login": login})
        counted = {name: count for name, count in stats["http"].items() if count}
        self.assertEqual(counted, {"unmatched": 1, "key_fallbacks": 12})
        self.assertRegex(
            self.succeeds("stats"),
            r"\nROUTE +ALLOWED +DENIED +KEY_FALLBACKS +RESPONSE_FALLBACKS\nlogin +10 +2 +12 +0\n\n"
            r"HTTP +REQUESTS\nunmatched +1\nkey_fallbacks +12\n",
        )

        metrics = self.get("/metrics").body
        self.assertIn(b'ratemap_route_allowed_total{route="login"} 10\n', metrics)
        self.assertIn(b'ratemap_route_denied_total{route="login"} 2\n', metrics)
        self.assertIn(b'ratemap_route_key_fallbacks_total{route="login"} 12\n', metrics)
        self.assertIn(b"\nratemap_http_unmatched_total 1\n", metrics)
        self.promtool("check", "metrics", stdin=metrics)

    def test_sighup_reloads_the_routes(self):
        self.configure(test_serve.POLICIES)
        self.server.send_signal(signal.SIGHUP)
        wait_until(lambda: "reloaded" in self.log.read_text())
        self.assertIsNone(self.login().getheader("RateLimit"))
        self.expected_log = "removed route login: match POST /login"

    def test_validate_lists_the_routes_in_order(self):
        example = EXAMPLES / "routes.ini"
        routes = self.json_of("validate", "-c", example)["routes"]
        self.assertEqual(list(routes), ["login", "status", "api.pro", "api"])
        self.assertIn(
            "\nroute status: match GET /api/status; apply none\n",
            self.succeeds("validate", "-c", example),
        )
