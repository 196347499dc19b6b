"""docs/how-to/noisy-neighbours.md, with nginx in front of 8 synchronous gunicorn workers."""

import os
import shlex
import signal
import socket
import struct

from conformance_capacity import tenant
from harness import TIMEOUT, wait_until
from manual_servers import PageNginx, PageSite
from python_server import Gunicorn


class NoisyNeighbours(PageSite):
    page = "noisy-neighbours.md"

    def setUp(self):
        super().setUp()
        self.pool = Gunicorn(self, workers=8)
        self.upstream_port = self.pool.port

        # The application has the middleware, so it gets a file that limits nothing.
        options = self.pool.process_options()
        options["env"]["LIMITS"] = str(self.folder / "unused.ini")
        self.pool.process_options = lambda: options
        (self.folder / "unused.ini").write_text(
            "[ratemap]\nregion = private\n[policy p]\nlimit = 1/s"
        )
        self.pool.start()

        (self.policies,) = self.blocks("ini")
        self.configure(self.policies)
        self.server = PageNginx(self).start()
        self.assertNotIn("warning: ", self.server.log())

    def occupy(self, name, workers):
        held = [
            self.enterContext(self.server.send("/held", **tenant(name))) for _ in range(workers)
        ]
        for _ in held:
            self.assertTrue(self.backend.arrivals.acquire(timeout=TIMEOUT))
        return held

    def counter(self, name):
        return self.stats()["policies"]["workers"][name]

    def test_a_flood_gets_6_workers_while_others_are_served_and_top_names_it(self):
        held = self.occupy("acme", 6)
        self.assertEqual(self.server.statuses(30, "/held", **tenant("acme")), {429: 30})
        for number in range(10):
            self.assertEqual(self.server.ask(**tenant(f"light{number}")).status, 200)
        self.assertEqual(self.counter("denied"), 30)
        self.assertIn("reason: overloaded", self.server.log())

        held += self.occupy("globex", 1)
        wait_until(lambda: self.counter("in_use") == 7)
        self.assertIn(self.blocks("text")[0], self.ratemap("top", "--interval", "0.05"))

        self.backend.gate.set()
        self.assertEqual({self.server.receive(each).status for each in held}, {200})
        wait_until(lambda: self.counter("in_use") == 0)

    def test_the_pool_is_whole_again_after_workers_of_either_server_are_killed(self):
        self.occupy("acme", 6)
        for pid in self.pool.workers():
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: self.counter("in_use") == 0)

        self.occupy("acme", 6)
        self.server.kill_workers()
        wait_until(lambda: self.server.ask(**tenant("acme")).status == 200)
        self.assertEqual(self.counter("reclaimed"), 6)

    def test_waiting_requests_use_no_worker_and_are_bounded_and_may_hang_up(self):
        self.configure(self.policies.replace("500ms", "1m\nmax_waiters = 8"))
        self.ratemap("apply")
        self.occupy("acme", 6)
        waiting = [self.enterContext(self.server.send(**tenant("acme"))) for _ in range(4)]
        wait_until(lambda: self.counter("waiting") == 4)
        self.assertEqual(self.server.ask(**tenant("acme")).status, 429)
        self.assertEqual(self.server.ask(**tenant("globex")).status, 200)

        impatient = waiting.pop()
        impatient.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        impatient.close()
        wait_until(lambda: self.counter("waiting") == 3)
        self.backend.gate.set()
        self.assertEqual({self.server.receive(each).status for each in waiting}, {200})
        wait_until(lambda: self.counter("in_use") == 0)

    def test_the_override_gives_a_weight(self):
        (command,) = self.blocks("sh")
        self.assertIn("acme: override weight 3", self.ratemap(*shlex.split(command)[1:]))
