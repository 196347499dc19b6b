"""Compares each row of the migration table in docs/how-to/nginx.md with limit_req or limit_conn."""

import re
import time
from collections import Counter

from harness import SOURCE, TIMEOUT, wait_until
from nginx_server import NginxSite

REQUESTS = 10
SIDES = "theirs", "ours"


def rows(start):
    """Returns the settings in both columns, for the rows that begin with `start`."""
    table = (SOURCE / "docs/how-to/nginx.md").read_text().partition("| nginx | policy |")[2]
    lines = re.findall(rf"^\| (`{start}.*) \| (.*) \|$", table, re.MULTILINE)
    return [[re.findall("`(.*?)`", column) for column in line] for line in lines]


class Translation(NginxSite):
    def serve(self, policy, zone, directives, answer):
        self.region = self.make_folder("state") / "region"
        return self.nginx(
            "\n".join(["[policy p]", *policy]),
            f"""ratemap_log_level notice; limit_req_log_level notice;
            location /held/theirs {{ {"; ".join(directives)}; {answer} }}
            location /held/ours {{ ratemap p; ratemap_status 503; {answer} }}""",
            http=zone
            + "log_format both '$uri $status $limit_req_status$limit_conn_status$ratemap_status';"
            + "access_log both.log both; error_log stderr info;",
        )

    def serve_rate(self, settings, policy, rate):
        directives = [
            " ".join(
                ["limit_req zone=z", *(text for text in settings if text.startswith("burst"))]
            ),
            *(text for text in settings if text.startswith("limit_req")),
        ]
        zone = f"limit_req_zone $binary_remote_addr zone=z:1m {settings[0]};"
        policy = [text.replace("10r/s", rate) for text in policy]
        return self.serve(policy, zone.replace("10r/s", rate), directives, "empty_gif;")

    @staticmethod
    def ended(server, side):
        lines = map(str.split, (server.folder / "both.log").read_text().splitlines())
        return Counter(
            (code, status.replace("-", "")) for uri, code, status in lines if uri.endswith(side)
        )

    def send_all(self, server, side, waiting):
        """Returns the open connections, once each request has ended or is counted by `waiting`."""
        connections = [self.enterContext(server.send(f"/held/{side}")) for _ in range(REQUESTS)]
        wait_until(lambda: self.ended(server, side).total() + waiting() == REQUESTS, server.log)
        return connections

    def outcomes(self, server, side):
        wait_until(lambda: self.ended(server, side).total() == REQUESTS, server.log)
        return self.ended(server, side)

    def burst_outcomes(self, server, side):
        delays = re.compile(f"delaying request.*GET /held/{side}")
        for connection in self.send_all(server, side, lambda: len(delays.findall(server.log()))):
            connection.close()
        return self.outcomes(server, side)

    def test_a_burst_is_passed_delayed_and_rejected_as_by_limit_req(self):
        self.assertEqual(len(rows("rate=")), 5)
        for settings, policy in rows("rate="):
            with self.subTest(settings):
                server = self.serve_rate(settings, policy, "1r/m")
                theirs, ours = (self.burst_outcomes(server, side) for side in SIDES)
                server.stop()
                self.assertEqual(ours, theirs)
                self.assertGreater(len(theirs), 1)

    def test_requests_are_admitted_at_the_same_rate_as_by_limit_req(self):
        """Eight requests exceed every burst in the table, so both modules must hold the eighth back
        until its turn. Both must admit another request one interval later."""
        for settings, policy in rows("rate=")[:4]:
            server = self.serve_rate(settings, policy, "20r/s")
            at_once = int(dict(text.split(" = ") for text in policy).get("burst", 1))
            for side in SIDES:
                with self.subTest(settings, side=side):
                    start, target = time.monotonic(), f"/held/{side}"
                    for _ in range(8):
                        wait_until(lambda s=server, t=target: s.ask(t).status == 200)
                    self.assertGreater(time.monotonic() - start, (8 - at_once) / 20 - 0.025)
                    time.sleep(1 / 20 + 0.005)
                    self.assertEqual(server.ask(target).status, 200)
            server.stop()

    def held_outcomes(self, server, side):
        arrived = []

        def held():
            while self.backend.arrivals.acquire(blocking=False):
                arrived.append(True)
            return len(arrived)

        self.backend.gate.clear()
        self.send_all(server, side, held)
        self.backend.gate.set()
        outcomes = self.outcomes(server, side)
        wait_until(lambda: server.ask(f"/held/{side}").status == 200)
        self.assertTrue(self.backend.arrivals.acquire(timeout=TIMEOUT))
        return outcomes

    def test_requests_in_flight_are_passed_and_rejected_as_by_limit_conn(self):
        self.assertEqual(len(rows("limit_conn")), 2)
        for settings, policy in rows("limit_conn"):
            with self.subTest(settings):
                zone = "limit_conn_zone $binary_remote_addr zone=ZONE:1m;"
                server = self.serve(policy, zone, settings, "proxy_pass http://backend;")
                theirs, ours = (self.held_outcomes(server, side) for side in SIDES)
                server.stop()
                self.assertEqual(ours, theirs)
                self.assertEqual(theirs["200", "PASSED"], 4)
