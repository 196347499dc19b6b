"""Each policy of docs/getting-started/choosing-an-algorithm.md does what the text below it says."""

from harness import Case, runs

MIDNIGHT = 20_000 * 86_400


class Choosing(Case):
    def admitted(self, policy, *bursts):
        """How many get through of each burst, which is (seconds after midnight, requests)."""
        events = (f"{MIDNIGHT + at:.3f} {policy} client\n" * count for at, count in bursts)
        decisions = iter(self.replay("".join(events)))
        return [sum(next(decisions)["allowed"] for _ in range(count)) for _, count in bursts]

    @runs("getting-started/choosing-an-algorithm.md", "A greedy client", "ini")
    def test_the_bucket_admits_its_burst_and_then_one_every_half_second(self, policy):
        self.configure(policy)
        self.assertEqual(self.admitted("api", (0, 200), (0.499, 9), (0.5, 9)), [120, 0, 1])

    @runs("getting-started/choosing-an-algorithm.md", "Guessing", "ini")
    def test_the_log_holds_over_an_hour_wherever_it_starts(self, policy):
        self.configure(policy)
        bursts = (-1, 9), (1, 9), (3598, 9), (3599, 9)
        self.assertEqual(self.admitted("password.reset", *bursts), [5, 0, 0, 5])

    @runs("getting-started/choosing-an-algorithm.md", "Use beyond a plan", "ini")
    def test_the_plan_comes_back_whole_at_midnight_unless_it_starts_with_the_client(self, policy):
        self.configure(policy)
        self.assertEqual(self.admitted("plan", (-1, 1100), (0, 1100)), [1000, 1000])
        self.configure(f"{policy}align = first-request")
        self.assertEqual(self.admitted("plan", (-1, 1100), (0, 1100)), [1000, 0])

    @runs("getting-started/choosing-an-algorithm.md", "Scraping", "ini")
    def test_the_counter_fades_the_last_minute_out(self, policy):
        self.configure(policy)
        self.assertEqual(self.admitted("catalogue", (-1, 700), (0, 9), (30, 700)), [600, 0, 300])

    @runs("getting-started/choosing-an-algorithm.md", "A slow backend", "ini")
    def test_the_leaky_bucket_spaces_requests_until_its_queue_is_full(self, policy):
        self.configure(policy)
        decisions = self.replay(f"{MIDNIGHT} mail all\n" * 60)
        delays = [decision["delay"] for decision in decisions if decision["allowed"]]
        self.assertEqual(delays, [place / 10 for place in range(51)])

    @runs("getting-started/choosing-an-algorithm.md", "Too much at once", "ini")
    def test_permits_that_nobody_releases_come_free_after_their_hold(self, policy):
        self.configure(policy)
        self.assertEqual(self.admitted("exports", (0, 9), (599, 9), (600, 9)), [2, 0, 2])
