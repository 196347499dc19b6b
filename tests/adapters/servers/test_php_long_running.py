"""PHP scripts that serve many requests: command-line servers, and FrankenPHP's worker mode."""

import json

from conformance import HTTP, TEN, Conformance
from harness import Site, hourly
from php_server import CliServer, cases_of, php_results, run_php

ONE = "[policy one]\nalgorithm = concurrency\nlimit = 1\nhold = 1h\n"
ROUTES = "[route one]\nmatch = /one\napply = one by all\n"
ROUTES += "[route key]\nmatch = /key\napply = ten by header:X-Key\n"
NO_REQUEST = "PHP has no HTTP request"

START = """
$limiter = new Ratemap\\Limiter();
$for = fn ($target, $headers = []) => $limiter->forRequest('GET', $target, '10.0.0.1', $headers);
$free = fn ($key = 'all') => $limiter->peek('one', $key)->remaining;
"""

CASES = ["credential", "key_header", "a_host", "stricter", "held_until", "split_region"]
CASES += ["banned", "own_limit", "body", "charge_on", "refund_on", "the_cost_is", "settled_once"]
CASES += ["problem_details", "preflights"]


class CommandLineServer(cases_of(Conformance, *CASES), Site):
    server_type = CliServer


class Script(Site):
    def setUp(self):
        super().setUp()
        self.configure(HTTP + TEN + ONE + ROUTES)

    def results(self, code, *settings):
        return php_results(self, START + code, *settings)

    def logged(self, code, *settings):
        done = run_php(self, START + code, *settings)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout), done.stderr


class GivenRequest(Script):
    def test_the_arguments_select_the_route_and_the_key(self):
        results = self.results("""
            $proxied = $for('/ten?a', ['x-forwarded-FOR' => ['192.0.2.7', '10.0.0.2'], 7 => '']);
            $key = 'k';
            $keyed = $for('/key', ['X_Key' => &$key]);
            $key = 'changed';
            report($proxied->checkRequest()->remaining, $proxied->requestKey(),
                $proxied->checkRequest('ten', cost: 2)->remaining, $keyed->checkRequest()->policy,
                $for('/', ['X_Forwarded_For' => '192.0.2.8'])->requestKey(),
                $for('/other')->checkRequest());
        """)
        self.assertEqual(results, [9, "192.0.2.7", 7, "ten", "10.0.0.1", None])
        self.assertEqual(self.remaining("ten", "k"), 9)

    def test_misuse_throws_and_says_what_is_wrong(self):
        outcomes = {
            "$for('')": r"^ValueError: .*\(\$target\) cannot be empty",
            "$limiter->forRequest('', '/', '', [])": r"^ValueError: .*\(\$method\) cannot be empty",
            "$for('/', ['A' => 1])": "^TypeError: .*a string or a list of strings",
            "$for('/', ['A' => ['a', []]])": "^TypeError: .*a string or a list of strings",
            "$limiter->peek('ten', 'a')->headers(['A' => null])": "^TypeError: .*list of strings",
            "$for('/ten')->guard()": r"^Error: .*call checkRequest\(\)",
            "$limiter->endRequest()": r"^Error: .*needs a limiter from forRequest\(\)",
            "$for('/')->reportResponse(200)": "^Error: .*reportsResponse: true",
            "$limiter->forRequest('GET', '/', '', [], '', true)->reportResponse(0)": "^ValueError",
            "$limiter->refusal(new Exception())": "^TypeError: .*, Exception given",
            "$limiter->refusal($limiter->peek('ten', 'a'))": "^ValueError: .*must be a denial",
        }
        attempts = ", ".join(f"attempt(fn () => {call})" for call in outcomes)
        results = self.results(f"report({attempts});")
        for pattern, result in zip(outcomes.values(), results, strict=True):
            self.assertRegex(result, pattern)

    def test_ending_a_request_releases_all_its_permits_and_no_others(self):
        results = self.results("""
            $all = fn () => array_map($free, ['all', 'a', 'b', 'c']);
            [$first, $second] = [$for('/one'), $for('/')];
            $first->checkRequest();
            $second->check('one', 'b');
            $first->checkAll([['one', 'a']]);
            $limiter->check('one', 'c');
            report($all(), $first->endRequest() ?? $all(), $second->endRequest() ?? $all());
        """)
        self.assertEqual(results, [[0, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0]])

    def test_a_request_that_is_discarded_releases_its_permits_and_that_is_logged_once(self):
        results, log = self.logged("""
            for ($seen = []; count($seen) < 6; $seen[] = $free()) {
                $decision = $for('/one')->checkRequest();
                $seen[] = $free();
                unset($decision);
            }
            report(...$seen);
        """)
        self.assertEqual(results, [0, 1] * 3)
        self.assertEqual(log.count("then call endRequest()"), 1, log)

    def test_a_key_fallback_is_logged_at_once_and_only_once(self):
        _, log = self.logged("""
            $for('/key')->checkRequest();
            error_log('next');
            report($for('/key')->checkRequest());
        """)
        self.assertRegex(log, r"^ratemap: route key: the key is the client's address.*\nnext\n$")


