"""The commands that find out why a request is denied: show, denials and explain."""

import datetime
import json
import os
import subprocess
import time
from unittest import mock

from harness import NASTY_KEY, RATEMAP, SAFE_TEXT, Case

POLICIES = """
[http]
trusted_proxies = 10.0.0.1
[policy api]
limit = 2/d
[policy login]
limit = 1/d
ban = 1h
[route health]
match = /health
apply = none
[route login]
match = POST /login
apply = login by ip, api by header:X-Tenant
"""
SITE = POLICIES.partition("[route")[0] + (
    "[route work]\nmatch = /*\napply = api\ncost = response-time\ncontinue = true\n"
    "[route login]\nmatch = POST /login\napply = login by lower(form:log)\nrefund_on = 302\n"
)
TOKENS = "[policy tokens]\nlimit = 1/d\n[route all]\nmatch = /*\napply = tokens by cookie:sid\n"


class Inspecting(Case):
    def setUp(self):
        super().setUp()
        self.configure(POLICIES)
        self.succeeds("apply")

    def deny(self, policy, key, times=1):
        self.succeeds("charge", policy, key, "--cost=2")
        for _ in range(times):
            self.succeeds("check", policy, key, status=1)

    def add_credentials(self):
        self.configure(POLICIES + TOKENS)
        self.succeeds("apply")


class Show(Inspecting):
    def test_it_has_usage_records_and_denials_under_every_policy(self):
        self.deny("api", "acme", times=3)
        self.succeeds("grant", "api", "acme", "5")
        self.succeeds("override", "login", "acme", "--limit=7/d")
        self.succeeds("ban", "--policy=login", "acme", "--reason=fraud")

        api, login = self.json_of("show", "acme")["policies"].values()
        self.assertAlmostEqual(api["used"], 2, delta=0.1)
        self.assertEqual((api["credit"]["amount"], api["override"], api["ban"]), (5, None, None))
        self.assertEqual([(one["reason"], one["count"]) for one in api["denials"]], [("limit", 3)])
        self.assertEqual((login["limit"], login["reason"], login["denials"]), (7, "banned", []))
        self.assertEqual((login["override"]["limit"], login["ban"]["reason"]), ("7/d", "fraud"))
        self.assertRegex(
            self.succeeds("show", "acme"),
            r"\Akey acme\n"
            r"api: [\d.]+ of 2 used, 5[\d.]* remaining, next reset \d{4}-\d\d-\d\d [\d:]{8}\n"
            r"    credit 5, .* left\n"
            r"    denied 3 times \(limit\), \d{4}-.*\n"
            r"login: 0 of 7 used, 7 remaining; would be denied \(banned\)\n"
            r"    override 7/d, burst 7, until cleared\n"
            r"    banned, until unbanned, reason: fraud\n\Z",
        )

    def test_an_address_finds_its_key_and_the_networks_that_contain_it(self):
        self.deny("api", "2001:db8:1:2::/64")
        self.deny("login", "2001:db8:1:2::7")
        self.succeeds("ban", "2001:db8::/32")
        self.succeeds("ban", "192.0.2.0/24")
        shown = self.json_of("show", "2001:db8:1:2::7")
        self.assertEqual([ban["key"] for ban in shown["bans"]], ["2001:db8::/32"])
        self.assertEqual(
            [
                (one["key"], one["allowed"], len(one["denials"]))
                for one in shown["policies"].values()
            ],
            [("2001:db8:1:2::/64", False, 1), ("2001:db8:1:2::7", False, 1)],
        )
        self.assertIn("address: 2001:db8::/32 is banned", self.succeeds("show", "2001:db8::1"))

    def test_a_credential_is_found_by_its_value_and_shown_only_as_a_digest(self):
        self.add_credentials()
        for policy in ("api", "tokens"):
            self.deny(policy, "secret")
            self.succeeds("ban", "--policy", policy, "secret")
        printed = self.succeeds("show", "secret", "--json")
        self.assertNotIn("secret", printed + self.succeeds("show", "secret"))

        digest = json.loads(printed)["key"]
        [denial] = self.json_of("denials", "--key=secret", "--policy=tokens")["denials"]
        self.assertEqual((denial["key"], denial["digest"]), (digest, True))
        printed = self.notes("for usage, give the key itself", "show", digest, "--json")
        tokens = json.loads(printed)["policies"]["tokens"]
        self.assertEqual((tokens["denials"], tokens["ban"]["key"]), ([denial], digest))
        self.assertNotIn("remaining", tokens)


