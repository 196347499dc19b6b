"""`ratemap verify`, and the other commands on a corrupt region."""

import json
import random

from harness import SAFE_TEXT, Case

# The offset of the first policy's slots, which follow the region header and the policy's block.
SLOTS = 4096 + 16384
SLOT_BYTES = 16


class Verify(Case):
    def setUp(self):
        super().setUp()
        self.configure("[policy p]\nalgorithm = sliding-log\nlimit = 1/h\nkeys = 1")
        self.succeeds("check", "p", "a")
        self.succeeds("check", "p", "a", status=1)
        self.intact = self.region.read_bytes()

    def patch(self, offset, data):
        with self.region.open("r+b") as region:
            region.seek(offset)
            region.write(data)

    def faults(self):
        done = self.ratemap("verify", "--json")
        report = json.loads(done.stdout)
        self.assertEqual((done.returncode, report["ok"]), (2, False))
        self.assertRegex(done.stderr.decode(), r"\Aratemap: .*`ratemap destroy`\n\Z")
        return [(fault["policy"], fault["kind"], fault["count"]) for fault in report["faults"]]

    def test_a_consistent_region_passes_and_is_not_modified(self):
        self.assertEqual(self.succeeds("verify"), "ok: no corruption found\n")
        self.assertEqual(self.json_of("verify"), {"ok": True, "faults": []})
        self.assertEqual(self.region.read_bytes(), self.intact)

    def test_a_missing_region_is_an_error_and_is_not_created(self):
        self.region.unlink()
        self.fails_with("there is no region", "verify", "--json")
        self.assertFalse(self.region.exists())

    def test_a_duplicate_key_is_listed(self):
        offsets = range(SLOTS, SLOTS + 16 * SLOT_BYTES, SLOT_BYTES)
        (held,) = (at for at in offsets if self.intact[at])
        self.patch(held + SLOT_BYTES, self.intact[held : held + SLOT_BYTES])
        self.assertEqual(self.faults(), [("p", "duplicate-key", 1)])
        self.assertIn(b"p: keys occupy more than one slot", self.ratemap("verify").stdout)

    def test_corruption_that_prevents_opening_is_listed_too(self):
        self.patch(200, bytes([self.intact[200] ^ 1]))
        self.assertEqual(self.faults(), [(None, "region", 1)])
        self.fails_with("damaged header", "check", "p", "a")

    def test_no_command_crashes_on_random_bytes_or_prints_them(self):
        rng = random.Random(1)
        commands = ["verify", "stats", "stats --prometheus", "stats --json", "check p a"]
        for _ in range(20):
            self.patch(0, self.intact)
            self.patch(rng.randrange(4096, SLOTS), rng.randbytes(4096))
            for command in [*commands, "top --interval 0.05"]:
                done = self.ratemap(*command.split())
                self.assertIn(done.returncode, (0, 1, 2), done.stderr)
                self.assertRegex((done.stdout + done.stderr).decode(), SAFE_TEXT)
