"""Cluster policies: the syncer's life cycle, and calls that wait for Redis."""

import asyncio
import logging.handlers
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import FAR, ONE, TIMEOUT, Case, hourly, ratemap, wait_until

log = logging.handlers.BufferingHandler(capacity=10**6)
logging.getLogger("ratemap").addHandler(log)


def logged():
    return "\n".join(record.getMessage() for record in log.buffer)


def syncers():
    names = []
    for task in Path("/proc/self/task").iterdir():
        try:
            names.append((task / "comm").read_text())
        except OSError:
            continue
    return names.count("ratemap-sync\n")


class Cluster(Case):
    def setUp(self):
        super().setUp()
        self.redis, section = self.start_redis()
        self.text = section + FAR + ONE
        log.buffer.clear()

    def connected_limiter(self):
        limiter = self.named_limiter(self.text)
        wait_until(lambda: limiter.check("far", "first"))
        return limiter

    def hang_redis(self):
        self.redis.send_signal(signal.SIGSTOP)
        self.addCleanup(self.resume_redis)

    def resume_redis(self):
        self.redis.send_signal(signal.SIGCONT)

    def waiting_for_redis(self, call, key):
        """Starts a call that blocks on Redis. If it kept the GIL, it would time out unobserved."""
        pool = self.enterContext(ThreadPoolExecutor(1))
        self.hang_redis()
        answer = pool.submit(call, "far", key)
        wait_until(lambda: answer.running() or answer.done())
        time.sleep(0.05)
        self.assertFalse(answer.done())
        return answer

    def test_a_syncer_starts_only_once_a_cluster_policy_is_live_and_ends_with_the_limiter(self):
        limiter = self.named_limiter(hourly("ten"))
        limiter.check("ten", "a")
        wait_until(lambda: syncers() == 0)
        limiter.apply_text(self.text)
        wait_until(lambda: limiter.check("far", "first"))
        self.assertEqual(syncers(), 1)
        self.assertEqual(sum(bool(limiter.check("far", "a")) for _ in range(15)), 10)
        limiter.close()
        wait_until(lambda: syncers() == 0)

    def test_an_async_check_starts_the_syncer(self):
        limiter = self.named_limiter(self.text)
        wait_until(lambda: asyncio.run(limiter.check_async("far", "a")))
        self.assertEqual(syncers(), 1)

    def test_syncer_messages_are_logged_while_the_program_is_idle(self):
        limiter = self.connected_limiter()
        wait_until(lambda: "ratemap syncer: syncing region" in logged(), logged)
        self.redis.kill()
        wait_until(lambda: "cannot be used" in logged(), logged)
        self.assertEqual(limiter.check("far", "a").reason, "unreachable")
        self.assertRaises(ratemap.UnreachableError, limiter.reset, "far", "a")

    def test_other_threads_run_while_a_call_waits_for_redis(self):
        limiter = self.connected_limiter()
        calls = [limiter.check, limiter.charge, lambda *request: limiter.check_all([request])]
        for number, call in enumerate(calls):
            answer = self.waiting_for_redis(call, str(number))
            self.resume_redis()
            self.assertEqual(answer.result(TIMEOUT).remaining, 9)

    def test_the_loop_runs_while_a_check_waits_for_redis(self):
        limiter = self.connected_limiter()

        async def check():
            self.hang_redis()
            task = asyncio.create_task(limiter.check_async("far", "a"))
            await asyncio.sleep(0.05)
            self.assertFalse(task.done())
            self.resume_redis()
            return await task

        self.assertEqual(asyncio.run(check()).remaining, 9)

    def test_a_cancelled_check_is_not_charged(self):
        limiter = self.connected_limiter()

        async def cancel():
            self.hang_redis()
            task = asyncio.create_task(limiter.check_all_async([("far", "a"), ("one", "a")]))
            await asyncio.sleep(0.05)
            task.cancel()
            await asyncio.wait([task])
            return task

        task = asyncio.run(cancel())
        self.resume_redis()
        limiter.check("far", "next in the queue")
        wait_until(lambda: limiter.peek("far", "a").remaining == 10)
        self.assertTrue(task.cancelled() and limiter.peek("one", "a"))

    def test_closing_ends_a_check_that_waits_for_redis(self):
        limiter = self.connected_limiter()
        answer = self.waiting_for_redis(limiter.check, "a")
        closing = threading.Thread(target=limiter.close)
        closing.start()
        wait_until(lambda: limiter.closed)
        self.resume_redis()
        closing.join()
        self.assertRaises(ratemap.ClosedError, answer.result, TIMEOUT)

    def test_a_wait_sleeps_until_redis_admits(self):
        limiter = self.named_limiter(self.text.replace("10/h", "1/200ms"))
        self.assertEqual([limiter.wait("far", "a").reason for _ in range(3)], ["ok"] * 3)

    def test_forked_children_start_their_own_syncers_and_all_exit(self):
        self.configure(self.text, owner=None)
        done = self.run_script("""
            import os, pathlib, sys
            limiter.wait("far", "first")
            for _ in range(8):
                if os.fork() == 0:
                    admitted = sum(bool(limiter.check("far", "a")) for _ in range(5))
                    names = [n.read_text() for n in pathlib.Path("/proc/self/task").glob("*/comm")]
                    sys.exit(admitted if "ratemap-sync\\n" in names else 100)
            print(sum(os.waitstatus_to_exitcode(os.wait()[1]) for _ in range(8)))
        """)
        self.assertEqual(done.stdout, "10\n")
        self.assertNotRegex(done.stderr, "Traceback|ResourceWarning")

    def test_exit_stops_the_syncer_and_logs_its_last_message_while_a_thread_is_checking(self):
        self.configure(self.text, owner=None)
        done = self.run_script("""
            import threading
            def work():
                while True:
                    limiter.check("far", "a")
            limiter.wait("far", "first")
            threading.Thread(target=work, daemon=True).start()
        """)
        self.assertIn("ratemap syncer: no longer syncing", done.stderr)
        self.assertNotRegex(done.stderr, "Traceback|ResourceWarning")
