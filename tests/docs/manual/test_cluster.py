"""Runs the manual's cluster and Redis examples against a real Redis."""

import json
import socket
from functools import partial

from harness import RATEMAP, TIMEOUT, Case, free_port, program, runs, wait_until

EVENT_LOOP = """
#include <ratemap.h>
#include <stdio.h>
#include <unistd.h>

static void do_other_work_for(int64_t ns)
{
    puts("pending");
    usleep((useconds_t)(ns / 1000));
}

int main(void)
{
    ratemap_policy *policy = ratemap_find(ratemap_open("limits.ini", NULL), "exact");
    const char *key = "acme";
    size_t key_len = 4;
    ratemap_decision decision;

    EXAMPLE
    printf("%d %s\\n", status, ratemap_reason_name(decision.reason));
}
"""

EXACT = "[policy exact]\nalgorithm = sliding-log\nlimit = 10/h\nscope = cluster\nlease = off\n"


class Cluster(Case):
    @runs("how-to/cluster.md", "Cluster quotas", "ini")
    def setUp(self, text):
        super().setUp()
        self.port = free_port(self)
        # Use a long timeout, so that a stalled machine does not look like a Redis outage.
        self.text = text.replace(":6379/0", f":{self.port}/0\ntimeout = 10s") + EXACT
        self.configure(self.text)

    def start_redis(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        log = self.start_logging(program("redis-server"), *options)
        wait_until(lambda: "Ready to accept" in log())

    def start_syncer(self):
        log = self.start_logging(RATEMAP, "sync")
        wait_until(lambda: "Redis is reachable" in log())

    def call(self, *arguments):
        """Retries until Redis answers, because a syncer starved of CPU looks absent."""
        answer = partial(self.ratemap, *arguments, "--json", statuses=(0, 2))
        wait_until(lambda: "ratemap:" not in answer())

    def redis(self, command):
        """Sends a command to Redis and returns the first line of the reply."""
        with socket.create_connection(("127.0.0.1", self.port), TIMEOUT) as connection:
            connection.sendall(command.strip().encode() + b"\r\n")
            with connection.makefile() as reply:
                return reply.readline().strip()

    @runs("how-to/cluster.md", "Redis keys", "console")
    def test_a_redis_key_has_the_documented_name(self, session):
        self.start_redis()
        self.start_syncer()
        self.run_session(session)
        # A debt of a day's refill keeps the key from expiring.
        self.call("charge", "api.tenant", "acme", "--cost", "864000000")
        wait_until(lambda: self.redis(f"TYPE {session.splitlines()[-1]}") == "+hash")

    @runs("how-to/c-library.md", "Non-blocking checks", "c")
    def test_an_event_loop_keeps_running_until_redis_answers(self, example):
        loop = self.compile(EVENT_LOOP, example)
        self.start_redis()
        self.start_syncer()

        def decided_by_redis():
            self.assertEqual(self.redis("CLIENT PAUSE 600000 WRITE"), "+OK")
            log = self.start_logging("stdbuf", "-oL", loop)
            wait_until(log)
            self.redis("CLIENT UNPAUSE")
            wait_until(lambda: log().replace("pending\n", ""))
            return "unreachable" not in log() and log()

        self.assertRegex(wait_until(decided_by_redis), r"\A(pending\n)+0 ok\n\Z")

    @runs("reference/redis.md", "Redis connection", "ini")
    def test_the_section_with_tls_and_a_password_file_is_valid(self, section):
        self.configure(section + EXACT)
        self.assertEqual(self.json_of("validate")["policies"]["exact"]["scope"], "cluster")

    @runs("reference/redis.md", "Authentication", "text")
    def test_the_minimal_acl_allows_every_operation(self, rule):
        self.start_redis()
        self.assertEqual(self.redis(rule), "+OK")
        self.assertEqual(self.redis("ACL SETUSER default off"), "+OK")
        self.configure(self.text.replace("[redis]", "[redis]\nuser = ratemap\npassword = PASSWORD"))
        self.start_syncer()
        for policy in "api.tenant", "exact":
            for command in "check", "peek", "charge", "refund", "reset":
                self.call(command, policy, "acme")
        counts = self.json_of("stats")["redis"]
        self.assertGreaterEqual(counts["calls"], 5)
        self.assertEqual(counts["errors"], 0)

    @runs("reference/redis.md", "Failure handling", "text")
    def test_the_syncer_logs_the_documented_outage_messages(self, shown):
        log = self.start_logging(RATEMAP, "sync", "--json")
        wait_until(lambda: "Redis is unreachable" in log())
        self.start_redis()
        wait_until(lambda: "Redis is reachable" in log())
        messages = [json.loads(line)["message"] for line in log().splitlines()]
        expected = shown.replace("192.0.2.7:6379", f"127.0.0.1:{self.port}").splitlines()
        self.assertEqual([message for message in messages if message in expected], expected)
