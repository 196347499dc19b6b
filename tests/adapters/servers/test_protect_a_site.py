"""docs/how-to/protect-a-site.md, with a stand-in for WordPress."""

import ipaddress
import re
import shlex
import shutil
import time
from collections import Counter
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from apache_server import Event, Prefork
from conformance_bodies import FORM, LIMIT, padded
from conformance_matching import route
from harness import SOURCE, hourly, tally
from manual_servers import PageNginx, PageSite, PlainFpm, page_apache
from php_apache import mod_php
from php_server import FASTCGI_PARAMS

FIXTURE = Path(__file__).with_name("wordpress")
SHOP, BLOG = "Host: shop.example", "Host: blog.example"
CRAWLER = "User-Agent: Mozilla/5.0 (compatible; ExampleBot/2.1)"
OFFICE = "127.0.9.7"


def addresses(count):
    return [str(ipaddress.ip_address("127.0.1.1") + number) for number in range(count)]


class ProtectedSite:
    page = "protect-a-site.md"

    def start_server(self):
        raise NotImplementedError

    def setUp(self):
        super().setUp()
        for name in "shop", "blog":
            root = self.folder / "srv" / name
            shutil.copytree(FIXTURE, root, copy_function=shutil.copyfile)
            root.chmod(0o755)
            (root / "htaccess").rename(root / ".htaccess")
        self.attempts_file = self.folder / "srv/attempts"
        self.attempts_file.touch()
        self.attempts_file.chmod(0o666)

        (office,), (policies,) = self.blocks("text"), self.blocks("ini")
        (self.folder / "office.txt").write_text(office.replace("192.0.2.", "127.0.9."))
        self.configure(policies)
        self.server = self.start_server()
        self.assertNotIn("warning: ", self.server.log())

    def log_in(self, name, password="wrong", source="127.0.0.1", host=SHOP, target="/wp-login.php"):
        body = urlencode({"log": name, "pwd": password}).encode()
        return self.server.ask(target, "POST", [host, FORM], source, body)

    def attempts(self):
        return Counter(self.attempts_file.read_text().splitlines())

    def assert_banned_for_an_hour(self, answer):
        self.assertEqual(answer.status, 429)
        self.assertIn(int(answer.headers["Retry-After"]), range(3000, 3601))

    def test_of_200_parallel_guesses_from_one_address_5_reach_the_application(self):
        guesses = [partial(self.log_in, f"user{number}") for number in range(200)]
        self.assertEqual(tally(guesses), {200: 5, 429: 195})
        self.assert_banned_for_an_hour(self.log_in("kim", "right", host=BLOG))
        self.assertEqual(self.attempts().total(), 5)
        self.assertEqual(self.server.ask(headers=[SHOP]).body, b"shop")
        self.assertEqual(self.log_in("kim", "right", "127.0.0.2").status, 302)

    def test_of_200_parallel_guesses_for_one_account_5_reach_it_and_only_on_that_host(self):
        names = ["admin", "ADMIN", " Admin "]
        guesses = [
            partial(self.log_in, names[number % 3], source=source)
            for number, source in enumerate(addresses(200))
        ]
        self.assertEqual(tally(guesses), {200: 5, 429: 195})
        self.assert_banned_for_an_hour(self.log_in("admin", "right", host="Host: SHOP.example.:80"))
        self.assertEqual(self.attempts(), {"shop admin": 5})
        self.assertEqual(self.log_in("admin", "right", host=BLOG).status, 302)
        self.assertEqual(self.log_in("admin", "right", OFFICE).status, 302)

        page = (SOURCE / "docs/how-to" / self.page).read_text()
        self.ratemap(*shlex.split(re.search("`ratemap (unban .*?)`", page)[1]))
        self.assertEqual(self.log_in("admin", "right").status, 302)

    def test_successful_logins_are_never_counted_and_no_redirect_earns_a_guess(self):
        for _ in range(10):
            self.assertEqual(self.log_in("kim", "right").status, 302)
        for left in range(5, 0, -1):
            self.assertEqual(self.log_in("kim", "right").status, 302)
            self.assertEqual(
                self.log_in("admin", target="/wp-login.php?action=postpass").status, 302
            )
            self.assertEqual(self.remaining("login.address", "127.0.0.1"), left)
            self.assertEqual(self.remaining("login.account", "shop.example+admin"), left)
            self.assertEqual(self.log_in("admin").status, 200)
        self.assertEqual(self.remaining("login.account", "shop.example+kim"), 5)
        self.assert_banned_for_an_hour(self.log_in("admin"))

    def test_other_paths_and_hosts_give_no_more_guesses(self):
        targets = ["/wp-login.php/a", "//wp-login.php", "/wp-%6cogin.php", "/a/../wp-login.php"]
        for target, source in zip([*targets, "/wp-login.php?a"], addresses(5), strict=True):
            self.assertEqual(self.log_in("admin", source=source, target=target).status, 200, target)
        self.assertEqual(self.log_in("admin").status, 429)
        self.assertEqual(self.log_in("admin", host="Host: invented.example").status, 429)
        self.assertEqual(self.log_in("admin", target="/xmlrpc.php").status, 429)
        absolute = self.log_in("admin", host=BLOG, target="http://shop.example/wp-login.php")
        self.assertIn(absolute.status, (400, 429))
        self.assertEqual(self.attempts(), {"shop admin": 5})

    def test_20_not_found_start_a_ban_but_not_for_the_office(self):
        for source in "127.0.0.1", OFFICE:
            for number in range(10):
                for target, status in ("/", 200), (f"/{number}", 404), (f"/{number}.php", 404):
                    self.assertEqual(self.server.ask(target, "GET", [SHOP], source).status, status)
        self.assert_banned_for_an_hour(self.server.ask(headers=[BLOG]))
        for source in "127.0.0.2", OFFICE:
            self.assertEqual(self.server.ask("/none", "GET", [BLOG], source).status, 404)
        for _ in range(7):
            self.assertEqual(self.log_in("admin", source=OFFICE).status, 200)
        self.assertEqual(self.remaining("login.account", "shop.example+admin"), 5)

    def test_crawlers_in_one_network_wait_for_each_other(self):
        def crawl(source, agent=CRAWLER):
            return self.server.ask("/", "GET", [SHOP, agent], source)

        start = time.monotonic()
        self.assertEqual(tally([partial(crawl, source) for source in addresses(3)]), {200: 3})
        self.assertGreater(time.monotonic() - start, 0.49)

        # A ban shows which requests have the network's key, whatever the machine's speed.
        self.ratemap("ban", "--policy", "crawl", "127.0.1.0/24")
        self.assertEqual(crawl("127.0.1.200").status, 429)
        self.assertEqual(crawl("127.0.1.200", "User-Agent: Mozilla/5.0").status, 200)
        self.assertEqual(crawl("127.0.2.1").status, 200)
        self.assertNotIn("RateLimit", crawl(OFFICE).headers)

    def test_php_gets_the_whole_body_through_the_front_controller(self):
        self.configure(hourly("ten") + route("echo", "/echo", "ten by form:log"))
        self.ratemap("apply")
        for body in b"log=kim", padded(LIMIT), [b"pwd=a&lo", b"g=kim"]:
            answer = self.server.ask("/echo", "POST", [SHOP, FORM], body=body)
            self.assertEqual(answer.body, b"".join(body) if isinstance(body, list) else body)
        self.assertEqual(self.remaining("ten", "kim"), 7)


class OnNginx(ProtectedSite, PageSite):
    def start_server(self):
        PlainFpm(self).start()
        server = PageNginx(self)
        _, snippet = self.blocks("nginx")
        (server.folder / "snippets").mkdir()
        (server.folder / "snippets/wordpress.conf").write_text(snippet)
        (server.folder / "fastcgi_params").write_text(FASTCGI_PARAMS)
        return server.start()


class OnApacheWithFpm(ProtectedSite, PageSite):
    def start_server(self):
        handler = f"proxy:unix:{PlainFpm(self).start().socket}|fcgi://php"
        directives = f"<Files *.php>\nSetHandler {handler}\n</Files>"
        return page_apache(self, Event, directives, ["rewrite", "proxy_fcgi"]).start()


class OnApacheWithModPhp(ProtectedSite, PageSite):
    def start_server(self):
        (self.folder / "php.ini").touch()
        directives = f"""
            LoadModule php_module {mod_php()}
            PHPIniDir {self.folder}
            <Files *.php>
                SetHandler application/x-httpd-php
            </Files>
        """
        server = page_apache(self, Prefork, directives, ["rewrite"])
        server.process_options = lambda: {"env": {"PHP_INI_SCAN_DIR": ""}}
        return server.start()
