"""The middleware settles a request exactly once, by the status that the client gets."""

import asyncio
import sys
import time
from contextlib import suppress

from support import STALLED, TESTS, Case, harness, hourly
from test_asgi import Connection, async_test, until

from ratemap import asgi, wsgi  # isort: skip

STATUSES = [101, 200, 403, 404, 499, 500, 503]

# Each policy counts the responses with one status. The end of a request charges "seconds".
ROUTES = "".join(
    hourly(f"s{status}")
    + f"[route s{status}]\nmatch = /*\napply = s{status} by all\ncharge_on = {status}\n"
    + "continue = true\n"
    for status in STATUSES
)
ROUTES += hourly("seconds", 1000)
ROUTES += "[route time]\nmatch = /*\napply = seconds by all\ncost = response-time\n"


class Settlement(Case):
    def setUp(self):
        super().setUp()
        self.limits = self.limiter(ROUTES)

    def charged(self):
        """Returns the status once for each time that it has been charged."""
        used = {status: int(self.limits.usage(f"s{status}", "all").used) for status in STATUSES}
        return [status for status in STATUSES for _ in range(used[status])]

    def assert_settled(self, *statuses):
        self.assertEqual(self.charged(), list(statuses))
        for policy in self.limits.policies():
            self.limits.reset(policy, "all")


class Wsgi(Settlement):
    def call(self, app):
        """Keeps the environ, so that no request is settled by the end of its decision's life."""
        self.environ, self.written = {"PATH_INFO": "/", "REMOTE_ADDR": "192.0.2.7"}, []

        def start_response(*_):
            return lambda _: self.written.append(self.charged())

        return wsgi.RateLimitMiddleware(app, self.limits)(self.environ, start_response)

    def test_the_status_counts_before_the_first_chunk_and_the_time_at_close(self):
        def app(environ, start_response):
            environ["ratemap.decision"].release()
            start_response("404 No", [])
            yield b"a"
            time.sleep(0.01)
            yield b"b"

        response = self.call(app)
        self.assertEqual(self.charged(), [])
        chunks = iter(response)
        self.assertEqual((next(chunks), self.charged(), list(chunks)), (b"a", [404], [b"b"]))
        self.assertEqual(self.limits.usage("seconds", "all").used, 0)
        response.close()
        seconds = self.limits.usage("seconds", "all").used
        response.close()
        self.assertGreaterEqual(seconds, 0.01)
        self.assertEqual(self.limits.usage("seconds", "all").used, seconds)
        self.assert_settled(404)

    def test_the_status_that_the_server_sends_is_the_one_that_counts(self):
        def empty(_, start_response):
            start_response("404 No", [])
            return []

        def replaces(_, start_response):
            start_response("200 OK", [])
            try:
                raise KeyError
            except KeyError:
                start_response("503 Sorry", [], sys.exc_info())
            yield b"sorry"

        def raises(_, start_response):
            start_response("200 OK", [])
            raise KeyError

        def raises_at_first(environ, start_response):
            yield raises(environ, start_response)

        def raises_later(_, start_response):
            start_response("404 No", [])
            yield b"a"
            raise KeyError

        statuses = {empty: 404, replaces: 503, raises: 500, raises_at_first: 500, raises_later: 404}
        for app, status in statuses.items():
            with self.subTest(app.__name__):
                response = None
                with suppress(KeyError):
                    list(response := self.call(app))
                self.assertEqual(self.charged(), [status])
                if response:
                    response.close()
                self.assert_settled(status)

    def test_write_settles_before_the_server_gets_the_chunk(self):
        def app(_, start_response):
            start_response("404 No", [])(b"a")
            return []

        self.call(app).close()
        self.assertEqual(self.written, [[404]])
        self.assert_settled(404)

    def test_a_response_that_is_closed_early_has_its_status_or_else_499(self):
        def started(_, start_response):
            start_response("404 No", [])
            return [b"a"]

        def lazy(environ, start_response):
            yield from started(environ, start_response)

        for app, status in (started, 404), (lazy, 499):
            self.call(app).close()
            self.assert_settled(status)

    def test_a_response_may_outlive_its_limiter(self):
        response = self.call(lambda _, start: start("404 No", []) and [b"a"])
        self.limits.close()
        self.assertEqual(list(response), [b"a"])
        response.close()


def playing(*steps):
    """An application that sends each message, raises each exception, and reads at each None."""

    async def app(scope, receive, send):
        for step in steps:
            if isinstance(step, type):
                raise step
            await (send(step) if step else receive())

    return app


START = {"type": "http.response.start", "status": 404}
PART = {"type": "http.response.body", "body": b"a", "more_body": True}


class Asgi(Settlement):
    def connect(self, *steps, **scope):
        return Connection(asgi.RateLimitMiddleware(playing(*steps), self.limits), **scope)

    @async_test
    async def test_a_request_is_settled_once_however_the_application_ends(self):
        for steps, status in [
            ([START, PART, PART], 404),
            ([START, PART, KeyError], 404),
            ([KeyError], 500),
            ([], 500),
            ([None], 499),
            ([None, KeyError], 499),
            ([None, START], 404),
        ]:
            with self.subTest(steps):
                connection = self.connect(*steps)
                connection.inbound.put_nowait({"type": "http.disconnect"})
                with suppress(KeyError):
                    await connection.task
                self.assert_settled(status)

    @async_test
    async def test_a_cancelled_request_has_its_status_or_else_499_and_pays_for_its_time(self):
        for steps, before, after in ([None], [], 499), ([START, PART, None], [404], 404):
            connection = self.connect(*steps)
            await asyncio.sleep(0)
            await asyncio.sleep(0.01)
            self.assertEqual(
                (self.charged(), self.limits.usage("seconds", "all").used), (before, 0)
            )
            connection.task.cancel()
            await asyncio.wait([connection.task])
            self.assertGreater(self.limits.usage("seconds", "all").used, 0)
            self.assert_settled(after)

    @async_test
    async def test_a_handshake_is_settled_by_its_answer(self):
        accept, close = {"type": "websocket.accept"}, {"type": "websocket.close"}
        refuse = {"type": "websocket.http.response.start", "status": 404}
        for steps, status in ([accept, close], 101), ([close], 403), ([refuse], 404):
            await self.connect(None, *steps, type="websocket").task
            self.assert_settled(status)

    @async_test
    async def test_a_disconnect_during_a_delay_counts_as_499(self):
        stall = "[route stall]\nmatch = /*\napply = stalled by all\ncontinue = true\n"
        self.limits = self.limiter(STALLED + stall + ROUTES)
        self.limits.check("stalled", "all")
        connection = self.connect(START)
        await until(lambda: self.limits.stats("stalled").delayed)
        connection.inbound.put_nowait({"type": "http.disconnect"})
        self.assertEqual(await connection.messages(), [])
        self.assert_settled(499)

    def test_trio_reads_a_body_and_settles_a_response_and_a_cancellation(self):
        python = harness.SOURCE / "build/python-servers/bin/python3"
        self.run_python("-m", "unittest", "under_trio", python=python, cwd=TESTS)
