"""Runs the manual's examples of policy files, routes, commands and replay."""

import json
import re
import shutil
import urllib.request

from harness import RATEMAP, TIMEOUT, Case, runs, wait_until
from pages import EXAMPLES

PERMITS = """
#include <ratemap.h>
#include <stdio.h>

static ratemap_policy *uploads;

static void print_remaining(void)
{
    ratemap_decision decision;
    ratemap_peek(uploads, "alice", 5, 1, &decision);
    printf("%g ", decision.remaining);
}
#define receive_upload print_remaining

int main(void)
{
    const char *user = "alice";
    size_t user_len = 5;
    ratemap_decision decision;

    uploads = ratemap_find(ratemap_open("limits.ini", NULL), "uploads");
    EXAMPLE
    print_remaining();
}
"""

ROUTES = """
#include <ratemap.h>
#include <stdio.h>

int main(void)
{
    ratemap *map = ratemap_open("limits.ini", NULL);
    ratemap_http_request request = {
        .size = sizeof request,
        .method = {"POST", 4},
        .target = {"/auth/login", 11},
        .peer_text = {"203.0.113.9", 11},
    };

    EXAMPLE
    printf("%d %s %g", status, ratemap_route_name(match.route), each[0].remaining);
}
"""

RECORDS = """
#include <err.h>
#include <ratemap.h>
#include <stdio.h>
int main(void)
{
    ratemap_error error;
    ratemap *map = ratemap_open("limits.ini", NULL);
    ratemap_policy *quota = ratemap_find(map, "quota");
    ratemap_check(quota, "acme", 4, 7, NULL);
    EXAMPLE
}
"""
API_READ = "[policy api.read]\nlimit = 2/s\nburst = 120\n"


def columns(screen):
    """Returns the column headings of each table in the output of `top`."""
    return [line.split() for line in screen.splitlines() if line.startswith("POLICY")]


class PolicyFile(Case):
    @runs("reference/policy-file.md", "Policy file", "ini")
    def test_the_first_example_is_a_complete_policy_file(self, text):
        self.configure(text)
        self.assertIn("api.read: 2 per second, up to 120 at once", self.ratemap("validate"))

    @runs("reference/policy-file.md", "Syntax", "text")
    def test_a_limit_without_a_unit_gives_the_documented_error(self, error):
        self.write("api.ini", "\n" * 10 + "[policy login]\nlimit = 10/15\n")
        printed = self.ratemap("validate", "-c", "api.ini", statuses=(2,))
        self.assertEqual(printed.removeprefix("ratemap: "), error)

    @runs("reference/policy-file.md", "Warnings", "text")
    def test_a_limit_per_capital_m_gives_the_documented_warning(self, warning):
        self.write("api.ini", "\n" * 10 + "[policy login]\nlimit = 500/1M\n")
        self.assertIn(warning, self.ratemap("validate", "--strict", "-c", "api.ini", statuses=(2,)))

    def test_every_example_policy_file_is_valid(self):
        files = list(EXAMPLES.glob("*.ini"))
        self.assertTrue(files)
        for file in files:
            self.assertTrue(self.json_of("validate", "-c", file)["policies"])

    @runs("internals/clock.md", "Clock", "ini")
    def test_clock_system_selects_the_kernel_clock(self, text):
        self.configure(text + API_READ)
        self.ratemap("apply")
        self.assertEqual(self.json_of("stats")["clock"], "system")

    @runs("how-to/operations.md", "Changing limits", "console")
    def test_apply_prints_the_documented_changes(self, session):
        self.configure(f"{API_READ}[policy legacy]\nlimit = 1/s")
        self.ratemap("apply")
        self.configure(
            "[policy api.read]\nlimit = 5/s\nburst = 200\n"
            "[policy uploads]\nalgorithm = concurrency\nlimit = 4\nhold = 30s"
        )
        self.run_session(session)

    @runs("reference/algorithms.md", "Permits", "c")
    def test_a_permit_is_held_during_the_work_and_released_afterwards(self, example):
        self.configure("[policy uploads]\nalgorithm = concurrency\nlimit = 4\nhold = 1h")
        printed = self.run_program(self.compile(PERMITS, example))
        self.assertEqual(printed, "3 4 ")

    @runs("how-to/c-library.md", "Overrides, credits and bans", "c")
    def test_a_key_keeps_its_usage_under_an_override_from_c(self, example):
        self.configure("[policy quota]\nlimit = 10/month")
        self.assertEqual(self.run_program(self.compile(RECORDS, example)), "7 of 50000/month\n")


