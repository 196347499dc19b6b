"""Usage errors, `validate`, `destroy` and the commands that act on one key."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

from harness import EXAMPLE, SOURCE, Case, wait_until

COMMANDS = [
    "validate",
    "apply",
    "check",
    "peek",
    "charge",
    "refund",
    "reset",
    "stats",
    "top",
    "replay",
    "serve",
    "sync",
    "destroy",
]
LOG = "[policy p]\nalgorithm = sliding-log\nlimit = 2/h\nkeys = 100"


class Usage(Case):
    def test_every_command_has_help(self):
        overview = self.succeeds("--help")
        for command in COMMANDS:
            self.assertIn(f"\n  {command} ", overview)
            self.assertIn(f"usage: ratemap {command} ", self.succeeds(command, "--help"))
        self.assertRegex(self.succeeds("--version"), r"^ratemap \d+\.\d+\.\d+\n")

    def test_the_version_matches_the_project_version(self):
        (version,) = re.findall(r"^  version: '(.*)'", (SOURCE / "meson.build").read_text(), re.M)
        self.assertEqual(self.succeeds("--version"), f"ratemap {version}\n")
        self.assertEqual(self.json_of("--version"), {"version": version})

    def test_a_usage_line_has_every_option_of_its_command(self):
        for command in COMMANDS:
            usage, _, rest = self.succeeds(command, "--help").partition("\n")
            options = set(re.findall(r"^ {6}(--[\w-]+)", rest, re.M)) - {"--json"}
            self.assertEqual(set(re.findall(r"--[\w-]+", usage)), options)

    def test_a_usage_error_is_one_line_that_names_the_cause(self):
        self.configure(LOG)
        self.fails_with("no command")
        self.fails_with('unknown command "chek"', "chek")
        self.fails_with("unknown option --fast", "check", "p", "k", "--fast")
        self.fails_with("unknown option -key", "check", "p", "-key")
        self.fails_with("option --cost requires a value", "check", "p", "k", "--cost")
        self.fails_with("reset does not accept --cost", "reset", "p", "k", "--cost=1")
        self.fails_with("usage: ratemap check", "check", "p")
        self.fails_with("no policy file", "check", "-c", "", "p", "k")
        self.fails_with('unknown policy "q\\x0a\\x1b\\xc2\\x9b"', "check", "q\n\x1b\x9b", "k")
        self.fails_with("1 to 4096 bytes", "check", "p", "")
        self.fails_with("1 to 4096 bytes", "check", "p", "k" * 4097)
        for cost in ["-1", "nan", "inf", "1e999", "0x1", "1,5", "", " 1", "1e", "two"]:
            self.fails_with(f'cost "{cost}" must be', "check", "p", "k", f"--cost={cost}")
        self.assertEqual(self.json_of("peek", "p", "k")["remaining"], 2)

    def test_an_error_quotes_valid_utf8_as_text_and_escapes_everything_else(self):
        self.configure(LOG)
        cases = [(text.encode(), text) for text in ["é", "日本語", "😀", "\u00a0", "שלום"]]
        cases += [
            (b"\x1f\x7f", r"\x1f\x7f"),  # the last C0 control, and DEL
            ("\u0080\u009f".encode(), r"\xc2\x80\xc2\x9f"),  # C1
            ("\u202a\u202e".encode(), r"\xe2\x80\xaa\xe2\x80\xae"),  # bidi embedding, override
            ("\u2066\u2069".encode(), r"\xe2\x81\xa6\xe2\x81\xa9"),  # bidi isolates
            (b"\xff\xc3\xa9\xc3", r"\xffé\xc3"),
            (b"\xc0\xaf", r"\xc0\xaf"),  # overlong
            (b"\xed\xa0\x80", r"\xed\xa0\x80"),  # surrogate
            (b"\xf4\x90\x80\x80", r"\xf4\x90\x80\x80"),  # above U+10FFFF
        ]
        # A quote is cut after 80 bytes, but never inside a character.
        cases += [(("a" * n + "😀" * 30).encode(), "a" * n + "😀" * 19) for n in (1, 2, 3, 4)]
        for given, shown in cases:
            with self.subTest(given):
                self.fails_with(f'unknown command "{shown}";', given)
                self.fails_with(f'unknown policy "{shown}";', "check", given, "k")
                self.fails_with(f'cost "{shown}" must', "check", "p", "k", "--cost", given)
                self.fails_with(f'--interval "{shown}" must', "top", "--interval", given)

    def test_output_that_cannot_be_written_is_an_error(self):
        self.configure(LOG)
        with Path("/dev/full").open("wb") as full:
            done = self.ratemap("validate", stdout=full)
        self.assertEqual(done.returncode, 2)
        self.assertIn(b"No space left", done.stderr)


class Validate(Case):
    def test_it_explains_each_policy_and_touches_nothing(self):
        self.configure(
            "[policy q]\nalgorithm = leaky-bucket\nlimit = 90/1.5m\nqueue = 5\nkeys = 1k"
        )
        self.assertEqual(
            self.succeeds("validate"),
            "q: 90 per 90 seconds, evenly spaced, up to 1 at once and 5 waiting\n"
            "    leaky-bucket, costs in steps of 0.001, 1000 keys in 36.0 KiB, evict when full\n"
            f"1 policy, 580.0 KiB in {self.region}\n"
            "616.0 KiB at peak, if `apply` migrates every policy to a new table of the same size\n",
        )
        self.assertFalse(self.region.exists())

    def test_it_predicts_the_regions_size(self):
        self.configure(LOG)
        self.succeeds("check", "p", "k")
        self.assertEqual(self.json_of("validate")["bytes"], self.region.stat().st_size)

    def test_an_error_starts_with_the_file_and_line(self):
        self.configure("[policy p]\nlimit = 10/15")
        self.assertTrue(self.ratemap("validate").stderr.startswith(f"{self.config}:4: ".encode()))

    def test_only_validate_and_replay_need_no_region(self):
        self.config.write_text(LOG)
        self.assertIsNone(self.json_of("validate")["region"])
        self.assertEqual(self.json_of("replay")["requests"], 0)
        self.fails_with("no region is named", "check", "p", "k")

    def test_twice_the_example_fits_a_containers_shared_memory(self):
        example = self.json_of("validate", "-c", EXAMPLE)
        self.assertLessEqual(2 * example["bytes"], 64_000_000)
        self.assertEqual(
            [policy["limit"] for policy in example["policies"].values()],
            [10, 5, 200, 120, 30, 600, 150, 2000],
        )


class Keys(Case):
    def test_check_peek_and_reset_share_one_region(self):
        self.configure(LOG)
        self.assertEqual(
            self.succeeds("check", "p", "k"), "admitted: 1 of 2 remaining, reset after 3600s\n"
        )
        self.assertRegex(self.succeeds("peek", "p", "k"), "^would be admitted: 1 of 2 remaining")
        self.assertRegex(
            self.succeeds("check", "p", "k", "--cost", "2", status=1),
            r"^denied \(limit\): 1 of 2 remaining, retry after 3\d{3}",
        )
        self.assertIsNone(self.json_of("peek", "p", "k", "--cost", "3", status=1)["retry_after"])
        self.assertTrue(self.json_of("reset", "p", "k")["reset"])
        self.assertEqual(self.json_of("check", "p", "k", "--cost", "2")["remaining"], 0)

    def test_parallel_commands_on_a_missing_region_are_exact(self):
        self.configure("[policy p]\nlimit = 10/d\nkeys = 100")
        with ThreadPoolExecutor(30) as pool:
            statuses = pool.map(lambda _: self.ratemap("check", "p", "k").returncode, range(30))
        self.assertEqual(sorted(statuses), [0] * 10 + [1] * 20)

    def test_only_a_command_that_charges_creates_a_region(self):
        self.configure(LOG)
        for arguments in [
            ("peek", "p", "k"),
            ("reset", "p", "k"),
            ("refund", "p", "k"),
            ("stats",),
            ("top",),
            ("destroy",),
        ]:
            self.fails_with("there is no region at", *arguments)
        self.assertFalse(self.region.exists())

    def test_destroy_drops_the_counts(self):
        self.configure(LOG)
        self.succeeds("check", "p", "k")
        self.assertTrue(self.json_of("destroy")["destroyed"])
        self.assertEqual(self.json_of("check", "p", "k")["remaining"], 1)

    def test_a_forced_charge_creates_debt_and_a_refund_clears_it(self):
        self.configure(LOG)
        self.assertEqual(
            self.succeeds("charge", "p", "k", "--cost", "7"),
            "charged: 0 of 2 remaining, 5 in debt, reset after 3600s\n",
        )
        self.assertEqual(self.json_of("check", "p", "k", status=1)["debt"], 5)
        self.assertRegex(self.succeeds("refund", "p", "k", "--cost", "6"), "^refunded: 1 of 2 ")
        self.assertNotIn("debt", self.json_of("check", "p", "k"))

    def test_a_refund_says_how_much_it_returned(self):
        self.configure(LOG)
        self.succeeds("charge", "p", "k", "--cost", "3")
        self.assertRegex(self.succeeds("refund", "p", "k"), r"^refunded: 0 of 2 .*, 1 returned\n$")
        self.assertEqual(self.json_of("refund", "p", "k", "--cost", "5")["refunded"], 2)
        self.assertEqual(
            self.succeeds("refund", "p", "k"), "refunded: 2 of 2 remaining, 0 returned\n"
        )

    def test_an_ipv6_address_finds_the_key_that_routes_use(self):
        self.configure(LOG + "\n[http]\nipv6_prefix = 56")
        for address, key in [
            ("2001:DB8:1:2ff::7", "2001:db8:1:200::/56"),
            ("::ffff:192.0.2.1", "192.0.2.1"),
            ("64:ff9b::c000:202", "192.0.2.2"),
        ]:
            self.succeeds("charge", "p", key, "--cost", "2")
            peeked = self.ratemap("peek", "p", address)
            self.assertEqual(peeked.returncode, 1)
            self.assertIn(f"note: using the key {key},", peeked.stderr.decode())
            refunded = json.loads(self.ratemap("refund", "p", address, "--json").stdout)
            self.assertEqual((refunded["key"], refunded["refunded"]), (key, 1))
            self.assertIn(key, self.ratemap("reset", "p", address).stderr.decode())
            self.assertEqual(self.json_of("peek", "p", key)["remaining"], 2)

    def test_a_script_can_use_an_ipv6_address_as_its_own_key(self):
        address, network = "2001:db8::7", "2001:db8::/64"
        self.configure(LOG)
        self.succeeds("check", "p", address)
        self.assertEqual(self.json_of("peek", "p", address)["remaining"], 1)
        self.assertEqual(self.json_of("peek", "p", "2001:db8::8")["remaining"], 2)

        self.succeeds("charge", "p", network, "--cost", "2")
        for arguments in [("peek", "p", address), ("check", "p", "2001:db8::8")]:
            result = self.ratemap(*arguments)
            self.assertIn(": 1 of 2 remaining", result.stdout.decode())
            self.assertIn(f"routes count this address under {network}", result.stderr.decode())

        self.assertIn(
            f"also resetting the key {network}", self.ratemap("reset", "p", address).stderr.decode()
        )
        for key in [address, network]:
            self.assertEqual(self.json_of("peek", "p", key)["remaining"], 2)

    def test_a_large_fraction_is_printed_to_its_last_thousandth(self):
        # Each key is checked only once, so a window boundary cannot change the result.
        self.configure("[policy p]\nalgorithm = fixed-window\nlimit = 100000000000/366d")
        for left in ["8589934591.999", "67108864.005", "1048576.003", "1.001"]:
            cost = str(100000000000 - Decimal(left))
            self.assertIn(f" {left} of ", self.succeeds("check", "p", left, "--cost", cost))

    def test_several_policies_are_checked_together(self):
        self.configure(f"{LOG}\n[policy one]\nlimit = 1/d")
        self.assertRegex(self.succeeds("check", "p,one", "k"), "^admitted: 0 of 1 remaining in one")
        self.assertEqual(self.json_of("check", "p,one", "k", status=1)["policy"], "one")
        self.assertEqual(self.json_of("peek", "p", "k")["remaining"], 1)
        self.fails_with('unknown policy "two"', "check", "p,two", "k")
        self.fails_with('unknown policy ""', "check", "p,", "k")
        self.fails_with("at most 256 policies", "check", ",".join("p" * 257), "k")
        self.fails_with("peek accepts only one policy", "peek", "p,one", "k")

    def test_a_dry_run_admits_and_says_so(self):
        self.configure("[policy p]\nlimit = 0/s\ndry_run = true")
        self.assertEqual(self.succeeds("check", "p", "k"), "admitted (dry-run): 0 of 0 remaining\n")

    def test_scripts_that_wait_stay_within_the_limit(self):
        self.configure("[policy p]\nlimit = 10/s\nburst = 1")
        start = time.monotonic()
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(lambda _: self.succeeds("check", "p", "k", "--wait"), range(6)))
        self.assertGreaterEqual(time.monotonic() - start, 0.5)
        self.succeeds("check", "p", "k", "--wait", "--cost", "2", status=1)

    def test_a_reset_ends_a_wait_that_counted_as_one_denial(self):
        self.configure(LOG)
        self.succeeds("check", "p", "k", "--cost", "2")
        with ThreadPoolExecutor(1) as pool:
            waiter = pool.submit(self.succeeds, "check", "p", "k", "--wait")
            wait_until(lambda: self.stats_of("p")["denied"] > 0)
            time.sleep(0.2)
            self.succeeds("reset", "p", "k")
            self.assertRegex(waiter.result(), "^admitted: 1 of 2")
        self.assertEqual(self.stats_of("p")["denied"], 1)

    def test_a_wait_for_a_policy_that_is_named_twice_counts_as_one_denial(self):
        self.configure(LOG)
        self.succeeds("check", "p", "k")
        with ThreadPoolExecutor(1) as pool:
            waiter = pool.submit(self.succeeds, "check", "p,p", "k", "--wait", "--cost", "0.5")
            wait_until(lambda: self.stats_of("p")["denied"] > 0)
            time.sleep(0.2)  # several polls
            self.succeeds("reset", "p", "k")
            self.assertRegex(waiter.result(), "^admitted: 0 of 2")
        self.assertEqual(self.stats_of("p")["denied"], 1)

    def test_check_sleeps_for_its_delay(self):
        self.configure("[policy p]\nalgorithm = leaky-bucket\nlimit = 10/s")
        start = time.monotonic()
        self.assertEqual(self.json_of("check", "p", "k", "--cost", "4")["delay"], 0.3)
        self.assertGreaterEqual(time.monotonic() - start, 0.3)

    def test_json_escapes_any_key(self):
        self.configure(LOG)
        key = b'-"\\\n\x1b[2J\x7f\xc2\x9b/\xc3\xa9\xff\xed\xa0\x80'
        text = self.succeeds("check", "--json", "--", "p", key)
        self.assertRegex(text, r"\A[^\x00-\x1f\x7f-\x9f]+\n\Z")
        self.assertEqual(self.json_of("peek", "--", "p", key)["key"], key.decode(errors="replace"))

    def test_a_private_region_warns_that_its_state_is_lost(self):
        self.config.write_text(f"[ratemap]\nregion = private\n{LOG}")
        done = self.ratemap("check", "p", "k")
        self.assertEqual(done.returncode, 0)
        self.assertIn(b"its state is lost when this command exits", done.stderr)
        self.fails_with("cannot attach to a private region from another process", "peek", "p", "k")
