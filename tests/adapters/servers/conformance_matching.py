"""The part of the conformance suite for a route's conditions and keys, and for [http]."""

import json

from harness import hourly

ORIGIN = "Origin: https://app.example"
PREFLIGHT = "Access-Control-Request-Method: GET"


def route(name, match="/*", apply="two by ip", **more):
    settings = {"match": match, "apply": apply} | more
    return f"[route {name}]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items())


def client(address):
    return f"X-Forwarded-For: {address}"


class Matching:
    def assert_limited(self, server, is_limited, target="/", *headers, **more):
        answer = server.ask(target, headers=headers, **more)
        self.assertEqual(answer.status, 200, (target, headers))
        self.assertEqual("X-RateLimit-Limit" in answer.headers, is_limited, (target, headers))

    def test_host_and_user_agent_are_globs_that_ignore_case(self):
        server = self.serve(
            hourly("many", 100)
            + route("shop", "/shop", "many", host="shop.example, *.shop.example")
            + route("bots", "/bots", "many", user_agent="*bot*, spider/?.*, -")
        )
        for host in "shop.example", "SHOP.Example.:8080", "a.b.shop.example":
            self.assert_limited(server, True, "/shop", f"Host: {host}")
        for host in "myshop.example", "shop.example.org":
            self.assert_limited(server, False, "/shop", f"Host: {host}")
        for agent in "Mozilla/5.0 (compatible; GoogleBOT/2.1)", "Spider/1.0":
            self.assert_limited(server, True, "/bots", f"User-Agent: {agent}")
        self.assert_limited(server, True, "/bots")
        self.assert_limited(server, False, "/bots", "User-Agent: Mozilla/5.0 spider/1.0")

    def test_a_host_in_the_target_does_not_escape_the_limit_of_the_host_that_serves_it(self):
        server = self.serve(hourly("two", 2) + route("shop", host="shop.example"))
        answers = [
            server.ask("http://shop.example/", headers=["Host: other.example"]) for _ in range(3)
        ]
        self.assertIn([each.status for each in answers], ([200, 200, 429], [400, 400, 400]))

    def test_from_and_exempt_read_a_list_file_when_the_policy_file_is_applied(self):
        partners, office = self.folder / "partners.txt", self.folder / "office.txt"
        partners.write_text("# partners\n198.51.100.0/24\n2001:db8::/32\n")
        office.write_text("198.51.100.128/25\n")
        lists = {"from": f"file:{partners}", "exempt": f"file:{office}"}
        server = self.serve(hourly("many", 100) + route("partners", apply="many", **lists))
        self.assert_limited(server, True, "/", client("198.51.100.7"))
        self.assert_limited(server, True, "/", client("2001:db8::7"))
        self.assert_limited(server, False, "/", client("198.51.100.200"))
        self.assert_limited(server, False, "/", client("192.0.2.7"))

        partners.write_text("192.0.2.7\n")
        self.ratemap("apply")
        self.assert_limited(server, True, "/", client("192.0.2.7"))
        partners.unlink()
        self.ratemap("apply", statuses=(2,))
        self.assert_limited(server, True, "/", client("192.0.2.7"))

    def test_routes_that_continue_are_checked_together_and_each_counts_its_own(self):
        server = self.serve(
            hourly("ten")
            + hourly("two", 2)
            + route("site", apply="ten", **{"continue": "true"})
            + route("search", "/search")
        )
        self.assertEqual([server.ask("/search").status for _ in range(4)], [200, 200, 429, 429])
        self.assertEqual(server.ask("/other").status, 200)
        self.assertEqual(self.remaining("ten", "127.0.0.1"), 7)
        routes = self.stats()["routes"]
        self.assertEqual((routes["site"]["allowed"], routes["site"]["denied"]), (3, 0))
        self.assertEqual((routes["search"]["allowed"], routes["search"]["denied"]), (2, 2))

    def test_keys_come_from_a_bearer_token_the_host_a_network_and_the_path(self):
        server = self.serve(
            hourly("ten")
            + route("token", "/token", "ten by bearer")
            + route("site", "/site", "ten by host+lower(query:mail)")
            + route("net", "/net", "ten by ip/24/48")
            + route("user", "/user/{id}/mail", "ten by param:id")
        )
        for key, *requests in [
            ("T1", ["/token", "Authorization: Bearer T1"], ["/token", "Authorization: bEARER  T1"]),
            (
                "a.example+kim@b",
                ["/site?mail=kim@b", "Host: a.example"],
                ["/site?mail=+Kim%40B%20", "Host: A.example.:81"],
            ),
            ("192.0.2.0/24", ["/net", client("192.0.2.7")], ["/net", client("192.0.2.250")]),
            (
                "2001:db8:1::/48",
                ["/net", client("2001:db8:1::7")],
                ["/net", client("2001:db8:1:f::")],
            ),
            ("u7", ["/user/u7/mail"], ["/user/%757/mail/"]),
        ]:
            for target, *headers in requests:
                self.assert_limited(server, True, target, *headers)
            self.assertEqual(self.remaining("ten", key), 8, key)

    def test_the_client_ip_header_is_believed_only_from_a_trusted_proxy(self):
        routes = hourly("ten") + route("all", apply="ten")
        server = self.serve("client_ip_header = CF-Connecting-IP\n" + routes)
        server.ask(headers=["CF-Connecting-IP: 192.0.2.7", client("198.51.100.1")])
        self.assertEqual(self.remaining("ten", "192.0.2.7"), 9)
        self.assertEqual(self.remaining("ten", "198.51.100.1"), 10)
        if not self.is_forwarded:  # there, the peer is always the proxy
            server.ask(headers=["CF-Connecting-IP: 192.0.2.7"], source="127.0.0.2")
            self.assertEqual(self.remaining("ten", "127.0.0.2"), 9)

        self.configure(
            "[http]\ntrusted_proxies = 127.0.0.1\nclient_ip_header = Forwarded\n" + routes
        )
        self.ratemap("apply")
        server.ask(headers=['Forwarded: for=198.51.100.1, for="[2001:db8::7]:80";proto=https'])
        self.assertEqual(self.remaining("ten", "2001:db8::/64"), 9)

    def test_loose_paths_ignore_case_parameters_and_a_format(self):
        server = self.serve(
            "loose_paths = true\n" + hourly("ten") + route("login", "/login", "ten")
        )
        for target in "/login", "/LOGIN", "/login.json", "/login;a=1", "/Login.XML;a":
            self.assert_limited(server, True, target)
        self.assert_limited(server, False, "/login.html")
        self.assertEqual(self.remaining("ten", "127.0.0.1"), 5)