class GivenResponse(Script):
    def setUp(self):
        super().setUp()
        scan = "[route scan]\nmatch = /*\napply = ten by form:log\ncharge_on = 4xx\n"
        self.configure(hourly("ten") + scan)

    def logged(self, code):
        start = """
            $begin = function () use ($limiter) {
                $form = ['Content-Type' => 'application/x-www-form-urlencoded'];
                $request = $limiter->forRequest('POST', '/', '::1', $form, 'log=kim', true);
                $request->checkRequest();
                return $request;
            };
            $left = fn () => $limiter->peek('ten', 'kim')->remaining;
        """
        return super().logged(start + code)

    def test_each_request_is_settled_once_by_its_own_response(self):
        results, log = self.logged("""
            [$first, $second] = [$begin(), $begin()];
            report($left(), $first->reportResponse(404) ?? $left(),
                $first->reportResponse(404) ?? $first->endRequest() ?? $left(),
                $second->reportResponse(200) ?? $second->endRequest() ?? $left());
        """)
        self.assertEqual((results, log), ([10, 9, 9, 9], ""))

    def test_a_request_that_ends_without_a_report_counts_as_499_and_is_logged_once(self):
        results, log = self.logged("$begin()->endRequest(); $begin(); report($left());")
        self.assertEqual((results, log.count("its status counts as 499")), ([8], 1), log)

    def test_a_forked_child_does_not_settle_the_request_of_its_parent(self):
        results, _ = self.logged("""
            $request = $begin();
            pcntl_fork() ? pcntl_wait($status) : exit;
            report($left(), $request->reportResponse(404) ?? $left());
        """)
        self.assertEqual(results, [10, 9])

    def test_without_a_body_and_a_report_both_fallbacks_are_logged_and_counted(self):
        _, log = self.logged("""
            $_SERVER = ['REQUEST_METHOD' => 'GET', 'REQUEST_URI' => '/', 'REMOTE_ADDR' => '::1'];
            report($for('/')->checkRequest(), $limiter->checkRequest());
        """)
        self.assertIn("the request has no form:log", log)
        self.assertIn("the response is not seen", log)
        counts = self.stats()["routes"]["scan"]
        self.assertEqual((counts["key_fallbacks"], counts["response_fallbacks"]), (2, 2))


