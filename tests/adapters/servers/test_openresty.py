"""The Lua module in nginx, and in LuaJIT and Lua 5.3 alone."""

import signal

from conformance import ONE_PERMIT, TEN, Conformance
from conformance_matching import route
from harness import SOURCE, TIMEOUT, Site, hourly, program, wait_until
from lua_server import PHASES, OpenResty, install, quick_start
from scripts import examples, output_of, with_frozen_clock, with_redis

PROXY = "location / { proxy_pass http://backend; }"


class Workers(Conformance, Site):
    server_type = OpenResty
    workers_read_the_file = False
    refused_spellings = {"/../auth/login": 400}


class Phases(Site):
    def openresty(self, policies, server):
        self.configure(policies)
        return OpenResty(self, server=server).start()

    def test_the_quick_start_reaches_a_429(self):
        server = quick_start(OpenResty, self, "openresty", "nginx")
        self.assertEqual(server.ask("/api/a").headers["X-RateLimit-Remaining"], "9")
        self.assertEqual(server.statuses(20, "/api/a"), {200: 9, 429: 11})

    def test_an_internal_redirect_is_charged_once_and_keeps_its_headers_and_permit(self):
        locations = """
            error_page 429 /page;
            location / { try_files /absent @app; }
            location @app { proxy_pass http://backend; }
            location /page { content_by_lua_block { ngx.print(limits.field("status")) } }
        """
        policies = hourly("two", 2) + ONE_PERMIT + route("all", apply="two, one")
        server = self.openresty(policies, PHASES + locations)
        for status, remaining, body in (200, 1, b"ok"), (200, 0, b"ok"), (429, 0, b"REJECTED"):
            answer = server.ask()
            self.assertEqual((answer.status, answer.body), (status, body))
            self.assertEqual(answer.headers.get_all("X-RateLimit-Remaining")[1:], [])
            self.assertEqual(self.remaining("two", "127.0.0.1"), remaining)
            wait_until(lambda: self.remaining("one", "127.0.0.1") == 1)

    def test_the_streams_of_one_http2_connection_are_separate_requests_after_a_redirect(self):
        port = self.free_port()
        server = f"""
            listen 127.0.0.1:{port} http2;
            location / {{ access_by_lua_block {{ limits.access() }} try_files /absent @app; }}
            location /late {{ try_files /absent @app; }}
            location @app {{
                access_by_lua_block {{ collectgarbage() limits.access() }}
                content_by_lua_block {{ ngx.sleep(0.05) }}
            }}
        """
        self.openresty(hourly("ten") + route("all", apply="ten by path"), server)
        for path in "early", "late":
            load = program("h2load"), "-n30", "-c1", "-m30", f"http://127.0.0.1:{port}/{path}"
            self.assertIn("10 2xx, 0 3xx, 20 4xx", output_of(self, *load, env=None))

    def test_the_access_and_log_calls_are_enough_for_headers_and_settling(self):
        phases = "access_by_lua_block { limits.access() } log_by_lua_block { limits.log() }"
        policies = hourly("two", 2) + route("scan", charge_on="404")
        server = self.openresty(policies, phases + PROXY)
        self.assertEqual(server.ask().headers.get_all("X-RateLimit-Limit"), ["2"])
        self.assertEqual(server.ask("/reply?status=404").status, 404)
        wait_until(lambda: self.remaining("two", "127.0.0.1") == 1)

    def test_a_policy_takes_a_key_and_a_cost_and_the_stricter_headers_are_sent(self):
        access = """access_by_lua_block {
            limits.access("many")
            limits.access("ten", ngx.var.http_x_user or "", ngx.var.arg_cost)
        }"""
        server = self.openresty(hourly("ten") + hourly("many", 100), access + PROXY)
        answers = [server.ask(f"/?cost={cost}", headers=["X-User: kim"]) for cost in (7, 7, "x")]
        self.assertEqual([answer.status for answer in answers], [200, 429, 400])
        self.assertEqual(answers[0].headers.get_all("X-RateLimit-Remaining"), ["3"])
        self.assertEqual(server.ask().status, 200)
        self.assertIn("the key is the client's address", server.log())

    def test_a_reload_applies_the_file_and_keeps_the_counts_of_a_private_region(self):
        self.config.write_text("[ratemap]\nregion = private\n" + TEN)
        server = OpenResty(self).start()
        self.assertEqual(server.statuses(20, "/ten"), {200: 10, 429: 10})
        self.config.write_text("[ratemap]\nregion = private\n" + TEN.replace("10/h", "15/h"))
        server.reload()
        self.assertEqual(server.statuses(20, "/ten"), {200: 5, 429: 15})

    def test_a_limiter_yields_while_it_waits_for_redis_and_never_blocks(self):
        redis, section = self.start_redis()
        far = "[policy far]\nlimit = 10/h\nscope = cluster\nlease = off\n"
        content = f"""location / {{ content_by_lua_block {{
            local limiter = assert(require("ratemap").open("{self.config}"))
            local check = ngx.thread.spawn(limiter.check, limiter, "far", "k")
            ngx.log(ngx.ERR, "meanwhile: ", select(2, limiter:peek("far", "k")))
            ngx.print(math.floor(select(2, ngx.thread.wait(check)).remaining))
        }} }}"""
        server = self.openresty(section + far, content)
        self.assertEqual(server.ask().body, b"9")
        redis.send_signal(signal.SIGSTOP)
        waiting = server.send()
        wait_until(lambda: server.log().count("meanwhile: only a check can wait") == 2, server.log)
        redis.send_signal(signal.SIGCONT)
        self.assertEqual(server.receive(waiting).body, b"8")


