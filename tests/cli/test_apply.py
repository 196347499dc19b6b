"""`ratemap apply`."""

from harness import Case

BEFORE = "[policy p]\nalgorithm = sliding-log\nlimit = 10/h\nkeys = 100\n[policy old]\nlimit = 1/s"
AFTER = "[policy p]\nalgorithm = sliding-log\nlimit = 15/h\nkeys = 100\n[policy new]\nlimit = 2/s"

CHANGES = (
    "changed p: 10 per hour, in an exact sliding window -> "
    "15 per hour, in an exact sliding window\n"
    "    each key's usage is preserved\n"
    "added new: 2 per second, up to 2 at once\n"
    "removed old: 1 per second, up to 1 at once\n"
)


class Apply(Case):
    def use_up_and_edit(self):
        self.configure(BEFORE)
        self.succeeds("check", "p", "k", "--cost", "10")
        self.configure(AFTER)

    def test_it_prints_what_changed_and_keeps_the_counts(self):
        self.use_up_and_edit()
        self.assertEqual(self.succeeds("apply"), CHANGES)
        self.assertEqual(self.json_of("peek", "p", "k")["remaining"], 5)
        self.assertEqual(self.stats_of("p")["allowed"], 1)
        self.assertEqual(self.succeeds("apply"), "no changes: the region matches the file\n")
        self.fails_with('unknown policy "old"', "check", "old", "k")

    def test_a_dry_run_only_prints(self):
        self.use_up_and_edit()
        before = self.region.read_bytes()
        self.assertEqual(
            self.succeeds("apply", "--dry-run"), f"{CHANGES}dry run: nothing was changed\n"
        )
        plan = self.json_of("apply", "--dry-run")
        self.assertEqual(
            [(change["action"], change["policy"]) for change in plan["changes"]],
            [("changed", "p"), ("added", "new"), ("removed", "old")],
        )
        self.assertEqual(self.region.read_bytes(), before)

    def test_other_commands_use_the_live_policies_and_say_that_the_file_differs(self):
        self.use_up_and_edit()
        for command, status in [
            ("check p k", 1),
            ("peek p k", 1),
            ("charge old k", 0),
            ("refund old k", 0),
            ("reset old k", 0),
            ("stats", 0),
            ("top --interval 0.05", 0),
        ]:
            done = self.ratemap(*command.split())
            self.assertEqual(done.returncode, status, command)
            self.assertRegex(done.stderr, rb"\Aratemap: note: the policy file differs [^\n]+\n\Z")
        self.fails_with("`ratemap apply` makes them live", "check", "new", "k")
        self.assertEqual(self.succeeds("apply"), CHANGES)

    def test_a_bad_file_or_too_little_memory_changes_nothing(self):
        self.use_up_and_edit()
        before = self.region.read_bytes()
        huge = "[policy huge]\nalgorithm = sliding-log\nlimit = 16000/s\nkeys = 1000M"
        for more, message in [("limit = 1/s", ":9: "), (huge, "lower `keys`")]:
            self.configure(f"{AFTER}\n{more}")
            self.fails_with(message, "apply")
            self.fails_with(message, "apply", "--dry-run")
        self.assertEqual(self.region.read_bytes(), before)

    def test_it_creates_a_missing_region_from_a_file_that_can_be_read_only_once(self):
        text = f"[ratemap]\nregion = {self.region}\n{BEFORE}".encode()
        self.assertIn("added old", self.succeeds("apply", "-c/dev/stdin", "--dry-run", stdin=text))
        self.assertFalse(self.region.exists())
        self.assertIn("added old", self.succeeds("apply", "-c/dev/stdin", stdin=text))
        self.configure(BEFORE)
        self.assertEqual(self.json_of("peek", "p", "k")["remaining"], 10)

    def test_it_changes_the_mode(self):
        self.configure(BEFORE)
        self.succeeds("apply")
        self.configure(f"mode = 0660\n{BEFORE}")
        self.assertRegex(self.succeeds("apply"), "^changed settings: mode.* 0600 .* -> 0660 ")
        self.assertEqual(self.region.stat().st_mode & 0o777, 0o660)
