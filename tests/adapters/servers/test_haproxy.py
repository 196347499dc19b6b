"""The Lua module in HAProxy."""

import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from conformance import FAR, HTTP, ONE_PERMIT, TEN, Conformance
from conformance_bodies import FORM, ROUTES, padded
from conformance_matching import route
from harness import TIMEOUT, USER, Site, hourly, is_alive, wait_until
from lua_server import BY_ROUTES, HaProxy, quick_start
from scripts import examples, output_of


class Threads(Conformance, Site):
    server_type = HaProxy


class HaProxySite(Site):
    def haproxy(self, policies, **options):
        self.configure(policies)
        return HaProxy(self, **options).start()

    def await_log(self, server, text):
        wait_until(lambda: text in server.log(), server.log)


class Actions(HaProxySite):
    def test_the_quick_start_reaches_a_429(self):
        server = quick_start(HaProxy, self, "haproxy", "haproxy")
        self.assertEqual(server.ask("/api/a").headers["X-RateLimit-Remaining"], "9")
        self.assertEqual(server.statuses(20, "/api/a"), {200: 9, 429: 11})

    def test_a_policy_takes_its_key_and_cost_from_variables_and_the_fetch_gives_the_result(self):
        rules = """
            log stdout format raw daemon
            log-format "%ST %[lua.ratemap(status)] %[lua.ratemap(key)] %[lua.ratemap(remaining)]"
            http-request set-var(txn.user) req.hdr(x-user)
            http-request set-var(txn.ratemap_cost) url_param(cost)
            http-request lua.ratemap_policy many ip
            http-request lua.ratemap_policy ten txn.user
            http-response lua.ratemap_response
        """
        settings = "setenv RATEMAP_STATUS 503"
        server = self.haproxy(hourly("ten") + hourly("many", 100), rules=rules, settings=settings)
        answers = [server.ask(f"/?cost={cost}", headers=["X-User: kim"]) for cost in (7, 7, "x")]
        self.assertEqual([answer.status for answer in answers], [200, 503, 400])
        self.assertEqual(answers[0].headers.get_all("X-RateLimit-Remaining"), ["3"])
        self.await_log(server, "200 PASSED kim 3")
        self.await_log(server, "503 REJECTED kim 3")
        self.await_log(server, "400 INVALID - -")

        self.assertEqual(server.ask().status, 200)
        self.assertEqual(self.remaining("ten", "127.0.0.1"), 9)
        self.await_log(server, "the key is the client's address")

    def test_http2_and_one_lua_state_for_all_threads_work_too(self):
        self.configure(hourly("two", 2) + route("login", "/reply", "two by form:log"))
        server = HaProxy(self)
        text = server.site_text().replace("lua-load-per-thread", "lua-load")
        server.site_text = lambda: text.replace(f":{server.port}", f":{server.port} proto h2")
        url = f"http://127.0.0.1:{server.start().port}/reply"
        curl = [
            "curl",
            "-s",
            "--http2-prior-knowledge",
            "-d",
            "log=kim",
            "-w",
            " %{http_code}",
            url,
        ]
        answers = [output_of(self, *curl, env=None) for _ in range(3)]
        self.assertEqual(answers, ["log=kim 200", "log=kim 200", "Too Many Requests\n 429"])
        self.assertEqual(self.remaining("two", "kim"), 0)

    def test_the_converter_shares_a_routes_key_and_obeys_bans(self):
        rules = examples("haproxy", "haproxy")[1].replace("src,", "req.fhdr(x-key),")
        server = self.haproxy(hourly("api"), rules=rules)
        for key, *values in ("2001:db8::/64", "2001:DB8::1", "2001:db8::2"), ("kim", "kim", "kim"):
            counts = [server.statuses(8, headers=[f"X-Key: {value}"]) for value in values]
            self.assertEqual(counts, [{200: 8}, {200: 2, 429: 6}])
            self.assertEqual(self.remaining("api", key), 0)
        self.ratemap("ban", "192.0.2.0/24")
        self.assertEqual(server.ask(headers=["X-Key: 192.0.2.7"]).status, 429)

    def test_the_converter_reports_a_policy_that_it_cannot_enforce(self):
        rules = "http-request deny if { src,lua.ratemap_denies(one) -m bool }"
        server = self.haproxy(ONE_PERMIT, rules=rules, on_error="deny")
        self.assertEqual(server.ask().status, 403)
        self.await_log(server, "policy one waits or takes permits")
        self.assertEqual(self.stats()["http"]["failed_closed"], 1)
        self.assertEqual(self.remaining("one", "127.0.0.1"), 1)

    def test_without_the_filter_a_permit_ends_at_the_response_and_that_is_logged(self):
        server = self.haproxy(ONE_PERMIT + route("all", apply="one"), rules=BY_ROUTES)
        self.assertEqual([server.ask().status for _ in range(3)], [200] * 3)
        self.await_log(server, "add `filter lua.ratemap`")

    def test_the_filter_holds_a_permit_while_the_response_streams_or_haproxy_answers(self):
        rules = f"filter lua.ratemap\n{BY_ROUTES}\nhttp-request return if {{ path /local }}"
        server = self.haproxy(ONE_PERMIT + route("all", apply="one"), rules=rules)
        with server.send("/reply?pause=5") as streamed:
            self.assertTrue(streamed.recv(1))
            self.assertEqual(server.ask().status, 429)
        self.ratemap("reset", "one", "127.0.0.1")
        self.assertEqual(server.ask("/local").status, 200)
        wait_until(lambda: self.remaining("one", "127.0.0.1") == 1)

    def test_a_body_that_does_not_fit_in_the_default_buffer_is_refused(self):
        server = self.haproxy(ROUTES, settings="")
        for body, status in (padded(8000), 200), (padded(30000), 413), ([padded(30000)], 413):
            self.assertEqual(server.ask("/reply/form", "POST", [FORM], body=body).status, status)
        self.await_log(server, "set tune.bufsize")

    def test_a_client_cannot_skip_the_check_by_closing_its_side_while_it_waits(self):
        waits = ONE_PERMIT + "max_wait = 1m\n" + route("held", "/held/*", "one by all")
        server = self.haproxy(waits + hourly("shut", 0) + route("all", apply="shut by form:log"))
        with server.send("/held/first"):
            self.assertTrue(self.backend.arrivals.acquire(timeout=TIMEOUT))
            with server.send("/held/second") as waiting:
                wait_until(lambda: self.stats()["policies"]["one"]["waiting"] == 1)
                waiting.shutdown(socket.SHUT_WR)
                self.assertEqual(waiting.recv(1), b"")
            self.assertEqual(self.stats()["policies"]["one"]["waiting"], 0)

        slow = server.send("/reply?wait=1", "GET", [FORM, "Content-Length: 7"])
        time.sleep(0.1)
        slow.sendall(b"log=kim")
        slow.shutdown(socket.SHUT_WR)
        self.assertEqual(server.receive(slow).status, 429)
        self.assertFalse(self.backend.arrivals.acquire(blocking=False))

    def test_one_thread_serves_others_while_a_request_waits_for_redis(self):
        redis, section = self.start_redis()
        server = self.haproxy(
            section + FAR + TEN + route("far", "/far", "far"),
            settings="nbthread 1\ninsecure-fork-wanted",
        )
        wait_until(lambda: server.ask("/far").status == 200, server.log)
        redis.send_signal(signal.SIGSTOP)
        waiting = server.send("/far")
        wait_until(lambda: self.stats()["policies"]["far"]["waited"] >= 1)
        self.assertEqual(server.statuses(12, "/ten"), {200: 10, 429: 2})
        redis.send_signal(signal.SIGCONT)
        self.assertEqual(server.receive(waiting).status, 200)


