"""A runner that is not measuring what its job says must fail."""

import os
import unittest
from dataclasses import replace
from pathlib import Path

from bench.driver.case import Failed, Fixtures, Options
from bench.driver.jobs import SLIDING_LOG, TOKEN_BUCKET, peer_denied, policy_text
from bench.driver.runner import Job

OPTIONS = Options(Path(os.environ["BUILD"]), scale=1)


class Guards(unittest.TestCase):
    def assert_fails(self, job: Job, complaint: str, order: str = "uniform") -> None:
        with self.assertRaisesRegex(Failed, complaint), Fixtures(OPTIONS) as fixtures:
            fixtures.get(job).time("verdict", order, "mean", 100)

    def test_one_denial_among_admissions(self) -> None:
        job = Job("ratemap", policy=policy_text("limit = 200/d"))
        self.assert_fails(job, "admitted 99 of 100 checks, not 100")

    def test_one_admission_among_denials(self) -> None:
        self.assert_fails(replace(peer_denied("mutex", 1), burst=2), "admitted 1 of 100 .* not 0")

    @unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "needs two CPUs")
    def test_the_checks_of_every_process_count(self) -> None:
        job = Job("ratemap", processes=2, policy=policy_text("limit = 400/d"))
        self.assert_fails(job, "admitted 199 of 200 checks")

    def test_keys_that_expire_during_the_run(self) -> None:
        job = replace(SLIDING_LOG.new_keys(1000), fill=1, pause_us=2000)
        self.assert_fails(job, "only 0 of 1000 keys stayed live")

    def test_a_flood_that_finds_room(self) -> None:
        job = replace(TOKEN_BUCKET.new_keys(40), floods=True, repeats=1, refund=True)
        self.assert_fails(replace(job, keys=4), "of the flood evicted", order="in-turn")

    def test_an_unknown_subject(self) -> None:
        self.assert_fails(Job("abacus"), 'no subject "abacus"')
