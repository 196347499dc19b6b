"""What `replay` says about a recommended limit is what a replay with that limit reports."""

import json
import random

from test_replay_responses import line
from test_replay_simulation import SETTINGS, Page, SimulationCase

CLIENTS = 200
ALONE = "[route r]\nmatch = /*\napply = p by ip\n"
SHARED = (
    "[policy total]\nlimit = 150/20s\n[policy net]\nlimit = 25/20s\nalgorithm = sliding-log\n"
    "[route a]\nmatch = /a\napply = p by ip, total by all\n"
    "[route b]\nmatch = /*\napply = net by ip/30, p by ip\n"
)
RESPONSE_TERMS = [
    "charge_on = 404",
    "refund_on = 302",
    "cost = response-time",
    "cost = response-header:X-Cost",
]


def random_log(seed):
    rng = random.Random(seed)
    return b"".join(
        line(
            start + rng.randrange(240) / 4,
            rng.choice([200, 302, 404]),
            client,
            rng.choice(["/a", "/b"]),
            request_time=rng.randrange(3000) / 1000,
            sent_http_x_cost=rng.randrange(5),
        )
        for client in range(CLIENTS)
        for start in [rng.randrange(10, 60)]
        for _ in range(1 + 120 // (client + 1))
    )


class Recommendations(SimulationCase):
    log = random_log(1)

    def replay_with(self, settings, routes, **changes):
        lines = dict(each.split(" = ") for each in f"limit = 7/20s\n{settings}".splitlines())
        lines |= {key: f"{n}/20s" if key == "limit" else n for key, n in changes.items()}
        text = "".join(f"{key} = {value}\n" for key, value in lines.items())
        self.configure(f"[policy p]\n{text}{routes}")
        done = self.ratemap("replay", "--json", stdin=self.log)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)["policies"]["p"]

    def assert_is_true(self, settings, routes, is_smallest=False):
        found, denied = self.replay_with(settings, routes), 0
        for percent in 99, 100:
            for key, amount in found[f"to_spare_{percent}"].items():
                if amount is None:
                    continue
                with self.subTest(settings, routes=routes, percent=percent, key=key):
                    actual = self.replay_with(settings, routes, **{key: amount})
                    self.assertEqual(
                        found[f"to_spare_{percent}_denies"][key],
                        {
                            "denied": actual["denied"],
                            "clients_hit": actual["clients_hit"],
                            "request_share": actual["denied"] / actual["requests"],
                            "client_share": actual["clients_hit"] / CLIENTS,
                        },
                    )
                    denied += actual["denied"]
                    if is_smallest:
                        lower = self.replay_with(settings, routes, **{key: amount - 1})
                        may_hit = CLIENTS * (100 - percent) // 100
                        self.assertTrue(actual["clients_hit"] <= may_hit < lower["clients_hit"])
        self.assertGreater(denied, 0)

    def test_the_shares_are_true_for_every_algorithm(self):
        for settings in SETTINGS:
            self.assert_is_true(settings, ALONE)

    def test_they_are_true_if_other_policies_deny_some_of_the_requests(self):
        for settings in SETTINGS[1:5]:
            self.assert_is_true(settings, SHARED)

    def test_they_are_true_with_bans(self):
        for scope in "key", "client":
            self.assert_is_true(f"algorithm = sliding-log\nban = 10s\nban_scope = {scope}", SHARED)
        self.assert_is_true("algorithm = sliding-log\nban = 10s", ALONE)

    def test_the_limit_is_the_smallest_that_is_enough_when_responses_set_the_charges(self):
        for index, terms in enumerate(RESPONSE_TERMS):
            for settings in SETTINGS[index], SETTINGS[4 + index]:
                self.assert_is_true(settings, ALONE + terms, is_smallest=True)

    def test_only_the_listed_statuses_count_toward_the_limit(self):
        self.log = b"".join(line(at, 404 if at in (3, 5, 9) else 200) for at in range(10))
        found = self.replay_with("algorithm = fixed-window", ALONE + "charge_on = 404")
        self.assertEqual(found["to_spare_100"], {"limit": 3})

    def test_a_large_required_limit_is_enough_and_within_a_thousandth(self):
        self.log = line(0, sent_http_x_cost=1234567) + line(1, sent_http_x_cost=1)
        found = self.replay_with("algorithm = fixed-window", ALONE + RESPONSE_TERMS[3])
        self.assertTrue(1234568 <= found["to_spare_100"]["limit"] <= 1234568 * 1.001)

    def test_a_limit_that_the_algorithm_does_not_take_has_no_shares(self):
        self.log = line(0) * 2
        found = self.replay_with("algorithm = sliding-log", ALONE + "cost = 9000")
        self.assertEqual(
            (found["to_spare_100"], found["to_spare_100_denies"]),
            ({"limit": 18000}, {"limit": None}),
        )
        self.assertIn("is more than the algorithm allows", self.succeeds("replay", stdin=self.log))

    def test_the_text_and_html_reports_state_the_shares(self):
        self.configure(f"[policy p]\nlimit = 1/h\n{ALONE}")
        log = b"".join(line(0, client=client) for client in [*range(100), *[0] * 25])
        page = self.folder / "report.html"
        text = self.succeeds("replay", "--html", page, stdin=log)
        for key in "limit", "burst":
            shares = f"that {key} would deny 20.0% of requests (25 of 125)"
            shares += " and 1.0% of clients (1 of 100)"
            self.assertIn(f"\n    {shares}\n", text)
            self.assertIn(shares, Page(page.read_text()).texts)
