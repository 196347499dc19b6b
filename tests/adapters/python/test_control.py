"""Overrides, credits, bans, the denial log and snapshots."""

import fcntl
import json
import math
import threading
import time
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

from support import FAR, ONE, TIMEOUT, Case, hourly, ratemap, wait_until

POLICIES = (
    hourly("ten")
    + hourly("strict", 1, "ban = 2h, 3h")
    + "[policy bucket]\nlimit = 10/h\nkeys = 100\n"
    + ONE
    + "[route api]\nmatch = GET /api/*\napply = ten by header:X-Key, bucket by ip\n"
)


def fields(records, *names):
    return sorted(tuple(getattr(record, name) for name in names) for record in records)


class Control(Case):
    def setUp(self):
        super().setUp()
        self.limits = self.named_limiter(POLICIES)

    def write(self, text):
        (self.folder / "list").write_text(text)
        return self.folder / "list"


class Overrides(Control):
    def test_a_key_keeps_its_usage_when_an_override_is_set_and_cleared(self):
        self.limits.check("ten", "a", 8)
        self.limits.override("ten", "a", "50/h")
        decision = self.limits.check("ten", "a")
        self.assertEqual((decision.limit, decision.remaining), (50, 41))
        self.assertEqual([self.limits.clear_override("ten", "a") for _ in range(2)], [True, False])
        self.assertEqual(self.remaining("ten", "a"), 1)

    def test_an_unlimited_key_has_an_infinite_limit_no_headers_and_no_permit(self):
        for policy in "ten", "one":
            self.limits.override(policy, "a", "unlimited")
            with self.limits.permit(policy, "a"), self.limits.permit(policy, "a") as decision:
                self.assertEqual((decision.limit, decision.remaining), (math.inf, math.inf))
                self.assertEqual((decision.headers(), decision.renew()), ([], False))
            usage = json.loads(json.dumps(asdict(self.limits.usage(policy, "a")), allow_nan=False))
            self.assertEqual((usage["limit"], usage["override"]), (None, "unlimited"))

    def test_a_listing_has_every_field_and_keys_that_can_be_passed_back(self):
        self.limits.override("bucket", b"\xff\0", "20/h", burst=5, duration="2h")
        self.limits.override("ten", "b", "unlimited")
        (record,) = self.limits.overrides(policy="bucket")
        listed = asdict(record)
        self.assertAlmostEqual(listed.pop("expires_after"), 7200, delta=TIMEOUT)
        self.assertEqual(
            listed,
            {"policy": "bucket", "key": "\udcff\0", "is_digest": False, "cluster": False}
            | {"limit": "20/h", "burst": 5, "amount": 0, "reason": "", "step": 0, "weight": 0},
        )
        self.assertTrue(self.limits.clear_override("bucket", record.key))
        self.assertEqual(
            fields(self.limits.overrides(), "key", "limit", "expires_after"),
            [("b", "unlimited", None)],
        )
        self.assertEqual(self.limits.overrides(key="c"), [])

    def test_a_duration_is_seconds_a_timedelta_or_text(self):
        for duration in 7200, 7200.0, timedelta(hours=2), "2h":
            self.limits.override("ten", "a", "50/h", duration=duration)
            left = self.limits.usage("ten", "a").override_expires_after
            self.assertAlmostEqual(left, 7200, delta=TIMEOUT)

    def test_an_import_sets_every_line_or_none(self):
        with self.assertRaisesRegex(ratemap.ConfigError, r"list:2: .*plenty"):
            self.limits.import_overrides("ten", self.write("a 20/h\nb plenty\n"))
        self.assertEqual(self.limits.overrides(), [])
        self.assertEqual(self.limits.import_overrides("ten", self.write("a 20/h\nb 30/h\n")), 2)
        self.assertEqual(self.remaining("ten", "b"), 30)

    def test_credit_is_spent_after_the_allowance(self):
        self.limits.grant("ten", "a", 5)
        self.assertEqual(self.limits.check("ten", "a", 12).remaining, 3)
        usage = self.limits.usage("ten", "a")
        self.assertEqual((usage.limit, usage.used, usage.remaining, usage.credit), (10, 10, 3, 3))
        self.assertAlmostEqual(usage.reset_at, time.time() + 3600, delta=TIMEOUT)
        self.assertAlmostEqual(usage.credit_expires_after, 3600, delta=TIMEOUT)
        self.assertEqual(fields(self.limits.credits(), "key", "amount"), [("a", 3)])
        self.assertTrue(self.limits.clear_credit("ten", "a"))
        self.assertFalse(self.limits.check("ten", "a"))


