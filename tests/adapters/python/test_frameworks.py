"""A denial that a request handler raises, in Flask, Django and FastAPI."""

import asyncio
import pickle

import django.conf
import django.http
import django.test
import django.urls
import fastapi
import flask
import test_asgi
import test_wsgi
import werkzeug.exceptions
from support import TESTS, Case, harness, hourly, ratemap

from ratemap import asgi, starlette, wsgi  # isort: skip

django.conf.settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], LOGGING_CONFIG=None)
django.setup()
urlpatterns = []
ORIGIN = "https://app.example"


def request_asgi(app, path="/", **scope):
    async def exchange():
        connection = test_asgi.Connection(app, path=path, query_string=b"", **scope)
        return (await connection.messages())[0]

    start = asyncio.run(exchange())
    return start["status"], [(name.decode(), value.decode()) for name, value in start["headers"]]


class Denials(Case):
    def setUp(self):
        super().setUp()
        self.limits = self.limiter(hourly("single", 1) + hourly("ten"))
        self.limit = self.limits.limit("single")
        self.limits.check("single", "all")

    def assert_denied(self, status, headers):
        def values(wanted):
            return [value for name, value in headers if name.lower() == wanted]

        self.assertEqual(status, 429)
        self.assertEqual(values("x-ratelimit-limit"), ["1"])
        self.assertEqual(values("x-ratelimit-remaining"), ["0"])
        self.assertRegex(" ".join(values("retry-after")), r"^3[56]\d\d$")

    def use_json_and_cors(self):
        http = f"[http]\nbody = json\ncors = {ORIGIN}\n"
        self.limits.apply_text(http + hourly("single", 1) + hourly("ten"))

    def assert_problem(self, status, headers):
        self.assert_denied(status, headers)
        found = {name.lower(): value for name, value in headers}
        self.assertEqual(found["content-type"], "application/problem+json")
        self.assertEqual(found["access-control-allow-origin"], ORIGIN)


class Flask(Denials):
    def setUp(self):
        super().setUp()
        self.create_app()

    def create_app(self):
        self.app = flask.Flask(__name__)
        self.app.add_url_rule("/", "view", self.limit(lambda: "ok"))

    def get(self):
        return self.app.test_client().get("/")

    def test_a_denial_is_a_429_with_or_without_the_middleware(self):
        for _ in range(2):
            response = self.get()
            self.assert_denied(response.status_code, list(response.headers))
            self.app.wsgi_app = wsgi.RateLimitMiddleware(
                self.app.wsgi_app, self.limits, policy="ten"
            )

    def test_a_denial_follows_body_and_cors(self):
        self.use_json_and_cors()
        response = self.app.test_client().get("/", headers={"Origin": ORIGIN})
        self.assert_problem(response.status_code, list(response.headers))
        self.assertEqual(response.json["policy"], "single")

    def test_a_handler_for_429_gets_the_denial(self):
        self.app.register_error_handler(429, lambda denial: (denial.policy, 418))
        self.assertEqual(self.get().text, "single")

    def test_a_handler_for_the_exception_comes_before_one_for_429(self):
        self.app.register_error_handler(429, lambda _: ("429", 418))
        self.app.register_error_handler(ratemap.RateLimited, lambda _: ("ours", 418))
        self.assertEqual(self.get().text, "ours")

    def test_a_handler_for_every_exception_still_gets_the_denial(self):
        self.app.register_error_handler(Exception, lambda denial: (denial.policy, denial.code))
        self.assertEqual((self.get().text, self.get().status_code), ("single", 429))
        for other in 429, werkzeug.exceptions.HTTPException:
            self.create_app()
            self.app.register_error_handler(Exception, lambda denial: (denial.policy, 418))
            self.app.register_error_handler(other, lambda _: ("other", 418))
            self.assertEqual(self.get().text, "single")

    def test_the_exception_is_caught_printed_and_pickled_as_any_other_denial(self):
        with self.app.test_request_context(), self.assertRaises(ratemap.RateLimited) as caught:
            self.limit(print)()
        denial = caught.exception
        plain = pickle.loads(pickle.dumps(denial))
        self.assertIs(type(plain), ratemap.RateLimited)
        self.assertEqual(
            (denial.args, str(denial), repr(denial)), (plain.args, str(plain), repr(plain))
        )


