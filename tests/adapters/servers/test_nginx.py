"""The nginx module: the conformance tests, its directives and its documentation."""

import re

from conformance import SHADOWED, TEN, Conformance
from directives import ModuleDirectives
from harness import EXAMPLES, SOURCE, Site, exported_symbols, hourly, wait_until
from nginx_server import MODULE, PROCESSES, TEMPORARY_PATHS, Nginx, NginxSite

ANSWER = "location / { empty_gif; }"


class NginxConformance(Conformance, Site):
    server_type = Nginx
    refused_spellings = {"/../auth/login": 400}

    def test_warnings_and_changes_are_logged_at_the_default_level(self):
        self.configure(TEN)
        self.ratemap("apply")
        log = self.serve(TEN.replace("10/h", "17/h") + SHADOWED).log()
        self.assertRegex(log, r"\[error\].*warning: ")
        self.assertRegex(log, r"\[error\].*changed")


class Directives(ModuleDirectives, NginxSite):
    server_type = Nginx
    credential_keys = "$cookie_sid", "$http_cookie", "$http_authorization", "u:$HTTP_AUTHORIZATION"
    plain_key = "u:$http_x_name"

    def serve_keys(self, keys):
        block = "location /{0} {{ ratemap {0} key={1}; empty_gif; }}"
        return Nginx(self, server="".join(block.format(*pair) for pair in keys.items())).start()

    def serve_header_key(self, policies, name):
        port, variable = self.free_port(), "$http_" + name.replace("-", "_")
        directives = f"listen 127.0.0.1:{port} http2; ratemap two key={variable}; {ANSWER}"
        return self.nginx(policies, directives), port

    def test_a_header_variable_that_is_set_keeps_its_value_as_a_key(self):
        server = self.nginx(
            hourly("ten"), f"ratemap ten key=$http_x_user; set $http_x_user $arg_user; {ANSWER}"
        )
        server.ask("/?user=alice", headers=["X-User: bob"])
        self.assertEqual([self.remaining("ten", key) for key in ("alice", "bob")], [9, 10])

    def test_a_key_header_with_underscores_is_the_same_header(self):
        server = self.nginx(
            hourly("ten"), f"underscores_in_headers on; ratemap ten key=$http_x_user; {ANSWER}"
        )
        self.assertEqual(server.ask(headers=["X_User: a", "X-User: b"]).status, 400)

    def test_ten_of_fifty_parallel_requests_from_one_address_are_admitted(self):
        server = self.nginx(hourly("ten"), f"ratemap ten; {ANSWER}")
        self.assertEqual(server.statuses(50), {200: 10, 429: 40})
        self.assertEqual(server.ask(source="127.0.0.2").status, 200)
        self.ratemap("reset", "ten", "127.0.0.1")
        self.assertEqual(server.ask().status, 200)

    def test_a_map_picks_the_tier_and_an_empty_one_exempts(self):
        server = self.nginx(
            hourly("free", 2) + hourly("pro", 5),
            f"ratemap $tier; {ANSWER}",
            http='map $arg_plan $tier { default free; pro pro; staff ""; }',
        )
        self.assertEqual(server.statuses(8, "/"), {200: 2, 429: 6})
        self.assertEqual(server.statuses(8, "/?plan=pro"), {200: 5, 429: 3})
        self.assertEqual(server.statuses(8, "/?plan=staff"), {200: 8})
        self.assertIsNone(server.ask("/?plan=staff").headers["RateLimit"])

    def test_policy_key_and_cost_may_mix_text_variables_and_captures(self):
        server = self.nginx(
            hourly("tier.a"),
            r"location ~ ^/(\w+)$ { ratemap tier.$arg_t key=u:$1 cost=${arg_c}.5; empty_gif; }",
        )
        self.assertEqual(server.ask("/alice?t=a&c=2").status, 200)
        self.assertEqual(self.remaining("tier.a", "u:alice"), 7.5)

    def test_an_empty_key_falls_back_to_the_address_and_a_long_one_is_rejected(self):
        server = self.nginx(hourly("ten"), f"ratemap ten key=$arg_k; {ANSWER}")
        for target in "/", "/?k=", "/?k=alice":
            server.ask(target)
        server.ask("/?k=127.0.0.1", source="127.0.0.2")
        self.assertEqual([self.remaining("ten", key) for key in ("127.0.0.1", "alice")], [8, 9])
        self.assertEqual(server.ask("/?k=" + "k" * 4096).status, 200)
        self.assertEqual(server.ask("/?k=" + "k" * 4097).status, 400)

    def test_a_cost_that_is_not_a_non_negative_number_is_rejected(self):
        server = self.nginx(
            hourly("ten"),
            f"ratemap ten cost=$arg_c; {ANSWER} location /3 {{ ratemap ten cost=3; }}",
        )
        for cost in "-1", "-0", "x", "1x", "nan", "inf", "0x1", "1e999", ".", "1" * 64:
            self.assertEqual(server.ask(f"/?c={cost}").status, 400, cost)
        for target in "/?c=0", "/?c=2.5", "/?c=5e-1", "/", "/3":
            server.ask(target)
        self.assertEqual(self.remaining("ten", "127.0.0.1"), 3)

        never = server.ask("/?c=11")
        self.assertEqual((never.status, never.headers["Retry-After"]), (429, None))
        self.assert_logged(server, "/?c=11", reason="too-costly", retry_after="-")
        self.assert_logged(server, "/?c=x", status="INVALID", policy="-")

    def test_several_directives_are_all_or_nothing(self):
        server = self.nginx(
            hourly("each", 1) + hourly("total", 3),
            f"ratemap total key=everybody; ratemap each key=$arg_u; {ANSWER}",
        )
        targets = [f"/{number}?u={user}" for number, user in enumerate("aaabcd")]
        self.assertEqual([server.ask(t).status for t in targets], [200, 429, 429, 200, 200, 429])
        self.assertEqual(self.remaining("each", "d"), 1)
        self.assert_logged(server, targets[1], policy="each", key="a")
        self.assert_logged(server, targets[5], policy="total", key="everybody")

    def test_a_block_inherits_unless_it_has_directives_of_its_own(self):
        server = self.nginx(
            hourly("outer", 1) + hourly("inner", 2) + TEN,
            f"""{ANSWER}
            location /own {{ ratemap inner; ratemap_status 420; empty_gif; }}
            location /off {{ ratemap off; location /off/nested {{ empty_gif; }} }}
            location /ten {{ ratemap routes; empty_gif; }}""",
            http="ratemap outer; ratemap_status 503;",
        )
        self.assertEqual(server.statuses(4, "/own"), {200: 2, 420: 2})
        self.assertEqual(server.statuses(4, "/off/nested"), {200: 4})
        self.assertEqual(server.statuses(12, "/ten"), {200: 10, 503: 2})
        self.assertEqual(server.statuses(4, "/"), {200: 1, 503: 3})

    def test_the_variables_have_no_limit_for_a_banned_address_or_an_unlimited_key(self):
        server = self.nginx(TEN)
        self.ratemap("ban", "127.0.0.2")
        self.ratemap("override", "ten", "127.0.0.1", "--unlimited")
        server.ask("/other", source="127.0.0.2")
        server.ask("/ten")
        absent = dict.fromkeys(["limit", "remaining", "retry_after"], "-")
        banned = {"policy": "client-ban", "reason": "banned", "key": "127.0.0.2", "route": "-"}
        self.assert_logged(server, "/other", status="REJECTED", **banned, **absent)
        self.assert_logged(server, "/ten", status="PASSED", policy="ten", **absent)

    def test_the_variables_report_the_outcome_of_each_request(self):
        server = self.nginx(
            hourly("one", 1)
            + hourly("trial", 0, "dry_run = true")
            + "[route r]\nmatch = /r\napply = one by query:u\nexempt = 127.0.0.2\n"
            + "[route t]\nmatch = /t\napply = trial by ip\n"
        )
        for target in "/r?u=x&1", "/r?u=x&2", "/t", "/other":
            server.ask(target)
        server.ask("/r", source="127.0.0.2")

        decided = {"policy": "one", "route": "r", "key": "x", "limit": "1", "remaining": "0"}
        passed = {"status": "PASSED", "reason": "ok", "retry_after": "-", "delay": "0.000"}
        self.assert_logged(server, "/r?u=x&1", **decided, **passed)
        self.assert_logged(server, "/r?u=x&2", **decided, status="REJECTED", reason="limit")
        self.assertRegex(server.logged("/r?u=x&2")["retry_after"], r"^3[56]\d\d$")
        self.assert_logged(server, "/t", code="200", status="REJECTED_DRY_RUN", reason="dry-run")
        self.assert_logged(server, "/r", status="EXEMPT", route="r", policy="-")
        self.assertEqual(set(server.logged("/other").values()), {"200", "-"})

    def test_denials_are_logged_at_the_configured_level(self):
        server = self.nginx(
            hourly("shut", 0),
            f"ratemap shut; {ANSWER} location /warn {{ ratemap_log_level warn; }}"
            "location /info { ratemap_log_level info; }",
        )
        for target in "/", "/warn", "/info":
            server.ask(target)
        found = re.findall(
            r'\[(\w+)\].* limiting requests by policy "shut".*GET (\S+)', server.log()
        )
        self.assertEqual(found, [("error", "/"), ("warn", "/warn")])

    def test_a_missing_policy_is_logged_once_and_the_other_policies_still_apply(self):
        server = self.nginx(
            hourly("two", 2),
            "location / { ratemap $uri; ratemap two; empty_gif; }"
            "location /strict { ratemap $uri; ratemap_on_error deny; }",
        )
        self.assertEqual(server.statuses(20, "/a%0Ab"), {200: 2, 429: 18})
        self.assertIn(server.log().count(r'there is no policy "/a\x0ab"'), range(1, 5))
        self.assertEqual(server.ask("/strict").status, 503)
        self.assert_logged(server, "/strict", status="ERROR")

    def test_removing_the_only_policy_of_a_location_is_a_limiter_failure(self):
        server = self.nginx(
            hourly("ten") + hourly("other"), f"ratemap ten; {ANSWER}", on_error="deny"
        )
        self.assertEqual(server.statuses(50), {200: 10, 429: 40})
        self.configure(hourly("other"))
        self.ratemap("apply")
        self.assertEqual(server.statuses(50), {503: 50})
        self.assertIn(server.log().count("[error]") - 40, range(1, 5), server.log())

    def test_a_policy_may_be_removed_and_added_again_under_running_workers(self):
        both = hourly("first", 1000) + hourly("second", 30)
        server = self.nginx(both, f"ratemap first; ratemap second; {ANSWER}")
        self.assertEqual(server.statuses(20), {200: 20})
        self.configure(hourly("second", 30))
        self.ratemap("apply")
        self.assertEqual(server.statuses(20), {200: 10, 429: 10})
        self.assertIn('there is no policy "first"', server.log())
        self.configure(hourly("first", 3) + hourly("second", 1000))
        self.ratemap("apply")
        self.assertEqual(server.statuses(20), {200: 3, 429: 17})

    def test_an_invalid_directive_is_rejected_with_its_line_and_the_fix(self):
        self.configure(hourly("ten"))
        server = Nginx(self)
        for directives, message in [
            ("ratemap eleven;", "has no [policy eleven]; add it"),
            ("ratemap key=$host;", "is not a policy name; write"),
            ('ratemap "";', "is not a policy name; write"),
            ("ratemap ten burst=5;", 'unknown parameter "burst=5"; write key='),
            ("ratemap ten key=a key=b;", "repeats a parameter"),
            ("ratemap ten key=;", "has no value"),
            ("ratemap ten cost=-1;", 'cost "-1" is not a non-negative number'),
            ("ratemap routes cost=2;", "takes no parameters"),
            ("ratemap routes; ratemap ten;", "a block's only"),
            ("ratemap ten; ratemap off;", "a block's only"),
            ("ratemap ten;" * 257, "at most 256"),
            ("ratemap_status 200;", "between 400 and 599"),
            ("ratemap_on_error maybe;", 'invalid value "maybe"'),
        ]:
            with self.subTest(message):
                server.server = directives
                tested = server.run("-t")
                line = server.config.read_text().partition(directives)[0].count("\n") + 1
                self.assertEqual(tested.returncode, 1)
                self.assertRegex(tested.stderr, rf"{re.escape(message)}.* in .*nginx.conf:{line}\n")

    def test_the_policy_file_is_named_once_anywhere_in_http_and_must_name_its_region(self):
        self.configure(hourly("ten"))
        server = Nginx(self, server="ratemap ten;")
        directive, server.policy_file = server.policy_file, ""
        self.assertIn('needs "ratemap_config FILE;"', server.run("-t").stderr)
        server.http = "ratemap ten;" + directive
        self.assertEqual(server.run("-t").returncode, 0)
        server.http = directive * 2
        self.assertIn("is given twice", server.run("-t").stderr)
        server.http = directive
        self.config.write_text(hourly("ten"))
        self.assertRegex(server.run("-t").stderr, r"\[emerg\].* ratemap: .*region")

    def test_a_module_that_is_loaded_and_not_used_is_harmless(self):
        server = Nginx(self, server=ANSWER)
        server.policy_file = ""
        self.assertEqual(server.start().ask().status, 200)


