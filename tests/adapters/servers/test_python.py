"""The Python middleware under gunicorn and uvicorn."""

import socket
from functools import partial

import python_server
from conformance import HTTP, TEN, Conformance, Preloaded, keep_only
from harness import TIMEOUT, WORKERS, Site, hourly, wait_until

HANDSHAKE = (
    b"GET /socket HTTP/1.1\r\nHost: example.com\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)
CLOSE_FRAME = b"\x88\x80\0\0\0\0"


class LoadedByEachWorker(Conformance):
    def test_a_worker_that_starts_while_the_file_is_bad_logs_why(self):
        server = self.serve(TEN)
        self.configure("[policy ten]\nlimit = plenty")
        server.kill_workers()
        wait_until(lambda: server.log().count("keeping the live policies") == WORKERS, server.log)
        self.assertIn('"plenty"', server.log())


class Gunicorn(LoadedByEachWorker, Site):
    server_type = python_server.Gunicorn
    notices_hang_ups = False

    def test_targets_that_only_gunicorn_accepts_do_not_bypass_a_limit(self):
        server = self.serve(hourly("shut", 0) + "[route a]\nmatch = /a/b\napply = shut by ip")
        for target, headers in ("/x/a/b", ["SCRIPT_NAME: /x"]), ("x:/a/b", []), ("/a/b#c", []):
            with self.subTest(target):
                self.assertEqual(server.ask(target, headers=headers).status, 429)

    def test_a_server_that_starts_without_a_valid_file_fails_open_until_there_is_one(self):
        server = self.serve("[policy ten]\nlimit = plenty")
        self.assertEqual(server.statuses(20, "/ten"), {200: 20})
        self.assertEqual(server.log().count('"plenty"'), WORKERS)
        self.configure(HTTP + TEN)
        wait_until(lambda: server.ask("/ten").status == 429)


class PreloadedGunicorn(Preloaded, Site):
    server_type = python_server.PreloadedGunicorn
    notices_hang_ups = False


class GunicornWithUvicornWorkers(LoadedByEachWorker, Site):
    server_type = python_server.GunicornWithUvicornWorkers


# It differs from Uvicorn only in how workers are replaced, and in its flag for proxy headers.
keep_only(GunicornWithUvicornWorkers, "workers_are_killed|file_is_bad|forwarded")


class Uvicorn(LoadedByEachWorker, Site):
    server_type = python_server.Uvicorn

    def test_a_websocket_holds_its_permit_until_it_is_closed(self):
        server = self.serve(
            "[policy one]\nalgorithm = concurrency\nlimit = 1\nhold = 1h\n"
            "[route socket]\nmatch = GET /socket\napply = one by all\n"
        )
        connect = partial(socket.create_connection, ("127.0.0.1", server.port), TIMEOUT)
        with connect() as first, connect() as second:
            for connection, status in (first, b" 101 "), (second, b" 403 "):
                connection.sendall(HANDSHAKE)
                self.assertIn(status, connection.recv(4096))
            first.sendall(CLOSE_FRAME)
        wait_until(lambda: self.remaining("one", "all") == 1)
