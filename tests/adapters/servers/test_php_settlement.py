"""Routes that read the body or the response, with guard() in a prepended file."""

import json
import socket
import struct

from conformance_bodies import FORM, padded
from conformance_matching import route
from harness import Site, hourly, wait_until
from php_apache import ModPhp
from php_server import PhpServer

STATUSES = [302, 401, 404, 499, 500]

# Each policy counts the responses with one status. The end of a request charges "seconds".
ROUTES = "".join(
    hourly(f"s{status}")
    + route(
        f"s{status}", apply=f"s{status} by query:case", charge_on=status, **{"continue": "true"}
    )
    for status in STATUSES
)
ROUTES += hourly("seconds", 1000) + route(
    "all", apply="seconds by query:case", cost="response-time"
)

# The script's code, the status that the client gets, and the one that counts.
ENDINGS = {
    "silent": ("http_response_code(404);", 404, 404),
    "exit": ("header('Location: /'); exit;", 302, 302),
    "line": ("header('HTTP/1.1 401 No'); echo 'a'; flush(); echo 'b';", 401, 401),
    "buffered": ("ob_start(); echo 'a'; http_response_code(404);", 404, 404),
    "callback": ("header_register_callback(fn () => http_response_code(401));", 401, 401),
    "shutdown": ("register_shutdown_function(fn () => http_response_code(404));", 404, 404),
    "throw": ("throw new Exception();", 500, 500),
    "fatal": ("eval('class A {} class A {}');", 500, 500),
    "displayed": ("ini_set('display_errors', '1'); throw new Exception();", 200, 500),
    "late": ("http_response_code(404); echo 'a'; flush(); throw new Exception();", 404, 404),
}


class Settlement:
    endings = ENDINGS

    def assert_settled_once(self, case, status):
        wait_until(lambda: self.remaining("seconds", case) < 1000)
        charges = {each: 10 - self.remaining(f"s{each}", case) for each in STATUSES}
        self.assertEqual(charges, dict.fromkeys(STATUSES, 0) | {status: 1})

    def test_a_request_is_settled_once_however_the_script_ends(self):
        script = "usleep(2000);" + "".join(
            f"if ($_GET['case'] === '{case}') {{ {code} }}"
            for case, (code, _, _) in self.endings.items()
        )
        server = self.serve(ROUTES, script)
        for case, (_, sent, counted) in self.endings.items():
            with self.subTest(case):
                self.assertEqual(server.ask(f"/?case={case}").status, sent)
                self.assert_settled_once(case, counted)

    def test_a_request_is_settled_once_when_a_write_detects_a_disconnect(self):
        script = "http_response_code(404); for (;;) { echo str_repeat('.', 999); usleep(999); }"
        with self.serve(ROUTES, script).send("/?case=gone") as client:
            self.assertTrue(client.recv(1))
            self.assertEqual(self.remaining("s404", "gone"), 9)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.assert_settled_once("gone", 404)

    def test_a_check_after_the_headers_is_settled_by_the_status_that_was_sent(self):
        script = """
            http_response_code(404); echo 'a'; flush();
            (new Ratemap\\Limiter())->checkRequest();
        """
        routes = hourly("ten") + route("all", apply="ten by all", charge_on="404")
        self.serve(routes, script).ask()
        wait_until(lambda: self.remaining("ten", "all") == 8)

    def test_the_script_gets_the_whole_body_both_parsed_and_raw(self):
        script = "report($_POST['log'] ?? null, file_get_contents('php://input'));"
        server = self.serve(hourly("ten") + route("all", apply="ten by form:log"), script)
        for method, parsed in ("POST", "kim"), ("PUT", None):
            answer = server.ask("/", method, [FORM], body=padded(40000))
            self.assertEqual(json.loads(answer.body), [parsed, padded(40000).decode()])
        self.assertEqual(self.remaining("ten", "kim"), 8)


class Fpm(Settlement, Site):
    endings = ENDINGS | {
        "status": ("header('Status: 404 Not Found');", 404, 404),
        "stale": ("header('HTTP/1.1 404 No'); @http_response_code(401);", 404, 404),
        "finish": ("http_response_code(401); fastcgi_finish_request(); nothing();", 401, 401),
    }

    def serve(self, routes, script):
        self.configure(routes)
        return PhpServer(self, script=script, workers=1, is_guarded=True).start()


class Module(Settlement, Site):
    endings = ENDINGS | {"status": ("http_response_code(401); header('Status: 404');", 401, 401)}

    def serve(self, routes, script):
        self.configure(routes)
        settings = f"auto_prepend_file = {self.folder}/guard.php"
        (self.folder / "guard.php").write_text("<?php (new Ratemap\\Limiter())->guard();")
        return ModPhp(self, script=script, settings=settings).start()
