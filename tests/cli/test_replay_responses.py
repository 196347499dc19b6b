"""How `replay` reads responses from a log, and charges and refunds by them."""

import json

from test_replay_simulation import START, SimulationCase, address

STAMP = "10/Oct/2025:12:00:10 +0000"
ISO = "2025-10-10T12:00:10.000Z"
GET = '"GET / HTTP/1.1"'


def line(at, status=200, client=1, path="/", **fields):
    """A line of nginx's, so `at` is when the request ended."""
    record = {"msec": f"{START + at:.3f}", "ip": address(client), "uri": path, "status": status}
    return f"{json.dumps(record | fields)}\n".encode()


def record(**fields):
    return json.dumps({"ip": "192.0.2.7", "method": "GET"} | fields)


# Each is a format, and a 404 that took 2.5 s and has the cost 7. Its time is 12:00:10, which the
# last item says is its start or its end.
FORMATS = [
    ("$remote_addr $msec $status $request_time $upstream_http_x_cost", "{} 404 2.500 7", "end"),
    ("$remote_addr $msec $status $request_time $sent_http_x_cost", "{} 404 2.500 7", "end"),
    ("%a %{msec}t %s %>s %T %D %{X-Cost}o", "{ms} 200 404 2 2500000 7", "start"),
    ("%a %{end:msec}t %>s %{ms}T %{X-Cost}o", "{ms} 404 2500 7", "end"),
    ("%a %{%F %T}t.%{msec_frac}t %>s %{us}T %{x-cost}o", "{date}.000 404 2500000 7", "start"),
]
DETECTED = [
    (record(msec=f"{START + 10}.000", status="404", request_time="2.5", sent_http_x_cost=7), "end"),
    (record(ts=START + 10.0, status=404, duration=2.5, resp_headers={"X-Cost": ["7"]}), "end"),
    (
        record(StartUTC=ISO, DownstreamStatus=404, Duration=25 * 10**8, **{"origin_X-Cost": "7"}),
        "start",
    ),
    (
        record(
            EdgeStartTimestamp=(START + 10) * 10**9,
            EdgeEndTimestamp=(START + 10) * 10**9 + 25 * 10**8,
            EdgeResponseStatus=404,
            ResponseHeaders={"x-cost": "7"},
        ),
        "start",
    ),
    (
        "#Fields: date time c-ip sc-status time-taken sc(X-Cost)\n"
        "2025-10-10 12:00:10.000 192.0.2.7 404 2500 7",
        "end",
    ),
]
WITHOUT_HEADERS = [
    (record(start_time=ISO, response_code=404, duration=2500), "start"),
    (
        "192.0.2.7:4 [10/Oct/2025:12:00:10.000] in app/one 1/0/2/3/2500 404 5 - - ---- "
        f"1/1/0/0/0 0/0 {GET}",
        "start",
    ),
    (f'http {ISO} app/lb/1 192.0.2.7:4 10.0.0.1:80 0.5 2.0 -1 404 404 1 5 {GET} "a" - -', "end"),
    (f'{ISO} lb 192.0.2.7:4 10.0.0.1:80 0.25 2.0 0.25 404 404 1 5 {GET} "a" - -', "start"),
    (f'[{ISO}] {GET} 404 - 0 5 2500 9 "192.0.2.7" "a" "id" "shop" "10.0.0.1:80"', "start"),
    (
        "#Fields: date time x-edge-location c-ip sc-status time-taken\n"
        "2025-10-10\t12:00:10.000\tX\t192.0.2.7\t404\t2.500",
        "end",
    ),
]


class ResponseCase(SimulationCase):
    def route(self, terms, limit="limit = 2/h\nalgorithm = sliding-log"):
        self.configure(f"[policy p]\n{limit}\n[route r]\nmatch = /*\napply = p by ip\n{terms}")

    def verdicts(self, *lines, options=()):
        decisions = self.decisions(b"".join(lines), *options)
        return "".join("+" if decision["allowed"] else "-" for decision in decisions)

    def note(self, *lines):
        (note,) = [n for n in self.summary(b"".join(lines))["notes"] if n.startswith("route r")]
        return note


