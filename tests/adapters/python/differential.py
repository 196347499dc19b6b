"""Makes the same seeded calls on each library's in-memory store and on ours, at a frozen time."""

import asyncio
import inspect
import os
import random
import struct
import time
import unittest
from collections import Counter
from importlib import import_module
from types import SimpleNamespace

import limits
import limits.aio.strategies
import ratemap.django
import ratemap.limits
from django.conf import settings
from django.core.cache import caches

URL = f"ratemap://{os.environ['FROZEN_CLOCK']}.region?keys=100&clock=system"
IS_OLD = limits.__version__.startswith("2.")

settings.configure(
    RATEMAP_STORE=URL,
    CACHES={
        "default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"},
        "ours": {"BACKEND": "ratemap.django.RatemapCache", "LOCATION": URL},
    },
)
CLOCK = os.open(os.environ["FROZEN_CLOCK"], os.O_WRONLY)


def steps(count=900):
    """Each step adds a millisecond too, so none is exactly at the end of an earlier window. The
    libraries differ among themselves on whether a request still counts at that instant."""
    choices = random.Random(23)
    for _ in range(count):
        ms = time.time_ns() // 10**6 + 1 + 1000 * choices.choice([0, 0, 0, 1, 2, 9])
        os.pwrite(CLOCK, struct.pack("q", ms), 0)
        yield choices


async def call(function, *arguments, **keywords):
    result = function(*arguments, **keywords)
    return await result if inspect.isawaitable(result) else result


class Limits(unittest.TestCase):
    async def compare(self, strategy, prefix):
        storages = [limits.storage.storage_from_string(prefix + url) for url in ("memory://", URL)]
        theirs, ours = map(strategy, storages)
        items, verdicts = limits.parse_many("4/30 seconds; 7/minute"), Counter()
        for number, choices in enumerate(steps()):
            item, key = choices.choice(items), choices.choice(["a", "é"])
            name = choices.choice(["hit"] * 20 + ["test"] * 4 + ["clear"])
            cost = {"cost": choices.choice([1, 1, 3])} if name == "hit" else {}
            answers = [await call(getattr(it, name), item, key, **cost) for it in (theirs, ours)]
            self.assertEqual(*answers, (number, name))
            verdicts[answers[0]] += 1

            expected, found = [await call(it.get_window_stats, item, key) for it in (theirs, ours)]
            self.assertEqual(found[1], expected[1], number)
            # The old memory store gives the newest entry's end, although it documents the oldest's.
            if found[1] < item.amount and not (IS_OLD and "Moving" in strategy.__name__):
                self.assertAlmostEqual(found[0], expected[0], delta=1 if IS_OLD else 1e-3)
        await call(storages[1].reset)
        self.assertEqual((await call(ours.get_window_stats, item, key))[1], item.amount)
        self.assertGreater(min(verdicts[True], verdicts[False]), 100)

    def test_every_strategy_answers_the_same_sync_and_async(self):
        for module, prefix in (limits.strategies, ""), (limits.aio.strategies, "async+"):
            self.assertEqual(len(module.STRATEGIES), 3)
            for name, strategy in module.STRATEGIES.items():
                with self.subTest(prefix + name):
                    asyncio.run(self.compare(strategy, prefix))


def answer(cache, name, *arguments, **keywords):
    try:
        return getattr(cache, name)(*arguments, **keywords)
    except ValueError:
        return ValueError


class Django(unittest.TestCase):
    def test_the_cache_answers_the_same(self):
        seen = set()
        for choices in steps(5000):
            key, value = choices.choice("abc"), choices.choice([0, 1, -3, 70000])
            timeout = choices.choice([[], [None], [0], [-1], [5], [40]])
            name, *arguments = choices.choice(
                [("add", key, value, *timeout), ("set", key, value, *timeout)]
                + [("touch", key, *timeout), ("incr", key, value), ("decr", key), ("delete", key)]
                + [("get", key, "none"), ("has_key", key), ("get_many", "abc")]
            )
            version = choices.choice([None, 2])
            caches["default"].has_key(key, version)  # otherwise it would delete an expired key
            expected = answer(caches["default"], name, *arguments, version=version)
            self.assertEqual(answer(caches["ours"], name, *arguments, version=version), expected)
            seen.add(str(expected))
        self.assertLess({"True", "False", "none", "70000", str(ValueError)}, seen)

    def test_the_throttles_answer_the_same(self):
        modules = import_module("rest_framework.throttling"), ratemap.django
        rates = {"THROTTLE_RATES": {"anon": "3/min", "user": "4/min", "upload": "2/min", "x": None}}
        verdicts = Counter()
        for choices in steps():
            name = choices.choice(["AnonRateThrottle", "UserRateThrottle", "ScopedRateThrottle"])
            user = SimpleNamespace(pk=7, is_authenticated=choices.random() < 0.5)
            meta = {"REMOTE_ADDR": "192.0.2.7"}
            request = SimpleNamespace(user=user, META=meta, headers={})
            view = SimpleNamespace(throttle_scope=choices.choice(["upload", "x", None]))
            theirs, ours = (type(name, (getattr(it, name),), rates)() for it in modules)
            is_allowed = theirs.allow_request(request, view)
            self.assertEqual(ours.allow_request(request, view), is_allowed)
            if not is_allowed:
                self.assertAlmostEqual(ours.wait(), theirs.wait(), delta=1e-3)
            verdicts[is_allowed] += 1
        self.assertGreater(min(verdicts[True], verdicts[False]), 100)


if __name__ == "__main__":
    unittest.main()