class Denials(Inspecting):
    def found(self, *words):
        return [(one["policy"], one["key"]) for one in self.json_of("denials", *words)["denials"]]

    def test_repeats_are_one_entry_and_filters_select(self):
        self.assertEqual(self.succeeds("denials"), "no denials\n")
        self.deny("api", "a", times=2)
        self.deny("api", "b")
        self.deny("login", "a")
        self.assertCountEqual(self.found("--key=a"), [("api", "a"), ("login", "a")])
        self.assertCountEqual(self.found("--policy=api"), [("api", "a"), ("api", "b")])
        self.assertRegex(
            self.succeeds("denials", "--key=a", "--policy=api"),
            r"\AFIRST +LAST +COUNT  REASON +POLICY  KEY\n"
            r"([\d-]{10} [\d:]{8}  ){2} +2  limit +api +a\n\Z",
        )

    @mock.patch.dict(os.environ, TZ="TEST-5:30")
    def test_since_takes_local_times_dates_and_durations(self):
        zone = datetime.timezone(datetime.timedelta(hours=5, minutes=30))
        self.deny("api", "a")
        [denial] = self.json_of("denials")["denials"]
        first = datetime.datetime.fromtimestamp(int(denial["first"]), zone)
        self.assertIn(f"\n{first:%Y-%m-%d %H:%M:%S}  ", self.succeeds("denials"))

        after = first + datetime.timedelta(seconds=1)
        time.sleep(max(0, after.timestamp() + 0.05 - time.time()))
        for form in ("%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S+05:30"):
            self.assertEqual(self.found("--since", first.strftime(form)), [("api", "a")], form)
            self.assertEqual(self.found("--since", after.strftime(form)), [], form)
        self.assertEqual(self.found("--since", f"{after.astimezone(datetime.UTC):%FT%TZ}"), [])
        self.assertEqual(self.found("--since=1ms"), [])
        yesterday = f"{first + datetime.timedelta(hours=1):%H:%M}"
        for since in ("1h", f"{first:%H:%M}", f"{first:%Y-%m-%d}", yesterday):
            self.assertEqual(self.found("--since", since), [("api", "a")], since)

    def test_bad_filters_are_errors(self):
        for since in (
            "",
            "10",
            "25:00",
            "10:00pm",
            "2021-02-30",
            "2021-01-01T",
            "2021-01-01 1:00x",
        ):
            self.fails_with("must be a time like 10:00", "denials", "--since", since)
        self.fails_with("is in the future", "denials", "--since=2200-01-01")
        self.fails_with("key", "denials", "--key=")
        self.fails_with("unknown policy", "denials", "--policy=no")

    def test_follow_prints_only_what_is_new_and_ends_with_the_region(self):
        self.deny("api", "old")
        words = [RATEMAP, "denials", "-c", self.config, "--follow", "--json"]
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as follower:
            try:
                lines = [follower.stdout.readline()]
                for _ in range(2):
                    self.deny("api", "new")
                    lines.append(follower.stdout.readline())
            finally:
                self.succeeds("destroy")
            rest, error = follower.communicate(timeout=60)
        entries = [(one["key"], one["count"]) for one in map(json.loads, lines)]
        self.assertEqual(entries, [("old", 1), ("new", 1), ("new", 2)])
        self.assertEqual((follower.returncode, rest), (2, b""))
        self.assertIn(b"destroyed", error)

    def test_a_log_that_cannot_have_entries_says_why(self):
        self.configure("[policy api]\nlimit = 1/s\nrecord_keys = false")
        self.succeeds("apply")
        self.notes("policy api has record_keys = false", "denials")
        self.configure("denial_log = off\n[policy api]\nlimit = 1/s")
        self.succeeds("apply")
        self.notes("has no denial log", "denials")
        self.notes("has no denial log", "show", "a")

    def test_keys_are_inert(self):
        self.deny("api", NASTY_KEY)
        self.assertRegex(self.succeeds("denials"), SAFE_TEXT)
        self.assertRegex(self.succeeds("denials", "--json"), SAFE_TEXT)


