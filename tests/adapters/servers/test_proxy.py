"""Runs the conformance suite on nginx's auth_request and on Caddy, with `ratemap serve`."""

from conformance import TEN, Limits
from harness import Site, hourly
from proxy_server import AuthRequest, Caddy


class ForwardAuth(Limits):
    workers_read_the_file = False

    def test_a_tier_is_accepted_only_from_a_trusted_proxy(self):
        server = self.serve(
            hourly("pro", 100)
            + "[route pro]\nmatch = /ten\nwhen = header:X-Plan pro\napply = pro by ip\n"
            + TEN
        )
        answer = server.ask("/ten", headers=["X-Plan: pro"], source="127.0.0.7")
        self.assertEqual(answer.headers["X-RateLimit-Limit"], "10")

    def test_a_client_cannot_spoof_the_target(self):
        server = self.serve(hourly("shut", 0) + "[route a]\nmatch = /a\napply = shut by ip")
        self.assertEqual(server.ask("/a", headers=["X-Forwarded-Uri: /b"]).status, 429)
        self.assertEqual(server.ask("/a", headers=["X-Original-URI: /b"]).status, 400)
        self.assertEqual(server.ask("/a?refuse_with=403").status, 429)


class Nginx(ForwardAuth, Site):
    server_type = AuthRequest
    refused_spellings = {"/../auth/login": 400}

    def test_requests_are_admitted_while_ratemap_is_down(self):
        server = self.serve(hourly("shut", 0) + "[route a]\nmatch = /a\napply = shut by ip")
        self.assertEqual(server.ask("/a").status, 429)
        server.limiter.stop()
        self.assertEqual(server.ask("/a").status, 200)


class CaddyProxy(ForwardAuth, Site):
    server_type = Caddy
