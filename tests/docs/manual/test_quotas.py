"""Follows docs/how-to/quotas.md from top to bottom, on gunicorn."""

import re
import time
from datetime import datetime

import pages
from harness import TIMEOUT, ServerCase, runs

PAGE = "how-to/quotas.md"


class Quotas(ServerCase):
    # The burst limit refills while the test runs, and the rest depends on the date.
    varying = r"(?m)^burst: .*|\d{4}-\d\d-\d\d.*|\d+[dhms]( \d+[hms])? left"

    @runs(PAGE, "Set up the API", None)
    def setUp(self, policies, application, command, first_requests):
        super().setUp()
        self.configure(self.localize(policies))
        self.write("api.py", application)
        self.command = self.localize(command).removesuffix("&\n").split()
        self.first_requests = first_requests

        reset = re.search(r"next reset (\S+)", self.ratemap("validate"))[1]
        if (left := datetime.fromisoformat(reset).timestamp() - time.time()) < TIMEOUT:
            time.sleep(left + 1)  # the month must not end during the test

    @runs(PAGE, "Change a customer's plan", "console")
    @runs(PAGE, "Find out why a request was denied", "console")
    @runs(PAGE, "Keep the counts across a reboot", "console")
    def test_a_customers_plan_credit_usage_and_denials_survive_a_restart(
        self, upgrade, show, save, restored
    ):
        gunicorn = self.start_server(8000, *self.command)
        for session in self.first_requests, upgrade, show:
            self.follow(session)

        self.stop(gunicorn)
        self.follow(save)
        self.assertFalse((self.folder / "ratemap.api").exists())

        self.start_server(8000, *self.command)
        self.follow(restored)
        self.follow(show)

        # The larger plan leaves the burst limit in force.
        [(requests, _)] = pages.commands(self.first_requests)
        self.assertIn("429", self.shell(self.localize(requests.replace("103", "400"))))
        self.assertIn("burst", self.ratemap("denials", "--key", "acme"))