class Routes(Case):
    @runs("reference/routes.md", "Routes", "ini")
    def setUp(self, routes):
        super().setUp()
        names = "login", "login.total", "api.pro"
        self.configure(routes + "".join(f"[policy {name}]\nlimit = 50/d\n" for name in names))

    def test_the_example_routes_apply_their_allowlist_and_tier(self):
        def line(address, request, **headers):
            return json.dumps({"time": 1e9, "remote_addr": address, "request": request} | headers)

        tier = {"http_x_plan": "pro", "http_x_api_key": "k"}
        log = [
            line("203.0.113.9", "POST /auth/login HTTP/1.1"),
            line("192.0.2.7", "POST /auth/login HTTP/1.1"),
            line("10.0.0.1", "GET /api/export/all HTTP/1.1", **tier),
            line("203.0.113.9", "GET /api/export/all HTTP/1.1", **tier),
        ]
        decisions = self.replay("\n".join(log))
        self.assertEqual(
            [(each["route"], each["policy"], each.get("remaining")) for each in decisions[::2]],
            [("login", "login", 49), ("export.pro", "api.pro", 40)],
        )
        self.assertEqual(
            [(each["route"], each["policy"]) for each in decisions[1::2]],
            [("login", None), (None, None)],
        )

    @runs("how-to/c-library.md", "Routes", "c")
    def test_a_request_is_matched_and_charged_from_c(self, example):
        printed = self.run_program(self.compile(ROUTES, example))
        self.assertEqual(printed, "0 login 49")


class Commands(Case):
    @runs("reference/command-line.md", "In scripts", "sh")
    def test_every_script_that_waits_is_eventually_admitted(self, line, _):
        self.configure("[policy partner.api]\nlimit = 20/s\nburst = 1")
        script = (
            f"call_partner() {{ echo called; }}; for _ in 1 2 3 4; do {{ {line} }} & done; wait"
        )
        self.assertEqual(self.shell(script).splitlines().count("called"), 4)
        self.assertEqual(self.json_of("stats")["policies"]["partner.api"]["allowed"], 4)

    @runs("reference/command-line.md", "Decisions in JSON", "json")
    def test_a_decision_is_printed_as_documented(self, shown):
        self.configure(API_READ)
        printed = self.ratemap("replay", "--decisions", input="1 api.read a 120\n1.2 api.read a")
        self.assertEqual(printed.splitlines()[1], shown.strip())

    @runs("how-to/http-service.md", "HTTP service", "sh")
    def test_the_server_starts_and_answers_a_check(self, line):
        self.configure(API_READ)
        log = self.start_logging("bash", "-c", line.replace("127.0.0.1:8080", "127.0.0.1:0"))
        address = wait_until(lambda: re.search(r"(127\.0\.0\.1:\d+)\D", log()))[1]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{address}/check/api.read?key=a", timeout=TIMEOUT) as answer:
            self.assertEqual(json.load(answer)["remaining"], 119)

    @runs("how-to/monitoring.md", "`top`", "text")
    def test_top_has_the_documented_columns(self, for_a_host, for_a_cluster):
        self.configure(
            "[policy closed]\nlimit = 0/s\n[policy shared]\nlimit = 1/s\nscope = cluster\n"
            f"[redis]\nurl = unix://{self.folder}/absent"
        )
        self.run_program(RATEMAP, "check", "closed", "alice", statuses=(1,))
        screen = self.ratemap("top", "--interval", "0.05")
        self.assertCountEqual(columns(screen), columns(for_a_host + for_a_cluster))
        for text in screen, for_a_cluster:
            self.assertRegex(text, r"Redis: .*; errors \d+, reconnects \d+\nCalls: \S+, \d+/s")


class Replay(Case):
    @runs("how-to/replay.md", "Test a policy against an access log", "console")
    def test_replay_prints_the_documented_report(self, session):
        for name in "replay.ini", "access.log":
            shutil.copy(EXAMPLES / name, self.folder)
        self.run_session(session)

    @runs("how-to/replay.md", "Common and Combined", "text")
    def test_the_log_format_is_parsed_with_and_without_its_optional_fields(self, form):
        self.configure(
            f"{API_READ}[http]\ntrusted_proxies = 10.0.0.1\n[route r]\nmatch = /\napply = api.read"
        )
        values = {
            "VHOST": "example.com:80",
            "ADDRESS": "10.0.0.1",
            "REQUEST": "GET / HTTP/1.1",
            "STATUS": "200",
            "BYTES": "512",
            "FORWARDED": "192.0.2.7",
        }
        whole = re.sub(r'\[(?=[A-Z"])|(?<!\d)\]| …', "", form)
        bare = re.sub(r'\[VHOST\] | \[".*', "", form)
        log = re.sub("[A-Z]{4,}", lambda word: values.get(word[0], "-"), whole + bare)
        self.assertEqual([each["key"] for each in self.replay(log)], ["192.0.2.7", "10.0.0.1"])

    @runs("how-to/replay.md", "Events", "text")
    def test_each_event_is_charged_its_cost(self, events):
        self.configure(API_READ)
        self.assertEqual([each["remaining"] for each in self.replay(events)], [119, 117.5])
