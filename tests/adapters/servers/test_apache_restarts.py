"""Apache restarts and limiter failures, under both MPMs."""

import os
import re
import signal
from pathlib import Path

from apache_server import Event, Prefork
from conformance import load_on
from harness import TIMEOUT, Site, hourly, wait_until
from processes import resource_counts

PERMIT = "[policy one]\nalgorithm = concurrency\nlimit = 1\nhold = 1h\n"


def threads_of(pid):
    return [name.read_text().strip() for name in Path(f"/proc/{pid}/task").glob("*/comm")]


def is_asleep(pid):
    return "State:\tS" in Path(f"/proc/{pid}/status").read_text()


class Restarts:
    server_type = None

    def serve(self, text, directives="Ratemap ten", owner=None, **options):
        """By default the parent owns the region, so the children cannot open its file."""
        self.configure(text, owner=owner)
        return self.server_type(self, directives=directives, **options).start()

    def test_counts_survive_every_kind_of_restart_which_applies_the_new_limit(self):
        server = self.serve(hourly("ten"))
        self.assertEqual(server.statuses(20), {200: 10, 429: 10})

        self.configure(hourly("ten", 12), owner=None)
        old = set(server.workers())
        self.assertEqual(server.run("-k", "graceful").returncode, 0)
        server.wait_for_exit_of(old)
        self.assertEqual(server.statuses(20), {200: 2, 429: 18})

        self.configure(hourly("ten", 15), owner=None)
        server.restart(signal.SIGHUP)
        self.assertEqual(server.statuses(20), {200: 3, 429: 17})

        server.stop()
        self.configure(hourly("ten", 19), owner=None)
        self.assertEqual(server.start().statuses(20), {200: 4, 429: 16})

    def test_graceful_restarts_under_load_leak_nothing_and_keep_the_count(self):
        directives = "Ratemap ten\n<Location /busy>\nRatemap busy\n</Location>"
        server = self.serve(hourly("ten") + hourly("busy", 1000000), directives)

        def resources():
            return resource_counts(server.process.pid, str(self.region.parent), "urcu")

        self.assertEqual(server.statuses(4), {200: 4})
        before = resources()
        with load_on(server, "/busy"):
            for _ in range(12):
                server.restart(waits_for_old_workers=False)
        wait_until(lambda: resources() == before, lambda: f"{resources()} to be {before}")
        self.assertEqual(server.statuses(20), {200: 6, 429: 14})
        self.assertNotIn("exit signal", server.log())

    def test_a_graceful_restart_on_a_bad_or_missing_file_keeps_the_live_policies(self):
        server = self.serve(hourly("ten"))
        self.assertEqual(server.statuses(4), {200: 4})
        self.configure("[policy ten]\nlimit = plenty", owner=None)
        server.restart()
        self.assertRegex(server.log(), r"keeping the live policies: .*limits\.ini:\d+: .*plenty")
        self.assertEqual(server.statuses(4), {200: 4})

        self.config.unlink()
        server.restart()
        errors = re.findall(r"\[ratemap:error\].* keeping the live policies", server.log())
        self.assertEqual(len(errors), 2)
        self.assertEqual(server.statuses(8), {200: 2, 429: 6})

    def test_a_graceful_restart_with_an_unknown_policy_stays_up_and_applies_the_others(self):
        server = self.serve(hourly("ten"))
        server.directives = "Ratemap tne\nRatemap ten"
        server.restart()
        self.assertIn("there is no [policy tne] in", server.log())
        self.assertEqual(server.statuses(20), {200: 10, 429: 10})

    def test_a_private_region_keeps_its_counts_through_a_graceful_restart(self):
        self.region = "private"
        server = self.serve(hourly("ten"))
        self.assertEqual(server.statuses(8), {200: 8})
        self.configure(hourly("ten", 12), owner=None)
        server.restart()
        self.assertEqual(server.statuses(20), {200: 4, 429: 16})

    def test_a_request_that_outlives_a_graceful_restart_holds_its_permit_to_the_end(self):
        server = self.serve(PERMIT, "Ratemap one")
        held = server.send("/held")
        self.assertTrue(self.backend.arrivals.acquire(timeout=TIMEOUT))
        server.restart(waits_for_old_workers=False)
        self.assertEqual(server.ask().status, 429)
        self.backend.gate.set()
        self.assertEqual(server.receive(held).status, 200)
        wait_until(lambda: self.remaining("one", "127.0.0.1") == 1)

    def test_stopping_ends_a_delay_and_releases_its_permit(self):
        paced = "[policy paced]\nalgorithm = leaky-bucket\nlimit = 1/h\nqueue = 5\n"
        server = self.serve(PERMIT + paced, "Ratemap one\nRatemap paced")
        self.ratemap("check", "paced", "127.0.0.1")
        with server.send():
            wait_until(lambda: self.stats()["policies"]["paced"]["delayed"] == 1)
            wait_until(lambda: all(map(is_asleep, server.workers())))
            server.stop()
        self.assertEqual(self.remaining("one", "127.0.0.1"), 1)

    def test_children_that_cannot_open_the_region_follow_apply_and_run_the_syncer(self):
        server = self.serve(hourly("ten"))
        self.assertEqual(server.statuses(8), {200: 8})
        status = self.region.stat()
        self.assertEqual((status.st_uid, status.st_mode & 0o777), (os.geteuid(), 0o600))
        self.assertFalse(any("ratemap-sync" in threads_of(pid) for pid in server.workers()))

        self.configure(hourly("ten", 15), owner=None)
        self.ratemap("apply")
        self.assertEqual(server.statuses(20), {200: 7, 429: 13})

        redis_process, redis = self.start_redis()
        far = "[policy ten]\nlimit = 10/h\nscope = cluster\nlease = off\non_unreachable = deny\n"
        self.configure(redis + far, owner=None)
        self.ratemap("apply")
        wait_until(lambda: server.ask(source="127.0.0.2").status == 200, server.log)
        self.assertEqual(server.statuses(20, source="127.0.0.3"), {200: 10, 429: 10})

        server.restart()
        wait_until(lambda: server.ask(source="127.0.0.4").status == 200, server.log)
        self.assertEqual(server.statuses(4, source="127.0.0.3"), {429: 4})
        self.assertNotIn("ratemap-sync", threads_of(server.process.pid))

        redis_process.kill()
        wait_until(lambda: "Redis is unreachable" in server.log(), server.log)

    def test_a_graceful_restart_recreates_a_destroyed_region_and_children_never_do(self):
        server = self.serve(hourly("ten"), on_error="deny")
        self.ratemap("destroy")
        self.assertEqual(server.statuses(20), {503: 20})
        self.assertFalse(self.region.exists())
        server.restart()
        self.assertEqual(server.statuses(20), {200: 10, 429: 10})


class UnderPrefork(Restarts, Site):
    server_type = Prefork


class UnderEvent(Restarts, Site):
    server_type = Event

    def test_children_attach_to_a_recreated_region_if_they_may_open_it(self):
        self.configure(hourly("ten"))
        server = Event(self, directives="Ratemap ten", on_error="deny").start()
        self.ratemap("destroy")
        self.assertEqual(server.ask().status, 503)
        self.ratemap("apply")
        wait_until(lambda: server.ask().status == 200, server.log)
        self.assertEqual(self.remaining("ten", "127.0.0.1"), 9)
        self.assertIn("the limiter works again", server.log())
