"""`replay` with calendar windows and bans, which run on the log's own times."""

import datetime
import json

from harness import Case


def log_of(*requests):
    """Builds a JSON log from (time, address, path) tuples, which may end with X-Forwarded-For."""
    names = ["msec", "ip", "uri", "xff"]
    return "".join(
        json.dumps(dict(zip(names, one, strict=False))) + "\n" for one in requests
    ).encode()


def at(text):
    return int(datetime.datetime.fromisoformat(text).timestamp())


class Replaying(Case):
    def decisions(self, log, *words):
        done = self.ratemap("replay", "--decisions", *words, stdin=log)
        self.assertEqual(done.returncode, 0, done.stderr)
        return [json.loads(line) for line in done.stdout.splitlines()]


class Calendar(Replaying):
    def test_denials_and_recommendations_follow_the_local_calendar(self):
        # The first and last second of a window in which daylight saving starts or ends.
        for unit, shown, start, end in (
            ("month", "month", "2025-03-01T00:00+01", "2025-03-31T23:59:59+02"),
            ("week", "week", "2025-10-20T00:00+02", "2025-10-26T23:59:59+01"),
            ("day", "d", "2025-10-26T00:00+02", "2025-10-26T23:59:59+01"),
        ):
            with self.subTest(unit):
                self.configure(
                    f"snapshot = {self.folder}/state\n[policy p]\nalgorithm = fixed-window\n"
                    f"limit = 3/{unit}\ntimezone = Europe/Berlin"
                )
                first, last = at(start), at(end)
                times = [first - 1] * 3 + [first, first, last, last] + [last + 1] * 3
                log = log_of(*[(time, "192.0.2.7", "/") for time in times])
                decisions = self.decisions(log, "--policy=p")
                denied = [
                    (i, one["retry_after"]) for i, one in enumerate(decisions) if not one["allowed"]
                ]
                self.assertEqual(denied, [(6, 1)])
                policy = self.json_of("replay", "--policy=p", stdin=log)["policies"]["p"]
                self.assertEqual((policy["to_spare_100"], policy["calendar"]), ({"limit": 4}, unit))
                self.assertIn(
                    f"limit = 4/{shown}\n", self.succeeds("replay", "--policy=p", stdin=log)
                )

    def test_events_ignore_the_live_regions_snapshot(self):
        self.configure(f"snapshot = {self.folder}/state\n[policy p]\nlimit = 1/year\nban = 1s")
        self.succeeds("ban", "--policy=p", "a")
        self.succeeds("save")
        end = at("2021-01-01T00:00Z")
        events = "".join(f"{time} p a\n" for time in (end - 9, end - 8, end)).encode()
        self.assertEqual([one["reason"] for one in self.decisions(events)], ["ok", "banned", "ok"])


class Bans(Replaying):
    def set_scope(self, scope, settings=""):
        self.configure(
            f"{settings}\n[http]\ntrusted_proxies = 10.0.0.1\n"
            f"[policy login]\nlimit = 1/s\nban = 1m, 1h\nban_scope = {scope}\n"
            "[policy pages]\nlimit = 100/s\n"
            "[route login]\nmatch = /login\napply = login by ip\n"
            "[route pages]\nmatch = /page\napply = pages by all\n"
        )

    def outcomes(self, *requests, words=()):
        log = log_of(*[(1600000000 + time, *rest) for time, *rest in requests])
        return [(one["policy"], one["retry_after"]) for one in self.decisions(log, *words)]

    def test_a_keys_bans_escalate_and_spare_other_policies(self):
        self.set_scope("key")
        requests = [(time, "192.0.2.7", "/login") for time in (0, 0, 50, 60, 60)]
        self.assertEqual(
            self.outcomes(*requests, (61, "192.0.2.7", "/page")),
            [("login", wait) for wait in (0, 60, 10, 0, 3600)] + [("pages", 0)],
        )

    def test_a_client_ban_covers_every_request_of_the_address(self):
        self.set_scope("client")
        self.assertEqual(
            self.outcomes(
                (0, "2001:db8::1", "/login"),
                (0, "2001:db8::1", "/login"),
                (10, "2001:db8::2", "/page"),
                (20, "10.0.0.1", "/no-route", "2001:db8::3"),
                (30, "2001:db8:0:1::1", "/page"),
                (60, "2001:db8::1", "/page"),
            ),
            [("login", 0), ("login", 60), ("client-ban", 50), ("client-ban", 40)]
            + [("pages", 0)] * 2,
        )
        requests = [(time, "192.0.2.1", "/") for time in (0, 0, 1)]
        self.assertEqual(
            self.outcomes(*requests, words=["--policy=login"]),
            [("login", 0), ("login", 60), ("client-ban", 59)],
        )

    def test_a_proxy_that_names_no_client_is_not_banned(self):
        self.set_scope("client")
        requests = [(0, "10.0.0.1", path) for path in ("/login", "/login", "/page")]
        self.assertEqual(self.outcomes(*requests), [("login", 0), ("login", 60), ("pages", 0)])

    def test_the_reports_count_every_ban_however_many_there_are(self):
        self.set_scope("client", "max_auto_bans = 10")
        addresses = [f"198.18.{number // 256}.{number % 256}" for number in range(6000)]
        steps = enumerate(["/login", "/login", "/page"])
        log = log_of(
            *[(1600000000 + step // 2, one, path) for step, path in steps for one in addresses]
        )
        html = self.folder / "report.html"

        report = json.loads(self.ratemap("replay", "--json", "--html", html, stdin=log).stdout)
        policies = report["policies"]
        self.assertEqual((report["denied"], report["routes"]["pages"]["denied"]), (12000, 0))
        self.assertEqual(
            (policies["login"]["bans_started"], policies["pages"]["denied"]), (6000, 0)
        )
        self.assertEqual(report["client_bans"], {"denied": 6000, "clients_hit": 6000})
        self.assertEqual(policies["login"]["to_spare_100"]["limit"], 2)
        self.assertRegex(html.read_text(), "Bans started</dt><dd><b>6,000")

        text = self.ratemap("replay", stdin=log).stdout.decode()
        self.assertRegex(text, r"\nclient-ban +18,000 +6,000 +33.3% +0 +6,000 +6,000\n")
        self.assertIn("  bans started: 6,000\n", text)
