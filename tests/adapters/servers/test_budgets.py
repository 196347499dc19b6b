"""docs/how-to/budgets.md. Backend plays the upstream, so the routes' paths move under /reply."""

import time

from harness import TIMEOUT, wait_until
from manual_servers import PageNginx, PageSite, page_apache

ME = "127.0.0.1"


class Budgets:
    page = "budgets.md"
    hides_cost = False

    def setUp(self):
        super().setUp()
        (policies,) = self.blocks("ini")
        self.configure(
            policies.replace(" /reports", " /reply/reports").replace(" /v1", " /reply/v1")
        )
        self.server = self.make_server().start()
        self.assertNotIn("warning: ", self.server.log())

    def chat(self, token, query):
        return self.server.send(
            f"/reply/v1/chat?{query}", "POST", [f"Authorization: Bearer {token}"]
        )

    def hang_up(self, client, seconds):
        self.assertTrue(self.backend.arrivals.acquire(timeout=TIMEOUT))
        client.close()
        time.sleep(seconds)
        self.backend.gate.set()

    def test_a_report_costs_its_time_even_if_the_client_hangs_up(self):
        self.assertEqual(self.remaining("seconds", ME), 60)
        self.hang_up(self.server.send("/reply/reports/a?wait=1"), 0.5)
        wait_until(lambda: self.remaining("seconds", ME) < 59.7)

    def test_a_chat_costs_its_tokens_even_into_debt_and_if_the_client_hangs_up(self):
        answer = self.server.receive(self.chat("a", "X-Tokens-Used=60000"))
        self.assertEqual(answer.status, 200)
        self.assertEqual("X-Tokens-Used" not in answer.headers, self.hides_cost)
        self.assertAlmostEqual(self.remaining("tokens", "a"), 40000, delta=1000)

        self.hang_up(self.chat("a", "X-Tokens-Used=60000&wait=1"), 0.1)
        wait_until(lambda: self.remaining("tokens", "a") == 0)
        self.assertEqual(self.server.receive(self.chat("a", "X-Tokens-Used=1")).status, 429)
        self.assertEqual(self.server.receive(self.chat("b", "X-Tokens-Used=1")).status, 200)
        self.assertNotIn("no number in the header", self.server.log())


class OnNginx(Budgets, PageSite):
    hides_cost = True

    def make_server(self):
        return PageNginx(self)


class OnApache(Budgets, PageSite):
    def make_server(self):
        return page_apache(self)
