"""Checks that the harness notices a sanitizer report from an unprivileged worker."""

import os
import signal
import unittest

from conformance import TEN
from harness import PRELOAD, USER, is_alive, wait_until
from nginx_server import NginxSite


@unittest.skipUnless(PRELOAD, "needs RATEMAP_PRELOAD")
class Reports(NginxSite):
    def test_a_crash_in_a_worker_fails_the_test_with_the_report(self):
        server = self.nginx(TEN)
        worker = server.workers()[0]
        wait_until(lambda: not USER or server.user_of(worker) == USER)
        os.kill(worker, signal.SIGSEGV)
        wait_until(lambda: not is_alive(worker))
        with self.assertRaisesRegex(AssertionError, "AddressSanitizer: SEGV"):
            self.assert_no_sanitizer_report()
        (self.reports / f"report.{worker}").unlink()