class Example(Nginx):
    """docs/examples/nginx-module.conf, with this site's paths and ports."""

    def config_text(self):
        text = (EXAMPLES / "nginx-module.conf").read_text()
        for old, new in [
            (f"modules/{MODULE.name};", f"{MODULE};{PROCESSES}"),
            ("http {", "http {" + TEMPORARY_PATHS),
            ("/var/log/nginx/", ""),
            ("listen 8080", f"listen 127.0.0.1:{self.port}"),
            ("127.0.0.1:8000", f"127.0.0.1:{self.site.backend.port}"),
        ]:
            self.site.assertIn(old, text)
            text = text.replace(old, new)
        return text


class Documentation(NginxSite):
    def test_the_example_works_as_described(self):
        server = Example(self)
        policies = (EXAMPLES / "nginx-module.ini").read_text()
        self.config = server.folder / "nginx-module.ini"
        self.config.write_text(policies.replace("region = shop", f"region = {self.region}"))
        server.start()

        self.assertEqual(server.statuses(12, "/auth/login", method="POST"), {200: 10, 429: 2})
        self.assertEqual(server.statuses(24, "/api/a"), {200: 20, 429: 4})
        denial = server.ask("/api/a.html", headers=["X-Api-Key: made-up"])
        self.assertEqual(denial.body, b'{"policy":"free","reason":"limit"}\n')
        self.assertEqual(denial.headers["Content-Type"], "application/json")
        for key in "k-7f3a91c2", "k-0d5e44b8":
            self.assertEqual(
                server.statuses(24, "/api/a", headers=[f"X-Api-Key: {key}"]), {200: 24}
            )
        self.assertEqual(server.ask("/healthz").status, 200)
        wait_until(lambda: '" 429 REJECTED free 0\n' in server.access_log.read_text())

    def test_the_page_shows_only_lines_of_the_example(self):
        page = (SOURCE / "docs/how-to/nginx.md").read_text().partition("## Example")[2]
        shown = "".join(re.findall(r"```nginx\n(.*?)```", page, re.DOTALL)).splitlines()
        example = (EXAMPLES / "nginx-module.conf").read_text().splitlines()
        self.assertGreater(len(shown), 10)
        self.assertLessEqual(set(map(str.strip, shown)), set(map(str.strip, example)))

    def test_the_module_exports_only_what_nginx_looks_for(self):
        self.assertCountEqual(
            exported_symbols(MODULE),
            ["ngx_http_ratemap_module", "ngx_modules", "ngx_module_names", "ngx_module_order"],
        )
