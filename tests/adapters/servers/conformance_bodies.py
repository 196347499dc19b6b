"""The part of the conformance suite for keys in a request's body."""

import gzip
import time

from conformance_matching import route
from harness import hourly

LIMIT = 64 * 1024
FORM = "Content-Type: application/x-www-form-urlencoded"
JSON = "Content-Type: application/json"
ROUTES = (
    hourly("ten")
    + route("form", "/reply/form", "ten by lower(form:log)")
    + route("json", "/reply/json", "ten by json:user.email")
    + route("other", "/reply/other", "ten by ip")
)


def padded(length):
    """A form whose key is in its last bytes."""
    return b"pad=".ljust(length - len("&log=kim"), b"x") + b"&log=kim"


class Bodies:
    # Whether the server passes a chunked body on to the application.
    takes_chunked_bodies = True

    def assert_echoes(self, server, target, content_type, body):
        answer = server.ask(target, "POST", [content_type], body=body)
        self.assertEqual(answer.status, 200)
        self.assertEqual(answer.body, b"".join(body) if isinstance(body, list) else body)

    def test_a_key_comes_from_a_form_or_json_and_the_application_gets_the_whole_body(self):
        server = self.serve(ROUTES)
        self.assert_echoes(server, "/reply/form", FORM, b"pwd=a%26b&log=+KIM")
        self.assert_echoes(server, "/reply/form", FORM + "; charset=UTF-8", padded(LIMIT))
        self.assertEqual(self.remaining("ten", "kim"), 8)
        self.assert_echoes(
            server, "/reply/json", JSON, rb'{"a": [1], "user": {"email": "k\u0040b"}}'
        )
        self.assertEqual(self.remaining("ten", "k@b"), 9)

        self.assertEqual(server.ask("/reply/form", "POST").status, 200)
        self.assertEqual(server.ask("/reply/json").status, 200)
        self.assert_echoes(server, "/reply/other", FORM, padded(4 * LIMIT))
        self.assertEqual(self.remaining("ten", "127.0.0.1"), 7)

    def test_a_chunked_body_is_read_up_to_the_limit(self):
        if not self.takes_chunked_bodies:
            self.skipTest("the server refuses a chunked body")
        server = self.serve(ROUTES)
        self.assert_echoes(server, "/reply/form", FORM, [b"pwd=a&lo", b"g=k", b"im"])
        self.assertEqual(self.remaining("ten", "kim"), 9)
        large = server.ask("/reply/form", "POST", [FORM], body=[b"a=b&", padded(LIMIT - 3)])
        self.assertEqual(large.status, 413)

    def test_a_body_that_arrives_slowly_is_charged_once(self):
        server = self.serve(ROUTES)
        connection = server.send("/reply/form", "GET", [FORM, "Content-Length: 7"])
        for piece in b"log", b"=k", b"im":
            time.sleep(0.05)
            connection.sendall(piece)
        self.assertEqual(server.receive(connection).body, b"log=kim")
        self.assertEqual(self.remaining("ten", "kim"), 9)

    def test_a_body_that_could_hide_its_key_is_refused(self):
        server = self.serve(ROUTES)
        multipart = b'--b\r\nContent-Disposition: form-data; name="log"\r\n\r\nkim\r\n--b--\r\n'
        rows = [
            (413, "form", [FORM], padded(LIMIT + 1)),
            (415, "form", ["Content-Type: multipart/form-data; boundary=b"], multipart),
            (415, "form", [FORM, "Content-Encoding: gzip"], gzip.compress(b"log=kim")),
            (415, "form", [FORM + "; charset=utf-16"], "log=kim".encode("utf-16")),
            (415, "form", [JSON], b'{"log": "kim"}'),
            (415, "json", ["Content-Type: text/plain"], b'{"user": {"email": "kim"}}'),
            (400, "form", [FORM], b"log=decoy&log=kim"),
            (400, "form", [FORM], b"log=decoy&%20log=kim"),
            (400, "form?log=kim", [FORM], b"log=decoy"),
            (400, "json", [JSON], b'{"user": {"email": "decoy", "email": "kim"}}'),
            (400, "json", [JSON], b'{"user": {"email": ["kim"]}}'),
            (400, "json", [JSON], b'{"user": {"email": "kim"}'),
        ]
        for status, path, headers, body in rows:
            answer = server.ask(f"/reply/{path}", "POST", headers, body=body)
            self.assertEqual(answer.status, status, (path, headers, body[:50]))
        self.assertEqual(self.stats()["http"]["invalid"], len(rows))
        self.assertEqual(self.remaining("ten", "kim"), 10)
