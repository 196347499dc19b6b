"""The stores for `limits` and Django, and limits that a program defines by text."""

import asyncio
import os
import sys
from importlib import import_module

import limits
from support import PACKAGES, TESTS, Case, harness, ratemap

scripts, python_server = import_module("scripts"), import_module("python_server")
import_module("ratemap.limits")


class Stores(Case):
    def url(self, query="keys=100"):
        return f"ratemap://{self.region}?{query}"

    def cache(self):
        return import_module("ratemap.django").RatemapCache(self.url(), {})

    def test_each_store_answers_as_the_librarys_own_does(self):
        for python in sys.executable, python_server.CURRENT / "python3":
            with self.subTest(python):
                env = self.environment(os.environ | {"PYTHONPATH": str(PACKAGES)})
                (self.folder / "clock.region").unlink(missing_ok=True)
                env = scripts.with_frozen_clock(self, env)
                scripts.output_of(self, python, "-B", TESTS / "differential.py", env=env)

    def test_the_region_is_made_on_first_use_and_again_after_it_is_destroyed(self):
        storage = limits.storage.storage_from_string(self.url())
        self.assertFalse(self.region.exists())
        self.assertEqual([storage.incr("k", 3600) for _ in range(2)], [1, 2])
        self.config = self.url()
        self.assertEqual(self.stats()["policies"]["counter:limits"]["capacity"], 100)
        self.assertIn('policy="counter:limits"', self.ratemap("stats", "--prometheus"))
        self.ratemap("destroy")
        self.assertEqual(storage.incr("k", 3600), 1)

    def test_a_new_size_keeps_the_counts_and_is_logged(self):
        limits.storage.storage_from_string(self.url()).incr("k", 3600)
        with self.assertLogs("ratemap") as logs:
            self.assertEqual(limits.storage.storage_from_string(self.url("keys=2k")).get("k"), 1)
        self.assertIn("100 -> 2000", logs.output[0])

    def test_a_cost_that_would_overflow_is_denied(self):
        storage = limits.storage.storage_from_string(self.url())
        limiter, item = limits.strategies.FixedWindowRateLimiter(storage), limits.parse("5/hour")
        answers = [limiter.hit(item, "k", cost=cost) for cost in (2**31, 2**70, 5)]
        self.assertEqual(answers, [False, False, True])

    def test_bad_input_raises_the_usual_errors(self):
        storage = limits.storage.storage_from_string(self.url())
        for error, method, *arguments in [
            (TypeError, storage.incr, 7, 60),
            (TypeError, storage.incr, "k", "soon"),
            (TypeError, storage.incr, "k", 60, 1.5),
            (TypeError, storage.clear, None),
            (ValueError, storage.incr, "k", float("nan")),
            (ValueError, storage.incr, "k" * 4097, 60),
            (ValueError, storage.acquire_entry, "k" * 4097, 5, 60),
            (ratemap.ConfigError, limits.storage.storage_from_string, self.url("keys=many")),
        ]:
            with self.subTest(arguments), self.assertRaises(error):
                method(*arguments)
        with self.assertRaisesRegex(ratemap.Error, "at most 16000"):
            storage.acquire_entry("k", 20000, 60)

    def test_an_unusable_region_raises_and_fails_the_health_check(self):
        self.region.write_text("not a region")
        storage = limits.storage.storage_from_string(self.url())
        with self.assertRaisesRegex(ratemap.RegionError, str(self.region)):
            storage.incr("k", 60)
        self.assertFalse(storage.check())

    def test_the_cache_refuses_a_value_that_it_cannot_hold_and_keeps_the_old_one(self):
        cache = self.cache()
        cache.set("k", 7)
        for value in "7", 7.0, True, None, [7]:
            with self.assertRaisesRegex(TypeError, "only integers"):
                cache.set("k", value)
        for method in cache.set, cache.incr:
            with self.assertRaisesRegex(OverflowError, "2147483647"):
                method("k", 2**31)
        self.assertEqual(asyncio.run(cache.aincr("k")), 8)
        cache.clear()
        self.assertIsNone(cache.get("k"))


class Definitions(Case):
    def test_each_decorated_function_has_its_own_limit(self):
        limiter = self.enterContext(ratemap.Limiter(f"ratemap://{self.region}?keys=100"))

        @limiter.limit("2/hour", key=lambda user: user)
        def first(user):
            return user

        @limiter.limit("2 per hour", key=b"a")
        def second():
            return "ok"

        self.assertEqual([first("a"), first("a"), first("b"), second()], ["a", "a", "b", "ok"])
        with self.assertRaises(ratemap.RateLimited) as raised:
            first("a")
        self.assertEqual((raised.exception.policy, limiter.policies()), ("2/h", ["2/h"]))
        with self.assertRaises(ratemap.InvalidKeyError):
            first("")

    def test_a_definition_survives_an_apply_of_the_file(self):
        limiter = self.named_limiter(harness.hourly("ten"))
        self.assertTrue(limiter.check("sliding-log:1/h", "k"))
        self.configure(harness.hourly("other"), owner=None)
        self.ratemap("apply", "--yes")
        self.assertFalse(limiter.check("sliding-log:1/h", "k"))
        self.assertEqual(self.remaining("sliding-log:1/h", "k"), 0)
        with self.assertRaisesRegex(ratemap.UnknownPolicyError, "unknown unit"):
            limiter.check("1/eon", "k")
