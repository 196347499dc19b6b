"""Each policy of docs/getting-started/choosing-an-algorithm.md behaves as described."""

from harness import Case, runs

MIDNIGHT = 20_000 * 86_400


class ExamplePolicies(Case):
    def admitted(self, policy, *bursts):
        """Returns the number admitted from each (seconds after midnight, requests) burst."""
        events = (f"{MIDNIGHT + at:.3f} {policy} client\n" * count for at, count in bursts)
        decisions = iter(self.replay("".join(events)))
        return [sum(next(decisions)["allowed"] for _ in range(count)) for _, count in bursts]

    @runs("getting-started/choosing-an-algorithm.md", "API rate limits", "ini")
    def test_the_bucket_admits_its_burst_and_then_one_every_half_second(self, policy):
        self.configure(policy)
        self.assertEqual(self.admitted("api", (0, 200), (0.499, 9), (0.5, 9)), [120, 0, 1])

    @runs("getting-started/choosing-an-algorithm.md", "Brute force and spam", "ini")
    def test_the_sliding_log_enforces_its_limit_over_any_hour(self, policy):
        self.configure(policy)
        bursts = (-1, 9), (1, 9), (3598, 9), (3599, 9)
        self.assertEqual(self.admitted("password.reset", *bursts), [5, 0, 0, 5])

    @runs("getting-started/choosing-an-algorithm.md", "Quotas", "ini")
    def test_the_quota_resets_at_midnight_unless_aligned_to_the_first_request(self, policy):
        self.configure(policy)
        self.assertEqual(self.admitted("plan", (-1, 1100), (0, 1100)), [1000, 1000])
        self.configure(f"{policy}align = first-request")
        self.assertEqual(self.admitted("plan", (-1, 1100), (0, 1100)), [1000, 0])

    @runs("getting-started/choosing-an-algorithm.md", "Scraping", "ini")
    def test_the_sliding_counter_discounts_the_previous_minute_gradually(self, policy):
        self.configure(policy)
        self.assertEqual(self.admitted("catalogue", (-1, 700), (0, 9), (30, 700)), [600, 0, 300])

    @runs("getting-started/choosing-an-algorithm.md", "Throttling", "ini")
    def test_the_leaky_bucket_spaces_requests_until_its_queue_is_full(self, policy):
        self.configure(policy)
        decisions = self.replay(f"{MIDNIGHT} mail all\n" * 60)
        delays = [decision["delay"] for decision in decisions if decision["allowed"]]
        self.assertEqual(delays, [place / 10 for place in range(51)])

    @runs("getting-started/choosing-an-algorithm.md", "Concurrency limits", "ini")
    def test_unreleased_permits_expire_after_hold(self, policy):
        self.configure(policy)
        self.assertEqual(self.admitted("exports", (0, 9), (599, 9), (600, 9)), [2, 0, 2])
