"""How nginx reads bodies, settles requests and refuses them, for routes that ask for that."""

import json
import time

from conformance_bodies import FORM, LIMIT, padded
from conformance_matching import route
from harness import TIMEOUT, hourly
from module_routes import (
    BY_FORM,
    BY_STATUS,
    JSON_REFUSALS,
    ME,
    ModuleBodies,
    ModuleRefusals,
    Settlements,
)
from nginx_server import NginxSite

PROXY = "proxy_pass http://backend;"
TEAPOT = "proxy_pass http://backend/reply?status=418&;"


class Settling(Settlements, NginxSite):
    def logged_statuses(self, server):
        return [int(line.split()[1]) for line in server.access_log.read_text().splitlines()]

    def serve(self, locations, policies=BY_STATUS):
        server = self.nginx(policies, f"ratemap routes; location /reply {{ {PROXY} }} {locations}")
        (server.folder / "page.html").write_text("page")
        return server

    def test_the_last_status_counts_after_redirects_error_pages_and_subrequests(self):
        server = self.serve(
            f"""location /try {{ try_files /none /reply?status=410; }}
            location /paged {{ error_page 404 /page.html; }}
            location /healed {{ error_page 404 =200 /page.html; }}
            location /passed {{ error_page 404 = /reply?status=302; }}
            location /lost {{ error_page 403 /none; return 403; }}
            location /reply/caught {{ {PROXY} proxy_intercept_errors on; error_page 410 = /none; }}
            location /return {{ return 404; }} location /text {{ return 404 gone; }}
            location /down {{ proxy_pass http://127.0.0.1:{self.free_port()}; }}
            location /guarded {{ auth_request /refuse; }} location /refuse {{ return 403; }}
            location /ssi {{ ssi on; return 200 '<!--# include virtual="/none" -->';
                default_type text/html; }}"""
        )
        rows = [(404, target) for target in ("/none", "/paged", "/lost", "/return", "/text")]
        rows += [(410, "/try"), (200, "/healed"), (302, "/passed"), (502, "/down")]
        rows += [(404, "/reply/caught?status=410"), (404, "/reply?X-Accel-Redirect=/none")]
        self.assert_answers_are_settled(server, [*rows, (403, "/guarded"), (200, "/ssi")])

    def test_the_status_is_the_one_after_ranges_and_conditions(self):
        rows = [
            (206, "Range: bytes=0-1"),
            (416, "Range: bytes=9-"),
            (304, "If-None-Match: *"),
            (200, 'If-None-Match: "other"'),
            (412, 'If-Match: "other"'),
        ]
        rows = [(status, "/page.html", header) for status, header in rows]
        self.assert_answers_are_settled(self.serve(""), rows)

    def test_a_request_without_a_whole_response_is_settled_as_it_is_logged(self):
        server = self.serve(
            "location /try { try_files /none @shut; } location @shut { return 444; }"
        )
        with server.send("/try") as client:
            self.assertEqual(client.recv(1), b"")
        with server.send("/reply?status=404&wait=1"):
            self.assertTrue(self.backend.arrivals.acquire(timeout=TIMEOUT))
        server.logged("/reply?status=404&wait=1")
        with server.send("/reply?status=410&pause=0.2&X-Accel-Buffering=no") as client:
            self.assertTrue(client.recv(1))
        self.assertEqual(server.ask("/reply?pause=0.1&X-Accel-Buffering=no").body, b"ok")
        self.assert_settled_as_logged(server, [444, 499, 410, 200])

    def test_a_status_that_comes_before_the_check_is_logged_if_a_route_would_charge_it(self):
        policies = hourly("ten") + route("scan", "/a/*", "ten", charge_on="413 444")
        server = self.serve("location ~ shut { return 444; } client_max_body_size 1;", policies)
        with server.send("/b/shut") as client:
            client.recv(1)
        self.assertNotIn("cannot charge", server.log())
        with server.send("/a/shut") as client:
            client.recv(1)
        self.assertIn("route scan cannot charge this 444", server.log())
        server.reload()
        self.assertEqual(server.ask("/a", "POST", body=b"large").status, 413)
        self.assertIn("route scan cannot charge this 413", server.log())

    def test_the_cost_can_be_the_length_of_a_file(self):
        policies = hourly("ten") + route("all", apply="ten", cost="response-header:Content-Length")
        self.assertEqual(self.serve("", policies).ask("/page.html").body, b"page")
        self.assertEqual(self.remaining("ten", ME), 10 - len("page"))


