"""The sizes, recipes and messages of docs/how-to/operations.md."""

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
    def test_validate_prints_the_sizes_that_are_shown(self, session):
        self.configure((EXAMPLES / "api.ini").read_text(), "api.ini")
        self.play(session)

    def test_a_key_takes_what_the_table_says(self):
        for settings, size in [
            ("limit = 10/s", 32),
            ("algorithm = sliding-log\nlimit = 10/s", 32 + 16 * 10),
            ("algorithm = concurrency\nlimit = 10", 32 + 32 * 11),
        ]:
            self.configure(f"[policy p]\n{settings}\nkeys = 1M")
            taken = self.json_of("validate")["policies"]["p"]["bytes"]
            self.assertAlmostEqual(taken / 1e6, size, delta=0.01)


class Trouble(Case):
    def setUp(self):
        super().setUp()
        self.configure(POLICY)
        self.region = self.folder / "ratemap.test"

    def fails_with(self, words, *arguments, **options):
        self.assertIn(f"`{words}`", pages.read("docs/how-to/operations.md").prose)
        self.assertIn(words, self.ratemap(*arguments, statuses=(2,), **options))


class Messages(Trouble):
    def test_a_region_that_does_not_fit_is_refused(self):
        def leave_little_room():
            resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

        self.fails_with("there is room for only", "apply", preexec_fn=leave_little_room)

    def test_a_newer_format_is_refused_and_left_alone(self):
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

    def test_destroy_mends_a_truncated_region(self):
        self.ratemap("apply")
        os.truncate(self.region, 8192)
        self.fails_with("is truncated", "check", "api", "alice")
        self.ratemap("destroy")
        self.ratemap("check", "api", "alice")


@unittest.skipUnless(os.geteuid() == 0, "only root can act as several users")
class Permissions(Trouble):
    def setUp(self):
        super().setUp()
        self.folder.chmod(0o1777)
        self.copy = shutil.copy(RATEMAP, self.folder)
        (self.folder / "ratemap").chmod(0o755)
        (self.folder / "limits.ini").chmod(0o644)

    def ratemap(self, *arguments, user=0, groups=(), **options):
        identity = {"user": user, "group": user, "extra_groups": groups}
        return self.run_program(self.copy, *arguments, **identity, **options)

    def test_root_uses_a_service_s_region_once_the_file_names_its_owner(self):
        self.ratemap("check", "api", "alice", user=SERVICE)
        self.fails_with("belongs to user", "stats")
        self.configure(f"owner = {SERVICE}\n{POLICY}")
        self.assertEqual(self.json_of("stats")["policies"]["api"]["allowed"], 1)

    def test_the_users_of_a_group_share_a_region_and_others_are_kept_out(self):
        self.configure(f"owner = {SERVICE}\ngroup = {GROUP}\nmode = 0660\n{POLICY}")
        self.ratemap("apply", user=SERVICE, groups=[GROUP])
        for user in SERVICE, OTHER:
            self.ratemap("check", "api", "alice", user=user, groups=[GROUP])
        self.fails_with("permission denied", "stats", user=STRANGER)
        self.assertEqual(self.json_of("stats")["policies"]["api"]["allowed"], 2)
