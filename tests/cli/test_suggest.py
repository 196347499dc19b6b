"""The policy files that `suggest` writes."""

import gzip
import json
import random
import subprocess
from datetime import UTC, datetime

from harness import RATEMAP, SAFE_TEXT, Case

START = 1760097600


def address(client):
    return f"198.18.{client // 256}.{client % 256}"


def line(request, status=200, client=1, at=0, peer=None):
    stamp = datetime.fromtimestamp(START + at, UTC).strftime("%d/%b/%Y:%T %z")
    start = f'{peer or address(client)} - - [{stamp}] "{request} HTTP/1.1" {status} 5 "-" "a"'
    return f'{start} "{address(client)}"\n' if peer else f"{start}\n"


def site_log():
    """A day of 3,000 visitors, with one scraper, one password guesser and one scanner."""
    rng = random.Random(1)
    lines = []
    for client in range(3000):
        at = rng.randrange(86400)
        pages = ["/", f"/products/{client}", f"/products/{client}/reviews", "/search?q=a"]
        lines += [line(f"GET {rng.choice(pages)}", 200, client, at + step) for step in (0, 9)]
        lines.append(line(f"GET /static/img/{client % 99}.png", 200, client, at))
        if client % 20 == 0:
            lines += [line("POST /account/login", status, client, at) for status in (401, 302)]
    lines += [line(f"GET /products/{n}", 200, 4000, n // 20) for n in range(600)]
    lines += [line("POST /account/login", 401, 4001, n) for n in range(100)]
    lines += [line("POST /wp-login.php", 404, 4002, 60 * n) for n in range(500)]
    return "".join(lines)


class SuggestCase(Case):
    def suggest(self, log, *options):
        """Returns the JSON. The file passes `validate --strict`, and is left as the policy file."""
        done = self.ratemap("suggest", "--json", *options, stdin=log.encode())
        self.assertEqual(done.returncode, 0, done.stderr)
        plan = json.loads(done.stdout)
        self.assertRegex(plan["policy_file"], r"\A[ -~\n]+\Z")
        self.config.write_text(plan["policy_file"])
        self.succeeds("validate", "--strict")
        for note in plan["notes"]:
            self.assertIn(f"ratemap: note: {note}\n", done.stderr.decode())
            self.assertIn(note, plan["policy_file"].replace("\n# ", " "))
        return plan

    def matches(self, log):
        return [route["match"] for route in self.suggest(log)["routes"].values()]

    def assert_is_true(self, plan, log):
        replay = json.loads(self.ratemap("replay", "--json", stdin=log.encode()).stdout)
        hit = {client["key"] for client in replay["most_denied"]}
        self.assertEqual(
            (plan["requests"], plan["denied"], plan["clients_hit"]),
            (replay["requests"], replay["denied"], len(hit)),
        )
        for name, actual in replay["policies"].items():
            policy = plan["policies"][name]
            for field in (
                "algorithm",
                "limit",
                "period",
                "requests",
                "denied",
                "clients",
                "clients_hit",
            ):
                self.assertEqual(policy[field], actual[field], (name, field))
            self.assertEqual(policy["request_share"], actual["denied"] / actual["requests"])
            self.assertEqual(policy["client_share"], actual["clients_hit"] / actual["clients"])
            self.assertTrue(actual["dry_run"])


class Site(SuggestCase):
    log = site_log()

    def test_it_has_routes_for_the_login_the_assets_and_the_busiest_paths(self):
        plan = self.suggest(self.log)
        self.assertEqual(
            [tuple(route.values()) for route in plan["routes"].values()],
            [
                ("POST /account/login", "login", "302 303"),
                ("/static/*", "assets", None),
                ("/products/*", "products", None),
                ("/search", "search", None),
                ("/*", "site", None),
            ],
        )
        limits = {name: (each["limit"], each["period"]) for name, each in plan["policies"].items()}
        self.assertEqual((limits["login"], limits["assets"]), ((10, 900), (600, 60)))
        self.assertEqual(plan["notes"], [])

    def test_it_denies_only_the_abusers_and_states_the_true_shares(self):
        plan = self.suggest(self.log)
        self.assert_is_true(plan, self.log)
        self.assertEqual((plan["clients"], plan["clients_hit"]), (3003, 1))
        self.assertIn(
            "would deny 22.5% of requests (90 of 400) and 0.7% of clients (1 of 151).",
            plan["policy_file"],
        )

    def test_the_file_is_the_same_for_any_order_compression_and_division_of_the_log(self):
        lines = self.log.splitlines(keepends=True)
        (self.folder / "a").write_text("".join(lines[3000:]))
        (self.folder / "b").write_bytes(gzip.compress("".join(lines[:3000]).encode()))
        text = self.succeeds("suggest", self.folder / "a", self.folder / "b")
        self.assertEqual(text, self.suggest(self.log)["policy_file"])


class Limits(SuggestCase):
    def test_one_client_in_a_thousand_may_be_affected(self):
        heavy = "".join(line("GET /", client=n) * count for n, count in enumerate([900, 500, 140]))
        for clients, limit, hit in (999, 1000, 0), (1000, 500, 1), (2000, 150, 2):
            log = heavy + "".join(line("GET /", client=n) for n in range(3, clients))
            plan = self.suggest(log)
            self.assertEqual((plan["policies"]["site"]["limit"], plan["clients_hit"]), (limit, hit))
            self.assert_is_true(plan, log)

    def test_keys_follows_the_busiest_hour(self):
        for step, keys in (0, 8000), (60, 1000):
            log = "".join(line("GET /", client=n, at=n * step) for n in range(2000))
            self.assertEqual(self.suggest(log)["policies"]["site"]["keys"], keys)

    def test_static_files_among_the_pages_get_room_but_no_routes(self):
        plan = self.suggest((line("GET /") + line("GET /a.css") + line("GET /favicon.ico")) * 25)
        self.assertEqual((list(plan["routes"]), plan["policies"]["site"]["limit"]), (["site"], 200))


class Routes(SuggestCase):
    def test_a_folder_with_most_of_the_traffic_is_divided(self):
        paths = (
            "/api/v1/users/7",
            "/api/v1/orders/8f14e45f-ceea/items",
            "/7/a",
            "/app/js/a.js",
            "/app/",
        )
        log = "".join(
            line(f"GET {path}") * count
            for path, count in zip(paths, [90, 80, 40, 99, 20], strict=True)
        )
        self.assertEqual(
            self.matches(log), ["/app/js/*", "/api/v1/users/*", "/api/v1/orders/*", "/app/*", "/*"]
        )

    def test_the_statuses_of_a_login_give_a_setting_or_a_hint(self):
        for path, statuses, expected in (
            ("/login", (401, 302), "\nrefund_on = 302 303\n"),
            ("/oauth/token", (401, 200), "\nrefund_on = 2xx\n"),
            ("/wp-login.php", (200, 302), "\nrefund_on = 302 303\n"),
            ("/users/sign_in", (200, 302), "\n# refund_on = 302 303\n"),
            ("/login", (302, 302), "list the statuses of a successful login"),
            ("/password/reset", (401, 200), "apply = reset by ip\n\n"),
        ):
            log = "".join(line(f"POST {path}", status) for status in statuses)
            plan = self.suggest(log)
            self.assertIn(f"match = POST {path}\n", plan["policy_file"])
            self.assertIn(expected, plan["policy_file"])

    def test_a_login_page_gets_a_route_but_an_article_about_one_does_not(self):
        log = line("GET /Login/") + line("GET /blog/tags/login") + line("GET /token")
        self.assertEqual(self.matches(log), ["POST /Login", "/*"])

    def test_no_route_shadows_another_or_takes_its_name(self):
        paths = "/u/7/login", "/u/8/login", "/u/~me/login", "/site/a", "/assets/a", "/Site/a"
        plan = self.suggest("".join(line(f"POST {path}") * 30 for path in paths))
        self.assertEqual(
            {name: route["match"] for name, route in plan["routes"].items()},
            {
                "login": "POST /u/~me/login",
                "login-2": "POST /u/{id}/login",
                "site-path": "/Site/*",
                "assets-path": "/assets/*",
                "site-path-2": "/site/*",
                "site": "/*",
            },
        )

    def test_a_path_cannot_put_anything_into_the_file(self):
        segments = [
            "a\n[route x]",
            "a #b",
            "a;b",
            "*",
            "{x}",
            ":x",
            "\x1b[2J",
            "\u202e",
            "%0a",
            "%2A",
        ]
        segments += ["..", "a'", 'a"', "a\0", "a\\", "a,b", "a" * 5000, "%"]
        for segment in segments:
            record = {"time": START, "ip": "192.0.2.7", "method": "POST"}
            paths = f"/{segment}/login", f"/{segment}/a.png", f"/{segment}"
            log = "".join(f"{json.dumps(record | {'uri': path})}\n" for path in paths) * 30
            with self.subTest(segment[:20]):
                self.assertEqual(self.matches(log), ["/*"])

    def test_a_path_that_is_not_ascii_stays_encoded(self):
        log = line("GET /%d0%b1/1") * 10 + line("GET /%D0%B1/2") * 10
        self.assertEqual(self.matches(log), ["/%D0%B1/*", "/*"])


class Proxies(SuggestCase):
    def test_a_private_proxy_that_names_its_clients_is_trusted(self):
        log = "".join(line("GET /", client=n, peer=f"10.0.{n % 2}.0") for n in range(50))
        plan = self.suggest(log)
        self.assertIn("\ntrusted_proxies = 10.0.0.0/32, 10.0.1.0/32\n", plan["policy_file"])
        self.assertEqual(plan["clients"], 50)
        self.assertIn("check that they are your proxies", plan["notes"][0])
        self.assert_is_true(plan, log)

    def test_any_other_sign_of_a_proxy_gets_only_a_note(self):
        for log, note in (
            ([line("GET /", client=n, peer=f"203.0.113.{n}") for n in range(9)], "proxy or CDN"),
            ([line("GET /")] * 9, "100% of the requests are from one address"),
            (
                [line("GET /").replace("198.18.0", f"10.0.{n}") for n in range(9)],
                "private addresses",
            ),
        ):
            plan = self.suggest("".join(log))
            self.assertIn(note, plan["notes"][0])
            self.assertNotIn("\ntrusted_proxies", plan["policy_file"])


class Input(SuggestCase):
    def test_it_needs_no_policy_file(self):
        done = subprocess.run(
            [RATEMAP, "suggest"],
            input=line("GET /"),
            capture_output=True,
            text=True,
            env={},
            check=True,
        )
        self.assertIn("\n[route site]\nmatch = /*\napply = site by ip\n", done.stdout)
        self.assertIn("note: the log has fewer than 1,000 requests", done.stderr)

    def test_it_takes_a_log_format(self):
        plan = self.suggest(f"{START} ::1 /login\n", "--log-format", "$msec $remote_addr $uri")
        self.assertEqual(plan["routes"]["login"]["match"], "/login")
        self.fails_with("--log-format: the format has no client", "suggest", "--log-format=$msec")

    def test_a_log_without_requests_gives_an_error_and_no_file(self):
        self.fails_with("the input has no requests", "suggest")
        self.fails_with("cannot read /no/such/log", "suggest", "/no/such/log")
        self.fails_with("Is a directory", "suggest", self.folder)
        for text in b"1700000000 p key\n", b"\x1b[2J\xff\n":
            done = self.ratemap("suggest", stdin=text)
            self.assertEqual((done.returncode, done.stdout), (2, b""))
            self.assertIn(
                "a W3C log; for any other format, give --log-format", done.stderr.decode()
            )
            self.assertRegex(done.stderr.decode(), SAFE_TEXT)
