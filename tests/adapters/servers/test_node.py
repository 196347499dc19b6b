"""The Node.js package: its middleware in real servers, its own tests, and its manual."""

import json
import os
import re
import socket
import struct

import node_server
from conformance import TEN, Conformance, keep_only
from harness import PRELOAD, SOURCE, TIMEOUT, Site, program, wait_until, without_sanitizer
from scripts import examples, output_of, with_frozen_clock, with_redis


class Express(Conformance, Site):
    server_type = node_server.Cluster

    def test_a_path_in_capitals_is_limited_since_express_serves_it(self):
        server = self.serve(TEN)
        self.assertEqual(server.ask("/TEN").status, 200)
        self.assertEqual(self.remaining("ten", "127.0.0.1"), 9)

    def test_a_permit_is_held_while_the_handler_works_for_a_client_that_has_gone(self):
        server = self.serve(
            "[policy one]\nalgorithm = concurrency\nlimit = 1\nhold = 1h\n"
            "[route held]\nmatch = /held\napply = one by all\n"
        )
        with server.send("/held") as gone:
            self.assertTrue(self.backend.arrivals.acquire(timeout=TIMEOUT))
            gone.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        wait_until(lambda: "hung up" in server.log(), server.log)
        self.assertEqual(server.ask("/held").status, 429)
        self.backend.gate.set()
        wait_until(lambda: self.remaining("one", "all") == 1)


if PRELOAD:
    keep_only(Express, "body|permit|delay|stricter|refund_on|problem|preflight|reattach|cluster")


@without_sanitizer
class Fastify(Conformance, Site):
    server_type = node_server.Fastify


class Package(Site):
    def setUp(self):
        super().setUp()
        node_server.install(self.folder)
        self.env = self.environment()

    def passes(self, script, env):
        for node in program("node"), node_server.CURRENT:
            with self.subTest(node):
                output = output_of(self, node, "--test-reporter=tap", script, env=env)
                self.assertRegex(output, r"# pass [1-9]")

    def test_the_limiter(self):
        self.passes("limiter.test.js", with_redis(self, self.env))

    def test_the_middleware(self):
        self.passes("middleware.test.js", self.env)

    def test_the_store(self):
        self.passes("store.test.mjs", self.env)

    def test_the_store_answers_as_the_memory_store_does(self):
        self.passes("differential.test.js", with_frozen_clock(self, self.env))

    def test_the_version_is_the_librarys(self):
        version = json.loads((SOURCE / "package.json").read_text())["version"]
        self.assertIn(version, self.ratemap("--version").split())


@without_sanitizer
class Manual(Site):
    def setUp(self):
        super().setUp()
        (policies,) = examples("node", "ini")
        self.configure(re.sub(r"\[ratemap]\n.*\n", "", policies))
        self.express, self.fastify, self.limiter = (
            text.replace("limits.ini", str(self.config)) for text in examples("node", "js")
        )

    def test_the_middleware_examples_share_a_limit(self):
        for left, source in (9, self.express), (8, self.fastify):
            server = node_server.Fastify(self, source=source, script="example.mjs").start()
            self.assertEqual(server.ask("/api/hello").body, b"%d left\n" % left)
        self.assertEqual(server.statuses(20, "/api/hello"), {200: 8, 429: 12})

    def test_the_limiter_example_runs(self):
        node_server.install(self.folder)
        (self.folder / "example.mjs").write_text(self.limiter)
        output = output_of(self, program("node"), "example.mjs", env=self.environment())
        self.assertEqual(output, 'true 2 "3/m";q=3;w=60\n')

    def test_typescript_accepts_the_examples_and_refuses_a_wrong_type(self):
        node_server.install(self.folder)
        (store,) = examples("stores", "js")
        imports = re.sub(r"const (.*) = require\((.*)\)", r"import \1 from \2", store)
        misuse = "// @ts-expect-error\nawait limiter.check('api', 7);\n"
        sources = [self.express, self.fastify, self.limiter + misuse]
        files = {f"{number}.mts": text for number, text in enumerate(sources)} | {"c.cts": imports}
        for name, text in files.items():
            (self.folder / name).write_text(text)
        tsc = [node_server.CURRENT, node_server.TOOLS / "node_modules/typescript/bin/tsc"]
        options = ["--strict", "--noEmit", "--module", "nodenext", "--types", "node"]
        self.assertEqual(output_of(self, *tsc, *options, *files, env=os.environ), "")