class Refusals:
    def test_a_denial_and_an_invalid_request_get_problem_details(self):
        server = self.serve(
            "body = json\n" + hourly("one", 1) + route("all", apply="one by query:k")
        )
        self.assertEqual(server.ask("/?k=a").body, b"ok")
        denial, invalid = server.ask("/?k=a"), server.ask("/?k=a&k=b")
        for answer, status in (denial, 429), (invalid, 400):
            self.assertEqual(answer.status, status)
            self.assertEqual(answer.headers.get_all("Content-Type"), ["application/problem+json"])
            self.assertEqual(json.loads(answer.body)["status"], status)
        problem = json.loads(denial.body)
        self.assertEqual(
            (problem["title"], problem["policy"], problem["reason"], problem["retry_after"]),
            ("Too Many Requests", "one", "limit", int(denial.headers["Retry-After"])),
        )
        head = server.ask("/?k=a", "HEAD")
        self.assertEqual((head.status, head.body), (429, b""))

    def test_preflights_are_free_and_a_listed_origin_can_read_a_denial(self):
        server = self.serve("cors = https://app.example\n" + hourly("two", 2) + route("all"))
        for expected in 200, 200, 429:
            self.assertEqual(server.ask("/reply", "OPTIONS", [ORIGIN, PREFLIGHT]).status, 200)
            answer = server.ask("/reply", headers=[ORIGIN])
            self.assertEqual(answer.status, expected)
        self.assertEqual(
            answer.headers.get_all("Access-Control-Allow-Origin"), ["https://app.example"]
        )
        self.assertEqual(answer.headers["Access-Control-Allow-Credentials"], "true")
        self.assertIn("Retry-After", answer.headers["Access-Control-Expose-Headers"])
        self.assertIn("Origin", answer.headers["Vary"])

        stranger = server.ask("/reply", "OPTIONS", ["Origin: https://other.example", PREFLIGHT])
        self.assertEqual(stranger.status, 429)
        self.assertNotIn("Access-Control-Allow-Origin", stranger.headers)
        self.assertEqual(server.ask("/reply", "OPTIONS", [ORIGIN]).status, 429)
