"""Upgrades the packages under load, and restarts one server at a time.

It runs as root on a disposable system that has the old packages. The new ones are in /srv/new.
"""

import json
import signal
import subprocess
import unittest
from collections import Counter
from pathlib import Path

from load import Load, ask
from servers import Host, wait_until

LIMIT = 10_000_000
REDIS = "[redis]\nurl = redis://127.0.0.1:6379\nhosts = 2\ntimeout = 5s\n"


def limit(name, count, settings=""):
    """A policy and its route. Nothing expires, so the usage is the number of admitted requests."""
    return (
        f"[policy {name}]\nalgorithm = fixed-window\nalign = first-request\n"
        f"limit = {count}/30d\n{settings}\n"
        f"[route {name}]\nmatch = /{name}\napply = {name} by ip\n"
    )


class Upgrade(unittest.TestCase):
    def upgrade_under_load(self, hosts, paths):
        servers = [server for host in hosts for server in host.servers]
        for server in servers:
            server.start()
        statuses = [ask(servers[i % len(servers)], "/spent").status for i in range(20)]
        self.assertEqual(Counter(statuses), {200: 10, 429: 10})

        load = Load(servers, ["/spent", *paths])
        load.wait_for_more()
        subprocess.run(["apt-get", "install", *Path("/srv/new").glob("*.deb")], check=True)
        load.wait_for_more()
        for host in hosts:
            for server in host.servers:
                self.assertTrue(server.runs_replaced_code(), server)
                server.stop()
                server.start()
                load.wait_for_more()
                self.assertFalse(server.runs_replaced_code(), server)
            self.assertIn("denial_log 0 -> ", host.ratemap("apply"))
            load.wait_for_more()

        # The first record makes a region one that only the new release can use.
        for host in hosts:
            host.ratemap("ban", "192.0.2.0/24")
        load.wait_for_more()
        load.stop()
        for server in servers:
            server.stop()
        for host in hosts:
            host.ratemap("verify")

        self.assertEqual({response.status for response in load.responses_to("/spent")}, {429})
        return load

    def assert_all_are_counted(self, load, host, name):
        responses = load.responses_to(f"/{name}")
        self.assertEqual({response.status for response in responses}, {200})
        self.assertEqual([response for response in responses if response.remaining is None], [])

        used = LIMIT - json.loads(host.ratemap("peek", name, "127.0.0.1", "--json"))["remaining"]
        unanswered = load.unanswered.count(f"/{name}")
        print(f"{name}: {len(responses)} admitted, {unanswered} unanswered, {used:.0f} counted")
        self.assertIn(used, range(len(responses), len(responses) + unanswered + 1))

    def assert_each_saw_all_earlier_charges(self, load, name):
        seen = Counter(response.remaining for response in load.responses_to(f"/{name}"))
        self.assertEqual([remaining for remaining, count in seen.items() if count > 1], [])

    def test_one_host(self):
        host = Host(0, limit("spent", 10) + limit("exact", LIMIT))
        load = self.upgrade_under_load([host], ["/exact"])
        self.assert_all_are_counted(load, host, "exact")
        self.assert_each_saw_all_earlier_charges(load, "exact")

    def test_two_hosts(self):
        subprocess.run(["redis-server", "--daemonize", "yes", "--save", ""], check=True)
        wait_until(lambda: subprocess.call(["redis-cli", "ping"]) == 0, "Redis")
        leased, exact = "scope = cluster", "scope = cluster\nlease = off"
        policies = limit("spent", 10, exact) + limit("exact", LIMIT, exact)
        hosts = [Host(index, REDIS + policies + limit("leased", LIMIT, leased)) for index in (1, 2)]
        load = self.upgrade_under_load(hosts, ["/exact", "/leased"])

        syncer = subprocess.Popen(hosts[0].command("sync"))
        self.addCleanup(syncer.send_signal, signal.SIGTERM)
        wait_until(
            lambda: "\nratemap_redis_up 1\n" in hosts[0].ratemap("stats", "--prometheus"),
            "the syncer",
        )
        self.assert_all_are_counted(load, hosts[0], "exact")
        self.assert_all_are_counted(load, hosts[0], "leased")
        self.assert_each_saw_all_earlier_charges(load, "exact")
