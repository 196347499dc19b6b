"""Waits, permits and the decorator."""

import asyncio
import inspect
import math
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

from support import ONE, PACED, STALLED, TIMEOUT, Case, hourly, ratemap, wait_until


class Waits:
    """Tests that run with both the blocking and the async waits."""

    def test_a_wait_ends_when_the_request_is_admitted(self):
        limiter, start = self.limiter("[policy slow]\nlimit = 5/s\nburst = 1"), time.monotonic()
        self.assertTrue(all(self.wait(limiter, "slow", "a") for _ in range(3)))
        self.assertGreater(time.monotonic() - start, 0.39)

    def test_a_wait_sleeps_for_the_whole_delay_regardless_of_the_timeout(self):
        limiter, start = self.limiter(PACED), time.monotonic()
        self.assertTrue(all(self.wait(limiter, "paced", "a", timeout=0) for _ in range(3)))
        self.assertGreater(time.monotonic() - start, 0.39)

    def test_a_wait_that_cannot_succeed_in_time_is_denied_immediately(self):
        limiter, start = self.limiter(hourly("ten") + ONE), time.monotonic()
        self.assertEqual(self.wait(limiter, "ten", "a", 11).reason, "too-costly")
        limiter.check_all([("ten", "a", 10), ("one", "a")])
        self.assertFalse(self.wait(limiter, "ten", "a", timeout=2 * TIMEOUT))
        self.assertFalse(self.wait_all(limiter, [("one", "a"), ("ten", "a")], timeout=2 * TIMEOUT))
        self.assertLess(time.monotonic() - start, TIMEOUT)

    def test_a_wait_for_a_permit_lasts_its_timeout_and_counts_as_one_denial(self):
        limiter, start = self.limiter(ONE), time.monotonic()
        limiter.check("one", "a")
        self.assertFalse(self.wait(limiter, "one", "a", timeout=0.2))
        self.assertGreaterEqual(time.monotonic() - start, 0.2)
        self.assertEqual(limiter.stats("one").denied, 1)

    def waiting_in_a_thread(self, limiter, requests):
        pool = self.enterContext(ThreadPoolExecutor(1))
        self.addCleanup(limiter.close)
        waiting = pool.submit(self.wait_all, limiter, requests)
        wait_until(lambda: any(limiter.stats(name).denied for name in limiter.policies()))
        return waiting

    def test_a_release_ends_a_wait_and_the_wait_charges_only_once(self):
        limiter = self.limiter(ONE + hourly("ten"))
        held = limiter.check("one", "a")
        waiting = self.waiting_in_a_thread(limiter, [("ten", "a"), ("one", "a")])
        held.release()
        self.assertEqual([part.remaining for part in waiting.result(TIMEOUT).each], [9, 0])

    def test_a_reset_ends_a_wait(self):
        limiter = self.limiter(hourly("ten"))
        limiter.check("ten", "a", 10)
        waiting = self.waiting_in_a_thread(limiter, [("ten", "a")])
        limiter.reset("ten", "a")
        self.assertTrue(waiting.result(TIMEOUT))

    def test_a_wait_for_a_key_that_is_given_twice_counts_as_one_denial(self):
        limiter = self.limiter("[policy two]\nalgorithm = concurrency\nlimit = 2\nhold = 1h")
        limiter.check("two", "é")
        twice = [("two", "é", 0.5), ("two", "é".encode(), 0.5)]
        self.assertFalse(self.wait_all(limiter, twice, timeout=0.2))
        self.assertEqual(limiter.stats("two").denied, 1)

    def test_a_wait_for_a_repeated_key_ends_when_exactly_both_costs_fit(self):
        limiter = self.limiter("[policy tight]\nlimit = 1/d\nburst = 1.2")
        limiter.check("tight", "a")
        waiting = self.waiting_in_a_thread(limiter, [("tight", "a", 0.1), ("tight", "a", 1.1)])
        limiter.reset("tight", "a")
        self.assertTrue(waiting.result(TIMEOUT))

    def test_closing_ends_a_wait(self):
        limiter = self.limiter(ONE)
        limiter.check("one", "a")
        waiting = self.waiting_in_a_thread(limiter, [("one", "a")])
        limiter.close()
        self.assertRaises(ratemap.ClosedError, waiting.result, TIMEOUT)

    def test_a_negative_timeout_raises(self):
        limiter = self.limiter(ONE)
        for timeout in -1, math.nan:
            with self.assertRaisesRegex(ValueError, "0 or more seconds"):
                self.wait(limiter, "one", "a", timeout=timeout)
        self.assertTrue(limiter.peek("one", "a"))


class Blocking(Waits, Case):
    wait = staticmethod(ratemap.Limiter.wait)
    wait_all = staticmethod(ratemap.Limiter.wait_all)

    def test_an_interrupt_during_a_delay_releases_the_permit(self):
        self.configure(ONE + STALLED, owner=None)
        done = self.run_script("""
            import signal, time
            def sleep_until_the_alarm(seconds, sleep=time.sleep):
                print(limiter.peek("one", "a").remaining)
                signal.setitimer(signal.ITIMER_REAL, 0.01, 20)
                sleep(seconds)
            time.sleep = sleep_until_the_alarm
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            limiter.check("stalled", "a")
            try:
                limiter.wait_all([("one", "a"), ("stalled", "a")])
            except KeyboardInterrupt:
                print(limiter.peek("one", "a").remaining)
        """)
        self.assertEqual(done.stdout, "0.0\n1.0\n")