class LimitClasses(Site):
    def openresty(self, access, log=""):
        server = OpenResty(self)
        access = access.replace("my_limit_req_store", f"ratemap://{self.region}")
        server.site_text = lambda: (
            f"""server {{
            listen 127.0.0.1:{server.port};
            access_by_lua_block {{ {access} }}
            log_by_lua_block {{ {log} }}
            location / {{ proxy_pass http://127.0.0.1:{self.backend.port}; }}
        }}"""
        )
        return server.start()

    def test_the_manuals_example_is_exact_over_all_workers(self):
        example = examples("openresty", "lua")[0]
        self.assertEqual(self.openresty(example).statuses(20), {200: 20})
        slow = example.replace("200, 100", "1 / 3600, 9").replace("ngx.sleep(delay)", "")
        self.assertEqual(self.openresty(slow).statuses(50), {200: 10, 429: 40})

    def test_conn_frees_the_requests_of_killed_workers(self):
        server = self.openresty(
            """ngx.ctx.limiter = require("ratemap.limit.conn").new("my_limit_req_store", 1, 0, 1)
            if not ngx.ctx.limiter:incoming("k", true) then return ngx.exit(429) end""",
            'if ngx.ctx.limiter:is_committed() then assert(ngx.ctx.limiter:leaving("k")) end',
        )
        with server.send("/held"):
            self.assertTrue(self.backend.arrivals.acquire(timeout=TIMEOUT))
            self.assertEqual(server.ask().status, 429)
            server.kill_workers()
        for _ in range(3):
            wait_until(lambda: server.ask().status == 200, server.log)


class Interpreters(Site):
    def run_in_both(self, script, environment):
        for lua in "luajit", "lua5.3":
            with self.subTest(lua):
                path = SOURCE / "tests/adapters/lua" / script
                folder = self.make_folder(lua)
                own = environment | {"FOLDER": str(folder)}
                output = output_of(self, program(lua), path, env=own, cwd=folder)
                self.assertRegex(output, r"Ran [1-9]\d* tests.* 0 failures")

    def test_the_limiter(self):
        self.run_in_both(
            "limiter_test.lua", with_redis(self, self.environment(install(self.folder)))
        )

    def test_the_limit_classes_answer_as_resty_limit_specifies(self):
        environment = with_frozen_clock(self, self.environment(install(self.folder)))
        self.run_in_both("limit_test.lua", environment)

    def test_the_manuals_limiter_example_runs(self):
        self.configure(TEN)
        script = examples("openresty", "lua")[1].replace(
            "/etc/ratemap/limits.ini", str(self.config)
        )
        environment = self.environment(install(self.folder))
        output = output_of(self, program("lua5.3"), "-e", script, env=environment)
        self.assertEqual(output, 'true\t2\t"3/m";q=3;w=60\n')
