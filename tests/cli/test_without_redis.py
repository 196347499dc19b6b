"""The commands in a build without hiredis."""

from harness import Case


class WithoutRedis(Case):
    def test_sync_is_refused(self):
        self.configure("[policy p]\nlimit = 1/s\nkeys = 100")
        self.fails_with("without Redis", "sync")

    def test_serve_rejects_a_cluster_policy_before_it_prints_its_address(self):
        self.configure(
            "[redis]\nurl = unix:///nonexistent\n"
            "[policy p]\nlimit = 1/s\nkeys = 100\nscope = cluster"
        )
        self.fails_with("without Redis", "serve", "--listen", "127.0.0.1:0", "--workers", "4")
