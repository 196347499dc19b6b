"""How Apache reads bodies, settles requests and refuses them, for routes that ask for that."""

import json

from apache_server import Event
from conformance_bodies import FORM, LIMIT, padded
from conformance_matching import route
from harness import TIMEOUT, hourly, wait_until
from module_routes import BY_FORM, BY_STATUS, ModuleBodies, ModuleRefusals, Settlements
from test_apache_directives import AUTH_MODULES, ApacheSite, login
from test_apache_requests import script


class Settling(Settlements, ApacheSite):
    def logged_statuses(self, server):
        lines = server.access_file.read_text().splitlines()
        return [int(json.loads(line)["code"]) for line in lines]

    def start(self, directives="", policies=BY_STATUS):
        self.configure(policies)
        server = Event(self, modules=["rewrite", "include", "cgi", "alias", *AUTH_MODULES])
        server.publish("page.shtml", '<!--#include virtual="/none" -->')
        server.publish("gone.cgi", script(r'printf "Status: 410\n\n"'), 0o755)
        server.publish("onward.cgi", script(r'printf "Location: /none\n\n"'), 0o755)
        server.directives = f"""
            Ratemap routes
            FallbackResource disabled
            <Directory {server.documents}>
                Options FollowSymLinks Includes ExecCGI
                RewriteEngine on
                RewriteRule ^first$ /second [L]
                RewriteRule ^second$ /gone.cgi [L]
                RewriteRule ^(forbidden|lost)$ - [F]
            </Directory>
            <Files *.cgi>
                SetHandler cgi-script
            </Files>
            <Files *.shtml>
                SetOutputFilter INCLUDES
            </Files>
            {directives}
        """
        return server.start()

    def test_the_last_status_counts_after_redirects_error_pages_and_subrequests(self):
        pages = {"paged": "/ok.txt", "passed": "/gone.cgi", "away": "http://example.com/"}
        server = self.start(
            "".join(
                f"<Location /{name}>\nErrorDocument 404 {page}\n</Location>\n"
                for name, page in pages.items()
            )
            + "<Location /reply/caught>\nProxyErrorOverride on\nErrorDocument 403 /gone.cgi\n"
            + "</Location>"
        )
        rows = [(404, "/none"), (404, "/paged"), (410, "/passed"), (302, "/away"), (410, "/first")]
        rows += [(403, "/forbidden"), (404, "/onward.cgi"), (410, "/reply/caught?status=403")]
        self.assert_answers_are_settled(server, [*rows, (200, "/page.shtml")])

    def test_a_missing_error_document_is_settled_as_it_is_logged(self):
        server = self.start("ErrorDocument 403 /none")
        self.assertEqual(server.ask("/lost").status, 403)
        self.assert_settled_as_logged(server, [int(server.accesses(1)[0]["code"])])

    def test_the_status_is_the_one_after_ranges_and_conditions(self):
        rows = [
            (206, "Range: bytes=0-0"),
            (416, "Range: bytes=9-"),
            (304, "If-None-Match: *"),
            (412, 'If-Match: "other"'),
        ]
        rows = [(status, "/ok.txt", header) for status, header in rows]
        self.assert_answers_are_settled(self.start(), rows)

    def test_a_request_without_a_whole_response_is_settled_as_it_is_logged(self):
        server = self.start()
        with server.send("/reply?status=404&wait=1"):
            self.assertTrue(self.backend.arrivals.acquire(timeout=TIMEOUT))
        self.backend.gate.set()
        with server.send("/reply?status=410&pause=0.2") as client:
            self.assertTrue(client.recv(1))
        self.assertEqual(server.ask("/reply?pause=0.1").body, b"ok")
        self.assert_settled_as_logged(server, [404, 410, 200])

    def test_a_denial_after_authentication_and_a_redirect_is_settled_with_its_status(self):
        limits = "RatemapStatus 403\nRatemap routes\nRatemap shut after=auth"
        server = self.start(
            self.behind_password(limits, "/gone.cgi"), BY_STATUS + hourly("shut", 0)
        )
        self.assert_answers_are_settled(server, [(403, "/first", *login())])

    def test_a_status_that_comes_before_the_check_is_logged_if_a_route_would_charge_it(self):
        policies = hourly("ten") + route("scan", "/a/*", "ten", charge_on="404")
        server = self.start("RedirectMatch 404 secret", policies)
        self.assertEqual([server.ask(path).status for path in ("/b/secret", "/a/b")], [404, 404])
        server.accesses(2)
        self.assertNotIn("cannot charge", server.log())
        self.assertEqual(server.ask("/a/secret").status, 404)
        wait_until(lambda: "route scan cannot charge this 404" in server.log(), server.log)

    def test_a_cost_header_that_the_site_removes_is_logged(self):
        policies = hourly("ten") + route("all", apply="ten", cost="response-header:X-Cost")
        server = self.serve(policies, "Ratemap routes\nHeader unset X-Cost", ["headers"])
        self.assertEqual(server.ask("/reply?X-Cost=5").status, 200)
        self.assertIn("no number in the header x-cost", server.log())


class Bodies(ModuleBodies, ApacheSite):
    def serve_bodies(self, policies):
        server = self.serve(policies, "Protocols h2c http/1.1\nRatemap routes", ["http2"])
        return server, server.port

    def test_a_script_gets_the_whole_body_however_it_is_reached(self):
        self.configure(BY_FORM.replace("10/h", "100/h"))
        server = Event(self, modules=["rewrite", "cgi", "mime", "negotiation"])
        for name in "echo.cgi", "index/echo.cgi":
            server.publish(name, script(r'printf "Content-Type: text/plain\n\n%s" "$(cat)"'), 0o755)
        server.directives = f"""
            Ratemap routes
            TypesConfig /dev/null
            AddHandler cgi-script .cgi
            MultiviewsMatch Handlers
            DirectoryIndex echo.cgi
            FallbackResource /echo.cgi
            <Directory {server.documents}>
                Options FollowSymLinks ExecCGI MultiViews
                RewriteEngine on
                RewriteRule ^(first|late)$ /second [L]
                RewriteRule ^second$ /echo.cgi [L]
            </Directory>
            <Location /late>
                Ratemap off
            </Location>
        """
        server.start()
        targets = "/echo.cgi", "/first", "/late", "/index/", "/nowhere", "/echo"
        for target in targets:
            for body in b"log=kim", padded(LIMIT):
                answer = server.ask(target, "POST", [FORM], body=body)
                self.assertTrue(answer.body == body, (target, answer.status))
        self.assertEqual(self.remaining("ten", "kim"), 100 - 2 * len(targets))


class Refusals(ModuleRefusals, ApacheSite):
    def serve_refusals(self, policies):
        self.configure(policies)
        server = Event(self)
        server.publish("sorry.txt", "sorry")
        server.directives = """
            Ratemap routes
            ErrorDocument 404 /sorry.txt
            <Location /paged>
                ErrorDocument 429 /sorry.txt
            </Location>
            <Location /403>
                RatemapStatus 403
            </Location>
        """
        return server.start()
