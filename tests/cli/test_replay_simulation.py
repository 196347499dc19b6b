"""How `replay` decides the requests of an access log, and how it reports the results."""

import json
import os
import pty
import random
import subprocess
from collections import Counter
from contextlib import suppress
from html.parser import HTMLParser

from harness import RATEMAP, SAFE_TEXT, Case

START = 1760097600
ROUTES = """
[route expensive]
match = /expensive
apply = p by ip
cost = 2.5
[route rest]
match = /*
apply = p by ip
"""
SETTINGS = [
    "algorithm = fixed-window",
    "algorithm = fixed-window\nalign = first-request",
    "algorithm = sliding-log",
    "algorithm = sliding-counter",
    "algorithm = token-bucket",
    "algorithm = token-bucket\nburst = 60",
    "algorithm = leaky-bucket",
    "algorithm = leaky-bucket\nburst = 4\nqueue = 55",
]


def address(client):
    return f"198.18.{client // 256}.{client % 256}"


def log_of(requests, **fields):
    """Builds a JSON log from (seconds, client, path) tuples."""
    return "".join(
        json.dumps({"msec": f"{START + at:.3f}", "ip": address(client), "uri": path} | fields)
        + "\n"
        for at, client, path in requests
    ).encode()


def visits(seed, clients=250):
    """Returns unsorted requests, with a few heavy clients and many ties."""
    rng = random.Random(seed)
    requests = []
    for client in range(clients):
        start, length = rng.randrange(600), rng.randrange(100, 600)
        for _ in range(1 + 600 // (client + 1)):
            path = rng.choice(["/", "/", "/expensive"])
            requests.append((start + rng.randrange(length) / 4, client, path))
    rng.shuffle(requests)
    return requests


class SimulationCase(Case):
    def summary(self, log, *arguments):
        done = self.ratemap("replay", "--json", *arguments, stdin=log)
        self.assertEqual(done.returncode, 0, done.stderr)
        summary = json.loads(done.stdout)
        notes = "".join(f"ratemap: note: {note}\n" for note in summary["notes"])
        self.assertEqual(done.stderr.decode(), notes)
        return summary

    def decisions(self, log, *arguments):
        done = self.ratemap("replay", "--decisions", *arguments, stdin=log)
        self.assertEqual(done.returncode, 0, done.stderr)
        return [json.loads(line) for line in done.stdout.splitlines()]


class Decisions(SimulationCase):
    def test_a_log_is_decided_as_its_stably_sorted_events_are(self):
        requests = visits(1, clients=20)
        earlier = self.folder / "earlier"
        earlier.write_bytes(log_of(requests[:1000]))
        events = "".join(
            f"{START + at} p {address(client)} {2.5 if path == '/expensive' else 1}\n"
            for at, client, path in sorted(requests, key=lambda request: request[0])
        )
        for settings in SETTINGS:
            with self.subTest(settings):
                self.configure(f"[policy p]\nlimit = 7/10.5s\n{settings}\n{ROUTES}")
                decisions = self.decisions(log_of(requests[1000:]), earlier, "-")
                for decision in decisions:
                    del decision["time"], decision["route"]
                expected = self.decisions(events.encode())
                self.assertTrue(decisions == expected)

                denied = Counter(d["key"] for d in expected if not d["allowed"])
                summary = self.summary(log_of(requests[1000:]), earlier, "-")
                affected = [(client["key"], client["denied"]) for client in summary["most_denied"]]
                self.assertEqual(
                    affected, sorted(denied.items(), key=lambda item: (-item[1], item[0]))
                )
                self.assertEqual(summary["denied"], denied.total())
                self.assertEqual(summary["delayed"], sum(d["delay"] > 0 for d in expected))
                self.assertGreater(summary["denied"], 0)
        self.assertFalse(self.region.exists())

    def test_a_route_is_all_or_nothing_and_a_denial_counts_for_each_policy_that_denies(self):
        self.configure(
            "[policy each]\nlimit = 1/h\n[policy total]\nlimit = 2/h\n"
            "[route login]\nmatch = /login\napply = each by ip, total by all\nexempt = 198.18.0.9"
        )
        requests = [(0, client, "/login") for client in (1, 1, 2, 3, 1, 9)] + [(0, 1, "/")]
        summary = self.summary(log_of(requests))
        self.assertEqual((summary["requests"], summary["denied"], summary["unrouted"]), (7, 3, 1))
        self.assertEqual(
            summary["routes"], {"login": {"requests": 6, "allowed": 3, "denied": 3, "delayed": 0}}
        )
        self.assertEqual(
            [(c["policy"], c["key"], c["requests"], c["denied"]) for c in summary["most_denied"]],
            [("each", address(1), 3, 2), ("total", "all", 5, 2)],
        )
        self.assertEqual(
            [(d["route"], d["policy"], d["key"]) for d in self.decisions(log_of(requests))][3:],
            [
                ("login", "total", "all"),
                ("login", "each", address(1)),
                ("login", None, ""),
                (None, None, ""),
            ],
        )

    def test_a_policy_that_a_route_applies_twice_counts_a_request_once(self):
        self.configure(
            "[policy p]\nlimit = 3/h\n[route r]\nmatch = /\napply = p by ip, p by query:k"
        )
        summary = self.summary(log_of([(0, 1, "/")] * 3))
        policy, (client,) = summary["policies"]["p"], summary["most_denied"]
        self.assertEqual((policy["requests"], policy["denied"]), (3, 2))
        self.assertEqual((client["requests"], client["denied"], client["needs"]), (3, 2, 6))

    def test_a_named_policy_limits_by_address_in_place_of_the_routes(self):
        self.configure(f"[policy p]\nlimit = 1/h\n[policy q]\nlimit = 2/h\n{ROUTES}")
        summary = self.summary(log_of([(0, 1, "/expensive")] * 3), "--policy", "q")
        self.assertEqual((summary["denied"], list(summary["policies"])), (1, ["q"]))

    def test_a_log_needs_routes_or_a_policy(self):
        self.configure("[policy p]\nlimit = 1/h")
        (self.folder / "log").write_bytes(log_of([(0, 1, "/")]))
        self.fails_with("add one, or use --policy P", "replay", self.folder / "log")

    def test_a_dry_run_policy_is_simulated_as_if_enforced(self):
        self.configure(f"[policy p]\nlimit = 1/h\ndry_run = true\n{ROUTES}")
        log = log_of([(0, 1, "/")] * 3)
        self.assertEqual(self.summary(log)["denied"], 2)
        self.assertIn("dry_run ignored", self.succeeds("replay", stdin=log))

    def test_an_ambiguous_path_is_charged_under_each_of_its_routes(self):
        self.configure(
            "[policy a]\nlimit = 4/h\n[policy b]\nlimit = 9/h\n"
            "[route a]\nmatch = /a/*\napply = a by ip\n"
            "[route b]\nmatch = /b\napply = b by ip\ncost = 3"
        )
        for paths in ["/a/../b", "/a/x", "/b"], ["/b", "/a/x", "/a/../b"]:
            summary = self.summary(log_of([(0, 1, path) for path in paths]))
            policies = summary["policies"]
            self.assertEqual([policies[name]["requests"] for name in "ab"], [2, 2])
            self.assertEqual([policies[name]["to_spare_100"]["limit"] for name in "ab"], [2, 6])
            self.assertEqual([summary["routes"][name]["requests"] for name in "ab"], [2, 2])

    def test_a_concurrency_policy_is_skipped_without_response_times(self):
        self.configure(
            "[policy c]\nalgorithm = concurrency\nlimit = 1\n[policy p]\nlimit = 2/h\n"
            "[route r]\nmatch = /\napply = c by all, p by ip"
        )
        (self.folder / "log").write_bytes(log_of([(0, 1, "/")] * 3))
        summary = self.summary(b"", self.folder / "log")
        self.assertEqual(
            [(c["key"], c["denied"]) for c in summary["most_denied"]], [(address(1), 1)]
        )
        self.assertRegex(summary["notes"][0], "^policy c was skipped")
        self.fails_with(
            "cannot simulate a concurrency", "replay", self.folder / "log", "--policy", "c"
        )

    def test_a_note_names_each_header_that_a_route_needs_and_the_log_lacks(self):
        self.configure(
            "[http]\ntrusted_proxies = 198.18.0.9\n[policy p]\nlimit = 2/h\n"
            "[route pro]\nmatch = /\nwhen = header:X-Plan pro\napply = p by ip\n"
            "[route r]\nmatch = /\napply = p by header:X-Api-Key, p by cookie:session"
        )
        notes = "\n".join(self.summary(log_of([(0, 1, "/")]))["notes"])
        for missing in (
            "header x-api-key, which",
            "header cookie, which",
            "route pro matched no requests",
        ):
            self.assertIn(missing, notes)
        self.assertIn("no x-forwarded-for", self.summary(log_of([(0, 9, "/")]))["notes"][0])
        self.assertIn("no request matched", self.summary(log_of([(0, 1, "/x")]))["notes"][-1])

        log = log_of([(0, 1, "/")], x_api_key="k", cookie="session=s")
        log += log_of([(0, 9, "/")], x_plan="pro", xff="192.0.2.7")
        self.assertEqual(self.summary(log)["notes"], [])

    def test_an_unmatched_condition_gets_a_note_even_on_a_long_route(self):
        route = f"[route pro]\nmatch = /{'a' * 600}\nwhen = header:X-Plan pro\napply = p by ip\n"
        self.configure(f"[http]\ntrusted_proxies = ::1\n[policy p]\nlimit = 2/h\n{route}{ROUTES}")
        (note,) = self.summary(log_of([(0, 1, "/")]))["notes"]
        self.assertIn("route pro matched no requests", note)

    def test_a_table_that_is_too_small_changes_no_result_and_gets_a_note(self):
        log = log_of([(at, client, "/") for at in (0, 1) for client in range(3000)])
        for when_full in "evict", "allow", "deny":
            self.configure(f"[policy p]\nlimit = 1/h\nkeys = 10\nwhen_full = {when_full}\n{ROUTES}")
            summary = self.summary(log)
            self.assertEqual((summary["allowed"], summary["denied"]), (3000, 3000))
            self.assertRegex(summary["notes"][0], "^policy p filled its table with keys = 10")
        self.assertEqual(
            [d["reason"] for d in self.decisions(log)], ["ok"] * 3000 + ["limit"] * 3000
        )

        self.configure(f"[policy p]\nlimit = 1/s\nkeys = 10\n{ROUTES}")
        self.assertEqual(self.summary(log_of([(i, i, "/") for i in range(3000)]))["notes"], [])


class RecommendedLimits(SimulationCase):
    def policy(self, log, settings):
        self.configure(f"[policy p]\n{settings}\n{ROUTES}")
        return self.summary(log)["policies"]["p"]

    def assert_is_smallest(self, log, settings, amount, percent):
        max_affected = 250 * (100 - percent) // 100
        self.assertLessEqual(self.policy(log, settings.format(amount))["clients_hit"], max_affected)
        self.assertGreater(
            self.policy(log, settings.format(amount - 1))["clients_hit"], max_affected
        )

    def test_the_recommended_limit_is_the_smallest_that_is_enough(self):
        for seed in range(3):
            log = log_of(visits(seed))
            for settings in SETTINGS:
                found = self.policy(log, f"{settings}\nlimit = 7/20s")
                for percent in 99, 100:
                    with self.subTest(settings, seed=seed, percent=percent):
                        limit = found[f"to_spare_{percent}"]["limit"]
                        self.assert_is_smallest(log, settings + "\nlimit = {}/20s", limit, percent)

    def test_the_recommended_burst_or_queue_is_the_smallest_that_is_enough(self):
        log = log_of(visits(4))
        for algorithm, size_key in ("token-bucket", "burst"), ("leaky-bucket", "queue"):
            settings = f"algorithm = {algorithm}\nlimit = 0.35/s"
            found = self.policy(log, settings)
            for percent in 99, 100:
                with self.subTest(size_key, percent=percent):
                    amount = found[f"to_spare_{percent}"][size_key]
                    self.assert_is_smallest(log, f"{settings}\n{size_key} = {{}}", amount, percent)

    def test_no_limit_makes_up_for_a_burst_that_one_instant_exceeds(self):
        log = log_of([(0, 1, "/")] * 6)
        found = self.policy(log, "limit = 1/s\nburst = 5")
        self.assertEqual(found["to_spare_100"], {"limit": None, "burst": 6})
        self.assertIn(
            "burst = 6 (a higher limit is not enough)", self.succeeds("replay", stdin=log)
        )

    def test_no_burst_makes_up_for_a_limit_of_zero(self):
        found = self.policy(log_of([(0, 1, "/")] * 6), "limit = 0/s")
        self.assertEqual((found["denied"], found["to_spare_100"]), (6, {"limit": 6, "burst": None}))


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


class Output(SimulationCase):
    def setUp(self):
        super().setUp()
        self.configure("[policy p]\nlimit = 2/h\n[route r]\nmatch = /\napply = p by header:Referer")
        self.page = self.folder / "report.html"

    def test_the_html_report_is_self_contained_and_draws_the_counts(self):
        log = log_of([(0, 1, "/")] * 8 + [(1, 1, "/")] * 4, referer="r")
        self.assertEqual(self.summary(log, "--html", self.page)["denied"], 10)
        page = Page(self.page.read_text())
        self.assertIn("83.3% of the requests would have been denied", page.texts)
        self.assertIn("2025-10-10 12:00:00: 6 of 8 denied", page.texts)
        self.assertIn(
            "limit = 12/h with burst = 12, or burst = 12 at the current limit", page.texts
        )

        bars = [(found["class"], found["height"]) for tag, found in page.tags if tag == "rect"]
        self.assertEqual(
            bars[:4],
            [
                ("allowed", "100.00%"),
                ("denied", "75.00%"),
                ("allowed", "50.00%"),
                ("denied", "50.00%"),
            ],
        )
        self.assertNotRegex(
            self.page.read_text(), r"<script|<link|src=|href=|url\(|@import|nan|inf"
        )

    def test_a_client_key_is_escaped_in_every_report(self):
        key = "</code><script>&amp;\"'\x1b[2J\n\u202e\0é"
        log = self.folder / "<b>.log"
        log.write_bytes(log_of([(0, 1, "/")] * 3, referer=key))
        shown = "</code><script>&amp;\"'\\x1b[2J\\x0a\\xe2\\x80\\xae"

        text = self.succeeds("replay", log, "--html", self.page)
        self.assertRegex(text, SAFE_TEXT)
        self.assertIn(shown + "\\x00é\n", text)
        self.assertIn(shown + "\\x00é", Page(self.page.read_text()).texts)
        self.assertIn("&#60;b&#62;.log", self.page.read_text())
        self.assertRegex(self.succeeds("replay", log, "--json"), SAFE_TEXT)
        self.assertEqual(self.json_of("replay", log)["most_denied"][0]["key"], key)

    def test_a_long_key_is_truncated_between_characters(self):
        log = log_of([(0, 1, "/")] * 3, referer="a" + "é" * 200)
        self.assertIn(
            f"  a{'é' * 59}...\n", self.succeeds("replay", "--html", self.page, stdin=log)
        )
        self.assertIn(f"a{'é' * 99}...", Page(self.page.read_text()).texts)

    def test_the_html_report_overwrites_only_an_html_file(self):
        log, contents = self.folder / "access.log", log_of([(0, 1, "/")], referer="r")
        log.write_bytes(contents)
        self.fails_with(
            f"refusing to overwrite {log}, which is not an HTML", "replay", "--html", log
        )
        self.assertEqual(log.read_bytes(), contents)
        for _ in range(2):
            self.succeeds("replay", log, "--html", self.page)
        self.fails_with(
            "cannot write an HTML report: the input has no requests", "replay", "--html", self.page
        )

        done = self.ratemap("replay", log, "--html", self.folder / "missing/page")
        self.assertEqual(done.returncode, 2)
        self.assertIn(b"cannot write", done.stderr)

    def test_progress_is_shown_on_a_terminal_only_and_then_erased(self):
        log = self.folder / "log"
        log.write_bytes(log_of([(0, 1, "/")], referer="r") * 140_000)
        expected = self.succeeds("replay", log)

        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        printed = subprocess.check_output(
            [RATEMAP, "replay", "-c", self.config, log], stderr=terminal, text=True, timeout=60
        )
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
        self.assertEqual(printed, expected)
        self.assertRegex(shown, rb"\A\rreading  \[#+ +\]  4\d% 65.5k lines\r.*checking.*\r +\r\Z")
