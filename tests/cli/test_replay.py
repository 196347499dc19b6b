"""`ratemap replay` with event lines."""

import json

from harness import Case

EVENTS = "1800000000 p é 2\n1800000000.25 p é\n1800000000.5 p é\n1800000000.5 q a#b\n"


class Replay(Case):
    def setUp(self):
        super().setUp()
        self.configure("[policy p]\nlimit = 2/s\n[policy q]\nlimit = 1/m")

    def decisions(self, events, *arguments):
        return self.succeeds("replay", "--decisions", *arguments, stdin=events).splitlines()

    def test_a_decision_is_one_line_of_json(self):
        self.assertEqual(
            self.decisions(EVENTS.encode())[1],
            '{"policy":"p","key":"é","allowed":false,"reason":"limit","limit":2,"remaining":0.5,'
            '"retry_after":0.25,"reset_after":0.75,"delay":0}',
        )
        self.assertFalse(self.region.exists())

    def test_the_summary_counts_requests(self):
        self.assertEqual(
            self.json_of("replay", stdin=EVENTS.encode()),
            {"requests": 4, "allowed": 3, "denied": 1, "skipped": 0},
        )
        self.assertEqual(
            self.succeeds("replay", "-", stdin=EVENTS.encode()),
            "4 requests: 3 allowed, 1 denied; 0 lines skipped\n",
        )

    def test_seconds_are_exact_decimals(self):
        lines = self.decisions(b"1800000000.1 q a\n1800000060.099999999 q a\n1800000060.1 q a")
        self.assertEqual([json.loads(line)["retry_after"] for line in lines], [0, 1e-9, 0])

    def test_files_run_in_order_and_share_one_region(self):
        first, second = self.folder / "first", self.folder / "second"
        first.write_text("0 q a")
        second.write_text("1 q a\n")
        self.assertEqual(self.json_of("replay", first, second)["denied"], 1)
        self.fails_with("missing: No such file", "replay", first, self.folder / "missing")
        self.fails_with("Is a directory", "replay", self.folder)

    def test_the_policy_option_overrides_the_policy_of_every_event(self):
        lines = self.decisions(b"0 p a\n0 elsewhere a\n", "--policy", "q")
        self.assertEqual([json.loads(line)["allowed"] for line in lines], [True, False])
        self.fails_with('unknown policy "r"', "replay", "--policy", "r")

    def test_encoding_spacing_and_line_endings_do_not_change_events(self):
        spaced = "# note\n\n" + EVENTS.replace(" ", " \t ").replace("\n", "  # note\n\n  ")
        saved = [
            EVENTS.encode("utf-8-sig"),
            EVENTS.replace("\n", "\r\n").encode(),
            EVENTS.replace("\n", "\r").encode(),
            ("\ufeff" + EVENTS.replace("\n", "\r\n")).encode("utf-16-le"),
            ("\ufeff" + EVENTS).encode("utf-16-be"),
            EVENTS.rstrip().encode(),
            EVENTS.replace(" ", "\u00a0").encode(),
            spaced.encode(),
            f"# {'long ' * 20000}\n{EVENTS}".encode(),
        ]
        for events in saved:
            with self.subTest(events[:30]):
                self.assertEqual(self.decisions(events), self.decisions(EVENTS.encode()))

    def test_a_bad_line_is_skipped_with_its_number_and_cause(self):
        causes = {
            b"1 p": "too few fields",
            b"1 p a 1 1": "too many fields",
            b"-1 p a": "invalid time; expected Unix seconds",
            b"1e3 p a": "invalid time; expected Unix seconds",
            b"9223372036.854775808 p a": "invalid time; expected Unix seconds",
            b"1 p a nan": "the cost must be",
            b"1 \x1br a": 'unknown policy "\\x1br"',
            b"1 p a\0b": "NUL byte",
            b"1 p " + b"k" * 4097: "1 to 4096 bytes",
            b"1 p " + b"k" * 70000: "longer than 65536 bytes",
        }
        for line, cause in causes.items():
            with self.subTest(cause):
                done = self.ratemap("replay", "--json", stdin=b"0 p a\r\n" + line + b"\n2 p a\n")
                summary = json.loads(done.stdout)
                self.assertEqual(
                    (done.returncode, summary["allowed"], summary["skipped"]), (0, 2, 1)
                )
                self.assertIn("stdin:2: skipped: ", done.stderr.decode())
                self.assertIn(cause, done.stderr.decode())

    def test_input_with_no_readable_line_is_an_error(self):
        done = self.ratemap("replay", stdin=b"nonsense\n" * 100)
        self.assertEqual((done.returncode, done.stderr.count(b"\n")), (2, 6))
        self.assertIn(b"95 more lines were skipped", done.stderr)
