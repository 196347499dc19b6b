"""The PHP extension's classes, from the command line."""

import json
import re
import subprocess
import time

from conformance import TEN
from harness import EXAMPLES, SOURCE, Site, hourly
from php_server import EXTENSION, PHP, PhpProcess, php_environment, php_results, run_php

PERMITS = "[policy two]\nalgorithm = concurrency\nlimit = 2\nhold = 1h\n"
PACED = "[policy paced]\nalgorithm = leaky-bucket\nlimit = 1/s\nqueue = 5\n"


class Script(Site):
    def setUp(self):
        super().setUp()
        self.configure(TEN + hourly("three", 3) + PERMITS + PACED)

    def results(self, code, *settings):
        return php_results(self, code, *settings)

    def assert_outcomes(self, outcomes, *settings):
        """`outcomes` maps an expression to a pattern for what it throws."""
        attempts = ", ".join(f"attempt(fn () => {call})" for call in outcomes)
        results = self.results(f"report({attempts});", *settings)
        for (call, pattern), outcome in zip(outcomes.items(), results, strict=True):
            with self.subTest(call):
                self.assertRegex(str(outcome), pattern)


class Calls(Script):
    def test_a_decision_has_all_its_fields_with_times_in_seconds(self):
        first, denied, never = self.results(
            "report($limiter->check('three', 'a', 2.5), $limiter->check('three', 'a'),"
            " $limiter->check(policy: 'three', key: 'a', cost: 4));"
        )
        self.assertAlmostEqual(first.pop("resetAfter"), 3600, delta=1)
        self.assertEqual(
            first,
            {"policy": "three", "allowed": True, "reason": "ok", "limit": 3, "remaining": 0.5}
            | {"debt": 0, "retryAfter": 0, "delay": 0},
        )
        self.assertEqual((denied["allowed"], denied["reason"]), (False, "limit"))
        self.assertAlmostEqual(denied["retryAfter"], 3600, delta=120)
        self.assertEqual((never["reason"], never["retryAfter"]), ("too-costly", None))

    def test_peek_charge_refund_and_reset_report_the_right_count(self):
        results = self.results("""
            report($limiter->peek('ten', 'a')->remaining,
                $limiter->charge('ten', 'a', 12)->remaining,
                $limiter->refund('ten', 'a', 5)->remaining, $limiter->reset('ten', 'a'),
                $limiter->peek('ten', 'a')->remaining);
        """)
        self.assertEqual(results, [10, 0, 3, None, 10])

    def test_a_refund_reports_how_much_it_returned(self):
        results = self.results("""
            $limiter->check('ten', 'a', 3.5);
            report(...array_map(fn () => $limiter->refund('ten', 'a', 2)->refunded, [1, 2, 3]));
        """)
        self.assertEqual(results, [2, 1.5, 0])

    def test_a_charge_beyond_the_limit_shows_as_debt(self):
        self.assertEqual(self.results("report($limiter->charge('ten', 'a', 12.5)->debt);"), [2.5])

    def test_the_version_matches_the_command_line_tool(self):
        version = json.loads(self.ratemap("--version", "--json"))["version"]
        self.assertEqual(self.results("report(phpversion('ratemap'));"), [version])

    def test_a_key_may_contain_any_bytes(self):
        results = self.results(
            r'report(...array_map(fn ($key) => $limiter->check("ten", $key)->remaining,'
            r' ["a\0b", "a\0c", "a\0b", str_repeat("\xff", 4096)]));'
        )
        self.assertEqual(results, [9, 9, 8, 9])

    def test_check_all_charges_every_limit_or_none(self):
        first, second, many = self.results("""
            $limits = [['ten', 'a'], 'named' => ['three', 'a', 2]];
            report($limiter->checkAll($limits), $limiter->checkAll($limits),
                $limiter->checkAll(array_fill(0, 256, ['ten', 'b', 0.01]))->remaining);
        """)
        self.assertEqual((first["policy"], first["allowed"]), ("three", True))
        self.assertEqual((second["policy"], second["allowed"]), ("three", False))
        self.assertEqual((self.remaining("ten", "a"), many), (9, 7.44))

    def test_wait_sleeps_only_once_and_headers_then_count_from_its_end(self):
        start = time.monotonic()
        delay, before, after = self.results("""
            $limiter->check('paced', 'a');
            $decision = $limiter->check('paced', 'a');
            $before = $decision->headers();
            for ($i = 0; $i < 1000; $i++) $decision->wait();
            report($decision->delay, $before, $decision->headers());
        """)
        self.assertGreater(time.monotonic() - start, 0.99)
        self.assertLessEqual(delay, 1)
        self.assertEqual(before["X-RateLimit-Limit"], "6")
        self.assertLessEqual(int(after["X-RateLimit-Reset"]), time.time() + 2)

    def test_bad_arguments_throw_and_say_what_is_wrong(self):
        limits = r"^TypeError: .*must contain only \[string \$policy, string \$key\]"
        count = "^ValueError: .*must have 1 to 256 limits"
        self.assert_outcomes(
            {
                "$limiter->check('ten', '')": "InputException: .*key",
                "$limiter->reset('ten', str_repeat('k', 4097))": "InputException: .*key",
                "$limiter->charge('ten', 'a', -1)": "InputException: .*cost",
                "$limiter->checkAll([['ten', 'a'], ['ten', 'b', NAN]])": "InputException: .*cost",
                "$limiter->requestKey()": "InputException: there is no HTTP request",
                "$limiter->peek('tne', 'a')": 'LimiterException: .*there is no policy "tne"',
                '$limiter->check("ten\\0", "a")': "LimiterException: .*there is no policy",
                "$limiter->checkAll([['ten', 'a'], ['x', 'a']])": "LimiterException: .*no policy",
                "$limiter->checkAll([])": count,
                "$limiter->checkAll(array_fill(0, 257, ['ten', 'a']))": count,
                "$limiter->checkAll(['ten', 'a'])": limits,
                "$limiter->checkAll([['ten', 1]])": limits,
                "$limiter->checkAll([['ten', 'a', '2']])": limits,
                "$limiter->checkAll([['ten', 'a', 'cost' => 2]])": limits,
                "$limiter->guard(key: 'a')": r"^ValueError: .*\(\$policy\) must be given",
                "$limiter->guard('ten', cost: [])": r"^TypeError: .*string\|float, array given",
                "$limiter->guard('ten', cost: null)": r"^TypeError: .*string\|float, null given",
                "new Ratemap\\Limiter('')": "^ValueError: .*must be a path",
                "new Ratemap\\Limiter(str_repeat('/a', 4000))": "^ValueError: .*must be a path",
                'new Ratemap\\Limiter("/a\\0")': "^ValueError: .*null bytes",
                "(new Ratemap\\Limiter('/none'))->peek('a', 'a')": "LimiterException: .*/none",
            }
        )
        self.assertEqual(self.remaining("ten", "a"), 10)

    def test_a_decision_cannot_be_changed_or_forged(self):
        decision = "$limiter->peek('ten', 'a')"
        reflection = f"(new ReflectionClass({decision}))"
        self.assert_outcomes(
            {
                f"{decision}->allowed = false": "Cannot modify readonly property",
                f"{decision}->other = 1": "Cannot create dynamic property",
                f"clone {decision}": "uncloneable",
                f"serialize({decision})": "is not allowed",
                "unserialize('O:16:\"Ratemap\\Decision\":0:{}')": "is not allowed",
                "new Ratemap\\Decision()": "private",
                f"{reflection}->newInstanceWithoutConstructor()": "cannot be instantiated",
            }
        )

    def test_a_request_key_is_what_guard_would_use(self):
        results = self.results(
            "report($limiter->requestKey('alice'), $limiter->requestKey('192.0.2.7'));"
        )
        self.assertEqual(results, ["alice", "=192.0.2.7"])

    def test_guard_does_nothing_where_there_is_no_http_request(self):
        self.assertEqual(
            self.results("report($limiter->guard(), $limiter->guard('ten'));"), [None, None]
        )
        self.assertFalse(self.region.exists())


