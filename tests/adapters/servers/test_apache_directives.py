"""How Apache's directives select policies, keys and costs, and what is logged."""

import base64
import hashlib
import re

from apache_server import Event
from harness import SOURCE, Site, hourly, wait_until

AUTH_MODULES = ["auth_basic", "authn_core", "authn_file", "authz_user"]


def login(password="secret"):
    return ["Authorization: Basic " + base64.b64encode(f"alice:{password}".encode()).decode()]


class ApacheSite(Site):
    server_type = Event

    def serve(self, text, directives, modules=()):
        self.configure(text)
        return self.server_type(self, directives=directives, modules=modules).start()

    def password_file(self):
        path = self.folder / "passwords"
        digest = base64.b64encode(hashlib.sha1(b"secret").digest()).decode()
        path.write_text(f"alice:{{SHA}}{digest}\n")
        path.chmod(0o644)
        return path

    def behind_password(self, directives, location="/"):
        return f"""
            <Location {location}>
                AuthType Basic
                AuthName test
                AuthUserFile {self.password_file()}
                Require valid-user
                {directives}
            </Location>
        """

    def policy_of(self, answer):
        return (answer.headers["RateLimit"] or "").partition(";")[0].strip('"')


class Directives(ApacheSite):
    def test_the_innermost_section_replaces_the_limits_and_inherits_the_rest(self):
        names = ["server", "host", "directory", "location", "if"]
        self.configure("".join(hourly(name, 1) for name in names))
        server = Event(self)
        server.publish("d/page")
        server.publish("l/free")
        server.directives = f"""
            Ratemap server
            RatemapStatus 503
            <Directory {server.documents}/d>
                Ratemap directory
            </Directory>
            <Location /l>
                Ratemap location
                RatemapStatus 403
                <If "%{{QUERY_STRING}} == 'x'">
                    Ratemap if
                </If>
            </Location>
            <Location /l/free>
                Ratemap off
            </Location>
            <VirtualHost *>
                ServerName example.com
            </VirtualHost>
            <VirtualHost *>
                ServerName other.example
                Ratemap host
            </VirtualHost>
        """
        server.start()
        for target, policy, second_status in [
            ("/", "server", 503),
            ("http://other.example/", "host", 503),
            ("/d/page", "directory", 503),
            ("/l/a", "location", 403),
            ("/l/a?x", "if", 403),
            ("/l/free", "", 200),
        ]:
            with self.subTest(target):
                first, second = server.ask(target), server.ask(target)
                self.assertEqual((first.status, second.status), (200, second_status))
                self.assertEqual(self.policy_of(first), policy)

    def test_several_limits_are_all_or_nothing(self):
        server = self.serve(
            hourly("each", 1) + hourly("total", 3),
            "Ratemap total key=everybody\nRatemap each key=%{HTTP:X-User}",
        )
        statuses = [server.ask(headers=[f"X-User: {user}"]).status for user in "aaabcd"]
        self.assertEqual(statuses, [200, 429, 429, 200, 200, 429])
        self.assertEqual(self.remaining("each", "d"), 1)

    def test_a_variable_picks_the_policy_and_an_empty_one_is_skipped(self):
        server = self.serve(
            hourly("pro"),
            "SetEnvIf X-Plan ^pro$ TIER=pro\n"
            "<Location />\nSetEnvIf X-Late . TIER=pro\n</Location>\n"
            "Ratemap %{ENV:TIER}",
            ["setenvif"],
        )
        for header, policy in ("X-Plan: pro", "pro"), ("X-Late: 1", "pro"), ("X-Plan: no", ""):
            self.assertEqual(self.policy_of(server.ask(headers=[header])), policy)
        self.assertNotIn("ratemap:", server.log())

    def test_a_missing_policy_is_a_limiter_failure_and_is_logged_once(self):
        server = self.serve(
            hourly("ten") + hourly("gone"),
            "Ratemap gone\n<Location /strict>\nRatemapOnError deny\n</Location>",
        )
        self.configure(hourly("ten"))
        self.ratemap("apply")
        self.assertEqual(server.statuses(20), {200: 20})
        self.assertEqual(server.ask("/strict").status, 503)
        self.assertIn(server.log().count('there is no policy "gone"'), range(1, 5))
        self.assertEqual({line["status"] for line in server.accesses(21)}, {"ERROR"})

    def test_a_key_falls_back_to_the_address_and_cannot_impersonate_one(self):
        server = self.serve(hourly("ten"), "Ratemap ten key=%{HTTP:X-Key}")
        self.assertIsNone(server.ask(headers=["X-Key: alice"]).headers["Vary"])
        server.ask()
        server.ask(headers=["X-Key: 127.0.0.1"], source="127.0.0.2")
        self.assertEqual([self.remaining("ten", key) for key in ("alice", "127.0.0.1")], [9, 9])
        self.assertEqual(server.ask(headers=["X-Key: " + "k" * 4097]).status, 400)

    def test_a_cost_that_is_not_a_non_negative_number_is_rejected_and_charges_nothing(self):
        server = self.serve(
            "[policy ten]\nlimit = 10/d\n" + hourly("fixed"),
            "Ratemap fixed cost=2\nRatemap ten cost=%{QUERY_STRING}",
        )
        for cost in "-1", "nan", "inf", "0x1", "1e999", "1,5", "1x":
            with self.subTest(cost):
                self.assertEqual(server.ask(f"/?{cost}").status, 400)
        self.assertEqual(server.ask("/?2.5").headers["X-RateLimit-Remaining"], "7")
        too_costly = server.ask("/?11")
        self.assertEqual((too_costly.status, too_costly.headers["Retry-After"]), (429, None))
        self.assertEqual(self.remaining("fixed", "127.0.0.1"), 8)
        self.assertEqual(server.ask("/", source="127.0.0.2").status, 200)
        self.assertEqual(int(self.remaining("ten", "127.0.0.2")), 9)

    def test_the_address_is_the_one_that_mod_remoteip_sets(self):
        server = self.serve(
            hourly("ten"),
            "RemoteIPHeader X-Forwarded-For\nRemoteIPInternalProxy 127.0.0.1\nRatemap ten",
            ["remoteip"],
        )
        server.ask(headers=["X-Forwarded-For: 198.51.100.1, 192.0.2.7"])
        server.ask(headers=["X-Forwarded-For: 2001:db8:1:2::9"])
        server.ask(headers=["X-Forwarded-For: 192.0.2.7"], source="127.0.0.2")
        for key in "192.0.2.7", "2001:db8:1:2::/64", "127.0.0.2":
            self.assertEqual(self.remaining("ten", key), 9)

    def test_the_log_gets_each_outcome_with_the_clients_text_escaped(self):
        server = self.serve(
            hourly("one", 1)
            + hourly("trial", 0, "dry_run = true")
            + "[route q]\nmatch = /q\napply = one by query:user\n"
            + "[route t]\nmatch = /t\napply = trial by ip\n"
            + "[route e]\nmatch = /e\napply = one by ip\nexempt = 127.0.0.1\n"
            + "[route c]\nmatch = /c\napply = one by ip\ncost = 2\n",
            "Ratemap routes",
        )
        odd, shown, me = "/q?user=a%0A%22%00%25s", 'a\n"%00%s', "127.0.0.1"
        undecided = ["-"] * 7
        cases = [
            (odd, ["200", "PASSED", "q", "one", shown, "ok", "1", "0", "-", "0.000"]),
            (odd, ["429", "REJECTED", "q", "one", shown, "limit", "1", "0", "RETRY", "0.000"]),
            ("/c", ["429", "REJECTED", "c", "one", me, "too-costly", "1", "1", "-", "0.000"]),
            (
                "/t",
                ["200", "REJECTED_DRY_RUN", "t", "trial", me, "dry-run", "0", "0", "-", "0.000"],
            ),
            ("/e", ["200", "EXEMPT", "e", *undecided]),
            ("/q?user=a&user=b", ["400", "INVALID", "-", *undecided]),
            ("/other", ["200", "-", "-", *undecided]),
        ]
        for number, (target, fields) in enumerate(cases, 1):
            retry_after = server.ask(target).headers["Retry-After"]
            expected = [retry_after if field == "RETRY" else field for field in fields]
            self.assertEqual(list(server.accesses(number)[-1].values()), expected)

    def test_the_log_gets_a_delay_in_seconds_to_the_millisecond(self):
        server = self.serve(
            "[policy paced]\nalgorithm = leaky-bucket\nlimit = 30/s\n", "Ratemap paced cost=2"
        )
        server.ask()
        (line,) = server.accesses(1)
        self.assertEqual((line["status"], line["delay"]), ("DELAYED", "0.034"))

    def test_of_two_keys_that_one_policy_denies_the_log_gets_the_one_that_waits_longer(self):
        server = self.serve(
            "[policy log]\nalgorithm = sliding-log\nlimit = 1/h\n",
            "Ratemap log key=early\nRatemap log key=late",
        )
        self.ratemap("check", "log", "early")
        wait_until(
            lambda: "reset after 3600s" not in self.ratemap("peek", "log", "early", "--cost=0")
        )
        self.ratemap("check", "log", "late")
        self.assertEqual(server.ask().status, 429)
        self.assertEqual(server.accesses(1)[0]["key"], "late")


