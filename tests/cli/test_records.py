"""The commands that set, clear, list and save overrides, credits and bans."""

import datetime
import json
import re
import shutil
import subprocess
import zoneinfo

from harness import EXAMPLES, NASTY_KEY, RATEMAP, SAFE_TEXT, Case

POLICIES = """
[policy quota]
limit = 10/month
timezone = Europe/Berlin
[policy api]
limit = 2/h
[policy login]
algorithm = sliding-log
limit = 1/m
ban = 10m, 1h
"""


class Records(Case):
    def setUp(self):
        super().setUp()
        self.configure(f"snapshot = {self.folder}/state\n{POLICIES}")

    def file_of(self, text):
        (self.folder / "list").write_text(text)
        return str(self.folder / "list")

    def banned(self):
        return [(ban["policy"], ban["key"]) for ban in self.json_of("bans")["bans"]]

    def exceed_login(self, key):
        self.succeeds("check", "login", key)
        return self.json_of("check", "login", key, status=1)


class Calendar(Records):
    def test_validate_and_peek_print_the_next_reset_as_a_date(self):
        def first_of_next_month():
            now = datetime.datetime.now(zoneinfo.ZoneInfo("Europe/Berlin"))
            year, month = divmod(now.year * 12 + now.month, 12)
            return datetime.datetime(year, month + 1, 1, tzinfo=now.tzinfo).isoformat()

        expected = {first_of_next_month()}
        self.succeeds("apply")
        described = self.json_of("validate")["policies"]
        dates = [
            described["quota"]["next_reset"],
            self.json_of("peek", "quota", "a")["next_reset"],
            self.succeeds("peek", "quota", "a").split("next reset ")[1].strip(),
            self.succeeds("validate").split("next reset ")[1].split()[0],
        ]
        self.assertLessEqual(set(dates), expected | {first_of_next_month()})
        self.assertEqual(described["quota"]["calendar"], "month")
        self.assertEqual(described["quota"]["timezone"], "Europe/Berlin")
        self.assertNotIn("next_reset", described["api"] | self.json_of("peek", "api", "a"))

    def test_validate_shows_the_ban_steps(self):
        login = self.json_of("validate")["policies"]["login"]
        self.assertEqual((login["ban"], login["ban_scope"]), ("10m, 1h", "key"))
        self.assertIn("a denial bans the key for 10m, 1h\n", self.succeeds("validate"))


