"""The part of the conformance suite for routes that charge or refund by the response."""

import json

from conformance_matching import route
from harness import TIMEOUT, hourly, wait_until

ME = "127.0.0.1"


class Responses:
    def await_arrival(self):
        self.assertTrue(self.backend.arrivals.acquire(timeout=TIMEOUT))

    def test_charge_on_charges_only_those_statuses_and_its_denial_starts_a_ban(self):
        server = self.serve(
            hourly("three", 3, "ban = 2h") + route("scan", apply="three", charge_on="404 5xx")
        )
        for status, remaining in (200, 3), (404, 2), (403, 2), (503, 1), (302, 1), (404, 0):
            self.assertEqual(server.ask(f"/reply?status={status}").status, status)
            self.assertEqual(self.remaining("three", ME), remaining, status)
        denial = server.ask("/reply")
        self.assertEqual(denial.status, 429)
        self.assertGreater(int(denial.headers["Retry-After"]), 3600)
        self.assertEqual(self.stats()["routes"]["scan"]["response_fallbacks"], 0)

    def test_refund_on_charges_first_so_that_parallel_requests_cannot_pass_the_limit(self):
        server = self.serve(hourly("three", 3) + route("login", apply="three", refund_on="302"))
        self.assertEqual(server.ask("/reply?status=401").status, 401)
        for _ in range(5):
            self.assertEqual(server.ask("/reply?status=302").status, 302)
        self.assertEqual(self.remaining("three", ME), 2)
        self.assertEqual(server.statuses(30, "/reply?status=401"), {401: 2, 429: 28})

    def test_a_worker_that_dies_leaves_a_refund_on_charge_standing(self):
        server = self.serve(hourly("ten") + route("login", apply="ten", refund_on="302"))
        with server.send("/reply?status=302&wait=1"):
            self.await_arrival()
            server.kill_workers()
            self.backend.gate.set()
        wait_until(lambda: server.ask("/reply?status=302").status == 302)
        self.assertEqual(self.remaining("ten", ME), 9)

    def test_the_cost_is_a_response_header_even_into_debt(self):
        server = self.serve(
            hourly("tokens", 100) + route("chat", apply="tokens", cost="response-header:X-Tokens")
        )
        for query, remaining in (
            ("X-Tokens=30", 70),
            ("X-Tokens=0", 70),
            ("", 69),
            ("X-Tokens=-5", 68),
        ):
            self.assertEqual(server.ask(f"/reply?{query}").status, 200)
            self.assertEqual(self.remaining("tokens", ME), remaining, query)
        self.assertEqual(self.stats()["routes"]["chat"]["response_fallbacks"], 2)
        self.assert_logs(server, "no number in the header x-tokens")

        self.assertEqual(server.ask("/reply?X-Tokens=500").status, 200)
        self.assertEqual(server.ask("/reply?X-Tokens=1").status, 429)
        peek = self.ratemap("peek", "--json", "tokens", ME, statuses=(1,))
        self.assertEqual(json.loads(peek)["debt"], 432)

    def test_the_cost_is_the_time_to_the_end_of_a_streamed_response(self):
        server = self.serve(
            hourly("seconds", 1000) + route("work", apply="seconds", cost="response-time")
        )
        self.assertEqual(server.ask("/reply?pause=0.3").body, b"ok")
        wait_until(lambda: self.remaining("seconds", ME) < 1000)
        self.assertLessEqual(self.remaining("seconds", ME), 1000 - 0.3)

    def test_a_request_is_settled_once_if_the_client_hangs_up(self):
        """A server that notices it has the status 499, and any other the application's 404."""
        server = self.serve(
            hourly("errors")
            + hourly("seconds", 1000)
            + route("scan", apply="errors", charge_on="4xx", **{"continue": "true"})
            + route("work", apply="seconds", cost="response-time")
        )
        with server.send("/reply?status=404&wait=1"):
            self.await_arrival()
        self.backend.gate.set()
        wait_until(lambda: self.remaining("seconds", ME) < 1000)
        with server.send("/reply?status=404&pause=0.2") as streamed:
            self.assertTrue(streamed.recv(1))
        server.stop()
        self.assertEqual(self.remaining("errors", ME), 8)

    def test_a_cluster_policy_is_charged_and_refunded_in_redis(self):
        _, redis = self.start_redis()
        shared = "algorithm = sliding-log\nlimit = 3/h\nscope = cluster\nlease = off\n"
        server = self.serve(
            f"{redis}[policy scan]\n{shared}[policy login]\n{shared}"
            + route("scan", "/reply/scan", "scan", charge_on="404")
            + route("login", "/reply/login", "login", refund_on="302")
        )
        server.ask("/reply/scan")
        wait_until(lambda: self.stats()["redis"]["reachable"])
        for status in 404, 200, 404:
            self.assertEqual(server.ask(f"/reply/scan?status={status}").status, status)
        for status in 302, 401, 302:
            self.assertEqual(server.ask(f"/reply/login?status={status}").status, status)
        wait_until(lambda: (self.remaining("scan", ME), self.remaining("login", ME)) == (1, 2))