class Authentication(ApacheSite):
    def test_wrong_passwords_are_limited(self):
        server = self.serve(hourly("ten"), self.behind_password("Ratemap ten"), AUTH_MODULES)
        self.assertEqual(server.statuses(20, headers=login("guess")), {401: 10, 429: 10})
        self.assertEqual(server.ask(headers=login()).status, 429)

    def test_a_user_is_charged_after_authentication_and_a_denial_then_refunds_the_address(self):
        server = self.serve(
            hourly("ten") + hourly("user", 2),
            self.behind_password("Ratemap ten\nRatemap user key=%{REMOTE_USER}"),
            AUTH_MODULES,
        )
        self.assertEqual(self.policy_of(server.ask(headers=login("guess"))), "ten")
        answers = [server.ask(headers=login()) for _ in range(4)]
        self.assertEqual([answer.status for answer in answers], [200, 200, 429, 429])
        self.assertEqual({self.policy_of(answer) for answer in answers}, {"user"})
        self.assertEqual(self.remaining("user", "alice"), 0)
        self.assertEqual(self.remaining("ten", "127.0.0.1"), 7)

    def test_after_auth_defers_any_limit_and_combines_with_routes(self):
        server = self.serve(
            hourly("two", 2) + hourly("late") + "[route all]\nmatch = /*\napply = two by ip",
            self.behind_password("Ratemap routes\nRatemap late after=auth"),
            AUTH_MODULES,
        )
        self.assertEqual(server.ask(headers=login("guess")).status, 401)
        self.assertEqual(self.policy_of(server.ask(headers=login())), "two")
        self.assertEqual(self.remaining("late", "127.0.0.1"), 9)

    def test_a_wrong_password_does_not_spend_the_users_quota_through_an_error_document(self):
        server = self.serve(
            hourly("user"),
            self.behind_password("Ratemap user key=%{REMOTE_USER}\nErrorDocument 401 /ok.txt"),
            AUTH_MODULES,
        )
        answer = server.ask("/ok.txt", headers=login("guess"))
        self.assertEqual((answer.status, answer.body), (401, b"ok"))
        self.assertEqual(self.remaining("user", "alice"), 10)


