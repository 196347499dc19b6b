"""Checks the sizes, permissions and error messages in operations.md and troubleshooting.md."""

import os
import resource
import shutil
import unittest

import pages
from harness import RATEMAP, Case, runs
from pages import EXAMPLES

POLICY = "[policy api]\nlimit = 10/d\nkeys = 100\n"
SERVICE, OTHER, STRANGER, GROUP = 60001, 60002, 60003, 60010


class Sizing(Case):
    @runs("how-to/operations.md", "Sizing", "console")
    def test_validate_prints_the_documented_sizes(self, session):
        self.configure((EXAMPLES / "api.ini").read_text(), "api.ini")
        self.run_session(session)

    def test_each_key_uses_the_documented_amount_of_memory(self):
        for settings, size in [
            ("limit = 10/s", 32),
            ("algorithm = sliding-log\nlimit = 10/s", 32 + 16 * 10),
            ("algorithm = concurrency\nlimit = 10", 32 + 32 * 11),
        ]:
            self.configure(f"[policy p]\n{settings}\nkeys = 1M")
            taken = self.json_of("validate")["policies"]["p"]["bytes"]
            self.assertAlmostEqual(taken / 1e6, size, delta=0.01)


class RegionCase(Case):
    def setUp(self):
        super().setUp()
        self.configure(POLICY)
        self.region = self.folder / "ratemap.test"

    def fails_with(self, words, *arguments, **options):
        self.assertIn(f"`{words}`", pages.read("docs/how-to/troubleshooting.md").prose)
        message = self.ratemap(*arguments, statuses=(2,), **options)
        self.assertIn(words, message)
        return message


class ErrorMessages(RegionCase):
    def test_a_region_that_does_not_fit_is_refused(self):
        def limit_file_size():
            resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

        message = self.fails_with("not enough space", "apply", preexec_fn=limit_file_size)
        self.assertRegex(message, r"needs [\d.]+ \w+, but only [\d.]+ \w+ is available")

    def test_a_newer_format_is_rejected_and_not_modified(self):
        self.ratemap("apply")
        with self.region.open("r+b") as region:
            region.seek(8)
            region.write(b"\xff")
        before = self.region.read_bytes()
        for command in "apply", "destroy":
            self.fails_with("newer than this library", command)
            self.assertIn("format version 255", self.ratemap(command, statuses=(2,)))
        self.assertEqual(self.region.read_bytes(), before)

    def test_another_file_is_neither_overwritten_nor_removed(self):
        self.region.write_text("precious")
        for command in "apply", "destroy":
            self.fails_with("is not a ratemap region", command)
        self.assertEqual(self.region.read_text(), "precious")

    def test_destroy_recovers_from_a_truncated_region(self):
        self.ratemap("apply")
        os.truncate(self.region, 8192)
        self.fails_with("is truncated", "check", "api", "alice")
        self.ratemap("destroy")
        self.ratemap("check", "api", "alice")


@unittest.skipUnless(os.geteuid() == 0, "only root can act as several users")
class Permissions(RegionCase):
    def setUp(self):
        super().setUp()
        self.folder.chmod(0o1777)
        self.copy = shutil.copy(RATEMAP, self.folder)
        (self.folder / "ratemap").chmod(0o755)
        (self.folder / "limits.ini").chmod(0o644)

    def ratemap(self, *arguments, user=0, groups=(), **options):
        identity = {"user": user, "group": user, "extra_groups": groups}
        return self.run_program(self.copy, *arguments, **identity, **options)

    def test_root_can_use_a_service_account_region_only_if_owner_is_set(self):
        self.ratemap("check", "api", "alice", user=SERVICE)
        self.fails_with("which is not the caller", "stats")
        self.configure(f"owner = {SERVICE}\n{POLICY}")
        self.assertEqual(self.json_of("stats")["policies"]["api"]["allowed"], 1)

    def test_group_members_share_a_region_and_other_users_are_rejected(self):
        self.configure(f"owner = {SERVICE}\ngroup = {GROUP}\nmode = 0660\n{POLICY}")
        self.ratemap("apply", user=SERVICE, groups=[GROUP])
        for user in SERVICE, OTHER:
            self.ratemap("check", "api", "alice", user=user, groups=[GROUP])
        self.fails_with("permission denied", "stats", user=STRANGER)
        self.assertEqual(self.json_of("stats")["policies"]["api"]["allowed"], 2)