class Explain(Inspecting):
    LOGIN = ("explain", "POST", "/login", "--from=192.0.2.7", "-H", "x-tenant:  acme ")

    def test_it_gives_the_route_and_keys_and_charges_nothing(self):
        explained = self.json_of(*self.LOGIN)
        self.assertEqual((explained["route"], explained["allowed"]), ("login", True))
        self.assertEqual(
            [(one["policy"], one["key"], one["remaining"]) for one in explained["limits"]],
            [("login", "192.0.2.7", 1), ("api", "acme", 2)],
        )
        self.assertRegex(
            self.succeeds(*self.LOGIN),
            r"\Aclient 192.0.2.7\nroute login: .*\n"
            r"    login, cost 1, key 192.0.2.7\n        would be admitted: 1 of 1 remaining\n"
            r"    api, cost 1, key acme\n        would be admitted: 2 of 2 remaining\n"
            r"would be admitted: 1 of 1 remaining in login\n\Z",
        )
        self.assertEqual(self.json_of("stats")["routes"]["login"]["allowed"], 0)

    def test_it_shows_every_route_and_reads_keys_from_the_data(self):
        self.configure(SITE)
        self.succeeds("apply")
        explained = self.json_of("explain", "POST", "/login", "--data", "log=+Kim")
        self.assertEqual(
            [
                (one["route"], one["key"], one["cost"], one["charged_later"])
                for one in explained["limits"]
            ],
            [("work", "127.0.0.1", None, True), ("login", "kim", 1, False)],
        )
        self.assertRegex(
            self.succeeds("explain", "POST", "/login", "--data", "log=kim"),
            r"route work: .*\n    api, cost from the response, charged afterwards, key 127.0.0.1\n"
            r".*\nroute login: .*refund_on 302\n    login, cost 1, key kim\n",
        )
        self.assertIn(
            "status 415", self.succeeds("explain", "POST", "/login", "--data={}", status=1)
        )
        self.notes("give one with --data", "explain", "POST", "/login")

    def test_a_denial_exits_with_1_and_starts_no_ban(self):
        self.succeeds("check", "login", "192.0.2.7")
        explained = self.json_of(*self.LOGIN, status=1)
        self.assertEqual((explained["policy"], explained["reason"]), ("login", "limit"))
        self.assertEqual(self.json_of("bans")["bans"] + self.json_of("denials")["denials"], [])

    def test_the_client_behind_a_trusted_proxy_is_looked_up_in_the_bans(self):
        words = ["explain", "GET", "/other", "--from=10.0.0.1", "-HX-Forwarded-For: 192.0.2.7"]
        self.assertIn("would be admitted: no route matches", self.succeeds(*words))
        self.assertIn("applies no policy", self.succeeds("explain", "GET", "/health"))

        self.succeeds("ban", "192.0.2.0/24", "--reason=scan")
        self.assertIn("192.0.2.0/24 is banned", self.succeeds(*words, status=1))
        explained = self.json_of(*words, status=1)
        self.assertEqual(
            [explained[name] for name in ("policy", "reason", "retry_after", "route", "limits")],
            ["client-ban", "banned", None, None, []],
        )
        self.assertEqual(explained["networks"][0]["reason"], "scan")
        self.succeeds("allow", "192.0.2.7")
        self.assertIn("the client's network is allowed", self.succeeds(*words))

    def test_a_credential_is_shown_as_a_digest(self):
        self.add_credentials()
        words = ["explain", "GET", "/", "--header=Cookie: sid=secret"]
        self.assertNotIn("secret", self.succeeds(*words))
        [limit] = self.json_of(*words)["limits"]
        self.assertEqual(limit["key"], self.json_of("show", "secret")["key"])

    def test_a_request_that_a_server_would_refuse_exits_with_1(self):
        words = [*self.LOGIN, "-H", "X-Tenant: other"]
        self.assertEqual(self.json_of(*words, status=1)["reason"], "invalid")
        self.assertIn("would be refused with status 400", self.succeeds(*words, status=1))

    def test_a_malformed_request_is_an_error(self):
        self.fails_with("is not an HTTP method", "explain", "/login", "POST")
        self.fails_with("must be a path", "explain", "GET", "login")
        self.fails_with("must be an IP address", "explain", "GET", "/", "--from=office")
        self.fails_with("header 2 must have the form", "explain", "GET", "/", "-Ha:", "-Ha b")
        self.fails_with("at most 64 headers", "explain", "GET", "/", *["-Ha: b"] * 65)
