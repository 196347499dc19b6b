"""Tests of bodies, responses and refusals that nginx's and Apache's modules share."""

import json
import socket
import subprocess
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection

from conformance_bodies import FORM, LIMIT, padded
from conformance_matching import ORIGIN, route
from hang_ups import read_until
from harness import TIMEOUT, hourly, program, wait_until

ME = "127.0.0.1"
BY_FORM = hourly("ten") + route("form", apply="ten by form:log")
JSON_REFUSALS = "[http]\nbody = json\ncors = https://app.example\n"

# One policy for each status counts how often a request has been settled with it.
STATUSES = 200, 206, 302, 304, 403, 404, 410, 412, 416, 444, 499, 502
BY_STATUS = "".join(
    hourly(f"s{status}", 100)
    + route(f"s{status}", apply=f"s{status}", charge_on=status, **{"continue": "true"})
    for status in STATUSES
)


class Settlements:
    def logged_statuses(self, server):
        raise NotImplementedError

    def assert_settled_as_logged(self, server, statuses):
        wait_until(lambda: len(self.logged_statuses(server)) >= len(statuses), server.log)
        server.stop()
        self.assertCountEqual(self.logged_statuses(server), statuses)
        charges = Counter({status: 100 - self.remaining(f"s{status}", ME) for status in STATUSES})
        self.assertEqual(+charges, Counter(statuses))

    def assert_answers_are_settled(self, server, rows):
        """A row has the status, the target and any headers."""
        for status, target, *headers in rows:
            self.assertEqual(server.ask(target, headers=headers).status, status, (target, headers))
        self.assert_settled_as_logged(server, [status for status, *_ in rows])


class ModuleBodies:
    def serve_bodies(self, policies):
        """Returns a server that proxies /reply, and its port for HTTP/2 without TLS."""
        raise NotImplementedError

    def test_100_continue_is_sent_once_and_only_for_a_body_that_can_be_read(self):
        server, _ = self.serve_bodies(BY_FORM)
        headers = [FORM, "Expect: 100-continue"]
        client = server.send("/reply", "GET", [*headers, "Content-Length: 7"])
        read_until(client, b"100 Continue\r\n\r\n")
        client.sendall(b"log=kim")
        with client, client.makefile("rb") as answer:
            self.assertRegex(answer.read(), rb"(?s)^HTTP/1.1 200 .*\r\n\r\nlog=kim$")
        self.assertEqual(self.remaining("ten", "kim"), 9)

        with server.send("/reply", "GET", [*headers, f"Content-Length: {LIMIT + 1}"]) as client:
            self.assertRegex(client.recv(100), b"^HTTP/1.1 413 ")

    def test_a_chunked_body_is_refused_before_it_ends(self):
        server, _ = self.serve_bodies(JSON_REFUSALS + BY_FORM)
        client = server.send("/reply", "GET", [FORM, "Transfer-Encoding: chunked"])
        client.sendall(b"%x\r\n%s" % (8 * LIMIT, padded(LIMIT + 1)))
        self.assertEqual(json.loads(server.receive(client).body)["status"], 413)
        self.assertEqual(self.stats()["http"]["invalid"], 1)

    def test_a_body_that_is_cut_short_is_not_charged_and_reaches_no_application(self):
        server, _ = self.serve_bodies(BY_FORM)
        with server.send("/held", "GET", [FORM, "Content-Length: 20"]) as client:
            client.sendall(b"log=kim")
            client.shutdown(socket.SHUT_WR)
            self.assertNotIn(b" 200 ", client.recv(100))
        self.assertFalse(self.backend.arrivals.acquire(blocking=False))
        self.assertEqual(self.stats()["policies"]["ten"]["allowed"], 0)

    def test_a_connection_survives_delays_and_denials_after_its_bodies_were_read(self):
        paced = "[policy paced]\nalgorithm = leaky-bucket\nlimit = 20/s\nqueue = 9\n"
        routes = hourly("two", 2) + paced + route("form", apply="two by form:log, paced")
        server, _ = self.serve_bodies(JSON_REFUSALS + routes)
        with closing(HTTPConnection(ME, server.port, TIMEOUT)) as client:
            client.connect()
            client.auto_open = False
            for status, body in (
                (200, padded(LIMIT)),
                (200, b"log=kim"),
                (429, padded(LIMIT)),
                (429, b"log=kim"),
                (200, b"log=lee"),
            ):
                client.request("POST", "/reply", body, dict([FORM.split(": ")]))
                answer = client.getresponse()
                self.assertEqual((answer.status, answer.read() == body), (status, status == 200))

    def test_http2_bodies_are_read_with_and_without_a_length(self):
        _, port = self.serve_bodies(JSON_REFUSALS + BY_FORM)

        def post(body, *options):
            command = [program("curl"), "--disable", "--noproxy", "*", "--silent", "-H", FORM]
            command += ["--http2-prior-knowledge", "--request", "POST", *options]
            command += [f"http://{ME}:{port}/reply"]
            return subprocess.run(command, input=body, capture_output=True, timeout=TIMEOUT).stdout

        for options in ("--data-binary", "@-"), ("--upload-file", "-"):
            for body in b"log=kim", padded(LIMIT):
                self.assertEqual(post(body, *options), body, options)
            post(padded(LIMIT + 1), *options)  # curl may see the stream's reset before the 413
        self.assertEqual(self.remaining("ten", "kim"), 6)
        self.assertEqual(self.stats()["http"]["invalid"], 2)
        self.assertEqual(json.loads(post(b"log=a&log=b", "--data-binary", "@-"))["status"], 400)


class ModuleRefusals:
    def serve_refusals(self, policies):
        """Returns a server with the page "sorry" for 429 at /paged. It denies /403 with 403."""
        raise NotImplementedError

    def test_the_sites_error_page_wins_over_json_and_gets_the_cors_headers(self):
        server = self.serve_refusals(JSON_REFUSALS + hourly("shut", 0) + route("all", apply="shut"))
        paged, plain, other = (
            server.ask(path, headers=[ORIGIN]) for path in ("/paged", "/", "/403")
        )
        self.assertEqual((paged.status, paged.body), (429, b"sorry"))
        self.assertNotIn("json", paged.headers.get("Content-Type", ""))
        for answer, status in (plain, 429), (other, 403):
            self.assertEqual((answer.status, json.loads(answer.body)["status"]), (status, status))
        for answer in paged, plain, other:
            allowed = answer.headers.get_all("Access-Control-Allow-Origin")
            self.assertEqual(allowed, ["https://app.example"])