class Overrides(Records):
    def test_an_override_keeps_the_usage_when_it_is_set_and_cleared(self):
        self.succeeds("check", "quota", "acme", "--cost=4")
        printed = self.succeeds("override", "quota", "acme", "--limit=50/month")
        self.assertEqual(printed, "quota acme: override 50/month, until cleared\n")
        self.assertIn("46 of 50 remaining", self.succeeds("peek", "quota", "acme"))
        self.assertEqual(self.json_of("override", "quota", "acme", "--clear"), {"removed": 1})
        self.assertIn("6 of 10 remaining", self.succeeds("peek", "quota", "acme"))

    def test_a_burst_and_a_duration_are_stored(self):
        done = self.json_of("override", "api", "a", "--limit=9/h", "--burst=20", "--for=7d")
        record = done["record"]
        self.assertEqual((record["limit"], record["burst"]), ("9/h", 20))
        self.assertAlmostEqual(record["expires_after"], 7 * 86400, delta=600)
        self.assertEqual(self.json_of("check", "api", "a")["limit"], 20)

    def test_an_unlimited_key_has_no_limit_in_any_output(self):
        self.succeeds("override", "api", "a", "--unlimited")
        decision = self.json_of("check", "api", "a", "--cost=99")
        self.assertEqual((decision["limit"], decision["remaining"]), (None, None))
        self.assertEqual(self.succeeds("check", "api", "a"), "admitted: unlimited\n")
        self.assertIn("api: unlimited\n", self.succeeds("show", "a"))

    def test_a_file_sets_every_line_or_none(self):
        good = "# plans\nb10 5/h\nb9 unlimited\n"
        done = self.ratemap("override", "api", "--from", self.file_of(good + "c 5/\n"))
        self.assertEqual(done.returncode, 2)
        self.assertIn(b"list:4: ", done.stderr)
        self.assertEqual(self.succeeds("overrides"), "no overrides or credits\n")

        printed = self.succeeds("override", "api", "--from=-", stdin=good.encode())
        self.assertEqual(printed, "2 records set\n")
        listed = [(one["key"], one["limit"]) for one in self.json_of("overrides")["overrides"]]
        self.assertEqual(listed, [("b9", "unlimited"), ("b10", "5/h")])

    def test_a_key_that_would_be_misread_is_refused_with_the_remedy(self):
        for text, message in (
            ("Acme Ltd,5/h", "put quotes around a key"),
            ("Bearer token 5/h", "put quotes around a key"),
            ("acme\0,5/h", "has a control character"),
            ("acme 1,000/h", "is unexpected"),
        ):
            self.fails_with(message, "override", "api", "--from", self.file_of(text))
        self.succeeds("override", "api", "--from", self.file_of('\ufeff"Acme, Ltd";5/h\r\n'))
        self.assertEqual(
            [one["key"] for one in self.json_of("overrides")["overrides"]], ["Acme, Ltd"]
        )

    def test_credit_adds_up_is_spent_last_and_can_be_cleared(self):
        self.succeeds("grant", "api", "a", "3", "--for=2d")
        self.assertEqual(self.json_of("grant", "api", "a", "2")["record"]["amount"], 5)
        for _ in range(3):
            self.succeeds("check", "api", "a")
        self.assertEqual(self.json_of("overrides")["credits"][0]["amount"], 4)
        self.assertRegex(self.succeeds("overrides"), r"\ncredit +api +4 +(2d|1d 23h) +a\n")
        self.assertEqual(self.json_of("overrides", "quota"), {"overrides": [], "credits": []})
        self.assertEqual(self.succeeds("grant", "api", "a", "--clear"), "1 record removed\n")
        self.succeeds("check", "api", "a", status=1)

    def test_an_address_stands_for_the_key_of_the_routes(self):
        self.succeeds("override", "api", "2001:db8:1:2::7", "--limit=9/h")
        self.assertEqual(self.json_of("peek", "api", "2001:db8:1:2::/64")["limit"], 9)
        self.assertEqual(
            self.json_of("override", "api", "2001:db8:1:2::8", "--clear")["removed"], 1
        )


