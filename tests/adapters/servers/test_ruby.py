"""The gem: its middleware in real servers, its own tests, and its manual."""

import re
import subprocess

import ruby_server
from conformance import Conformance, Preloaded, keep_only
from harness import BUILD, PRELOAD, SOURCE, Site, program
from scripts import examples, output_of, with_frozen_clock, with_redis

CURRENT = SOURCE / "build/ruby"


class Puma(Conformance, Site):
    server_type = ruby_server.Puma
    notices_hang_ups = False


class PreloadedUnicorn(Preloaded, Site):
    server_type = ruby_server.PreloadedUnicorn
    notices_hang_ups = False


# It differs from Puma only in how it forks, and in how it passes a request on.
keep_only(PreloadedUnicorn, "kill|syncer|spelling|repeated|body")


class Package(Site):
    def setUp(self):
        super().setUp()
        self.env = self.environment(ruby_server.install(self.folder))
        if PRELOAD:  # Ruby gives each thread its own signal stack, which the sanitizer would free
            self.env["ASAN_OPTIONS"] += ":use_sigaltstack=0"

    def passes(self, script, env, ruby=None):
        output = output_of(self, ruby or program("ruby"), ruby_server.SCRIPTS / script, env=env)
        self.assertRegex(output, r"\b[1-9]\d* runs, .* 0 failures, 0 errors, 0 skips")

    def test_the_limiter(self):
        self.passes("limiter_test.rb", with_redis(self, self.env))

    def test_the_middleware(self):
        self.passes("middleware_test.rb", self.env)

    def test_the_store(self):
        self.passes("store_test.rb", self.env)

    def test_the_store_answers_as_the_memory_store_does_and_as_its_signatures_say(self):
        checked = {
            "RUBYOPT": "-rrbs/test/setup",
            "RBS_TEST_TARGET": "Ratemap::Store,Ratemap::Limiter,Ratemap::Decision",
            "RBS_TEST_OPT": f"-I {SOURCE / 'adapters/ruby/sig'}",
        }
        self.passes("differential_test.rb", with_frozen_clock(self, self.env | checked))
        self.passes("signatures_test.rb", self.env | checked)

    def test_the_limiter_in_the_current_ruby(self):
        """A Ruby extension works only with the version whose headers it was built with."""
        (headers,) = CURRENT.glob("include/ruby-*")
        (arch_headers,) = headers.glob("*-linux*")
        sources = (SOURCE / "adapters/ruby/ext").glob("*.c")
        libraries = ["liburcu-bp", "hiredis", "libmd", "openssl", "libcjson"]
        subprocess.run(
            [
                *["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-Werror", "-Wall", *sources],
                *["-I", SOURCE / "include", "-isystem", headers, "-isystem", arch_headers],
                *[BUILD / "lib/libratemap.a", "-o", self.folder / "lib/ratemap/native.so"],
                *subprocess.check_output(["pkg-config", "--libs", *libraries], text=True).split(),
                *(["-fsanitize=address,undefined"] if PRELOAD else []),
            ],
            check=True,
        )
        self.passes("limiter_test.rb", with_redis(self, self.env), CURRENT / "bin/ruby")


class Manual(Site):
    def setUp(self):
        super().setUp()
        (policies,) = examples("ruby", "ini")
        self.configure(re.sub(r"\[ratemap]\n.*\n", "", policies))
        self.middleware, self.limiter = (
            text.replace("limits.ini", str(self.config)) for text in examples("ruby", "ruby")
        )

    def test_the_middleware_example_limits_preloaded_workers(self):
        server = ruby_server.PreloadedPuma(self, source=self.middleware).start()
        self.assertEqual(server.ask("/api/hello").body, b"9 left\n")
        self.assertEqual(server.statuses(20, "/api/hello"), {200: 9, 429: 11})

    def test_the_limiter_example_runs(self):
        env = self.environment(ruby_server.install(self.folder))
        output = output_of(self, program("ruby"), "-e", self.limiter, env=env)
        self.assertEqual(output, 'true 2 "3/m";q=3;w=60\n')
