"""Internal redirects, `return`, delays and disconnects in nginx."""

import http.client
import os
import signal
import socket
import subprocess
import time
from contextlib import closing

from conformance import FAR, ONE_PERMIT
from harness import TIMEOUT, hourly, program, wait_until
from nginx_server import NginxSite


def paced(rate):
    return f"[policy paced]\nalgorithm = leaky-bucket\nlimit = {rate}\nqueue = 50\n"


class Redirects(NginxSite):
    def test_a_request_is_charged_once_however_it_is_redirected(self):
        server = self.nginx(
            hourly("many", 100),
            """ratemap many;
            location / { index page.html; }
            location /try { try_files /none /page.html?tried; }
            location /named { try_files /none @app; }
            location /error { error_page 404 =200 /page.html; }
            location /rewrite { rewrite ^ /page.html last; }
            location /accel { proxy_pass http://127.0.0.1:$server_port/upstream; }
            location /upstream { ratemap off; add_header X-Accel-Redirect /page.html; return 200; }
            location @app { proxy_pass http://backend; }""",
        )
        (server.folder / "page.html").write_text("ok")
        for used, target in enumerate(["/", "/try", "/named", "/error", "/rewrite", "/accel"], 1):
            with self.subTest(target):
                answer = server.ask(target)
                self.assertEqual((answer.status, answer.body), (200, b"ok"))
                self.assertEqual(answer.headers.get_all("X-RateLimit-Remaining"), [f"{100 - used}"])
                self.assert_logged(server, target, status="PASSED", remaining=f"{100 - used}")

    def test_the_first_location_that_has_a_limit_decides(self):
        server = self.nginx(
            hourly("one", 1),
            "location / { try_files /none @app; }"
            "location @app { ratemap one; proxy_pass http://backend; }",
        )
        self.assertEqual(server.statuses(3), {200: 1, 429: 2})

    def test_an_error_page_has_the_headers_and_variables_and_is_not_denied_itself(self):
        server = self.nginx(
            hourly("shut", 0), "ratemap shut; error_page 429 /page.html; location / { ssi on; }"
        )
        (server.folder / "page.html").write_text('<!--# echo var="ratemap_policy" -->')
        answer = server.ask()
        self.assertEqual((answer.status, answer.body), (429, b"shut"))
        self.assertEqual(answer.headers.get_all("X-RateLimit-Limit"), ["0"])
        self.assertEqual(self.stats()["policies"]["shut"]["denied"], 1)

    def test_routes_see_the_original_request_and_not_the_get_of_an_error_page(self):
        server = self.nginx(
            hourly("shut", 0) + "[route r]\nmatch = GET /a\napply = shut by ip\n",
            """ratemap routes; error_page 404 =200 /page;
            location /page { empty_gif; } location /b { rewrite ^ /a last; }
            location /a { rewrite ^ /missing last; }""",
        )
        self.assertEqual(server.ask("/a").status, 429)
        self.assertEqual(server.ask("/b").status, 200)
        self.assertEqual(server.ask("/a", "POST").status, 200)

    def test_subrequests_are_not_charged(self):
        server = self.nginx(
            hourly("ten"),
            """ratemap ten;
            location / { ssi on; auth_request /auth; }
            location /free { ratemap off; auth_request /auth; empty_gif; }
            location /auth { return 204; } location /part { return 200 part; }""",
        )
        (server.folder / "page.html").write_text('<!--# include virtual="/part" -->' * 2)
        self.assertEqual(server.ask("/page.html").body, b"partpart")
        self.assertEqual(server.ask("/free").status, 200)
        self.assertEqual(self.remaining("ten", "127.0.0.1"), 9)

    def test_our_headers_replace_upstream_headers_that_are_not_stricter(self):
        server = self.nginx(
            hourly("ten"),
            """location / { ratemap ten; proxy_pass http://127.0.0.1:$server_port/upstream; }
            location /upstream {
                add_header x-ratelimit-limit 999; add_header Retry-After 7; return 200;
            }""",
        )
        headers = server.ask().headers
        self.assertEqual(headers.get_all("X-RateLimit-Limit"), ["10"])
        self.assertEqual(headers.get_all("Retry-After"), ["7"])

    def test_the_address_is_the_one_that_realip_sets_even_in_a_location(self):
        server = self.nginx(
            hourly("ten"), "location / { set_real_ip_from 127.0.0.1; ratemap ten; empty_gif; }"
        )
        server.ask(headers=["X-Real-IP: 2001:db8:1:2::9"])
        self.assertEqual(self.remaining("ten", "2001:db8:1:2::/64"), 9)

    def test_a_header_is_found_behind_many_others(self):
        server = self.nginx(hourly("ten") + "[route r]\nmatch = /\napply = ten by header:K\n")
        server.ask(headers=[*(f"H{number}: x" for number in range(70)), "K: alice"])
        self.assertEqual(self.remaining("ten", "alice"), 9)


