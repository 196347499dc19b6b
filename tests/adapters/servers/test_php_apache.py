"""The PHP extension under Apache, which passes no variable for the Authorization header."""

from base64 import b64encode

from conformance import Conformance
from harness import EXAMPLES, Site, hourly
from php_apache import FpmBehindApache, ModPhp
from php_server import cases_of

FALLBACK = "the key is the client's address, because the request has no header:authorization"
BASIC = "Basic " + b64encode(b"ann:a:b").decode()

# Frameworks ship an .htaccess file like this.
REWRITE = """
RewriteEngine On
RewriteRule ^page$ index.php [L,E=HTTP_AUTHORIZATION:%{HTTP:Authorization}]
RewriteRule ^old$ page2 [L,E=HTTP_AUTHORIZATION:%{HTTP:Authorization}]
RewriteRule ^page2$ index.php [L]
"""


CASES = ["credential", "key_header", "a_host", "stricter", "body", "charge_on", "refund_on"]
CASES += ["the_cost_is", "settled_once", "problem_details", "preflights"]


class ModPhpConformance(cases_of(Conformance, *CASES), Site):
    server_type = ModPhp


class Authorization(Site):
    def setUp(self):
        super().setUp()
        self.configure(hourly("ten") + "[route a]\nmatch = /*\napply = ten by header:Authorization")

    def assert_is_the_key(self, server, value, target="/index.php"):
        answer = server.ask(target, headers=[f"Authorization: {value}"])
        self.assertEqual((answer.status, answer.body), (200, b"ok"), server.log())
        self.assertEqual(self.remaining("ten", value), 9)
        self.assertNotIn(FALLBACK, server.log())

    def test_mod_php_rebuilds_it_if_the_list_of_headers_is_disabled(self):
        script = """
            function apache_request_headers() { exit('this must not run'); }
            (new Ratemap\\Limiter())->guard();
            echo 'ok';
        """
        settings = "disable_functions = apache_request_headers"
        server = ModPhp(self, script=script, settings=settings).start()
        self.assert_is_the_key(server, BASIC)
        self.assert_is_the_key(server, 'Digest username="ann"')

    def test_fpm_gets_it_with_the_setting_in_the_manual(self):
        server = FpmBehindApache(self, (EXAMPLES / "php-apache.conf").read_text()).start()
        self.assert_is_the_key(server, "Bearer k")

    def test_fpm_finds_what_a_rewrite_rule_passed_and_otherwise_logs_the_fallback_once(self):
        server = FpmBehindApache(self, access_file=REWRITE).start()
        self.assert_is_the_key(server, "Bearer a", "/page")
        self.assert_is_the_key(server, "Bearer b", "/old")

        for _ in range(3):
            server.ask("/index.php", headers=["Authorization: Bearer c"])
        self.assertEqual(self.remaining("ten", "127.0.0.1"), 7)
        self.assertEqual(server.log().lower().count(FALLBACK), 1, server.log())
