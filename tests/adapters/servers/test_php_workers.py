"""State that PHP-FPM keeps across requests, reloads and worker restarts."""

from conformance import TEN
from harness import WORKERS, Site, hourly, is_alive, wait_until
from php_server import PhpServer

FAR = (
    "[policy far]\nlimit = 10/h\nscope = cluster\nlease = off\non_unreachable = deny\n"
    "[route all]\nmatch = /*\napply = far by ip\n"
)


class Workers(Site):
    def serve(self, text, **options):
        self.configure(text)
        return PhpServer(self, **options).start()

    def mappings_in(self, maps):
        """The region's address ranges, found by inode: its creator mapped it before naming it."""
        inode = str(self.region.stat().st_ino)
        lines = [line.split() for line in maps.splitlines()]
        return [line[0] for line in lines if line[4] == inode and line[1].endswith("s")]

    def test_the_region_stays_mapped_between_requests(self):
        script = """
            $before = file_get_contents('/proc/self/maps');
            $remaining = (new Ratemap\\Limiter())->guard('ten')->remaining;
            report($remaining, $before, file_get_contents('/proc/self/maps'));
        """
        server = self.serve(TEN, script=script, workers=1)
        _, before, after = server.results()
        mapped = self.mappings_in(after)
        self.assertEqual(self.mappings_in(before), [])
        self.assertNotEqual(mapped, [])

        # With both files gone, any attempt to reopen would fail.
        self.config.unlink()
        self.region = self.region.rename(self.region.with_name("moved"))
        for expected in range(8, 0, -1):
            remaining, before, after = server.results()
            self.assertEqual(remaining, expected)
            self.assertEqual((self.mappings_in(before), self.mappings_in(after)), (mapped, mapped))

    def test_counts_survive_workers_that_serve_one_request_each(self):
        server = self.serve(TEN, pool="pm.max_requests = 1")
        first = server.workers()
        self.assertEqual(server.statuses(50, "/ten"), {200: 10, 429: 40})
        wait_until(lambda: server.ask("/ten") and not any(map(is_alive, first)))
        self.assertNotRegex(server.log(), r"ratemap:|exited on signal|exited with code [1-9]")

    def test_a_reload_applies_the_changed_file_and_keeps_the_counts(self):
        server = self.serve(TEN)
        self.assertEqual(server.statuses(12, "/ten"), {200: 10, 429: 2})
        self.configure(TEN.replace("10/h", "15/h"))
        server.reload()
        self.assertEqual(server.statuses(12, "/ten"), {200: 5, 429: 7})

    def test_after_a_reload_with_a_bad_file_each_worker_logs_why_once(self):
        server = self.serve(TEN)
        self.assertEqual(server.statuses(4, "/ten"), {200: 4})
        self.configure("[policy ten]\nlimit = plenty")
        server.reload()
        self.assertEqual(server.statuses(30, "/ten"), {200: 6, 429: 24})
        self.assertRegex(server.log(), r"keeping the live policies: \S+limits.ini:\d+: .*plenty")
        self.assertLessEqual(server.log().count("plenty"), WORKERS)

    def test_a_worker_without_a_valid_file_fails_open_until_the_file_is_fixed(self):
        server = self.serve("[policy ten]\nlimit = plenty", workers=1)
        self.assertEqual(server.statuses(20, "/ten"), {200: 20})
        self.assertEqual(server.log().count("plenty"), 1, server.log())
        self.configure(TEN)
        wait_until(lambda: server.ask("/ten").status == 429)

    def test_a_worker_does_not_recreate_a_destroyed_region_but_attaches_to_a_new_one(self):
        server = self.serve(TEN, on_error="deny", workers=1)
        self.assertEqual(server.ask("/ten").status, 200)
        self.ratemap("destroy")
        self.assertEqual(server.statuses(5, "/ten"), {503: 5})
        self.assertFalse(self.region.exists())
        self.ratemap("apply")
        wait_until(lambda: server.ask("/ten").status == 200)
        self.assertEqual(self.remaining("ten", "127.0.0.1"), 9)
        self.assertEqual(server.log().count("ratemap:"), 1, server.log())

    def test_a_private_region_logs_a_warning(self):
        self.config.write_text("[ratemap]\nregion = private\n" + TEN)
        server = PhpServer(self).start()
        server.ask()
        self.assertIn("the region is private, so each worker counts separately", server.log())

    def test_the_pools_file_works_outside_open_basedir_and_scripts_cannot_change_it(self):
        script = """
            $changed = ini_set('ratemap.config', '/x');
            report($changed, (new Ratemap\\Limiter())->guard('ten')->limit);
        """
        self.configure(hourly("ten"))
        server = PhpServer(self, script=script)
        server.pool = f"php_admin_value[open_basedir] = {server.folder}"
        self.assertEqual(server.start().results(), [False, 10])

    def test_syncing_continues_after_workers_are_recycled_or_killed(self):
        _, redis = self.start_redis()
        server = self.serve(redis + FAR, pool="pm.max_requests = 3")
        admitted = []

        def is_denied_by_redis():
            """While no syncer runs, `on_unreachable` also denies, but with a much shorter wait."""
            answer = server.ask()
            admitted.append(answer.status == 200)
            return int(answer.headers["Retry-After"] or 0) > 60

        wait_until(is_denied_by_redis, server.log)
        server.kill_workers()
        wait_until(lambda: server.ask(source="127.0.0.2").status == 200, server.log)
        wait_until(is_denied_by_redis, server.log)
        self.assertIn(sum(admitted), range(1, 11))
        self.assertNotRegex(server.log(), r"exited on signal (?!9)")

    def test_syncer_messages_reach_the_php_error_log(self):
        process, redis = self.start_redis()
        server = self.serve(redis + FAR, workers=1)
        wait_until(lambda: server.ask().status == 200, server.log)
        process.kill()
        wait_until(
            lambda: server.ask() and "ratemap: Redis is unreachable" in server.log(), server.log
        )
