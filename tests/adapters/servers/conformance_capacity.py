"""Fair shares, waiting for a permit, and the permits of a worker that is killed."""

import time

from harness import TIMEOUT, wait_until

BY_TENANT = "[route all]\nmatch = /*\napply = shared by header:X-Tenant\n"


def tenant(name):
    return {"headers": [f"X-Tenant: {name}"]}


class FairRate:
    def test_a_tenant_that_floods_a_fair_share_leaves_room_for_another(self):
        server = self.serve("[policy shared]\nalgorithm = fair-share\nlimit = 40/d\n" + BY_TENANT)
        statuses = server.statuses(50, **tenant("noisy"))
        self.assertIn(statuses[200], range(28, 32))
        self.assertEqual(statuses[200] + statuses[429], 50)
        self.assertGreater(int(server.ask(**tenant("noisy")).headers["Retry-After"]), 0)
        self.assertEqual(server.statuses(3, **tenant("quiet")), {200: 3})


class Permits:
    def hold(self, server, name):
        connection = self.enterContext(server.send("/held", **tenant(name)))
        self.assertTrue(self.backend.arrivals.acquire(timeout=TIMEOUT))
        return connection

    def shared(self, counter):
        return self.stats()["policies"]["shared"][counter]

    def test_a_pool_keeps_its_reserve_and_loses_no_permit_with_a_killed_worker(self):
        server = self.serve(
            "[policy shared]\nalgorithm = fair-share\nlimit = 3\nreserve = 1\nhold = 1h\n"
            + BY_TENANT
        )
        for _ in range(2):
            self.hold(server, "noisy")
        self.assertEqual(server.ask(**tenant("noisy")).status, 429)
        self.assertEqual(server.ask(**tenant("quiet")).status, 200)
        wait_until(lambda: self.shared("in_use") == 2)

        server.kill_workers()
        wait_until(lambda: server.ask(**tenant("noisy")).status == 200, server.log)
        wait_until(lambda: self.shared("in_use") == 0)
        self.assertEqual((self.shared("reclaimed"), self.shared("unowned")), (2, 0))

    def test_a_request_waits_for_a_permit_but_no_longer_than_max_wait(self):
        policy = "[policy shared]\nalgorithm = concurrency\nlimit = 1\nhold = 1h\nmax_wait = {}\n"
        server = self.serve(policy.format("200ms") + BY_TENANT)
        held, start = self.hold(server, "a"), time.monotonic()
        self.assertEqual(server.ask(**tenant("a")).status, 429)
        self.assertGreater(time.monotonic() - start, 0.19)

        self.configure(policy.format("1m") + BY_TENANT)
        self.ratemap("apply")
        waiting = server.send(**tenant("a"))
        wait_until(lambda: self.shared("waiting") == 1)
        self.backend.gate.set()
        self.assertEqual([server.receive(each).status for each in (held, waiting)], [200, 200])
        wait_until(lambda: self.shared("in_use") == 0)
        counts = [self.shared(name) for name in ("allowed", "delayed", "denied", "waiting")]
        self.assertEqual(counts, [2, 1, 1, 0])
