"""How `replay` follows a route's conditions and key parts, and the settings of [http]."""

import json

from test_replay_formats import combined, nginx
from test_replay_simulation import SimulationCase

POLICY = "[policy p]\nlimit = 2/h\n"


def log_of(*lines):
    return "".join(f"{line}\n" for line in lines).encode()


def requests(*request_lines):
    return log_of(*(combined(f"{request} HTTP/1.1") for request in request_lines))


class RouteCase(SimulationCase):
    def route(self, key="ip", match="/*", http=""):
        self.configure(f"[http]\n{http}\n{POLICY}[route r]\nmatch = {match}\napply = p by {key}")

    def column(self, name, log, *options):
        return [decision[name] for decision in self.decisions(log, *options)]

    def notes_of(self, log, *options):
        return "\n".join(self.summary(log, *options)["notes"])


class Conditions(RouteCase):
    def test_the_host_is_read_from_every_format_that_has_one(self):
        self.route("host")
        iso, get = "2025-10-10T12:00:00Z", '"GET / HTTP/1.1"'
        for log, *options in (
            [combined(start="Shop.example:443 192.0.2.7 - -")],
            [combined("GET http://shop.example/a HTTP/1.1", start="other:80 192.0.2.7 - -")],
            [nginx(uri="/", host="shop.example", server_name="other")],
            [nginx(uri="/", RequestHost="shop.example")],
            [nginx(uri="/", server_name="shop.example")],
            [f'h2 {iso} lb 192.0.2.7:4 - 0 0 0 200 200 1 5 "GET https://shop.example:443/" "a"'],
            [f'[{iso}] {get} 200 - 0 5 2 1 "192.0.2.7" "a" "id" "shop.example" "10.0.0.1:80"'],
            ["#Fields: date time c-ip cs-host\n2025-10-10 12:00:00 192.0.2.7 shop.example"],
            [
                f"192.0.2.7 {iso} other shop.example",
                "--log-format=$remote_addr $msec $server_name $host",
            ],
            ["192.0.2.7 1760097600 shop.example", "--log-format=%a %{sec}t %v"],
        ):
            with self.subTest(log):
                self.assertEqual(self.column("key", log_of(log), *options), ["shop.example"])
                self.assertNotIn("uses the host", self.notes_of(log_of(log), *options))

    def test_host_user_agent_and_from_select_the_route(self):
        self.configure(
            f"{POLICY}[route shop]\nmatch = /*\nhost = *.shop.example\napply = p\n"
            "[route bots]\nmatch = /*\nuser_agent = *bot*\napply = p by ip/24\n"
            "[route office]\nmatch = /*\nfrom = 198.51.100.0/24\napply = none\n"
        )
        log = log_of(
            combined(start="a.shop.example:80 192.0.2.7 - -"),
            combined(start="other:80 192.0.2.7 - -", rest='200 5 "-" "GoodBot/1"'),
            combined(start="other:80 198.51.100.1 - -"),
            combined(start="other:80 192.0.2.7 - -"),
        )
        self.assertEqual(self.column("route", log), ["shop", "bots", "office", None])
        self.assertEqual(self.column("key", log)[1], "192.0.2.0/24")
        self.assertRegex(self.notes_of(log), r"\Athe virtual host's name was used[^\n]*\Z")

        notes = self.notes_of(log_of(combined(rest="200 5")))
        self.assertIn("a route uses the host, which the log does not have", notes)
        self.assertIn("the header user-agent, which is not in the log", notes)
        self.assertIn("uses the host", self.notes_of(log + log_of(combined())))

    def test_each_route_counts_what_it_counts_in_a_server(self):
        self.configure(
            f"{POLICY}[policy all]\nlimit = 4/h\n"
            "[route every]\nmatch = /*\napply = all\ncontinue = true\n"
            "[route login]\nmatch = /login\napply = p\n[route free]\nmatch = /free\napply = none\n"
        )
        log = requests(*["GET /login"] * 3, "GET /free", "GET /a", "GET /a")
        counts = self.summary(log)["routes"]
        self.assertEqual(
            {name: (each["allowed"], each["denied"]) for name, each in counts.items()},
            {"every": (4, 1), "login": (2, 1), "free": (0, 0)},
        )
        self.assertEqual(self.column("route", log), ["login"] * 3 + ["every"] * 3)

    def test_placeholders_and_any_method_match(self):
        for match in "/user/{id}/mail", "/user/:id/mail", "ANY /user/*/mail", "ALL /user/7/mail":
            self.route(match=match)
            log = requests("POST /user/7/mail", "POST /user/7/8/mail")
            self.assertEqual(self.column("route", log), ["r", None])
            self.assertNotIn("can never match", self.notes_of(requests("GET /")))
        self.route("param:id", "/user/{id}/mail")
        self.assertEqual(self.column("key", requests("POST /user/7/mail")), ["7"])

    def test_loose_paths_gives_every_spelling_one_limit(self):
        log = requests(*(f"POST /{end}" for end in ("in", "in", "IN", "in.json", "in;a=1")))
        for setting, denied in ("true", 3), ("false", 0):
            self.route(match="POST /in", http=f"loose_paths = {setting}")
            self.assertEqual(self.summary(log)["denied"], denied)


