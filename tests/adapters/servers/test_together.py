"""Different servers that share one region."""

from functools import partial

from apache_server import Event, Prefork
from conformance import HTTP, TEN
from harness import USER, Site, tally, wait_until
from nginx_server import Nginx
from php_server import PhpServer
from python_server import Gunicorn

CLIENT = ["X-Forwarded-For: [2001:DB8:1:2::9]:443"]


class OneRegion(Site):
    def setUp(self):
        super().setUp()
        self.configure(HTTP + TEN)
        self.servers = [kind(self).start() for kind in (Nginx, Prefork, Event, Gunicorn, PhpServer)]

    def test_all_servers_admit_ten_in_total_and_a_reset_applies_to_each(self):
        requests = [partial(server.ask, "/ten", headers=CLIENT) for server in self.servers]
        self.assertEqual(tally(requests * 10), {200: 10, 429: 40})
        self.assertEqual([request().status for request in requests], [429] * 5)

        self.ratemap("reset", "ten", "2001:db8:1:2::/64")
        answers = [request() for request in requests]
        self.assertEqual(
            [(answer.status, answer.headers["X-RateLimit-Remaining"]) for answer in answers],
            [(200, str(left)) for left in range(9, 4, -1)],
        )
        counts = self.stats()["routes"]["ten"]
        self.assertEqual(
            counts, {"allowed": 15, "denied": 45, "key_fallbacks": 0, "response_fallbacks": 0}
        )
        if USER:
            wait_until(lambda: self.users() == {USER}, self.users)

    def users(self):
        return {server.user_of(pid) for server in self.servers for pid in server.workers()}
