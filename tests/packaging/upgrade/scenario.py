"""Upgrades the packages under load, and restarts one server at a time.

It runs as root on a disposable system that has the old packages. The new ones are in /srv/new.
"""

import json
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


def restart(process, load):
    process.stop()
    process.start()
    load.wait_for_more()


class Upgrade(unittest.TestCase):
    def upgrade_under_load(self, hosts, paths):
        servers = [server for host in hosts for server in host.servers]
        syncers = [syncer for host in hosts for syncer in host.syncers]
        for process in syncers + servers:
            process.start()
        statuses = [ask(servers[i % len(servers)], "/spent").status for i in range(20)]
        self.assertEqual(Counter(statuses), {200: 10, 429: 10})

        load = Load(servers, ["/spent", *paths])
        load.wait_for_more()
        subprocess.run(["apt-get", "install", *Path("/srv/new").glob("*.deb")], check=True)
        load.wait_for_more()
        for host in hosts:
            # The manual says to restart the leader of release 1.0 last.
            for process in host.servers + host.syncers:
                self.assertTrue(process.runs_replaced_code(), process)
                restart(process, load)
                self.assertFalse(process.runs_replaced_code(), process)
            self.assertIn("denial_log 0 -> ", host.ratemap("apply"))
            load.wait_for_more()

        # The first record makes a region one that only the new release can use.
        for host in hosts:
            host.ratemap("ban", "192.0.2.0/24")
        load.wait_for_more()

        # From now on any order is safe, also when a server's worker is the leader.
        for syncer in syncers:
            syncer.stop()
        for server in servers:
            restart(server, load)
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

        (syncer,) = hosts[0].syncers
        syncer.start()
        self.addCleanup(syncer.stop)
        self.assert_all_are_counted(load, hosts[0], "exact")
        self.assert_all_are_counted(load, hosts[0], "leased")
        self.assert_each_saw_all_earlier_charges(load, "exact")
