"""How the middleware reads a body for a route's key, and keeps it for the application."""

import io
import json

import test_wsgi
from support import Case, hourly
from test_asgi import Connection, async_test, hello

from ratemap import asgi, wsgi  # isort: skip

LOGIN = hourly("ten") + "[route login]\nmatch = /login\napply = ten by form:log\n"
FORM = "application/x-www-form-urlencoded"
CHUNKED = {"HTTP_TRANSFER_ENCODING": "chunked", "wsgi.input_terminated": True}
LARGE = b"log=kim&pad=".ljust(200000, b"x")


class Trickle(io.BytesIO):
    def read(self, size):
        return super().read(min(size, 3))


class Broken:
    def read(self, _):
        raise ConnectionResetError


def echo(environ, start_response):
    start_response("200 OK", [])
    return [environ["wsgi.input"].readline(), environ["wsgi.input"].read()]


class Wsgi(Case):
    def setUp(self):
        super().setUp()
        self.limits = self.limiter(LOGIN)

    def post(self, stream, **variables):
        environ = {"PATH_INFO": "/login", "REMOTE_ADDR": "192.0.2.7", "CONTENT_TYPE": FORM}
        environ |= {"wsgi.input": stream} | variables
        statuses = []
        app = wsgi.RateLimitMiddleware(echo, self.limits)
        body = b"".join(app(environ, lambda status, *_: statuses.append(int(status[:3]))))
        return statuses[0], body

    def test_nothing_is_read_past_the_length_or_without_one(self):
        stream = Trickle(b"log=kimGET /next")
        self.assertEqual(self.post(stream, CONTENT_LENGTH="7"), (200, b"log=kim"))
        with self.assertLogs("ratemap", "WARNING"):
            self.assertEqual(self.post(stream, CONTENT_LENGTH=""), (200, b""))
        self.assertEqual((stream.tell(), self.limits.peek("ten", "kim").remaining), (7, 9))

    def test_a_chunked_body_is_read_to_its_end_or_just_past_the_limit(self):
        self.assertEqual(self.post(Trickle(b"log=kim"), **CHUNKED), (200, b"log=kim"))
        stream = io.BytesIO(LARGE)
        self.assertEqual((self.post(stream, **CHUNKED)[0], stream.tell()), (413, 65537))

    def test_a_large_body_stays_whole_if_its_route_changes_while_it_is_read(self):
        limits = self.limits

        class Reconfiguring(io.BytesIO):
            def read(self, size):
                limits.apply_text(LOGIN.replace("form:log", "all"))
                return super().read(size)

        self.assertEqual(self.post(Reconfiguring(LARGE), **CHUNKED), (200, LARGE))

    def test_a_body_that_cannot_be_read_is_refused_and_counted(self):
        self.limits = self.named_limiter(LOGIN)
        for stream, variables, cause in [
            (Broken(), {"CONTENT_LENGTH": "7"}, b"ConnectionResetError"),
            (io.BytesIO(b"log=k"), {"CONTENT_LENGTH": "7"}, b"incomplete"),
            (io.BytesIO(b"log=kim"), {"HTTP_TRANSFER_ENCODING": "chunked"}, b"Content-Length"),
        ]:
            status, body = self.post(stream, **variables)
            self.assertEqual(status, 400)
            self.assertIn(cause, body)
        self.assertEqual(self.stats()["http"]["invalid"], 3)


class Asgi(Case):
    def setUp(self):
        super().setUp()
        self.limits, self.seen = self.limiter(LOGIN), []

    async def read_all(self, scope, receive, send):
        while (message := await receive())["type"] != "http.disconnect":
            self.seen.append(message)

    def post(self, *chunks, has_more=False):
        app = asgi.RateLimitMiddleware(self.read_all, self.limits)
        connection = Connection(app, path="/login", headers=[(b"content-type", FORM.encode())])
        for left, chunk in zip(reversed(range(len(chunks))), chunks, strict=True):
            message = {"type": "http.request", "body": chunk, "more_body": has_more or left > 0}
            connection.inbound.put_nowait(message)
        connection.inbound.put_nowait({"type": "http.disconnect"})
        return connection

    @async_test
    async def test_the_application_gets_the_body_and_then_the_servers_next_message(self):
        await self.post(b"lo", b"", b"g=kim").task
        whole = {"type": "http.request", "body": b"log=kim", "more_body": False}
        self.assertEqual((self.seen, self.limits.peek("ten", "kim").remaining), ([whole], 9))

    @async_test
    async def test_a_disconnect_within_the_body_reaches_neither_a_limit_nor_the_application(self):
        self.assertEqual(await self.post(b"log=kim", has_more=True).messages(), [])
        self.assertEqual((self.seen, self.limits.stats("ten").allowed), ([], 0))

    @async_test
    async def test_reading_stops_once_the_body_is_too_large(self):
        connection = self.post(*[bytes(32768)] * 10)
        self.assertEqual((await connection.status(), connection.inbound.qsize()), (413, 8))

    @async_test
    async def test_a_handshake_has_no_body_to_wait_for(self):
        app = asgi.RateLimitMiddleware(hello, self.limits)
        connection = Connection(app, type="websocket", path="/login", query_string=b"log=kim")
        connection.inbound.put_nowait({"type": "websocket.disconnect"})
        self.assertEqual((await connection.messages())[0]["type"], "websocket.accept")
        self.assertEqual(self.limits.peek("ten", "kim").remaining, 9)


class Refusals(Case):
    def setUp(self):
        super().setUp()
        self.limits = self.limiter("[http]\nbody = json\ncors = *\n" + hourly("shut", 0))

    def test_a_custom_wsgi_denial_keeps_its_body_and_gets_the_cors_headers(self):
        app = wsgi.RateLimitMiddleware(None, self.limits, policy="shut", denied=test_wsgi.hello)
        _, headers, body = test_wsgi.request(app, HTTP_ORIGIN="https://a.example")
        self.assertEqual((headers["Access-Control-Allow-Origin"], body), ("*", b"hello"))

    @async_test
    async def test_a_custom_asgi_denial_keeps_its_body_and_gets_the_cors_headers(self):
        app = asgi.RateLimitMiddleware(None, self.limits, policy="shut", denied=hello)
        start, body = await Connection(app, headers=[(b"origin", b"https://a.example")]).messages()
        self.assertLess({(b"a", b"b"), (b"access-control-allow-origin", b"*")}, {*start["headers"]})
        self.assertEqual(body["body"], b"hello")

    def test_failing_closed_gives_problem_details(self):
        app = wsgi.RateLimitMiddleware(None, self.limits, policy="no.such", on_error="deny")
        with self.assertLogs("ratemap"):
            self.assertEqual(json.loads(test_wsgi.request(app)[2])["status"], 503)
