"""Testing, reloading and restarting nginx, and building the module with nginx's own build."""

import os
import shutil
import subprocess

from conformance import FAR, TEN
from harness import BUILD, SOURCE, TIMEOUT, USER, wait_until
from nginx_server import MODULE, Nginx, NginxSite
from processes import resource_counts

ALL_FAR = FAR + "[route all]\nmatch = /*\napply = far by ip\n"
FIFTEEN = TEN.replace("10/h", "15/h")


class Lifecycle(NginxSite):
    def start_and_use_four(self):
        server = self.nginx(TEN)
        self.assertEqual(server.statuses(4, "/ten"), {200: 4})
        return server

    def test_a_config_test_creates_no_region(self):
        self.configure(TEN)
        self.assertEqual(Nginx(self).run("-t").returncode, 0)
        self.assertFalse(self.region.exists())

    def test_a_config_test_and_a_signal_change_no_live_policy(self):
        server = self.start_and_use_four()
        self.configure(FIFTEEN)
        for options in ["-t"], ["-T"], ["-s", "reopen"]:
            self.assertEqual(server.run(*options).returncode, 0)
        self.assertEqual(server.statuses(20, "/ten"), {200: 6, 429: 14})

    def test_a_bad_policy_file_fails_a_config_test_and_a_reload_and_the_old_limits_stay(self):
        server = self.start_and_use_four()
        self.config.write_text("[policy ten]\nlimit = plenty\n")
        tested = server.run("-t")
        self.assertEqual(tested.returncode, 1)
        self.assertIn(f"{self.config}:2: ", tested.stderr)

        server.signal_reload()
        wait_until(lambda: f"{self.config}:2: " in server.log(), server.log)
        self.assertEqual(server.statuses(20, "/ten"), {200: 6, 429: 14})

    def test_a_reload_that_fails_later_on_changes_nothing_even_for_new_workers(self):
        server = self.start_and_use_four()
        self.configure(FIFTEEN)
        faults = {
            "no_such_directive;": "unknown directive",
            "map $uri $other { default $host; } error_log no/such/folder/log;": "no/such/folder",
        }
        for server.http, message in faults.items():
            server.signal_reload()
            wait_until(lambda message=message: message in server.log(), server.log)
        server.kill_workers()
        self.assertEqual(server.statuses(20, "/ten"), {200: 6, 429: 14})

    def test_a_reload_and_a_restart_apply_new_limits_and_keep_the_counts(self):
        server = self.start_and_use_four()
        self.configure(FIFTEEN)
        server.reload()
        self.assertEqual(server.statuses(20, "/ten"), {200: 11, 429: 9})
        server.stop()
        self.configure(TEN.replace("10/h", "18/h"))
        self.assertEqual(server.start().statuses(20, "/ten"), {200: 3, 429: 17})

    def test_a_private_region_is_shared_by_the_workers_and_survives_a_reload(self):
        self.config.write_text("[ratemap]\nregion = private\n" + TEN)
        server = Nginx(self).start()
        self.assertEqual(server.statuses(50, "/ten"), {200: 10, 429: 40})
        self.config.write_text("[ratemap]\nregion = private\n" + FIFTEEN)
        server.reload()
        self.assertEqual(server.statuses(20, "/ten"), {200: 5, 429: 15})

    def test_reloads_leak_nothing_in_the_master(self):
        server = self.start_and_use_four()
        server.reload()
        files, mapped = resource_counts(server.process.pid, "/state-")
        self.assertGreater(mapped, 0)
        for _ in range(5):
            server.reload()
        wait_until(lambda: resource_counts(server.process.pid, "/state-") <= (files, mapped))
        self.assertEqual(resource_counts(server.process.pid, "/state-")[1], mapped)

    def test_a_request_that_outlives_a_reload_still_releases_its_permit(self):
        server = self.nginx(
            "[policy one]\nalgorithm = concurrency\nlimit = 1\nhold = 1h\n",
            "ratemap one key=k; location / { proxy_pass http://backend; }",
        )
        held = server.send("/held")
        self.assertTrue(self.backend.arrivals.acquire(timeout=TIMEOUT))
        server.signal_reload()
        wait_until(lambda: server.log().count("gracefully shutting down") == 4, server.log)
        self.assertEqual(server.ask().status, 429)
        self.backend.gate.set()
        self.assertEqual(server.receive(held).headers["X-RateLimit-Limit"], "1")
        wait_until(lambda: self.remaining("one", "k") == 1)

    def test_a_relative_path_is_relative_to_nginx_conf(self):
        self.configure(TEN)
        server = Nginx(self)
        self.config.rename(server.folder / "beside.ini")
        server.policy_file = "ratemap_config beside.ini;"
        tested = server.run("-t", "-p", self.make_folder("prefix"))
        self.assertEqual(tested.returncode, 0, tested.stderr)

    def test_workers_follow_apply_and_sync_without_access_to_the_region_or_the_file(self):
        self.configure(TEN, owner=None)
        server = Nginx(self).start()
        self.assertEqual(server.statuses(4, "/ten"), {200: 4})
        status = self.region.stat()
        self.assertEqual((status.st_uid, status.st_mode & 0o777), (os.geteuid(), 0o600))

        self.configure(FIFTEEN, owner=None)
        self.ratemap("apply")
        self.assertEqual(server.statuses(20, "/ten"), {200: 11, 429: 9})

        self.configure(self.start_redis()[1] + ALL_FAR, owner=None)
        self.config.chmod(0o600)
        server.reload()
        wait_until(lambda: server.ask(source="127.0.0.2").status == 200, server.log)
        self.assertEqual(server.statuses(50), {200: 10, 429: 40})

    def test_the_syncer_passes_from_worker_to_worker_and_reports_in_the_log(self):
        redis, section = self.start_redis()
        server = self.nginx(section + ALL_FAR)
        for number, replace_workers in enumerate([server.reload, server.kill_workers], 2):
            replace_workers()
            wait_until(lambda n=number: server.ask(source=f"127.0.0.{n}").status == 200, server.log)
        before = len(server.log())
        redis.kill()
        wait_until(lambda: server.ask() and "Redis" in server.log()[before:], server.log)
        self.assertRegex(server.log()[before:], r"\[warn\] .*ratemap: .*Redis")

    def test_workers_attach_to_a_recreated_region_and_do_not_recreate_one_that_root_owned(self):
        self.configure(TEN, owner=None)
        server = Nginx(self, on_error="deny").start()
        self.assertEqual(server.ask("/ten").status, 200)
        self.ratemap("destroy")
        if USER:
            self.assertEqual(server.statuses(20, "/ten"), {503: 20})
            self.assertFalse(self.region.exists())
        server.reload()
        self.assertEqual(server.statuses(50, "/ten"), {200: 10, 429: 40})

    def test_a_request_may_outlive_its_region(self):
        server = self.nginx(
            "[policy few]\nalgorithm = concurrency\nlimit = 100\n",
            "ratemap few; location / { proxy_pass http://backend; }",
        )
        held = [server.send("/held") for _ in range(8)]
        for _ in held:
            self.assertTrue(self.backend.arrivals.acquire(timeout=TIMEOUT))
        self.ratemap("destroy")
        self.assertEqual(server.statuses(50), {200: 50})
        self.backend.gate.set()
        self.assertEqual([server.receive(connection).status for connection in held], [200] * 8)
        wait_until(lambda: server.ask().headers["X-RateLimit-Limit"] == "100", server.log)

    def test_nginx_starts_without_its_region_and_limits_once_it_can_open_it(self):
        self.region.write_text("something else")
        server = self.nginx(TEN)
        self.assertEqual(server.statuses(20, "/ten"), {200: 20})
        self.assertIn("cannot open the limiter", server.log())
        self.region.unlink()
        self.ratemap("apply")
        wait_until(lambda: server.ask("/ten").status == 429, server.log)


class Building(NginxSite):
    def run_in(self, folder, script, **environment):
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=10 * TIMEOUT,
        )
        self.assertEqual(done.returncode, 0, done.stdout[-2000:] + done.stderr)

    def test_the_nginx_build_system_produces_a_working_module(self):
        source = shutil.copytree(BUILD / "adapters/nginx/source", self.folder / "source")
        (self.folder / "ratemap.pc").write_text(
            "Name: ratemap\nDescription: as built\nVersion: 0\n"
            f"Cflags: -I{SOURCE}/include\nLibs: -L{BUILD}/lib -Wl,-rpath,{BUILD}/lib -lratemap\n"
        )
        self.run_in(
            source,
            'sh configure --with-compat --add-dynamic-module="$ADDON";'
            " make -f objs/Makefile modules",
            ADDON=str(SOURCE / "adapters/nginx"),
            PKG_CONFIG_PATH=str(self.folder),
        )
        server = self.nginx(TEN, module=source / "objs" / MODULE.name)
        self.assertEqual(server.statuses(50, "/ten"), {200: 10, 429: 40})
        server.reload()
        self.assertEqual(server.ask("/ten").headers["X-RateLimit-Remaining"], "0")
