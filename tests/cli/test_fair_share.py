"""What the commands show and set for a fair-share policy."""

from harness import NASTY_KEY, SAFE_TEXT, Case

POLICIES = """
[policy pool]
algorithm = fair-share
limit = 8
reserve = 2
[policy rate]
algorithm = fair-share
limit = 100/h
[policy each]
algorithm = concurrency
limit = 2
max_wait = 50ms
[policy plain]
limit = 1/s
"""


class FairShare(Case):
    def setUp(self):
        super().setUp()
        self.configure(POLICIES)

    def admitted(self, policy, key, tries):
        return sum(self.ratemap("check", policy, key).returncode == 0 for _ in range(tries))

    def fill_pool(self):
        self.assertEqual(self.admitted("pool", "noisy", 8), 6)
        self.assertEqual(self.admitted("pool", "quiet", 1), 1)

    def test_a_denial_is_overloaded_and_the_permits_of_commands_outlive_them(self):
        self.fill_pool()
        self.assertIn("denied (overloaded)", self.succeeds("check", "pool", "noisy", status=1))
        self.assertEqual(self.json_of("peek", "pool", "noisy", status=1)["reason"], "overloaded")
        self.assertEqual(self.stats_of("pool")["reclaimed"], 0)

    def test_a_check_waits_for_max_wait_and_is_then_denied(self):
        self.assertEqual(self.admitted("each", "k", 3), 2)
        each = self.stats_of("each")
        self.assertEqual([each[name] for name in ("denied", "in_use", "waiting")], [1, 2, 0])

    def test_stats_show_what_is_in_use_and_by_whom(self):
        self.fill_pool()
        pool = self.stats_of("pool")
        self.assertEqual((pool["in_use"], pool["limit"]), (7, 8))
        self.assertEqual(
            pool["heaviest_keys"], [{"key": "noisy", "in_use": 6}, {"key": "quiet", "in_use": 1}]
        )
        self.assertNotIn("in_use", self.stats_of("plain"))
        table = self.succeeds("stats").split("\n\n")[1]
        self.assertEqual(
            [row.split()[:3] for row in table.splitlines()],
            [
                ["POLICY", "IN_USE", "LIMIT"],
                ["pool", "7", "8"],
                ["rate", "0", "100"],
                ["each", "0", "2"],
            ],
        )

    def test_the_metrics_rank_the_keys_and_do_not_name_them(self):
        self.fill_pool()
        text = self.succeeds("stats", "--prometheus")
        for sample in [
            'ratemap_in_use{policy="pool"} 7',
            'ratemap_limit{policy="pool"} 8',
            'ratemap_heaviest_key_in_use{policy="pool",rank="1"} 6',
            'ratemap_heaviest_key_in_use{policy="pool",rank="3"} 0',
            'ratemap_reclaimed_total{policy="each"} 0',
        ]:
            self.assertIn(f"\n{sample}\n", text)
        self.assertNotIn("noisy", text)
        self.promtool("check", "metrics", stdin=text.encode())

    def test_top_names_the_heaviest_keys(self):
        self.fill_pool()
        self.assertEqual(self.admitted("rate", NASTY_KEY, 10), 10)
        screen = self.succeeds("top", "--interval", "0.05")
        rows = [row.split() for row in screen.splitlines()]
        self.assertIn(["pool", "7", "8", "0", "0", "88%", "####."], rows)
        self.assertIn(["pool", "6", "75%", "noisy"], rows)
        self.assertRegex(screen, r'\nrate +[\d.]+ +\d+%  "')
        self.assertRegex(screen, SAFE_TEXT)

    def test_a_weight_is_set_listed_and_cleared(self):
        self.assertEqual(
            self.succeeds("override", "rate", "big", "--weight", "4"),
            "rate big: override weight 4, until cleared\n",
        )
        self.succeeds("override", "pool", "--from", "-", stdin=b"a 2\nb unlimited\n")
        self.assertEqual(
            [
                (o["key"], o["limit"], o.get("weight"))
                for o in self.json_of("overrides")["overrides"]
            ],
            [("a", None, 2), ("b", "unlimited", None), ("big", None, 4)],
        )
        self.assertIn("override weight 4", self.succeeds("show", "big"))
        self.assertEqual(self.succeeds("override", "rate", "big", "--clear"), "1 record removed\n")

    def test_a_record_that_does_not_fit_the_algorithm_is_refused(self):
        for message, *arguments in [
            ("from 1 to 1000", "override", "rate", "k", "--weight", "0"),
            ("from 1 to 1000", "override", "rate", "k", "--weight", "1001"),
            ("from 1 to 1000", "override", "rate", "k", "--weight", "1.5"),
            ("either a limit or a weight", "override", "rate", "k", "--weight=2", "--unlimited"),
            ("either --clear or --weight", "override", "rate", "k", "--weight=2", "--clear"),
            ("not a fair share", "override", "plain", "k", "--weight", "2"),
            ("give it a weight", "override", "rate", "k", "--limit", "5/s"),
            ("give it a weight", "grant", "pool", "k", "5"),
        ]:
            with self.subTest(arguments):
                self.fails_with(message, *arguments)
        self.assertEqual(self.json_of("overrides"), {"overrides": [], "credits": []})

    def test_validate_describes_the_reserve_and_the_wait(self):
        text = self.succeeds("validate")
        self.assertRegex(text, r"leaves 2 free\n    fair-share, .*any number of keys in .*iB\n")
        self.assertIn("wait for at most 50 milliseconds\n", text)
        policies = self.json_of("validate")["policies"]
        self.assertEqual([each["in_flight"] for each in policies.values()], [1, 0, 1, 0])
        self.assertEqual([each.get("reserve") for each in policies.values()], [2, 25, None, None])
        self.assertEqual(
            (policies["each"]["max_wait"], policies["each"]["max_waiters"]), (0.05, 256)
        )
