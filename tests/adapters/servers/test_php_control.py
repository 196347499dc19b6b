"""The PHP extension's overrides, credits, bans, denial log and snapshots."""

import time

from harness import PRELOAD, TIMEOUT, hourly
from php_server import PhpServer, run_php
from test_php_api import Script

POLICIES = (
    hourly("ten")
    + hourly("strict", 1, "ban = 2h, 3h")
    + "[policy bucket]\nlimit = 10/h\nkeys = 100\n"
    + "[route api]\nmatch = GET /api/*\napply = ten by header:X-Key, bucket by ip\n"
)


class Control(Script):
    def setUp(self):
        super().setUp()
        self.configure(POLICIES)

    def test_an_override_keeps_the_usage_and_is_listed_with_every_field(self):
        remaining, (record,), others, cleared, after = self.results("""
            $limiter->check('ten', 'a', 8);
            $limiter->override('ten', 'a', '50/h');
            $limiter->override('bucket', "b\\0", '20/h', burst: 5, duration: '2h');
            report($limiter->check('ten', 'a')->remaining, $limiter->overrides('bucket'),
                $limiter->overrides(key: 'c'),
                [$limiter->clearOverride('ten', 'a'), $limiter->clearOverride('ten', 'a')],
                $limiter->peek('ten', 'a')->remaining);
        """)
        self.assertEqual((remaining, others, cleared, after), (41, [], [True, False], 1))
        self.assertAlmostEqual(record.pop("expiresAfter"), 7200, delta=TIMEOUT)
        self.assertEqual(
            record,
            {"policy": "bucket", "key": "b\0", "isDigest": False, "cluster": False}
            | {"limit": "20/h", "burst": 5, "amount": 0, "reason": "", "step": 0, "weight": 0},
        )

    def test_an_override_in_a_fair_share_is_a_weight(self):
        self.configure("[policy pool]\nalgorithm = fair-share\nlimit = 1\n")
        (record,), reasons = self.results("""
            $limiter->override('pool', 'a', weight: 4);
            report($limiter->overrides(),
                [$limiter->check('pool', 'a')->reason, $limiter->check('pool', 'b')->reason]);
        """)
        self.assertEqual((record["limit"], record["weight"]), (None, 4))
        self.assertEqual(reasons, ["ok", "overloaded"])

    def test_an_unlimited_key_has_an_infinite_limit_and_no_headers(self):
        is_infinite, headers, usage = self.results("""
            $limiter->override('ten', 'a', 'unlimited');
            $decision = $limiter->check('ten', 'a', 99);
            report($decision->limit === INF, $decision->headers(), $limiter->usage('ten', 'a'));
        """)
        self.assertEqual((is_infinite, headers), (True, []))
        self.assertEqual((usage["limit"], usage["override"]), (None, "unlimited"))

    def test_usage_has_every_field_and_show_has_every_policy(self):
        shown, (credit,), cleared = self.results("""
            $limiter->override('ten', 'a', '20/h', duration: 1000);
            $limiter->grant('ten', 'a', 5, 2000.0);
            $limiter->check('ten', 'a', 22);
            $limiter->ban('a', 'ten', 3000, 'fraud');
            report($limiter->show('a'), $limiter->credits(), $limiter->clearCredit('ten', 'a'));
        """)
        self.assertEqual(list(shown), ["ten", "strict", "bucket"])
        self.assertEqual((credit["amount"], cleared), (3, True))
        times = {"overrideExpiresAfter": 1000, "creditExpiresAfter": 2000, "banExpiresAfter": 3000}
        for name, seconds in (times | {"resetAt": time.time() + 3600}).items():
            self.assertAlmostEqual(shown["ten"].pop(name), seconds, delta=TIMEOUT)
            self.assertIsNone(shown["strict"][name])
        self.assertEqual(
            shown["ten"],
            {"limit": 20, "used": 20, "remaining": 3, "override": "20/h", "credit": 3}
            | {"banned": True, "banReason": "fraud"},
        )

    def test_an_automatic_ban_is_listed_and_logged_until_unban(self):
        reasons, (ban,), (denial,), later, unbanned, is_allowed = self.results("""
            report(array_map(fn () => $limiter->check('strict', 'a')->reason, [1, 2, 3]),
                $limiter->bans(), $limiter->denials('strict', 'a'),
                $limiter->denials(since: time() + 3600),
                [$limiter->unban('a', 'ten'), $limiter->unban('a')],
                $limiter->check('strict', 'a')->allowed);
        """)
        self.assertEqual(reasons, ["ok", "banned", "banned"])
        self.assertEqual((ban["policy"], ban["key"], ban["step"]), ("strict", "a", 1))
        self.assertEqual((later, unbanned, is_allowed), ([], [False, True], True))
        for name in "first", "last":
            self.assertAlmostEqual(denial.pop(name), time.time(), delta=TIMEOUT)
        self.assertEqual(
            denial,
            {"policy": "strict", "key": "a", "isDigest": False, "reason": "banned", "count": 2},
        )

    def test_an_allowed_network_is_exempt_from_an_imported_blocklist(self):
        (self.folder / "blocked").write_text("192.0.2.0/24\n2001:db8::/32\n")
        (self.folder / "plans").write_text("a 20/h\n")
        counts, (allowed,), exempt, cleared, banned = self.results("""
            $counts = [$limiter->importBans('blocked'), $limiter->importOverrides('ten', 'plans')];
            $limiter->allow('192.0.2.7', reason: 'office');
            report($counts, $limiter->allowedNetworks(),
                $limiter->explain('GET', '/api/a', '192.0.2.7'),
                $limiter->clearAllowed('192.0.2.7'),
                $limiter->explain('GET', '/other', '192.0.2.7')->decision);
        """)
        self.assertEqual((counts, self.remaining("ten", "a")), ([2, 1], 20))
        self.assertEqual((allowed["policy"], allowed["reason"], cleared), (None, "office", True))
        self.assertEqual(
            exempt, {"route": "api", "decision": None, "each": [], "keys": [], "routes": []}
        )
        self.assertEqual((banned["policy"], banned["retryAfter"]), ("client-ban", None))

    def test_explain_gives_the_route_keys_and_verdict_and_charges_nothing(self):
        found, key = self.results("""
            $limiter->charge('ten', 'k', 10);
            report($limiter->explain('GET', '/api/a?b', '2001:db8::7', ['x-key' => 'k']),
                $limiter->addressKey('[2001:DB8::9]:443'));
        """)
        self.assertEqual((found["route"], found["keys"]), ("api", ["k", "2001:db8::/64"]))
        self.assertEqual((found["decision"]["reason"], key), ("limit", "2001:db8::/64"))
        self.assertEqual([part["remaining"] for part in found["each"]], [0, 10])
        self.assertEqual(self.stats()["policies"]["ten"]["denied"], 0)

    def test_explain_reads_a_body_and_gives_each_limit_its_route(self):
        self.configure(
            hourly("ten")
            + "[route site]\nmatch = /*\napply = ten by ip\ncontinue = true\n"
            + "[route login]\nmatch = /login\napply = ten by form:log\n"
        )
        found, error = self.results("""
            $form = ['Content-Type' => 'application/x-www-form-urlencoded'];
            report($limiter->explain('POST', '/login', '192.0.2.7', $form, 'log=kim'),
                attempt(fn () => $limiter->explain('POST', '/login', '::1', body: 'log=kim')));
        """)
        self.assertEqual((found["route"], found["routes"]), ("site", ["site", "login"]))
        self.assertEqual(found["keys"], ["192.0.2.7", "kim"])
        self.assertRegex(error, "InputException: .*type")

    def test_a_new_region_starts_from_what_was_saved(self):
        self.configure(f"snapshot = {self.folder}/saved\n{POLICIES}")
        self.results("$limiter->check('ten', 'a', 3); report($limiter->save());")
        self.ratemap("destroy")
        self.ratemap("apply")
        self.assertEqual(self.results("report($limiter->usage('ten', 'a')->used);"), [3])

    def test_bad_arguments_throw_and_say_what_is_wrong(self):
        self.assert_outcomes(
            {
                "$limiter->override('ten', 'a', 'plenty')": "InputException: .*plenty",
                "$limiter->override('ten', 'a', 50)": r"^TypeError: .*\$limit",
                '$limiter->override("ten", "a", "9/h\\0")': "^ValueError: .*null bytes",
                "$limiter->override('nine', 'a', '9/h')": "LimiterException: .*nine",
                "$limiter->grant('ten', '', 1)": "InputException: .*key",
                "$limiter->grant('ten', 'a', NAN)": "InputException: .*above 0",
                "$limiter->ban('alice')": "InputException: .*not an IP address",
                "$limiter->ban('::1', duration: 0)": r"^ValueError: .*\$duration",
                "$limiter->ban('::1', duration: 'soon')": "InputException: .*soon",
                "$limiter->allow('::1', [])": r"^TypeError: .*\$duration",
                "$limiter->ban('::1', cluster: true)": "InputException: .*no cluster policy",
                "$limiter->importOverrides('ten', 'limits.ini')": "LimiterException: .*ini:1: ",
                "$limiter->denials(key: '')": "InputException: .*key",
                "$limiter->denials(since: -1)": r"^ValueError: .*\$since",
                "$limiter->explain('GET', '/', '::1', ['a' => 1])": r"^TypeError: .*\$headers",
                "$limiter->addressKey('example.com')": "InputException: .*not an IP address",
                "$limiter->save()": "InputException: .*snapshot = PATH",
                "$limiter->show('a')['ten']->used = 1": "^Error: .*readonly",
            }
        )

    def test_open_basedir_applies_to_imports_and_snapshots(self):
        inside = self.make_folder("inside")
        (inside / "own.ini").write_text(
            f"[ratemap]\nregion = {inside}/region\nsnapshot = {self.folder}/saved\n{POLICIES}"
        )
        own = f"(new Ratemap\\Limiter('{inside}/own.ini'))"
        calls = ["$limiter->save('saved')", "$limiter->importBans('limits.ini')"]
        calls += [f"{own}->save()", f"{own}->bans()"]
        self.assert_outcomes(
            dict.fromkeys(calls, "LimiterException: .*outside open_basedir")
            | {f"$limiter->save('{inside}/saved')": "^None$"},
            f"open_basedir={inside}",
        )
        self.assertFalse((self.folder / "saved").exists())

    def test_a_listing_that_exceeds_the_memory_limit_ends_only_the_script(self):
        if PRELOAD:
            self.skipTest("PHP has no memory limit under a sanitizer")
        lines = (f"10.0.{number // 250}.{number % 250}\n" for number in range(10000))
        (self.folder / "blocked").write_text("".join(lines))
        code = (
            "$limiter = new Ratemap\\Limiter(); $limiter->importBans('blocked'); $limiter->bans();"
        )
        done = run_php(self, code, "memory_limit=2M")
        self.assertEqual(done.returncode, 255)
        self.assertIn("Allowed memory size", done.stderr)

    def test_guard_with_a_policy_applies_the_ban_of_the_clients_address(self):
        self.configure(hourly("strict", 1, "ban = 2h\nban_scope = client") + hourly("ten"))
        script = "(new Ratemap\\Limiter())->guard($_GET['policy'], $_GET['key']);"
        server = PhpServer(self, script=script).start()
        targets = ["/?policy=strict&key=a"] * 2 + ["/?policy=ten&key=b"]
        self.assertEqual([server.ask(target).status for target in targets], [200, 429, 429])
        self.assertEqual(server.ask(targets[2], source="127.0.0.2").status, 200)
