"""Tests for the modules that a server's own directives configure: nginx's and Apache's."""

from conformance import SHADOWED, TEN
from hang_ups import send_http2
from harness import hourly, wait_until


class ModuleDirectives:
    """A subclass sets `server_type` and the keys, and defines the first two methods."""

    credential_keys = ()  # values of `key=` that read the cookie sid, or Authorization
    plain_key = None  # one that reads the header X-Name

    def serve_keys(self, keys):
        """Returns a server whose location /NAME checks the policy NAME by `keys[NAME]`."""
        raise NotImplementedError

    def serve_header_key(self, policies, name):
        """Returns a server whose directive checks `two` by that header, and its HTTP/2 port."""
        raise NotImplementedError

    def test_a_directives_key_header_cannot_be_varied_by_repeating_it(self):
        server, _ = self.serve_header_key(hourly("two", 2), "X-Api-Key")
        requests = [["X-Api-Key: a", "X-Api-Key: b"], *(["X-Api-Key: c"] * n for n in (1, 2, 3))]
        statuses = [server.ask(headers=headers).status for headers in requests]
        self.assertEqual(statuses, [400, 200, 200, 429])
        self.assertEqual(self.remaining("two", "c"), 0)
        self.assertEqual(self.stats()["http"]["invalid"], 1)

    def test_requests_that_fail_open_are_counted(self):
        server, _ = self.serve_header_key(hourly("two", 2), "X-Api-Key")
        self.configure(hourly("other"))
        self.ratemap("apply")
        self.assertEqual(server.statuses(5), {200: 5})
        self.assertEqual(self.stats()["http"]["failed_open"], 5)

    def test_a_directives_missing_key_header_is_logged(self):
        server, _ = self.serve_header_key(hourly("two", 2), "X-Api-Key")
        server.ask()
        self.assertEqual(self.remaining("two", "127.0.0.1"), 1)
        self.assertRegex(server.log(), r"\.conf:\d+: .*the key is the client's address")

    def test_a_directive_applies_banned_and_allowed_addresses(self):
        policies = hourly("two", 2, "ban = 2h\nban_scope = client")
        server, _ = self.serve_header_key(policies, "X-Api-Key")

        def statuses(keys, source):
            return [server.ask(headers=[f"X-Api-Key: {key}"], source=source).status for key in keys]

        self.assertEqual(statuses("aaab", "127.0.0.2"), [200, 200, 429, 429])
        self.assertEqual(statuses("ba", "127.0.0.3"), [200, 429])
        self.ratemap("allow", "127.0.0.2")
        self.assertEqual(statuses("a", "127.0.0.2"), [200])

    def test_a_key_from_a_cookie_or_authorization_is_listed_as_a_digest(self):
        names = [f"p{number}" for number in range(len(self.credential_keys) + 1)]
        self.configure("".join(hourly(name, 0) for name in names))
        keys = [*self.credential_keys, self.plain_key]
        server = self.serve_keys(dict(zip(names, keys, strict=True)))
        headers = ["Cookie: sid=secret", "Authorization: secret", "X-Name: alice"]
        for name in names:
            self.assertEqual(server.ask(f"/{name}", headers=headers).status, 429)
        listed = self.ratemap("denials")
        self.assertEqual(listed.count("digest:"), len(self.credential_keys), listed)
        self.assertEqual(("secret" in listed, "alice" in listed), (False, True))

    def test_the_host_is_the_one_that_the_server_uses(self):
        server, http2_port = self.serve_header_key(hourly("two", 9), "Host")
        for host in "a.example", "[2001:db8::1]":
            with self.subTest(host):
                server.ask(f"http://{host.upper()}:81/", headers=["Host: other.example"])
                with server.connect() as client:
                    client.sendall(f"GET http://{host}/ HTTP/1.0\r\n\r\n".encode())
                    server.receive(client)
                with send_http2(http2_port, "/", host):
                    wait_until(lambda host=host: self.remaining("two", host) == 6, server.log)

    def test_a_config_test_shows_warnings_and_changes_nothing(self):
        self.configure(TEN)
        self.ratemap("apply")
        self.configure(TEN.replace("10/h", "17/h") + SHADOWED)
        tested = self.server_type(self).run("-t")
        self.assertEqual((tested.returncode, tested.stderr.count("warning: ")), (0, 1))
        self.assertEqual(self.remaining("ten", "k"), 10)

    def test_a_start_logs_each_warning_and_change_once(self):
        self.configure(TEN)
        self.ratemap("apply")
        self.configure(TEN.replace("10/h", "17/h") + SHADOWED)
        server = self.server_type(self).start()
        self.assertEqual(server.statuses(20, "/ten"), {200: 17, 429: 3})
        log = server.log()
        self.assertEqual((log.count("warning: "), log.count("changed ten")), (1, 1), log)