class Bans(Control):
    def test_a_ban_without_a_duration_denies_until_unban(self):
        self.limits.ban("a", policy="ten", reason="fraud")
        decision, usage = self.limits.wait("ten", "a"), self.limits.usage("ten", "a")
        self.assertEqual((decision.reason, decision.retry_after), ("banned", math.inf))
        self.assertEqual((usage.banned, usage.ban_expires_after), (True, None))
        self.assertEqual(usage.ban_reason, "fraud")
        with self.assertRaisesRegex(ratemap.RateLimited, "banned"), self.limits.permit("ten", "a"):
            pass
        self.assertFalse(self.limits.unban("a", policy="strict"))
        self.assertTrue(self.limits.unban("a"))
        self.assertTrue(self.limits.check("ten", "a"))

    def test_an_automatic_ban_is_listed_with_its_step_and_counted(self):
        reasons = [self.limits.check("strict", "a").reason for _ in range(3)]
        self.assertEqual(reasons, ["ok", "banned", "banned"])
        self.assertEqual(fields(self.limits.bans(), "policy", "key", "step"), [("strict", "a", 1)])
        self.assertEqual(self.limits.stats("strict").bans_started, 1)

    def test_an_allowed_network_is_exempt_from_a_blocklist_and_from_routes(self):
        blocklist = self.write("192.0.2.0/24\n2001:db8::/32\n")
        self.assertEqual(self.limits.import_bans(blocklist, duration=7200, reason="listed"), 2)
        self.assertEqual(
            fields(self.limits.bans(key="192.0.2.7"), "policy", "key", "reason"),
            [(None, "192.0.2.0/24", "listed")],
        )
        self.limits.allow("192.0.2.7", reason="office")
        self.assertEqual(fields(self.limits.allowed_networks(), "reason"), [("office",)])
        self.assertIsNone(self.limits.explain("GET", "/api/a", "192.0.2.7").decision)

        self.assertTrue(self.limits.clear_allowed("192.0.2.7"))
        found = self.limits.explain("GET", "/other", "192.0.2.7")
        self.assertEqual((found.route, found.keys), (None, ("192.0.2.7",)))
        self.assertEqual((found.decision.policy, found.decision.reason), ("client-ban", "banned"))
        self.assertAlmostEqual(found.decision.retry_after, 7200, delta=TIMEOUT)

    def test_a_cluster_ban_reaches_another_host(self):
        self.enterContext(self.assertLogs("ratemap"))  # the syncers' reports
        _, redis = self.start_redis()
        here, there = self.limiter(redis + FAR), self.limiter(redis + FAR)
        here.ban("192.0.2.0/24", cluster=True)
        self.assertEqual(fields(wait_until(there.bans), "key", "cluster"), [("192.0.2.0/24", True)])


class FindingOutWhy(Control):
    def test_show_describes_the_key_under_every_policy(self):
        self.limits.check("ten", "a", 4)
        used = {policy: usage.used for policy, usage in self.limits.show("a").items()}
        self.assertEqual(used, {"ten": 4, "strict": 0, "bucket": 0, "one": 0})

    def test_denials_are_merged_and_selected_by_policy_key_and_time(self):
        for key in "a", "b", "a":
            self.limits.charge("ten", key, 10)
            self.limits.check("ten", key)
        (denial,) = self.limits.denials(key="a")
        self.assertEqual((denial.policy, denial.reason, denial.count), ("ten", "limit", 2))
        self.assertAlmostEqual(denial.first, time.time(), delta=TIMEOUT)
        self.assertGreaterEqual(denial.last, denial.first)
        self.assertEqual(len(self.limits.denials(policy="ten", since=denial.first)), 2)
        self.assertEqual(self.limits.denials(policy="strict"), [])
        self.assertEqual(self.limits.denials(since=datetime.now(UTC) + timedelta(hours=1)), [])

    def test_a_credential_is_listed_as_a_digest_that_clears_its_record(self):
        self.limits.ban("Bearer secret", policy="ten")
        self.limits.check("ten", "Bearer secret")
        (ban,), (denial,) = self.limits.bans(), self.limits.denials()
        self.assertRegex(ban.key, "^digest:")
        self.assertEqual((ban.is_digest, denial.is_digest, denial.key), (True, True, ban.key))
        self.assertTrue(self.limits.unban(ban.key))

    def test_explain_gives_the_route_keys_and_verdict_and_charges_nothing(self):
        self.limits.charge("ten", "é", 10)
        for headers in {"x-key": "é"}, [("X-Key", "é")]:
            found = self.limits.explain("GET", "/api/a?b", "2001:db8::7", headers)
            self.assertEqual((found.route, found.keys), ("api", ("é", "2001:db8::/64")))
            self.assertEqual((found.decision.policy, found.decision.allowed), ("ten", False))
            self.assertEqual([part.remaining for part in found.decision.each], [0, 10])
        self.assertEqual(self.limits.stats("ten").denied, 0)
        found = self.limits.explain("POST", "/api/a", "192.0.2.7")
        self.assertEqual(found, ratemap.Explanation(route=None, decision=None, keys=()))

    def test_explain_reads_a_body_and_gives_each_limit_its_route(self):
        limits = self.limiter(
            hourly("ten")
            + hourly("two", 2)
            + "[route site]\nmatch = /*\napply = ten by ip\ncontinue = true\n"
            + "[route login]\nmatch = /login\napply = two by form:log\n"
        )
        request = "POST", "/login", "192.0.2.7"
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        found = limits.explain(*request, form, b"log=kim")
        self.assertEqual((found.route, found.decision.route), ("site", "login"))
        self.assertEqual([part.route for part in found.decision.each], ["site", "login"])
        self.assertEqual(found.keys, ("192.0.2.7", "kim"))
        self.assertRaises(ratemap.BodyTypeError, limits.explain, *request, body="log=kim")
        self.assertRaises(ratemap.BodySizeError, limits.explain, *request, form, bytes(65537))

    def test_an_address_gets_the_key_that_routes_use(self):
        addresses = ["192.0.2.7", "::ffff:192.0.2.7", "[2001:DB8:1:2::7]:443"]
        keys = [self.limits.address_key(address) for address in addresses]
        self.assertEqual(keys, ["192.0.2.7", "192.0.2.7", "2001:db8:1:2::/64"])


