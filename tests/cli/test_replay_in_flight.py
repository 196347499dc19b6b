"""How `replay` simulates in-flight limits and fair shares."""

import json

from test_replay_responses import line
from test_replay_simulation import SimulationCase, address, log_of

CONCURRENCY = "[policy c]\nalgorithm = concurrency\nlimit = 2\n"
POOL = "[policy c]\nalgorithm = fair-share\nlimit = 4\nreserve = 1\n"
ROUTE = "[route r]\nmatch = /\napply = c by ip\n"


def request(start, seconds, client=1, **fields):
    return line(start + seconds, client=client, request_time=seconds, **fields)


def overlapping(count, client=1):
    return b"".join(request(10 + i / 100, 5, client) for i in range(count))


class InFlight(SimulationCase):
    def denied_by_client(self, log, *arguments):
        return {c["key"]: c["denied"] for c in self.summary(log, *arguments)["most_denied"]}

    def test_a_permit_is_held_from_the_start_of_a_request_to_its_response(self):
        self.configure(CONCURRENCY + ROUTE)
        log = request(1, 10) + request(2, 1) + request(2.5, 1) + request(3, 1) + request(3.5, 1)
        done = self.ratemap("replay", "--decisions", stdin=log)
        decisions = [json.loads(each) for each in done.stdout.splitlines()]
        self.assertEqual([d["allowed"] for d in decisions], [True, True, False, True, False])
        self.assertEqual(done.stderr, b"")

    def test_a_permit_ends_after_hold(self):
        self.configure(CONCURRENCY + "hold = 2s\n" + ROUTE)
        log = request(1, 60) + request(1, 60) + request(2, 1) + request(4, 1)
        self.assertEqual(self.denied_by_client(log), {address(1): 1})

    def test_the_recommended_limit_is_the_peak_in_flight(self):
        self.configure(CONCURRENCY + ROUTE)
        log = overlapping(7) + overlapping(3, client=2) + request(30, 1)
        summary = self.summary(log)
        policy = summary["policies"]["c"]
        self.assertEqual((policy["denied"], policy["to_spare_100"]), (6, {"limit": 7}))
        self.assertEqual(policy["to_spare_100_denies"]["limit"]["denied"], 0)
        self.assertEqual([c["needs"] for c in summary["most_denied"]], [7, 3])
        self.assertIn("unaffected): limit = 7\n", self.succeeds("replay", stdin=log))

    def test_policy_names_an_in_flight_limit(self):
        self.configure(CONCURRENCY)
        self.assertEqual(self.denied_by_client(overlapping(5), "--policy", "c"), {address(1): 3})

    def test_a_request_that_another_policy_denies_holds_no_permit(self):
        self.configure(
            CONCURRENCY + "[policy p]\nlimit = 1/h\n"
            "[route a]\nmatch = /a\napply = c by ip, p by ip\n" + ROUTE
        )
        log = b"".join(request(i, 50, path=path) for i, path in enumerate(["/a", "/a", "/", "/"]))
        policies = self.summary(log)["policies"]
        self.assertEqual((policies["p"]["denied"], policies["c"]["denied"]), (1, 1))

    def test_a_request_can_hold_a_permit_and_be_charged_by_its_response(self):
        self.configure(
            CONCURRENCY + "[policy p]\nlimit = 9/h\n"
            "[route pool]\nmatch = /\napply = c by ip\ncontinue = true\n"
            "[route r]\nmatch = /\napply = p by ip\ncharge_on = 404\n"
        )
        summary = self.summary(overlapping(3) + request(30, 1) + request(40, 1, status="-"))
        self.assertEqual(summary["policies"]["c"]["denied"], 1)
        self.assertRegex(summary["notes"][0], "needs the status, .* for 1 requests")

    def test_only_the_requests_without_a_response_time_are_skipped(self):
        self.configure(CONCURRENCY + ROUTE)
        summary = self.summary(overlapping(3) + line(11) + line(12))
        policy = summary["policies"]["c"]
        self.assertEqual((summary["requests"], policy["requests"], policy["denied"]), (5, 3, 1))
        self.assertRegex(summary["notes"][0], "^policy c was skipped for 2 requests")

    def test_notes_tell_of_whole_seconds_and_of_max_wait(self):
        self.configure(CONCURRENCY + "max_wait = 1s\n" + ROUTE)
        log = b"192.0.2.1 [10/Oct/2025:12:00:10 +0000] / 2.500\n" * 3
        summary = self.summary(
            log, "--log-format", "$remote_addr [$time_local] $request_uri $request_time"
        )
        self.assertEqual(summary["denied"], 1)
        self.assertRegex(summary["notes"][0], "times of 3 requests were rounded down")
        self.assertRegex(summary["notes"][1], "max_wait, which is not simulated")

    def test_a_pool_keeps_its_reserve_for_another_client(self):
        self.configure(POOL + ROUTE)
        log = overlapping(10) + request(11, 0.1, client=2) + request(12, 0.1, client=3)
        summary = self.summary(log)
        self.assertEqual(self.denied_by_client(log), {address(1): 7})
        self.assertEqual(summary["policies"]["c"]["to_spare_100"], {"limit": None})

        page = self.folder / "report.html"
        text = self.succeeds("replay", "--html", page, stdin=log)
        for report in text, page.read_text():
            self.assertIn("one key alone leaves 1 free", report)
            self.assertNotIn("ecommended", report)

    def test_a_rate_is_shared_by_the_weights_of_the_routes(self):
        self.configure(
            "[policy c]\nalgorithm = fair-share\nlimit = 40/s\n"
            "[route big]\nmatch = /big\napply = c by ip\nweight = 3\n" + ROUTE
        )
        log = b"".join(
            line(i / 100, client=client, path=path)
            for i in range(3000)
            for client, path in [(1, "/big"), (2, "/")]
        )
        routes = self.summary(log)["routes"]
        self.assertAlmostEqual(routes["big"]["allowed"] / routes["r"]["allowed"], 3, delta=0.3)
        self.assertAlmostEqual(routes["big"]["allowed"] + routes["r"]["allowed"], 1240, delta=20)

    def test_every_size_of_a_fair_share_can_be_simulated(self):
        for limit, denied in ("0", 3), ("1", 2), ("4096", 0), ("0/s", 3), ("1/h", 2), ("2.5/d", 2):
            with self.subTest(limit):
                self.configure(f"[policy c]\nalgorithm = fair-share\nlimit = {limit}\n" + ROUTE)
                done = self.ratemap("replay", "--json", stdin=overlapping(3))
                self.assertEqual(json.loads(done.stdout)["denied"], denied, done.stderr)

    def test_a_pool_is_skipped_if_the_log_has_no_response_times(self):
        self.configure(POOL + ROUTE)
        summary = self.summary(log_of([(0, 1, "/")] * 9))
        self.assertEqual((summary["denied"], summary["policies"]), (0, {}))
        self.assertRegex(summary["notes"][0], "^policy c was skipped for 9 requests")