class Bans(Records):
    def test_an_automatic_ban_is_listed_and_unban_lets_the_key_back_in(self):
        self.assertEqual(self.exceed_login("alice")["reason"], "banned")
        [ban] = self.json_of("bans")["bans"]
        self.assertEqual((ban["key"], ban["step"], ban["automatic"]), ("alice", 1, True))
        self.assertTrue(0 < ban["expires_after"] <= 600)
        self.assertRegex(self.succeeds("bans"), r"\nban +login +host +\d+m( \d+s)? +1  alice\n")
        self.assertEqual(self.json_of("bans", "--policy=api")["bans"], [])
        self.assertEqual(self.json_of("unban", "alice"), {"removed": 1})
        self.succeeds("check", "login", "alice")

    def test_reset_ends_a_ban(self):
        self.exceed_login("alice")
        self.succeeds("reset", "login", "alice")
        self.assertEqual(self.banned(), [])

    def test_a_permanent_ban_has_no_retry_time_and_ends_a_wait(self):
        self.succeeds("ban", "--policy=api", "alice")
        decision = self.json_of("check", "api", "alice", "--wait", status=1)
        self.assertEqual((decision["reason"], decision["retry_after"]), ("banned", None))
        self.assertIn(", until unbanned", self.succeeds("peek", "api", "alice", status=1))

    def test_unban_with_a_policy_leaves_the_other_policies(self):
        for policy in ("api", "quota"):
            self.succeeds("ban", "--policy", policy, "alice")
        self.succeeds("unban", "--policy=api", "alice")
        self.assertEqual(self.banned(), [("quota", "alice")])

    def test_unban_finds_an_address_that_a_script_used_as_written(self):
        self.exceed_login("2001:db8::7")
        self.succeeds("ban", "--policy=login", "2001:db8::7")
        self.assertEqual(self.json_of("unban", "--policy=login", "2001:db8::7"), {"removed": 2})

    def test_networks_are_listed_with_their_reasons(self):
        self.succeeds("ban", "--from", self.file_of("10.0.0.0/8\n"), "--reason=list")
        printed = self.succeeds("ban", "10.1.0.0/16", "--reason=scan")
        self.assertEqual(printed, "10.1.0.0/16: banned, until unbanned, reason: scan\n")
        self.succeeds("allow", "2001:db8:1:2::7", "--reason=office")
        self.assertEqual(
            self.succeeds("bans"),
            "TYPE   POLICY  SCOPE    LEFT      STEP  KEY                REASON\n"
            "ban    -       host     no end       -  10.0.0.0/8         list\n"
            "ban    -       host     no end       -  10.1.0.0/16        scan\n"
            "allow  -       host     no end       -  2001:db8:1:2::/64  office\n",
        )
        self.succeeds("allow", "2001:db8:1:2::9", "--clear")
        self.assertEqual(self.json_of("bans")["allowed"], [])

    def test_a_credential_is_listed_as_a_digest_that_unban_accepts(self):
        printed = self.succeeds("ban", "--policy=api", "Bearer secret") + self.succeeds("bans")
        self.assertNotIn("secret", printed)
        [(_, digest)] = self.banned()
        self.assertEqual(self.json_of("unban", digest), {"removed": 1})

    def test_keys_and_reasons_are_inert(self):
        for words in (
            ["ban", "--policy=api", NASTY_KEY, "--reason", NASTY_KEY],
            ["override", "api", NASTY_KEY, "--limit=1/h"],
            ["bans"],
            ["overrides"],
            ["show", NASTY_KEY],
        ):
            self.assertRegex(self.succeeds(*words), SAFE_TEXT)
            self.assertRegex(self.succeeds("--json", *words), SAFE_TEXT)
        [ban] = self.json_of("bans")["bans"]
        self.assertEqual({ban["key"], ban["reason"]}, {NASTY_KEY.decode(errors="replace")})


class Notes(Records):
    def test_clearing_what_is_not_set_says_so(self):
        self.succeeds("apply")
        for words in (
            ["unban", "alice"],
            ["override", "api", "a", "--clear"],
            ["grant", "api", "a", "--clear"],
            ["allow", "192.0.2.1", "--clear"],
        ):
            self.assertEqual(self.notes("nothing changed", *words), "0 records removed\n")
        self.notes("has no entries", "ban", "--from", self.file_of("# empty\n"))

    def test_a_wider_ban_that_still_applies_is_named(self):
        self.succeeds("ban", "203.0.113.0/24")
        self.succeeds("ban", "203.0.113.7")
        self.notes("the ban of 203.0.113.0/24 still applies", "unban", "203.0.113.7")
        self.notes("the ban of 203.0.113.0/24 still applies", "reset", "api", "203.0.113.7")
        self.assertEqual(self.banned(), [(None, "203.0.113.0/24")])

    def test_a_ban_without_effect_says_so(self):
        self.configure("[policy trial]\nlimit = 1/s\ndry_run = true")
        self.notes("is a dry run", "ban", "--policy=trial", "a")
        self.succeeds("allow", "192.0.2.0/24")
        self.notes("no effect while 192.0.2.0/24 is allowed", "ban", "192.0.2.7")

    def test_a_private_region_says_that_it_keeps_nothing(self):
        self.config.write_text("[ratemap]\nregion = private\n[policy api]\nlimit = 1/s\n")
        self.notes("the region is private", "ban", "192.0.2.7")