class Snapshots(Control):
    def test_a_limiter_moves_to_the_region_that_its_snapshot_restores(self):
        limits = self.named_limiter(f"snapshot = {self.folder}/saved\n{POLICIES}")
        limits.override("ten", "a", "50/h")
        limits.check("ten", "a", 20)
        limits.save()
        limits.save(self.folder / "copy")
        self.assertTrue((self.folder / "copy").stat().st_size)

        self.ratemap("destroy")
        self.assertRaisesRegex(ratemap.RegionError, "destroyed", limits.grant, "ten", "a", 1)
        self.ratemap("apply")

        def remaining():
            try:
                return limits.usage("ten", "a").remaining
            except ratemap.RegionError:
                return None

        self.assertEqual(wait_until(remaining), 30)


class Misuse(Control):
    def test_bad_arguments_raise_say_what_is_wrong_and_change_nothing(self):
        limits = self.limits
        for error, message, call in [
            (ValueError, "plenty", lambda: limits.override("ten", "a", "plenty")),
            (ValueError, "NUL", lambda: limits.override("ten", "a", "20/h\0")),
            (TypeError, "limit must be a str", lambda: limits.override("ten", "a", 50)),
            (ValueError, "burst", lambda: limits.override("bucket", "a", "9/h", burst=-1)),
            (LookupError, "nine", lambda: limits.override("nine", "a", "20/h")),
            (ratemap.InvalidKeyError, "key", lambda: limits.grant("ten", "", 1)),
            (TypeError, "key must be", lambda: limits.grant("ten", None, 1)),
            (ValueError, "above 0", lambda: limits.grant("ten", "a", math.nan)),
            (TypeError, "number", lambda: limits.grant("ten", "a", "1")),
            (ValueError, "not an IP address", lambda: limits.ban("alice")),
            (ValueError, "duration is 0", lambda: limits.ban("192.0.2.7", duration=0)),
            (ValueError, "duration", lambda: limits.ban("192.0.2.7", duration=math.inf)),
            (ValueError, "duration", lambda: limits.ban("192.0.2.7", duration="soon")),
            (TypeError, "duration", lambda: limits.ban("192.0.2.7", duration=True)),
            (ValueError, "no cluster policy", lambda: limits.ban("192.0.2.7", cluster=True)),
            (ValueError, "too long", lambda: limits.allow("192.0.2.7", reason="r" * 200)),
            (ratemap.ConfigError, "missing", lambda: limits.import_bans(self.folder / "missing")),
            (ratemap.InvalidKeyError, "key", lambda: limits.denials(key="")),
            (TypeError, "since", lambda: limits.denials(since="10:00")),
            (TypeError, "address", lambda: limits.explain("GET", "/", None)),
            (ValueError, "not an IP address", lambda: limits.address_key("example.com")),
            (ValueError, "snapshot = PATH", limits.save),
            (ratemap.RegionError, "limits.ini", lambda: limits.save(self.config)),
        ]:
            with self.subTest(message):
                self.assertRaisesRegex(error, message, call)
        self.assertEqual(limits.overrides() + limits.credits() + limits.bans(), [])

    def test_a_full_table_names_its_setting(self):
        limits = self.limiter("[ratemap]\nmax_records = 1\n" + hourly("ten"))
        with self.assertRaisesRegex(ratemap.RegionError, "max_records"):
            limits.import_bans(self.write("192.0.2.1\n192.0.2.2\n"))

    def test_a_closed_limiter_raises(self):
        self.limits.close()
        for call in self.limits.bans, self.limits.save, lambda: self.limits.ban("192.0.2.7"):
            self.assertRaises(ratemap.ClosedError, call)

    def test_other_threads_run_while_a_call_waits_for_the_regions_lock(self):
        for call, argument in (self.limits.ban, "::1"), (self.limits.save, self.folder / "saved"):
            thread = threading.Thread(target=call, args=[argument])
            with self.region.open("r+b") as region:
                fcntl.flock(region, fcntl.LOCK_EX)
                thread.start()
                thread.join(0.05)
                self.assertTrue(thread.is_alive())
            thread.join()
        self.assertEqual((len(self.limits.bans()), (self.folder / "saved").exists()), (1, True))
