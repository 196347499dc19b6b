"""Fair shares, `max_wait`, and the permits of a process that ends."""

import asyncio
import threading

from support import ONE, TIMEOUT, Case, ratemap, wait_until

POOL = "[policy pool]\nalgorithm = fair-share\nlimit = 4\nreserve = 1\nhold = 1h\n"


class FairShare(Case):
    def test_a_key_alone_leaves_the_reserve(self):
        limiter = self.limiter(POOL)
        reasons = [limiter.check("pool", key).reason for key in "aaaabc"]
        self.assertEqual(reasons, ["ok"] * 3 + ["overloaded", "ok", "overloaded"])
        self.assertEqual((limiter.stats("pool").in_use, limiter.describe("pool").in_flight), (4, 1))

    def test_an_override_is_a_weight(self):
        limiter = self.limiter(POOL)
        limiter.override("pool", "a", weight=4)
        self.assertEqual([(each.limit, each.weight) for each in limiter.overrides()], [(None, 4)])
        for wrong in {"weight": -1}, {"weight": 1001}, {"limit": "5"}, {}:
            with self.subTest(wrong), self.assertRaisesRegex(ratemap.Error, "weight"):
                limiter.override("pool", "a", **wrong)

    def test_a_wait_that_is_shorter_than_retry_after_notices_a_release(self):
        limiter = self.limiter(POOL)
        held = [limiter.check("pool", "a") for _ in range(3)]
        timer = threading.Timer(0.01, held[0].release)
        timer.start()
        self.assertTrue(limiter.wait("pool", "a", timeout=0.9))
        timer.join()


class MaxWait(Case):
    def test_an_event_loop_runs_while_checks_wait_and_a_cancelled_one_leaves(self):
        limiter = self.limiter(ONE + "max_wait = 1m\n")

        async def waiting(count):
            while limiter.stats("one").waiting != count:
                await asyncio.sleep(0.001)

        async def main():
            held = limiter.check("one", "a")
            first, second = (asyncio.create_task(limiter.check_async("one", "a")) for _ in range(2))
            await waiting(2)
            first.cancel()
            await waiting(1)
            held.release()
            return await second

        self.assertTrue(asyncio.run(asyncio.wait_for(main(), TIMEOUT)))
        stats = limiter.stats("one")
        self.assertEqual((stats.delayed, stats.waiting, stats.in_use), (1, 0, 1))


class Owners(Case):
    def test_the_permits_of_a_process_that_ends_are_freed(self):
        limiter = self.named_limiter(POOL + ONE)
        self.run_script("""
            import os
            held = limiter.check("one", "a"), limiter.check_all([("pool", "a"), ("one", "b")])
            os._exit(0 if all(held) else 1)
        """)
        wait_until(lambda: limiter.check("one", "a"))
        self.assertEqual([limiter.stats(name).reclaimed for name in ("one", "pool")], [2, 1])

    def test_a_permit_that_a_child_may_have_taken_over_stays_held(self):
        limiter = self.named_limiter(ONE)
        self.run_script("""
            import os
            held = limiter.check("one", "a")
            os.fork()
            os._exit(0)
        """)
        stats = limiter.stats("one")
        self.assertEqual((stats.in_use, stats.reclaimed), (1, 0))