class Documentation(ApacheSite):
    def test_the_examples_on_the_page_work_as_described(self):
        page = (SOURCE / "docs/how-to/apache.md").read_text()
        _, policies = re.findall(r"```ini\n\[ratemap\]\n.*?\n\n(.*?)```", page, re.DOTALL)
        self.configure(policies)
        server = Event(self, modules=[*AUTH_MODULES, "setenvif"])
        server.policy_file_directive = ""
        server.publish("static/logo")
        examples = "".join(re.findall(r"```apache\n(.*?)```", page, re.DOTALL))
        server.directives = f"Define APACHE_LOG_DIR {server.folder}\n" + (
            examples.replace("/etc/ratemap/limits.ini", str(self.config)).replace(
                "/etc/apache2/passwords", str(self.password_file())
            )
        )
        server.start()

        self.assertEqual(server.statuses(12, "/login", method="POST"), {200: 10, 429: 2})
        self.assertEqual(self.policy_of(server.ask("/page")), "site")
        for target, policy in ("/static/logo", ""), ("/static/none", "site"), ("/health", ""):
            self.assertEqual(self.policy_of(server.ask(target)), policy, target)
        self.assertEqual(self.policy_of(server.ask("/api/a", headers=["X-Api-Key: k"])), "free")
        self.assertEqual(self.policy_of(server.ask("/api/a", source="127.0.0.2")), "free")
        paid = ["X-Api-Key: example-paid-key"]
        self.assertEqual(self.policy_of(server.ask("/api/a", headers=paid)), "pro")
        self.assertEqual(server.ask("/reports/a", headers=login()).status, 200)
        self.assertEqual(self.remaining("reports", "alice"), 15)

        log = server.folder / "denied.log"
        wait_until(lambda: log.read_text().count("\n") >= 2)
        lines = [line.partition("] ")[2] for line in log.read_text().splitlines()]
        self.assertEqual(lines, ['"POST /login HTTP/1.1" login login "127.0.0.1" limit'] * 2)
