"""Different servers that share one region."""

from functools import partial

from apache_server import Event, Prefork
from conformance import HTTP, TEN
from grpc_server import Envoy, descriptor
from harness import USER, Site, tally, wait_until
from lua_server import HaProxy, OpenResty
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


class Gateways(Site):
    def test_haproxy_openresty_and_envoys_service_admit_ten_in_total(self):
        sections = "[descriptor {0}]\ndomain = edge\nmatch = {0}\napply = ten\n"
        by_key = "[route key]\nmatch = /key\napply = ten by header:Authorization\n"
        self.configure(
            HTTP
            + TEN
            + by_key
            + sections.format("remote_address")
            + sections.format("authorization")
        )
        proxies, envoy = [kind(self).start() for kind in (HaProxy, OpenResty)], Envoy(self).start()
        for target, headers, entry in [
            ("/ten", CLIENT, {"remote_address": "2001:db8:1:2::7"}),
            ("/key", ["Authorization: Bearer k"], {"authorization": "bearer  k"}),
        ]:
            requests = [partial(server.ask, target, headers=headers) for server in proxies]
            requests.append(partial(envoy.ask_for, descriptor(**entry)))
            left = [request().headers["X-RateLimit-Remaining"] for request in requests]
            self.assertEqual(left, ["9", "8", "7"])
            self.assertEqual(tally(requests * 20), {200: 7, 429: 53})