class Formats(ResponseCase):
    def charged(self, cost, log, *options):
        """Returns when the line's request began, and what it had cost a minute later."""
        self.route(f"charge_on = 404\n{cost}", "limit = 100/d\nalgorithm = fixed-window")
        later = log.splitlines()[-1].replace("12:00:10", "12:01:10")
        later = later.replace(str(START + 10), str(START + 70)).replace(
            str(START + 12), str(START + 72)
        )
        first, second = self.decisions(f"{log}\n{later}\n".encode(), *options)
        return first["time"] - START, 100 - second["remaining"]

    def assert_reads(self, log, moment, *options, has_header=True):
        start = 10 if moment == "start" else 7.5
        with self.subTest(log):
            self.assertEqual(self.charged("cost = response-time", log, *options), (start, 2.5))
            self.assertEqual(
                self.charged("cost = response-header:X-Cost", log, *options),
                (start, 7 if has_header else 1),
            )

    def test_a_given_format_has_the_status_response_time_and_cost_header(self):
        times = {"ms": (START + 10) * 1000, "date": "2025-10-10 12:00:10"}
        for log_format, rest, moment in FORMATS:
            log = "192.0.2.7 " + rest.format(f"{START + 10}.000", **times)
            self.assert_reads(log, moment, "--log-format", log_format)

    def test_a_detected_format_has_them_too(self):
        for log, moment in DETECTED:
            self.assert_reads(log, moment)
        for log, moment in WITHOUT_HEADERS:
            self.assert_reads(log, moment, has_header=False)

    def test_a_combined_line_has_the_status(self):
        for start in "192.0.2.7 - -", "shop.example:443 192.0.2.7 - -":
            for rest, cost in ("404 5", 1), ('404 5 "-" "a"', 1), ('200 404 "-" "a"', 0):
                self.assertEqual(self.charged("", f"{start} [{STAMP}] {GET} {rest}"), (10, cost))

    def test_fields_that_nothing_separates_are_still_skipped(self):
        self.route("charge_on = 404")
        log = f"192.0.2.7 {START} 4045\n".encode()
        summary = self.summary(log, "--log-format", "$remote_addr $msec $status$bytes_sent")
        self.assertIn("route r needs the status", summary["notes"][-1])

    def test_a_plain_route_keeps_the_logged_time(self):
        self.route("")
        self.assertEqual(self.decisions(line(10, request_time=2.5))[0]["time"], START + 10)


