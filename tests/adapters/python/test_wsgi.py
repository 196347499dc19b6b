"""The WSGI middleware, called without a server."""

import time
from unittest import mock
from wsgiref.util import setup_testing_defaults
from wsgiref.validate import validator

from support import ONE, PACED, Case, hourly, wait_until

from ratemap.wsgi import RateLimitMiddleware  # isort: skip

LOGIN = hourly("shut", 0) + "[route login]\nmatch = /auth/login\napply = shut by ip\n"
EVERYTHING = "[route all]\nmatch = /*\napply = {} by all\n"


def hello(environ, start_response):
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [b"hello"]


def call(app, **variables):
    """Returns the unclosed response and the arguments of start_response."""
    environ = {"REMOTE_ADDR": "192.0.2.7", "QUERY_STRING": "", "SCRIPT_NAME": "", "PATH_INFO": "/"}
    environ |= variables
    setup_testing_defaults(environ)
    started = []
    return validator(app)(environ, lambda *arguments: started.extend(arguments)), started


def request(app, **variables):
    response, started = call(app, **variables)
    body = b"".join(response)
    response.close()
    return int(started[0][:3]), dict(started[1]), body


def status_of(app, **variables):
    return request(app, **variables)[0]


class Routes(Case):
    def test_the_target_is_decoded_once_whichever_variables_the_server_sets(self):
        app = RateLimitMiddleware(hello, self.limiter(LOGIN))
        for variables, status in [
            ({"RAW_URI": "/auth/%6cogin"}, 429),
            ({"REQUEST_URI": "/auth%2Flogin?a=b"}, 429),
            ({"RAW_URI": "/auth/%256cogin", "PATH_INFO": "/auth/%6cogin"}, 200),
            ({"PATH_INFO": "/auth/login"}, 429),
            ({"SCRIPT_NAME": "/auth", "PATH_INFO": "/login"}, 429),
            ({"PATH_INFO": "/auth/%6cogin"}, 200),
            ({"PATH_INFO": "/auth/login?"}, 200),
            ({"PATH_INFO": "/\xff/../auth/login"}, 429),
            ({"RAW_URI": "x:/auth/login", "PATH_INFO": "/auth/login"}, 429),
        ]:
            with self.subTest(variables):
                self.assertEqual(status_of(app, **variables), status)

    def test_a_key_from_a_header_has_the_bytes_that_were_sent(self):
        rule = "[route all]\nmatch = /*\napply = ten by header:X-Key, ten by header:Content-Type"
        limiter = self.limiter(hourly("ten") + rule)
        sent = "zoë".encode().decode("latin-1")
        request(RateLimitMiddleware(hello, limiter), HTTP_X_KEY=sent, CONTENT_TYPE="a/b")
        self.assertEqual([limiter.peek("ten", key).remaining for key in ("zoë", "a/b")], [9, 9])

    def test_the_application_gets_the_decision_and_its_response_is_not_wrapped(self):
        response, environ = [b"a file wrapper"], {"PATH_INFO": "/"}
        limiter = self.limiter(hourly("ten") + EVERYTHING.format("ten"))
        self.assertIs(RateLimitMiddleware(lambda *_: response, limiter)(environ, None), response)
        decision = environ["ratemap.decision"]
        self.assertEqual((decision.route, decision.policy, decision.remaining), ("all", "ten", 9))

    def test_a_denial_can_have_a_custom_status_or_application(self):
        limiter = self.limiter(hourly("shut", 0))
        plain = RateLimitMiddleware(None, limiter, policy="shut")
        self.assertEqual(request(plain)[::2], (429, b"Too Many Requests\n"))
        self.assertEqual(request(plain, REQUEST_METHOD="HEAD")[::2], (429, b""))
        self.assertEqual(
            status_of(RateLimitMiddleware(None, limiter, policy="shut", status=444)), 444
        )
        _, headers, body = request(RateLimitMiddleware(None, limiter, policy="shut", denied=hello))
        self.assertEqual((headers["X-RateLimit-Limit"], body), ("0", b"hello"))

    def test_headers_count_from_the_end_of_a_delay(self):
        limiter = self.limiter(PACED.replace("5/s", "1/h"))
        app = RateLimitMiddleware(hello, limiter, policy="paced")
        request(app)
        with mock.patch("time.sleep") as sleep:
            reset = int(request(app)[1]["X-RateLimit-Reset"])
        self.assertAlmostEqual(sleep.call_args.args[0], 3600, delta=100)
        self.assertAlmostEqual(reset - time.time(), 3600, delta=100)