class Permits(Script):
    def test_a_permit_outlives_its_decision_and_its_limiter_but_not_the_script(self):
        results = self.results("""
            $take = fn () => (new Ratemap\\Limiter())->check('two', 'a')->allowed;
            report($take(), $take(), $take());
        """)
        self.assertEqual(results, [True, True, False])
        self.assertEqual(self.remaining("two", "a"), 2)

    def test_release_and_renew_act_on_all_of_a_decisions_permits_and_no_others(self):
        results = self.results("""
            $left = fn ($key) => $limiter->peek('two', $key)->remaining;
            $older = $limiter->check('two', 'a');
            $both = $limiter->checkAll([['two', 'a'], ['ten', 'a'], ['two', 'b'], ['two', 'b']]);
            $newer = $limiter->check('two', 'c');
            report([$left('a'), $left('b'), $left('c')], $both->renew(), $both->release(),
                [$left('a'), $left('b'), $left('c')], $both->release(), $both->renew(),
                $limiter->check('ten', 'a')->release());
        """)
        self.assertEqual(results, [[0, 0, 1], True, True, [1, 2, 1], False, False, False])

    def test_a_forked_child_shares_the_counts_and_releases_only_its_own_permits(self):
        results = self.results("""
            $limiter->check('two', 'a');
            for ($i = 0; $i < 4; $i++) {
                if (pcntl_fork() === 0) {
                    $limiter->check('two', 'a');
                    $checks = array_map(fn () => $limiter->check('ten', 'a')->allowed, range(1, 9));
                    exit(array_sum($checks));
                }
            }
            for ($admitted = 0; pcntl_wait($status) > 0;) $admitted += pcntl_wexitstatus($status);
            report($admitted, $limiter->peek('two', 'a')->remaining);
        """)
        self.assertEqual(results, [10, 1])