class Errors(Records):
    def test_bad_input_names_its_cause_and_sets_nothing(self):
        self.succeeds("apply")
        for message, line in (
            ("needs --limit, --weight, --unlimited or --clear", "override api a"),
            ("give a key, or --from", "override api --limit=1/s"),
            ("either a key or --from", "override api a --from=x"),
            ("either --from or --limit", "override api --from=x --limit=1/s"),
            ("either --clear or --for", "override api a --clear --for=1d"),
            ("has no limit or burst", "override api a --unlimited --limit=1/s"),
            ('burst "0"', "override api a --limit=1/s --burst=0"),
            ('"5/"', "override api a --limit=5/"),
            ('unknown policy "no"', "override no a --unlimited"),
            ("only one policy", "grant api,quota a 1"),
            ("either an amount or --clear", "grant api a"),
            ("either an amount or --clear", "grant api a 1 --clear"),
            ('amount "x"', "grant api a x"),
            ('"7"', "ban 192.0.2.1 --for=7"),
            ("name its policy with --policy", "ban alice"),
            ("not an IP address or CIDR range", "ban 192.0.2.0/33"),
            ("not an IP address or CIDR range", "allow office"),
            ("give an address or a network", "ban"),
            ("absent", "ban --from=absent"),
            ("only once", "ban --from=a --from=b"),
            ("no cluster policy", "ban 192.0.2.1 --cluster"),
            ("usage: ratemap overrides", "overrides api more"),
        ):
            with self.subTest(line):
                self.fails_with(message, *line.split())
        self.assertFalse(any((self.json_of("bans") | self.json_of("overrides")).values()))

    def test_a_full_table_names_the_setting(self):
        self.configure("max_records = 2\n[policy api]\nlimit = 1/s")
        self.fails_with("max_records", "ban", "--from", self.file_of("::1\n1.1.1.1\n2.2.2.2"))
        self.assertEqual(self.banned(), [])

    def test_only_commands_that_set_something_create_the_region(self):
        for line in ("bans", "overrides", "unban a", "grant api a --clear", "show a", "save"):
            self.fails_with(str(self.region), *line.split())
        self.assertFalse(self.region.exists())


class Save(Records):
    def test_systemd_accepts_the_units_and_their_commands_save(self):
        if not shutil.which("systemd-analyze"):
            self.skipTest("needs systemd-analyze")
        self.succeeds("apply")
        names = ["ratemap-save.service", "ratemap-save.timer", "ratemap-shutdown.service"]
        commands = []
        for name in names:
            text = (EXAMPLES / name).read_text()
            (self.folder / name).write_text(text.replace("=ratemap save", f"={RATEMAP} save"))
            commands += re.findall(r"^Exec(?:Start|Stop)=ratemap (.*)", text, re.MULTILINE)
        words = ["systemd-analyze", "verify", "--man=no", *(self.folder / name for name in names)]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertNotIn("ratemap-s", done.stderr)
        saved = [self.succeeds(*command.split()) for command in commands]
        self.assertEqual(saved, [f"saved to {self.folder}/state\n"] * 2)

    def test_usage_and_records_survive_destroy(self):
        self.succeeds("check", "quota", "acme", "--cost=4")
        self.succeeds("override", "quota", "acme", "--limit=50/month")
        self.succeeds("ban", "192.0.2.0/24")
        self.assertEqual(self.succeeds("save"), f"saved to {self.folder}/state\n")
        self.succeeds("destroy")
        done = self.ratemap("check", "quota", "acme")
        self.assertIn(b"45 of 50 remaining", done.stdout)
        self.assertIn(b"loaded snapshot", done.stderr)
        self.assertEqual(self.banned(), [(None, "192.0.2.0/24")])

    def test_a_named_file_is_needed_without_a_snapshot_setting(self):
        self.configure("[policy api]\nlimit = 1/s")
        self.succeeds("apply")
        self.fails_with("snapshot = PATH", "save")
        copy = self.folder / "copy"
        self.assertEqual(json.loads(self.succeeds("save", "--json", copy)), {"saved": str(copy)})
        self.assertGreater(copy.stat().st_size, 0)

    def test_another_kind_of_file_is_not_replaced(self):
        self.succeeds("apply")
        self.fails_with(str(self.config), "save", self.config)
        self.assertIn("[policy quota]", self.config.read_text())