class Keys(RouteCase):
    def test_lower_gives_every_spelling_one_key(self):
        self.route("lower(query:to)")
        log = requests("GET /?to=ann", "GET /?to=Ann", "GET /?to=ann%20")
        self.assertEqual(self.column("key", log), ["ann"] * 3)
        self.assertEqual(self.notes_of(log), "")
        self.assertIn("the query parameter to, which", self.notes_of(requests("GET /")))

    def test_bearer_gives_every_spelling_one_key(self):
        self.route("bearer")
        values = "Bearer t", "bearer t", "Bearer  t"
        log = log_of(*(nginx(uri="/", http_authorization=value) for value in values))
        self.assertEqual(self.column("allowed", log), [True, True, False])
        self.assertIn("the header authorization, which", self.notes_of(requests("GET /")))

    def test_client_ip_header_names_the_client(self):
        for header, form in (
            ("CF-Connecting-IP", "{}"),
            ("X-Real-IP", "{}"),
            ("Forwarded", "for={}"),
        ):
            self.route(http=f"trusted_proxies = 192.0.2.7\nclient_ip_header = {header}")
            field, clients = "http_" + header.lower().replace("-", "_"), ["10.0.0.1", "10.0.0.2"]
            log = log_of(*(nginx(uri="/", **{field: form.format(one)}) for one in clients))
            self.assertEqual(self.column("key", log), clients)
            self.assertIn(
                f"no {header.lower()} header, so 1 requests from trusted proxies",
                self.notes_of(requests("GET /")),
            )

    def test_a_proxy_that_omits_the_client_ip_header_is_not_banned(self):
        self.configure(
            "[http]\ntrusted_proxies = 192.0.2.7\nclient_ip_header = X-Real-IP\n"
            f"{POLICY}ban = 1h\nban_scope = client\n[route r]\nmatch = /a\napply = p"
        )
        log = requests(*["GET /a"] * 3, "GET /b")
        self.assertEqual(self.column("allowed", log), [True, True, False, True])

    def test_a_preflight_is_free_if_the_log_shows_that_it_is_one(self):
        self.route(http="cors = *")
        headers = {"Origin": "https://a.example", "Access-Control-Request-Method": "PUT"}
        log = log_of(*[nginx(method="OPTIONS", uri="/", headers=headers)] * 3)
        summary = json.loads(self.succeeds("replay", "--json", stdin=log))
        self.assertEqual(summary["denied"], 0)

        summary = self.summary(requests(*["OPTIONS /"] * 3))
        self.assertEqual(summary["denied"], 1)
        self.assertRegex("\n".join(summary["notes"]), r"\A3 OPTIONS requests were charged[^\n]*\Z")