class Return(NginxSite):
    def test_every_kind_of_return_is_limited_after_set_has_run(self):
        server = self.nginx(
            hourly("two", 2),
            """ratemap two key=$who; set $who $uri;
            if ($uri = /server) { return 200 ok; }
            location /text { return 200 ok; }
            location /empty { return 204; }
            location /refusal { return 403; }
            location /moved { return 301 /text; }
            location /rewritten { rewrite ^ /text redirect; }
            location /set { set $who alice; if ($who) { return 200 ok; } }""",
        )
        kinds = {"/server": 200, "/text": 200, "/empty": 204, "/refusal": 403, "/moved": 301}
        for target, status in (kinds | {"/rewritten": 302, "/set": 200}).items():
            with self.subTest(target):
                answers = [server.ask(target) for _ in range(3)]
                self.assertEqual([answer.status for answer in answers], [status, status, 429])
                left = [answer.headers.get_all("X-RateLimit-Remaining") for answer in answers]
                self.assertEqual(left, [["1"], ["0"], ["0"]])
                self.assertIn(b"429 Too Many Requests", answers[2].body)
                self.assertIsNone(answers[2].headers["Location"])
        self.assertEqual(self.remaining("two", "alice"), 0)

    def test_a_connection_survives_delays_and_denials_of_requests_with_bodies(self):
        server = self.nginx(
            paced("20/s") + hourly("six", 6),
            """ratemap paced; ratemap six; add_header Connection-Number $connection always;
            location /text { return 200 ok; } location /moved { return 301 /text; }
            location /app { proxy_pass http://backend; }""",
        )
        start, answers = time.monotonic(), []
        with closing(http.client.HTTPConnection("127.0.0.1", server.port, TIMEOUT)) as client:
            for target in ["/text", "/moved", "/app"] * 3:
                client.request("POST", target, b"x" * 50000)
                answers.append(client.getresponse())
                answers[-1].read()
        self.assertGreater(time.monotonic() - start, 0.24)
        self.assertEqual([answer.status for answer in answers], [200, 301, 200] * 2 + [429] * 3)
        self.assertEqual(len(answers[4].headers.get_all("Location")), 1)
        self.assertEqual(len({answer.headers["Connection-Number"] for answer in answers}), 1)