class NoRequest(Script):
    CALLS = "guard()", "guard('ten')", "checkRequest()"

    @staticmethod
    def repeat(call, count):
        return f"report(...array_map(fn () => $limiter->{call}, range(1, {count})));"

    def test_a_command_runs_as_usual_even_if_it_asks_again(self):
        for call in self.CALLS:
            results = self.results(self.repeat(call, 99), "ratemap.on_error=deny")
            self.assertEqual(results, [None] * 99)
        self.assertFalse(self.region.exists())

    def test_a_script_that_asks_very_often_is_logged_once_and_runs_as_usual(self):
        results, log = self.logged(self.repeat("guard()", 300), "ratemap.on_error=deny")
        self.assertEqual((results, log.count(NO_REQUEST)), ([None] * 300, 1))
        self.assertFalse(self.region.exists())

    def test_a_server_is_logged_once_and_each_of_its_requests_is_counted(self):
        start = "$limiter->guard(); $listener = stream_socket_server('tcp://127.0.0.1:0');"
        for number, call in enumerate(self.CALLS, 1):
            results, log = self.logged(start + self.repeat(call, 5), "ratemap.on_error=deny")
            self.assertEqual((results, log.count(NO_REQUEST)), ([None] * 5, 1))
            self.assertEqual(self.stats()["http"]["failed_open"], 5 * number)

    def test_under_roadrunner_even_a_prepended_guard_is_logged(self):
        _, log = self.logged("putenv('RR_MODE=http'); report($limiter->guard());")
        self.assertIn(NO_REQUEST, log)


class WorkerMode(Script):
    def test_each_request_has_its_own_variables_and_permits(self):
        """Between requests FrankenPHP calls these two functions, and builds a new $_SERVER."""
        self.configure(ONE + hourly("ten") + "[route a]\nmatch = /*\napply = one by all, ten by ip")
        code = """
            $sapi = FFI::cdef('void sapi_deactivate(void); void sapi_activate(void);');
            $seen = [];
            foreach (['192.0.2.1', '192.0.2.2', '192.0.2.2'] as $address) {
                $_SERVER = ['REQUEST_METHOD' => 'GET', 'REQUEST_URI' => '/'];
                $_SERVER['REMOTE_ADDR'] = $address;
                $seen[] = [$limiter->guard()->allowed, $free()];
                $sapi->sapi_deactivate();
                $sapi->sapi_activate();
            }
            report($seen, $free());
        """
        results = self.results(code, "extension=ffi")
        self.assertEqual(results, [[[True, 0]] * 3, 1])
        self.assertEqual([self.remaining("ten", f"192.0.2.{n}") for n in (1, 2)], [9, 8])


class SplitBrain(Script):
    MOVE = """
        $check = fn () => $own->check('ten', 'a')->remaining;
        $before = [$check(), $check()];
        file_put_contents('own.ini', file_get_contents('next.ini'));
        unlink('region');
        is_file('new') && rename('new', 'region');
        usleep(1100000); // a worker looks at the file once a second
        report(...$before, ...[$check(), $check(), $check()]);
    """

    def move(self, region):
        """The script's file first names a region in its home, and then `region`."""
        home = self.make_folder("home")
        self.region = region or home / "new"
        self.configure(hourly("ten"), owner=None)
        self.ratemap("apply")
        for name, path in ("own.ini", home / "region"), ("next.ini", region or home / "region"):
            (home / name).write_text(f"[ratemap]\nregion = {path}\n{hourly('ten')}")
        code = f"chdir('{home}'); $own = new Ratemap\\Limiter('own.ini');" + self.MOVE
        return self.logged(code, f"open_basedir={home}")

    def test_a_limiter_that_the_script_keeps_moves_to_the_new_region(self):
        results, log = self.move(None)
        self.assertEqual(results, [9, 8, 9, 8, 7])
        self.assertRegex(log, r"^ratemap: split brain.*\nratemap: moved to the new region.*\n$")

    def test_it_stays_in_the_old_region_if_the_new_one_is_outside_open_basedir(self):
        results, log = self.move(self.region)
        self.assertEqual(results, [9, 8, 7, 6, 5])
        self.assertEqual(log.count(f"new region: {self.region} is outside open_basedir"), 1, log)
        self.assertEqual(self.remaining("ten", "a"), 10)