class NamedPolicy(Case):
    def setUp(self):
        super().setUp()
        self.limits = self.limiter(hourly("ten"))
        self.app = RateLimitMiddleware(
            hello,
            self.limits,
            policy="ten",
            key=lambda environ: environ.get("HTTP_X_KEY"),
            cost=lambda environ: float(environ.get("HTTP_X_COST", 1)),
        )

    def test_a_missing_key_means_the_address_and_a_key_cannot_spoof_an_address(self):
        request(self.app, HTTP_X_KEY="alice", HTTP_X_COST="2.5")
        request(self.app)
        request(self.app, HTTP_X_KEY="")
        request(self.app, HTTP_X_KEY="192.0.2.7", REMOTE_ADDR="192.0.2.8")
        left = [self.limits.peek("ten", key).remaining for key in ("alice", "192.0.2.7")]
        self.assertEqual(left, [7.5, 8])

    def test_an_invalid_key_or_cost_gets_400(self):
        self.assertEqual(status_of(self.app, HTTP_X_KEY="k" * 4097), 400)
        for cost in "-1", "nan", "inf", "many":
            self.assertEqual(status_of(self.app, HTTP_X_COST=cost), 400)

    def test_invalid_settings_raise_in_the_constructor(self):
        for settings, kind, words in [
            ({"key": "a"}, ValueError, "need a policy"),
            ({"policy": ["ten"]}, TypeError, "policy must be a name"),
            ({"policy": "ten", "key": 1}, TypeError, "key must be a str"),
            ({"policy": "ten", "cost": -1}, ValueError, "finite number, 0 or more"),
            ({"status": 200}, ValueError, "400 to 599"),
            ({"on_error": "ignore"}, ValueError, '"allow" or "deny"'),
        ]:
            with self.subTest(settings), self.assertRaisesRegex(kind, words):
                RateLimitMiddleware(hello, self.limits, **settings)


class Permits(Case):
    def test_a_permit_lasts_until_the_response_is_closed_even_if_it_is_never_read(self):
        limiter, body = self.limiter(ONE), mock.MagicMock(spec=["__iter__", "close"])
        body.close.side_effect = KeyError
        response = RateLimitMiddleware(lambda *_: body, limiter, policy="one", key="a")({}, None)
        self.assertFalse(limiter.peek("one", "a"))
        self.assertRaises(KeyError, response.close)
        self.assertTrue(limiter.peek("one", "a"))

    def test_the_permit_is_released_when_the_application_raises(self):
        limiter = self.limiter(ONE + EVERYTHING.format("one"))
        app = RateLimitMiddleware(mock.Mock(side_effect=KeyError), limiter)
        self.assertRaises(KeyError, request, app)
        self.assertTrue(limiter.peek("one", "all"))


class Failures(Case):
    def test_a_missing_policy_is_logged_once_and_fails_open_or_closed(self):
        limiter = self.limiter(hourly("ten"))
        for on_error, status in ("allow", 200), ("deny", 503):
            app = RateLimitMiddleware(hello, limiter, policy="absent", on_error=on_error)
            with self.assertLogs("ratemap") as log:
                self.assertEqual([status_of(app) for _ in range(3)], [status] * 3)
            self.assertEqual(['no policy "absent"' in line for line in log.output], [True])

    def test_a_failed_open_is_retried_after_a_second(self):
        start = time.monotonic()
        with self.assertLogs("ratemap") as log:
            app = RateLimitMiddleware(hello, self.config, on_error="deny")
            self.assertEqual([status_of(app), status_of(app)], [503, 503])
        self.assertEqual(["limits.ini" in line for line in log.output], [True])
        self.configure(LOGIN, owner=None)
        wait_until(lambda: status_of(app, PATH_INFO="/auth/login") == 429)
        self.assertGreaterEqual(time.monotonic() - start, 1)