class Waits(NginxSite):
    def test_workers_serve_others_during_delays_and_a_disconnect_ends_one(self):
        server = self.nginx(
            paced("1/h"),
            "ratemap paced; location / { empty_gif; } location /text { return 200 ok; }"
            "location /free { ratemap off; empty_gif; }",
        )
        server.ask()
        targets = [f"{path}?{number}" for path in ("/", "/text") for number in range(10)]
        waiting = list(map(server.send, targets))
        wait_until(lambda: self.stats()["policies"]["paced"]["allowed"] == 21)
        self.assertEqual(server.statuses(8, "/free"), {200: 8})
        for connection, target in zip(waiting, targets, strict=True):
            connection.close()
            self.assert_logged(server, target, code="499", status="DELAYED")
            self.assertGreater(float(server.logged(target)["delay"]), 3000)

    def test_a_client_that_disconnected_before_its_request_was_read_keeps_no_permit(self):
        server = self.nginx(
            paced("1/h") + ONE_PERMIT, "ratemap paced; ratemap one; location / { empty_gif; }"
        )
        server.ask()
        wait_until(lambda: self.remaining("one", "127.0.0.1") == 1)
        os.killpg(server.process.pid, signal.SIGSTOP)
        server.send("/gone").close()
        os.killpg(server.process.pid, signal.SIGCONT)
        self.assert_logged(server, "/gone", code="499", status="DELAYED")
        wait_until(lambda: self.remaining("one", "127.0.0.1") == 1)

    def test_headers_count_from_the_response_and_not_from_the_start_of_a_delay(self):
        server = self.nginx(paced("1/s"), "ratemap paced; location / { empty_gif; }")
        answers = list(map(server.receive, [server.send() for _ in range(4)]))

        # The reset is one second after the last response, rounded up. Counted from the time of the
        # check, it would be three seconds later.
        latest = max(int(answer.headers["X-RateLimit-Reset"]) for answer in answers)
        self.assertLess(latest, time.time() + 3.5)

    def test_http2_streams_are_limited_delayed_and_release_their_permits(self):
        port = self.free_port()
        server = self.nginx(
            hourly("ten") + paced("50/s") + ONE_PERMIT.replace("limit = 1", "limit = 100"),
            f"""listen 127.0.0.1:{port} ssl http2;
            ssl_certificate {self.make_certificate()}; ssl_certificate_key {self.folder}/key;
            ratemap ten key=$uri; ratemap paced; ratemap one;
            location /gif {{ empty_gif; }} location /text {{ return 200 ok; }}""",
        )
        for path in "gif", "text":
            report = "%{stderr}%{http_version} %{http_code} %header{x-ratelimit-limit}\n"
            command = [program("curl"), "--disable", "--noproxy", "*", "--no-progress-meter"]
            command += [
                "--parallel",
                "--cacert",
                self.folder / "certificate",
                "--write-out",
                report,
            ]
            command += [f"https://127.0.0.1:{port}/{path}?[1-14]"]
            done = subprocess.run(command, capture_output=True, timeout=TIMEOUT)
            lines = sorted(done.stderr.decode().splitlines())
            self.assertEqual(lines, ["2 200 10"] * 10 + ["2 429 10"] * 4, server.log())
        wait_until(lambda: self.remaining("one", "127.0.0.1") == 100)

    def test_a_permit_is_released_when_the_upstream_cannot_be_reached(self):
        server = self.nginx(
            ONE_PERMIT,
            f"ratemap one; location /down {{ proxy_pass http://127.0.0.1:{self.free_port()}; }}",
        )
        self.assertEqual(server.ask("/down").status, 502)
        wait_until(lambda: self.remaining("one", "127.0.0.1") == 1)

    def test_workers_serve_others_while_redis_is_slow_and_a_disconnect_is_not_charged(self):
        redis, section = self.start_redis()
        server = self.nginx(
            section + FAR + hourly("near", 100),
            """ratemap far key=$arg_k; ratemap near key=$arg_k;
            location / { empty_gif; } location /text { return 200 ok; }
            location /free { ratemap off; empty_gif; }""",
        )
        wait_until(lambda: server.ask("/?k=probe").status == 200, server.log)

        def waited():
            return self.stats()["policies"]["far"]["waited"]

        before = waited()
        redis.send_signal(signal.SIGSTOP)
        waiting = [server.send(f"{path}?k=stays") for path in ("/", "/text") * 7]
        with server.send("/?k=leaves") as leaving:
            wait_until(lambda: waited() == before + 15, self.stats)
            leaving.shutdown(socket.SHUT_RDWR)
        self.assert_logged(server, "/?k=leaves", code="499", status="PENDING")
        self.assertEqual(server.statuses(8, "/free"), {200: 8})

        redis.send_signal(signal.SIGCONT)
        statuses = sorted(server.receive(connection).status for connection in waiting)
        self.assertEqual(statuses, [200] * 10 + [429] * 4)
        self.assertEqual(self.remaining("near", "stays"), 90)
        wait_until(lambda: self.remaining("far", "leaves") == 10)
        self.assertEqual(self.remaining("near", "leaves"), 100)