class Async(Waits, Case):
    def wait(self, limiter, *request, **options):
        return asyncio.run(limiter.wait_async(*request, **options))

    def wait_all(self, limiter, requests, **options):
        return asyncio.run(limiter.wait_all_async(requests, **options))

    def test_cancelling_during_a_delay_releases_the_permit(self):
        limiter = self.limiter(ONE + STALLED)

        async def cancel():
            self.assertTrue(await limiter.check_async("stalled", "a"))
            task = asyncio.create_task(limiter.wait_all_async([("one", "a"), ("stalled", "a")]))
            await asyncio.sleep(0)
            self.assertFalse(limiter.peek("one", "a"))
            task.cancel()
            await asyncio.wait([task])
            self.assertTrue(limiter.peek("one", "a"))

        asyncio.run(cancel())

    def test_tasks_hold_a_permit_one_at_a_time(self):
        limiter, events = self.limiter(ONE), []

        async def work():
            async with limiter.permit("one", "a", timeout=None):
                events.append("in")
                await asyncio.sleep(0.005)
                events.append("out")

        async def run_all():
            await asyncio.gather(*(work() for _ in range(5)))

        asyncio.run(run_all())
        self.assertEqual(events, ["in", "out"] * 5)


class Permits(Case):
    def test_a_block_holds_its_permits_and_releases_them_on_an_exception(self):
        limiter = self.limiter(ONE + hourly("ten"))
        with self.assertRaises(KeyError), limiter.permit_all([("ten", "a"), ("one", "a")]) as held:
            self.assertEqual((held.policy, bool(limiter.peek("one", "a"))), ("one", False))
            raise KeyError
        self.assertTrue(limiter.peek("one", "a"))
        self.assertEqual(limiter.peek("ten", "a").remaining, 9)

    def test_a_denied_block_is_not_entered_and_the_exception_can_be_pickled(self):
        limiter = self.limiter(ONE)
        limiter.check("one", "a")
        with self.assertRaises(ratemap.RateLimited) as caught, limiter.permit("one", "a"):
            self.fail("entered")
        denial = caught.exception
        self.assertEqual(denial.retry_after, denial.decision.retry_after)
        self.assertRegex(str(pickle.loads(pickle.dumps(denial))), r"denied by one: retry in 3\d{3}")
        self.assertNotIsInstance(denial, ratemap.Error)

    def test_release_is_true_only_if_every_permit_was_still_held(self):
        limiter = self.limiter("[policy two]\nalgorithm = concurrency\nlimit = 2\nhold = 1h")
        self.assertTrue(limiter.check_all([("two", "a"), ("two", "a")]).release())
        both = limiter.check_all([("two", "a"), ("two", "b")])
        self.assertEqual([both.each[0].release(), both.release()], [True, False])
        self.assertEqual(limiter.peek("two", "b").remaining, 2)

    def test_a_permit_object_cannot_be_entered_twice(self):
        permit = self.limiter(hourly("ten")).permit("ten", "a")
        with permit, self.assertRaisesRegex(RuntimeError, "one block"), permit:
            pass


class Decorator(Case):
    def test_key_and_cost_come_from_the_arguments(self):
        limiter, calls = self.limiter(hourly("ten")), []

        @limiter.limit("ten", key=lambda user, pages: user, cost=lambda user, pages: pages)
        def export(user, pages):
            """Exports."""
            calls.append(user)
            return pages

        self.assertEqual([export("a", 6), export("b", pages=6)], [6, 6])
        self.assertRaises(ratemap.RateLimited, export, "a", 6)
        self.assertEqual(calls, ["a", "b"])
        self.assertEqual((export.__name__, export.__doc__), ("export", "Exports."))

    def test_a_method_holds_its_permit_while_it_runs(self):
        limiter = self.limiter(ONE)

        class Job:
            @limiter.limit("one")
            def run(self):
                return limiter.peek("one", "all").remaining

        self.assertEqual([Job().run(), Job().run()], [0, 0])

    def test_an_async_function_holds_its_permit_until_it_has_been_awaited(self):
        limiter = self.limiter(ONE)

        async def work():
            await asyncio.sleep(0)
            return limiter.peek("one", "all").remaining

        class Work:
            async def __call__(self):
                return await work()

        for function in work, Work():
            limited = limiter.limit("one")(function)
            self.assertTrue(inspect.iscoroutinefunction(limited))
            self.assertEqual([asyncio.run(limited()), asyncio.run(limited())], [0, 0])

    def test_misuse_raises_when_the_function_is_defined(self):
        limiter = self.limiter(ONE)

        def rows():
            yield

        async def async_rows():
            yield

        for generator in rows, async_rows:
            self.assertRaisesRegex(TypeError, "is a generator", limiter.limit("one"), generator)
        self.assertRaisesRegex(TypeError, "name a policy", limiter.limit, rows)
        self.assertRaisesRegex(ValueError, "timeout", limiter.limit, "one", timeout=-1)