class FastApi(Denials):
    def setUp(self):
        super().setUp()
        self.app = fastapi.FastAPI()

        @self.app.get("/")
        @self.limit
        async def in_the_loop():
            return "ok"

        @self.app.get("/thread")
        @self.limit
        def in_a_thread():
            return "ok"

    def test_the_handler_makes_a_denial_a_429_with_or_without_the_middleware(self):
        self.app.add_exception_handler(ratemap.RateLimited, starlette.denial_handler)
        for app in self.app, asgi.RateLimitMiddleware(self.app, self.limits, policy="ten"):
            for path in "/", "/thread":
                self.assert_denied(*request_asgi(app, path))

    def test_the_handler_follows_body_and_cors(self):
        self.use_json_and_cors()
        self.app.add_exception_handler(ratemap.RateLimited, starlette.denial_handler)
        self.assert_problem(*request_asgi(self.app, headers=[(b"origin", ORIGIN.encode())]))

    def test_without_the_handler_the_programs_own_middleware_gets_the_exception(self):
        self.app.add_exception_handler(429, lambda *_: fastapi.Response("", 429))

        @self.app.middleware("http")
        async def catch(request, call_next):
            try:
                return await call_next(request)
            except ratemap.RateLimited:
                return fastapi.Response("", 418)

        self.assertEqual(request_asgi(self.app)[0], 418)

    def test_a_denial_without_a_decision_gives_only_retry_after(self):
        response = asyncio.run(starlette.denial_handler(None, ratemap.RateLimited("remote", 1.5)))
        self.assertEqual((response.status_code, response.headers["Retry-After"]), (429, "2"))


class Django(Denials):
    def setUp(self):
        super().setUp()

        async def view(_):
            return django.http.HttpResponse()

        urlpatterns[:] = [
            django.urls.path("", self.limit(lambda _: django.http.HttpResponse())),
            django.urls.path("async", self.limit(view)),
            django.urls.path("broken", lambda _: 1 / 0),
        ]
        django.urls.clear_url_caches()

    @django.test.override_settings(MIDDLEWARE=["ratemap.django.DenialMiddleware"])
    def test_the_middleware_makes_a_denial_a_429_and_leaves_other_exceptions_alone(self):
        with self.assertLogs("django.request"):
            for path in "/", "/async":
                response = django.test.Client().get(path)
                self.assert_denied(response.status_code, response.items())
            self.assertRaises(ZeroDivisionError, django.test.Client().get, "/broken")

    @django.test.override_settings(MIDDLEWARE=["ratemap.django.DenialMiddleware"])
    def test_the_middleware_follows_body_and_cors(self):
        self.use_json_and_cors()
        with self.assertLogs("django.request"):
            response = django.test.Client().get("/", HTTP_ORIGIN=ORIGIN)
        self.assert_problem(response.status_code, response.items())
        self.assertEqual(response.json()["policy"], "single")


class NoFramework(Denials):
    def test_code_around_the_middleware_gets_the_exception(self):
        for settings in {}, {"policy": "ten"}:
            app = wsgi.RateLimitMiddleware(self.limit(test_wsgi.hello), self.limits, **settings)
            self.assertRaises(ratemap.RateLimited, test_wsgi.request, app)
            app = asgi.RateLimitMiddleware(self.limit(test_asgi.hello), self.limits, **settings)
            self.assertRaises(ratemap.RateLimited, request_asgi, app)


class CurrentVersions(Case):
    def test_the_current_frameworks_behave_as_debians_do(self):
        python = harness.SOURCE / "build/python-servers/bin/python3"
        tests = [f"test_frameworks.{name}" for name in ("Flask", "FastApi", "Django")]
        self.run_python("-m", "unittest", *tests, python=python, cwd=TESTS)
