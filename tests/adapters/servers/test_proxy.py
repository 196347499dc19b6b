"""Runs the conformance suite on nginx's auth_request, Caddy and Traefik, with `ratemap serve`."""

import re
from base64 import b64encode
from contextlib import closing
from http.client import HTTPConnection
from unittest.mock import patch

from conformance import HTTP, TEN, Limits, keep_only
from conformance_matching import route
from harness import TIMEOUT, Site, hourly
from proxy_server import AuthRequest, Caddy, Serve, Traefik

SHUT = hourly("shut", 0) + "[route a]\nmatch = /a\napply = shut by ip"
BY_HOST = hourly("one", 1) + "[route a]\nmatch = /a\napply = one by header:Host"


class ForwardAuth(Limits):
    workers_read_the_file = False
    merges_headers = False
    is_forwarded = True

    def test_a_tier_is_accepted_only_from_a_trusted_proxy(self):
        server = self.serve(
            hourly("pro", 100)
            + "[route pro]\nmatch = /ten\nwhen = header:X-Plan pro\napply = pro by ip\n"
            + TEN
        )
        answer = server.ask("/ten", headers=["X-Plan: pro"], source="127.0.0.7")
        self.assertEqual(answer.headers["X-RateLimit-Limit"], "10")

    def test_a_route_that_needs_a_body_or_a_response_is_reported_at_start_up_and_counted(self):
        server = self.serve(
            hourly("two", 2)
            + route("scan", "/reply/scan", charge_on="404")
            + route("login", "/reply/login", "two by form:log", refund_on="302")
            + route("mail", "/reply/mail", "two by json:to")
            + TEN
        )
        warnings = re.findall(r"warning: route (\w+): forward auth sees ([a-z ]+),", server.log())
        expected = {"scan": "no response", "login": "no body and no response", "mail": "no body"}
        self.assertEqual(dict(warnings), expected)

        self.assertEqual(server.statuses(4, "/reply/scan?status=404"), {404: 4})
        logins = [server.ask(f"/reply/login?status=302&log={n}", "POST").status for n in range(3)]
        self.assertEqual(logins, [302, 302, 429])
        routes = self.stats()["routes"]
        self.assertEqual(routes["scan"]["response_fallbacks"], 4)
        self.assertEqual(routes["login"]["key_fallbacks"], 3)

    def test_a_client_cannot_spoof_the_target(self):
        server = self.serve(SHUT)
        self.assertEqual(server.ask("/a", headers=["X-Forwarded-Uri: /b"]).status, 429)
        self.assertEqual(server.ask("/a", headers=["X-Original-URI: /b"]).status, 400)
        self.assertEqual(server.ask("/a", headers=["X-Original-URL: http://a/b"]).status, 400)
        self.assertEqual(server.ask("/a?refuse_with=403").status, 429)

    def test_a_client_cannot_spoof_the_host(self):
        server = self.serve(BY_HOST)
        self.assertEqual(server.ask("/a").status, 200)
        self.assertEqual(server.ask("/a", headers=["X-Forwarded-Host: other"]).status, 429)
        self.assertEqual(self.remaining("one", "example.com"), 0)

    def test_a_proxy_that_is_not_trusted_is_logged(self):
        server = self.serve(TEN)
        self.assertEqual(server.statuses(8, "/ten", source="127.0.0.7"), {200: 8})
        self.assertNotIn("trusted_proxies", server.log())
        self.configure(TEN)
        self.ratemap("apply")
        self.assertEqual(server.ask("/ten", source="127.0.0.7").status, 200)
        self.assertIn("the proxy at 127.0.0.1 is not in trusted_proxies", server.log())

    def test_a_trusted_proxy_that_omits_the_client_ip_header_is_logged_for_that(self):
        server = self.serve("client_ip_header = Forwarded\n" + TEN)
        self.assertEqual(server.ask("/ten").status, 200)
        self.assertIn("did not send the client_ip_header", server.log())
        self.assertNotIn("is not in trusted_proxies", server.log())

    def test_no_header_makes_the_check_fail_open(self):
        server = self.serve(SHUT)
        for headers in [
            ["X-Forwarded-Method: OPTIONS"],
            ["Connection: X-Forwarded-Uri, X-Forwarded-Method, X-Forwarded-For"],
            ["Expect: 100-continue"],
            ["Upgrade: websocket", "Connection: upgrade"],
        ]:
            self.assertEqual(server.ask("/a", headers=headers).status, 429, headers)


