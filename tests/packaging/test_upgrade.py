"""Builds the packages of release 1.0 and of this tree, and upgrades running servers."""

import shutil
import unittest

from machine import CHECKOUT, HERE, SOURCE, Machine, git

RELEASE_1_0 = "9de5ba6169ada412cd943613adef886f51e1fc1e"
PACKAGES = ["ratemap", "libnginx-mod-http-ratemap", "python3-ratemap"]


class Upgrade(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        builder = Machine().clone()
        git(SOURCE, "archive", "--output", builder.path("/srv/old.tar"), RELEASE_1_0)
        builder.run(
            "tools/dev packages",
            "mkdir /srv/old; cd /srv/old; tar -xf ../old.tar",
            "tools/dev packages",
        )

        cls.host = Machine()
        for tree, folder in ("/srv/old", "old"), (CHECKOUT, "new"):
            for package in PACKAGES:
                (file,) = builder.path(f"{tree}/build/packages").glob(f"{package}_*.deb")
                shutil.copy(file, cls.host.path(f"/srv/{folder}/{file.name}"))
        shutil.copytree(HERE / "upgrade", cls.host.path("/srv/upgrade"))
        cls.host.run(
            "apt-get update",
            "apt-get install --no-install-recommends nginx gunicorn redis-server /srv/old/*.deb",
        )

    def run_scenario(self, name):
        output = Machine(self.host).run(
            "cd /srv/upgrade", f"python3 -B -m unittest scenario.Upgrade.{name}"
        )
        print(*(line for line in output.splitlines() if line.endswith(" counted")), sep="\n")

    def test_one_host_loses_no_count_and_limits_every_request(self):
        self.run_scenario("test_one_host")

    def test_two_hosts_on_one_redis_lose_no_count_and_limit_every_request(self):
        self.run_scenario("test_two_hosts")