class Files(Script):
    def test_a_relative_path_is_resolved_in_the_constructor(self):
        self.results(
            "$l = new Ratemap\\Limiter('limits.ini'); chdir('/'); report($l->check('ten', 'a'));"
        )
        self.assertEqual(self.remaining("ten", "a"), 9)

    def test_a_process_keeps_32_files_open_and_any_that_is_in_use(self):
        results = self.results("""
            $held = (new Ratemap\\Limiter())->check('two', 'a');
            $open = [];
            for ($i = 0; $i < 100; $i++) {
                copy('limits.ini', "$i.ini");
                (new Ratemap\\Limiter("$i.ini"))->peek('ten', 'a');
                $open[] = count(scandir('/proc/self/fd'));
            }
            report($open[0] < $open[31], $open[99] - $open[31], $held->headers(), $held->release());
        """)
        self.assertEqual(results[:2], [True, 0])
        self.assertEqual((results[2]["X-RateLimit-Limit"], results[3]), ("2", True))

    def test_a_failed_open_is_retried_only_after_a_second(self):
        (elapsed,) = self.results("""
            $late = new Ratemap\\Limiter('late.ini');
            $start = hrtime(true);
            attempt(fn () => $late->peek('ten', 'a'));
            copy('limits.ini', 'late.ini');
            while (is_string(attempt(fn () => $late->peek('ten', 'a')))) usleep(10000);
            report((hrtime(true) - $start) / 1e9);
        """)
        self.assertGreaterEqual(elapsed, 1)

    def test_open_basedir_restricts_a_scripts_policy_file_and_its_region(self):
        home = self.make_folder("home")
        (home / "away.ini").write_text(self.config.read_text())
        (home / "link.ini").symlink_to(self.config)
        (home / "own.ini").write_text(f"[ratemap]\nregion = {home}/region\n{TEN}")

        def peek(file):
            return f"(new Ratemap\\Limiter('{file}'))->peek('ten', 'a')->remaining"

        outcomes = {
            peek(self.config): "limits.ini is outside open_basedir",
            peek(home / "../limits.ini"): "limits.ini is outside open_basedir",
            peek(home / "link.ini"): "link.ini is outside open_basedir",
            peek(home / "away.ini"): f"{self.region} is outside open_basedir",
            peek(home / "own.ini"): "^10$",
        }
        self.assert_outcomes(outcomes, f"open_basedir={home}")
        self.assertFalse(self.region.exists())

        narrowed = self.results(f"""
            {peek(home / "away.ini")};
            ini_set('open_basedir', '{home}');
            report(attempt(fn () => {peek(home / "away.ini")}));
        """)
        self.assertIn(f"{self.region} is outside open_basedir", narrowed[0])