class Settling(ResponseCase):
    def test_charge_on_counts_only_its_statuses_but_then_denies_any_request(self):
        self.route("charge_on = 404 5xx")
        statuses = 200, 404, 200, 403, 503, 200, 404
        self.assertEqual(self.verdicts(*(line(*each) for each in enumerate(statuses))), "+++++--")

    def test_refund_on_counts_only_the_other_statuses(self):
        self.route("refund_on = 302 499")
        statuses = 302, 302, 200, 302, 499, 302
        self.assertEqual(self.verdicts(*(line(*each) for each in enumerate(statuses))), "+++++-")

    def test_requests_that_overlap_are_all_checked_before_any_is_settled(self):
        for terms, status, together, apart in (
            ("refund_on = 302", 302, "++--+", "+++++"),
            ("charge_on = 404", 404, "++++-", "++---"),
        ):
            self.route(terms)
            for seconds, expected in (9, together), (1, apart):
                lines = [line(at, status, request_time=seconds) for at in (10, 11, 12, 13, 30)]
                self.assertEqual(self.verdicts(*lines), expected, (terms, seconds))

    def test_a_slow_request_is_settled_after_a_quick_one_that_began_later(self):
        self.route("charge_on = 404", "limit = 1/h")
        lines = (
            line(2, request_time=1),
            line(4, 404, request_time=1),
            line(5),
            line(9, 404, request_time=9),
        )
        self.assertEqual(self.verdicts(*lines), "+++-")

    def test_the_requests_of_one_whole_second_keep_their_order_and_do_not_overlap(self):
        self.route("refund_on = 302")
        lines = [
            f"192.0.2.7 [{STAMP}] {status} 0.{n}\n".encode()
            for n, status in enumerate([302] * 4 + [200] * 3)
        ]
        options = "--log-format", "$remote_addr [$time_local] $status $request_time"
        self.assertEqual(self.verdicts(*lines, options=options), "++++++-")

    def test_a_refund_after_the_window_takes_nothing_from_the_next(self):
        self.route("refund_on = 302", "limit = 1/m\nalgorithm = fixed-window")
        self.assertEqual(self.verdicts(line(61), line(62, 302, request_time=3), line(63)), "++-")

    def test_a_cost_from_the_response_can_leave_a_debt(self):
        self.route("cost = response-header:X-Cost", "limit = 1/s\nburst = 10")
        lines = [line(at, upstream_http_x_cost=30) for at in (0, 1, 19, 21)]
        self.assertEqual(self.verdicts(*lines), "+--+")

    def test_a_denial_by_a_route_that_charges_later_starts_a_ban(self):
        self.route("charge_on = 404", "limit = 1/s\nban = 1h\nban_scope = client")
        decisions = self.decisions(line(0, 404) + line(0.5) + line(60))
        self.assertEqual([d["policy"] for d in decisions], ["p", "p", "client-ban"])

    def test_later_charges_that_fill_the_table_change_no_result(self):
        self.route("charge_on = 404", "limit = 1/h\nkeys = 10")
        log = b"".join(
            line(at, 404, client, request_time=1) for at in (5, 9) for client in range(500)
        )
        summary = self.summary(log)
        self.assertEqual((summary["allowed"], summary["denied"]), (500, 500))
        self.assertIn("filled its table", summary["notes"][0])


class Gaps(ResponseCase):
    def test_a_request_without_a_status_is_neither_charged_nor_refunded_later(self):
        lines = [line(at, "-") for at in range(3)]
        for terms, expected in ("charge_on = 4xx", "+++"), ("refund_on = 2xx", "++-"):
            self.route(terms)
            self.assertEqual(self.verdicts(*lines), expected)
            self.assertRegex(self.note(*lines), "needs the status, .* for 3 requests")

    def test_a_missing_response_time_or_cost_header_gets_a_note(self):
        self.route("cost = response-time", "limit = 2/h")
        lines = line(0), line(1, request_time="soon"), line(2, request_time=0)
        self.assertRegex(self.note(*lines), "needs the response time, .* for 2 requests")

        self.route("cost = response-header:X-Cost\ncharge_on = 2xx")
        lines = line(0), line(1, 404), line(2, sent_http_x_cost="x"), line(3, sent_http_x_cost=1)
        self.assertRegex(self.note(*lines), "response header x-cost, .* for 2 requests")
        self.assertEqual(self.verdicts(*lines), "+++-")

    def test_a_key_from_the_body_always_gets_a_note(self):
        self.configure(
            "[policy p]\nlimit = 1/h\n[route r]\nmatch = /*\napply = p by lower(form:log)"
        )
        self.assertIn("has a key from the body", self.note(line(0)))
        self.assertEqual(self.decisions(line(0))[0]["key"], address(1))

    def test_a_request_that_the_server_denied_is_not_charged_for_its_429(self):
        lines = [line(at, 429) for at in range(3)]
        for terms in "charge_on = 4xx", "cost = response-header:X-Cost":
            self.route(terms)
            self.assertEqual(self.verdicts(*lines), "+++")
            self.assertIn("3 requests have status 429", self.note(*lines))

        self.route("charge_on = 429")
        self.assertEqual(self.verdicts(*lines), "++-")
        self.assertEqual(self.summary(b"".join(lines))["notes"], [])