class Bodies(ModuleBodies, NginxSite):
    def serve_bodies(self, policies):
        port = self.free_port()
        directives = f"listen 127.0.0.1:{port} http2; ratemap routes; location / {{ {PROXY} }}"
        return self.nginx(policies, directives), port

    def test_the_upstream_gets_the_whole_body_however_nginx_buffers_it(self):
        locations = {
            "file": f"client_body_in_file_only clean; {PROXY}",
            "small": f"client_body_buffer_size 1k; {PROXY}",
            "large": f"client_body_buffer_size 1m; {PROXY}",
            "unbuffered": f"proxy_request_buffering off; proxy_http_version 1.1; {PROXY}",
            "named": "try_files /none @app;",
            "return": "error_page 418 = @app; return 418;",
            "late": "ratemap off; try_files /none @app;",
            "read": f"ratemap off; proxy_intercept_errors on; error_page 418 = @app; {TEAPOT}",
        }
        server = self.nginx(
            BY_FORM.replace("10/h", "100/h"),
            f"ratemap routes; location @app {{ {PROXY} }}"
            + "".join(f"location /reply/{name} {{ {text} }}" for name, text in locations.items()),
        )
        for name in locations:
            for body in b"log=kim", padded(LIMIT), [b"a=b&", padded(LIMIT - 4)]:
                answer = server.ask(f"/reply/{name}", "POST", [FORM], body=body)
                whole = b"".join(body) if isinstance(body, list) else body
                self.assertTrue(answer.body == whole, (name, answer.status))
        self.assertEqual(self.remaining("ten", "kim"), 100 - 3 * len(locations))

    def test_workers_serve_others_while_bodies_arrive(self):
        server, _ = self.serve_bodies(BY_FORM.replace("10/h", "100/h"))
        waiting = [server.send("/reply", "GET", [FORM, "Content-Length: 7"]) for _ in range(20)]
        self.assertEqual(server.statuses(8), {200: 8})
        for client in waiting:
            client.sendall(b"log=kim")
        self.assertEqual({server.receive(client).body for client in waiting}, {b"log=kim"})

    def test_a_body_that_return_discards_is_a_key_fallback(self):
        server = self.nginx(
            BY_FORM,
            "ratemap routes; location /text { return 200 ok; } location /moved { return 301 /a; }",
        )
        for target, status in ("/text", 200), ("/moved", 301):
            for body in b"log=kim", padded(LIMIT), [b"log=kim"]:
                self.assertEqual(server.ask(target, "POST", [FORM], body=body).status, status)
        self.assertEqual(self.remaining("ten", ME), 4)
        self.assertEqual(self.stats()["routes"]["form"]["key_fallbacks"], 6)
        self.assertIn("form:log", server.log())

    def test_an_error_page_gets_no_unchecked_body(self):
        server = self.nginx(
            hourly("shut", 0) + route("form", apply="shut by form:log"),
            f"ratemap routes; error_page 400 413 = @app; location / {{ {PROXY} }}"
            f"location @app {{ {PROXY} }}",
        )
        large = server.ask("/reply", "POST", [FORM], body=[b"log=kim&", padded(LIMIT)])
        self.assertEqual(large.body, b"ok")

        client = server.send("/reply", "GET", [FORM, "Transfer-Encoding: chunked"])
        client.sendall(b"7\r\nlog=kim\r\n")
        time.sleep(0.05)
        client.sendall(b"invalid\r\n")
        self.assertEqual(server.receive(client).status, 429)


class Refusals(ModuleRefusals, NginxSite):
    def serve_refusals(self, policies):
        return self.nginx(
            policies,
            """ratemap routes; error_page 404 /page; location /page { return 200 sorry; }
            location /paged { error_page 429 /page; } location /403 { ratemap_status 403; }
            location /text { return 200 ok; } location /moved { return 301 /text; }
            location /rule { ratemap shut; }""",
        )

    def test_return_and_a_directive_are_refused_with_json_too(self):
        server = self.serve_refusals(JSON_REFUSALS + hourly("shut", 0) + route("all", apply="shut"))
        for target in "/text", "/moved", "/rule":
            self.assertEqual(json.loads(server.ask(target).body)["policy"], "shut")

    def test_a_host_line_that_contradicts_the_target_is_refused_only_if_a_route_asks(self):
        server = self.nginx(hourly("ten") + route("host", "/host", "ten by host"))
        for path, host, status in ("host", "A:81", 200), ("host", "b", 400), ("other", "b", 200):
            self.assertEqual(
                server.ask(f"http://a/{path}", headers=[f"Host: {host}"]).status, status
            )