class Cluster(Script):
    def setUp(self):
        super().setUp()
        policy = "[policy far]\nlimit = 10/h\nscope = cluster\nlease = off\non_unreachable = deny"
        self.configure(self.start_redis()[1] + policy)

    def test_a_forked_child_runs_a_syncer_of_its_own(self):
        done = run_php(
            self,
            """
            $limiter = new Ratemap\\Limiter();
            function admit($limiter) {
                while (!$limiter->check('far', 'a')->allowed) usleep(10000);
            }
            admit($limiter);
            [$ours, $theirs] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
            if (pcntl_fork() > 0) exit;
            fclose($theirs);
            fread($ours, 1);
            admit($limiter);
            report(count(glob('/proc/self/task/*')));
            """,
        )
        self.assertEqual(done.stdout, "[2]", done.stderr)

    def test_under_open_basedir_a_scripts_file_gets_no_syncer(self):
        code = "report((new Ratemap\\Limiter('limits.ini'))->check('far', 'a')->reason);"
        done = run_php(self, code, f"open_basedir={self.folder}")
        self.assertEqual(done.stdout, '["unreachable"]')
        self.assertIn("only the file in ratemap.config gets a syncer", done.stderr)


class BuiltInServer(PhpProcess):
    def command(self):
        router = self.folder / "router.php"
        router.write_text("<?php (new Ratemap\\Limiter())->guard();")
        return [*PHP, f"-dratemap.config={self.site.config}", f"-S127.0.0.1:{self.port}", router]

    def is_ready(self):
        return "started" in self.log()


class Extension(Script):
    def test_the_stub_declares_exactly_what_the_extension_does(self):
        describe = SOURCE / "tests/adapters/servers/php_describe.php"
        stub = SOURCE / "adapters/php/ratemap.stub.php"
        real = json.loads(subprocess.check_output([*PHP, describe], env=php_environment(self)))
        self.assertEqual(len(real), 9)
        self.assertEqual(json.loads(subprocess.check_output([*PHP[:2], describe, stub])), real)

    def test_the_manual_quotes_or_links_the_examples_that_the_tests_run(self):
        manual = (SOURCE / "docs/how-to/php.md").read_text().partition("## Limit every request")[2]
        quoted = re.findall(
            r"^```(?:php|ini|nginx|apache)\n(.*?)^```", manual, re.DOTALL | re.MULTILINE
        )
        unlinked = [file for file in EXAMPLES.glob("php*") if f"/{file.name})" not in manual]
        self.assertCountEqual(quoted, [file.read_text() for file in unlinked])

    def test_phpinfo_shows_the_version_and_the_settings(self):
        info = subprocess.check_output(
            [*PHP, "--ri", "ratemap"], env=php_environment(self), text=True
        )
        self.assertIn(f"Version => {self.ratemap('--version').split()[-1]}\n", info)
        self.assertIn("ratemap.on_error => allow => allow", info)

    def test_an_invalid_setting_is_rejected_and_the_message_names_the_fix(self):
        for setting, message in [
            ("ratemap.on_error=denny", 'cannot be "denny"; write allow or deny'),
            ("ratemap.status=200", "write a status from 400 to 599"),
            ("ratemap.status=429x", "write a status from 400 to 599"),
            ("ratemap.config=limits.ini", "write an absolute path"),
            ("ratemap.config=", "no policy file; set ratemap.config"),
        ]:
            with self.subTest(setting):
                done = run_php(self, "(new Ratemap\\Limiter())->peek('ten', 'a');", setting)
                self.assertIn(message, done.stderr)

    def test_it_exports_only_its_entry_point_and_is_never_unloaded(self):
        symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", EXTENSION])
        self.assertEqual(symbols.split(), [b"get_module"])
        self.assertIn(b"NODELETE", subprocess.check_output(["readelf", "-d", EXTENSION]))

    def test_guard_works_in_the_built_in_server_if_the_script_never_uses_server_variables(self):
        self.configure("[http]\ntrusted_proxies = 127.0.0.1\n" + TEN)
        server = BuiltInServer(self).start()
        statuses = server.statuses(12, "/ten", headers=["X-Forwarded-For: 192.0.2.7"])
        self.assertEqual(statuses, {200: 10, 429: 2})
        self.assertEqual(self.remaining("ten", "192.0.2.7"), 0)