class Lifecycle(HaProxySite):
    def test_the_limit_is_exact_across_reloads_under_load(self):
        server = self.haproxy(hourly("many", 300) + route("all", apply="many"))

        def ask_slowly(_):
            time.sleep(0.005)
            return server.ask().status

        with ThreadPoolExecutor(4) as pool:
            statuses = pool.map(ask_slowly, range(400))
            old = server.reload() + server.reload()
            self.assertEqual(sorted(statuses), [200] * 300 + [429] * 100)
        wait_until(lambda: not any(map(is_alive, old)), server.log)

    def test_a_reload_applies_the_file_and_the_old_process_keeps_its_permit(self):
        server = self.haproxy(ONE_PERMIT + route("all", apply="one"))
        held = server.send("/held")
        self.assertTrue(self.backend.arrivals.acquire(timeout=TIMEOUT))
        self.configure(ONE_PERMIT + TEN + route("all", apply="one"))
        server.reload()
        self.assertEqual((server.ask("/ten").status, server.ask().status), (200, 429))
        self.backend.gate.set()
        self.assertEqual(server.receive(held).status, 200)
        wait_until(lambda: server.ask().status == 200)

    def test_the_threads_share_a_private_region(self):
        self.config.write_text("[ratemap]\nregion = private\n" + TEN)
        self.assertEqual(HaProxy(self).start().statuses(50, "/ten"), {200: 10, 429: 40})

    def test_checking_the_configuration_creates_no_region_and_an_invalid_file_stops_a_start(self):
        self.configure(TEN)
        server = HaProxy(self)
        environment = self.environment(server.process_options()["env"])
        subprocess.run([*server.command(), "-c"], env=environment, capture_output=True, check=True)
        self.assertFalse(self.region.exists())
        self.configure("[policy ten]\nlimit = plenty")
        self.assertRaisesRegex(AssertionError, 'limit "plenty"', server.start)

    def test_under_chroot_apply_works_and_permits_have_an_owner(self):
        if not USER:
            self.skipTest("needs root, for chroot")
        server = self.haproxy(HTTP + TEN, settings=f"chroot {self.make_folder('jail')}")
        self.assertEqual(server.statuses(4, "/ten"), {200: 4})
        self.configure(hourly("ten", 15) + ONE_PERMIT + route("all", apply="ten, one by all"))
        self.ratemap("apply")
        with server.send("/held"):
            self.assertTrue(self.backend.arrivals.acquire(timeout=TIMEOUT))
            self.assertEqual(self.remaining("ten", "127.0.0.1"), 10)
            server.kill_workers()
        wait_until(lambda: self.stats()["policies"]["one"]["reclaimed"] == 1)
        self.assertNotIn("split brain", server.log())