class Nginx(ForwardAuth, Site):
    server_type = AuthRequest
    refused_spellings = {"/../auth/login": 400}

    def serve_with(self, directives, policies, edits=()):
        settings = {"http_directives": directives, "edits": edits}
        self.server_type = type("Site", (AuthRequest,), settings)
        return self.serve(policies)

    def test_a_configuration_that_sets_no_forwarded_host_does_not_let_a_client_choose_it(self):
        edits = [("&host=forwarded", ""), ("proxy_set_header X-Forwarded-Host $host;", "")]
        server = self.serve_with("", BY_HOST, edits)
        answers = [server.ask("/a", headers=[f"X-Forwarded-Host: {name}"]) for name in "ab"]
        self.assertEqual([answer.status for answer in answers], [200, 429])
        self.assertIn("make the proxy set X-Forwarded-Host", server.log())

    def test_a_request_body_reaches_the_application_even_while_ratemap_is_down(self):
        server, body = self.serve(TEN), bytes(range(256)) * 400

        def post():
            with closing(HTTPConnection("127.0.0.1", server.port, timeout=TIMEOUT)) as connection:
                connection.request("POST", "/ten", body)
                response = connection.getresponse()
                return response.read() == body, response.headers["X-RateLimit-Remaining"]

        def echo(handler):
            received = handler.rfile.read(int(handler.headers["Content-Length"]))
            handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + received)

        self.enterContext(patch.object(self.backend.Handler, "do_POST", echo))
        self.assertEqual(post(), (True, "9"))
        server.limiter.stop()
        self.assertEqual(post(), (True, None))

    def test_the_sites_error_page_is_sent_for_the_applications_error(self):
        edits = [("location @app {", "location @page { return 200 page; } location @app {")]
        server = self.serve_with("error_page 501 @page; proxy_intercept_errors on;", TEN, edits)
        answer = server.ask("/ten", "PUT")  # the application does not implement PUT
        self.assertEqual((answer.status, answer.body), (501, b"page"))
        self.assertEqual(answer.headers.get_all("X-RateLimit-Remaining"), ["9"])

    def test_huge_headers_do_not_make_the_check_fail_open(self):
        server = self.serve_with("large_client_header_buffers 1024 16k;", SHUT)
        headers = [f"X-{number}: " + "a" * 8000 for number in range(900)]
        self.assertEqual({server.ask("/a", headers=headers).status for _ in range(10)}, {500})

    def test_satisfy_any_keeps_both_the_password_and_the_limit(self):
        users = self.folder / "users"
        users.write_text("ann:{PLAIN}word\n")
        server = self.serve_with(
            f"satisfy any; allow 127.0.0.7; deny all; auth_basic s; auth_basic_user_file {users};",
            hourly("two", 2) + "[route a]\nmatch = /a\napply = two by header:X-Id",
        )
        login = "Authorization: Basic " + b64encode(b"ann:word").decode()

        def statuses(name, *headers, **more):
            lines = [f"X-Id: {name}", *headers]
            return [server.ask("/a", headers=lines, **more).status for _ in range(3)]

        self.assertEqual(statuses("stranger"), [401, 401, 429])
        self.assertEqual(statuses("user", login), [200, 200, 429])
        self.assertEqual(statuses("office", source="127.0.0.7"), [200, 200, 429])
        self.assertEqual(server.ask("/no-route").status, 401)
        server.limiter.stop()
        self.assertEqual(statuses("stranger"), [401, 401, 401])

    def test_requests_are_admitted_while_ratemap_is_down(self):
        server = self.serve(SHUT)
        self.assertEqual(server.ask("/a").status, 429)
        server.limiter.stop()
        self.assertEqual(server.ask("/a").status, 200)


class CaddyProxy(ForwardAuth, Site):
    server_type = Caddy


class TraefikProxy(ForwardAuth, Site):
    server_type = Traefik


# Traefik passes on only a refusal's headers, and replaces its client's X-Forwarded-For.
keep_only(
    TraefikProxy,
    "exact|path_bypasses|keys_come_from_headers|has_one_quota|repeated|problem|preflights|delays",
)
TraefikProxy.test_a_tier_is_accepted_only_from_a_trusted_proxy = None


class IngressNginx(Site):
    """nginx with the headers that ingress-nginx sets for its auth-url annotation."""

    def test_the_target_and_the_host_come_from_the_url_and_a_client_cannot_change_them(self):
        self.configure(HTTP + hourly("two", 2) + route("a", "POST /a", host="shop.example"))
        edits = [
            ("X-Forwarded-Method", "X-Original-Method"),
            ("X-Forwarded-Uri $request_uri", "X-Original-URL $scheme://$http_host$request_uri"),
            ("X-Forwarded-Host $host;", "Host ratemap.default.svc;"),
            ("&host=forwarded", ""),
        ]
        server = type("Ingress", (AuthRequest,), {"edits": edits})(self).start()
        for status, target, *headers in [
            (200, "/a", "Host: other.example"),
            (200, "/a", "Host: shop.example"),
            (200, "/a?b", "Host: SHOP.example:80", "X-Forwarded-Host: other.example"),
            (429, "/a", "Host: shop.example:80?"),
            (200, "/b", "Host: shop.example"),
            (400, "/a", "Host: shop.example", "X-Forwarded-Uri: /b"),
            (400, "/a", "Host: shop.example", "X-Forwarded-Uri: /a"),
        ]:
            self.assertEqual(server.ask(target, "POST", headers).status, status, headers)


class ExtAuthz(Site):
    """Requests as Envoy's ext_authz filter makes them, with the path prefix /auth."""

    def serve(self, text):
        self.configure(HTTP + text, owner=None)
        return Serve(self).start()

    def test_the_method_the_path_the_query_and_the_host_are_the_clients(self):
        server = self.serve(hourly("one", 1) + route("a", "POST /a", "one by ip+host+query:user"))
        headers = ["Host: shop", "X-Forwarded-For: 192.0.2.7", "X-Forwarded-Host: other"]
        headers += ["X-Forwarded-Uri: /b", "X-Forwarded-Method: GET"]
        for status, method, target in [
            (200, "POST", "/auth/a?user=kim"),
            (429, "POST", "/auth//x/../%61?user=kim&refuse_with=403&host=forwarded"),
            (200, "GET", "/auth/a?user=kim"),
            (200, "POST", "/auth/"),
            (404, "POST", "/author"),
        ]:
            self.assertEqual(server.ask(target, method, headers).status, status, target)
        self.assertEqual(self.remaining("one", "192.0.2.7+shop+kim"), 0)

    def test_an_unusual_method_is_limited_and_is_still_refused_elsewhere(self):
        server = self.serve(hourly("two", 2) + route("all"))
        methods = "PROPFIND", "TRACE", "MKCOL"
        self.assertEqual([server.ask("/auth/a", each).status for each in methods], [200, 200, 429])
        self.assertEqual(server.ask("/check/two", "PROPFIND").status, 501)
