"""The whole benchmark at a tiny scale. Nothing here depends on how long anything takes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from bench.driver.programs import scratch_folder, started

DRIVER = [sys.executable, "-B", "-m", "bench.driver", "--build", os.environ["BUILD"]]


# Never answers. A request shows that the driver has taken charge of it, so it then leaves a note.
SILENT_NGINX = """
import os, signal, socket, sys
if sys.argv[1] == "-v":
    sys.exit()
prefix = sys.argv[sys.argv.index("-p") + 1]
listener = socket.create_server(f"{prefix}/socket", family=socket.AF_UNIX)
while not (client := listener.accept()[0]).recv(1):
    pass
with open(f"{NOTE}.new", "w") as note:
    print(os.getpid(), prefix, file=note)
os.rename(note.name, NOTE)
signal.pause()
"""


def bench(*arguments: str | Path, path: str | None = None) -> subprocess.CompletedProcess[str]:
    environment = os.environ | ({} if path is None else {"PATH": path})
    return subprocess.run([*DRIVER, *arguments], capture_output=True, text=True, env=environment)


class WithoutServers(unittest.TestCase):
    folder: Path
    saved: Path
    text: str
    results: dict[str, Any]

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = cls.enterClassContext(scratch_folder())
        cls.saved = cls.folder / "run.json"
        tiny = ["--scale", "0.0005", "--rounds", "1"]
        run = bench(*tiny, "--save", cls.saved, path=str(cls.folder))
        assert run.returncode == 0, run.stderr
        cls.text = run.stdout
        cls.results = json.loads(cls.saved.read_text())

    def test_every_figure_has_a_sample_or_a_reason(self) -> None:
        names = bench("--list").stdout.splitlines()
        self.assertIn("10M-keys/concurrency/zipf", names)
        for name in names:
            group, row, column = name.split("/")
            table = self.results["groups"][group]
            if row not in table["skipped"]:
                self.assertEqual(len(table["rows"][row][column]), 1, name)

    def test_targets_carry_their_figures(self) -> None:
        first = self.results["targets"][0]
        self.assertEqual(list(first), ["case", "target", "measured", "result"])
        self.assertEqual(list(first["measured"]), ["low", "median", "high"])

    def test_a_scaled_run_says_so(self) -> None:
        self.assertIn("NOT A MEASUREMENT", self.text)

    def test_an_absent_peer_is_skipped_with_the_reason(self) -> None:
        self.assertIn("nginx: skipped: nginx is not on PATH", self.text)
        self.assertIn("redis-pipelined: skipped: redis-server is not on PATH", self.text)
        self.assertIn("Redis hung, lease = auto: skipped: redis-server is not on PATH", self.text)
        self.assertIn("recorded: skipped", self.text)

    def test_only_a_fixed_window_doubles_at_a_boundary(self) -> None:
        rows = self.results["groups"]["accuracy"]["rows"]
        self.assertEqual(rows["boundary at 100, fixed-window"]["peak ÷ limit"], [1.99])
        self.assertEqual(rows["boundary at 100, sliding-counter"]["peak ÷ limit"], [1])

    def test_a_saved_run_gives_the_same_tables(self) -> None:
        self.assertEqual(bench("--load", self.saved).stdout, self.text)

    @unittest.skipUnless(shutil.which("gnuplot"), "needs gnuplot")
    def test_charts_are_svg_and_the_same_each_time(self) -> None:
        for name in "first", "second":
            self.assertEqual(bench("--load", self.saved, "--charts", self.folder / name).stderr, "")
        charts = list((self.folder / "first").iterdir())
        self.assertEqual(len(charts), 4)
        for chart in charts:
            self.assertTrue(ElementTree.parse(chart).getroot().tag.endswith("svg"))
            self.assertEqual(chart.read_text(), (self.folder / "second" / chart.name).read_text())


class CommandLine(unittest.TestCase):
    def test_a_pattern_selects_figures_and_rounds_are_shared_among_starts(self) -> None:
        run = bench("1-key/floor", "--scale", "0.001", "--rounds", "7", "--json")
        (table,) = json.loads(run.stdout)["groups"].values()
        self.assertEqual(list(table["rows"]), ["floor"])
        self.assertEqual(len(table["rows"]["floor"]["verdict"]), 7)

    def test_bad_options_are_named(self) -> None:
        for arguments, complaint in [
            (["2-keys"], 'nothing is named "2-keys"'),
            (["--rounds", "0"], "--rounds must be"),
            (["--scale", "nan"], "--scale must be"),
            (["--traffic", "absent.log"], "there is no file absent.log"),
            (["accuracy/test_runs*", "--traffic", __file__], "has no line in the common"),
            (["--load", __file__], "is not the JSON of a run"),
            (["--quick", "--library", "tests"], "and not the library in tests"),
        ]:
            run = bench(*arguments)
            self.assertNotEqual(run.returncode, 0, arguments)
            self.assertIn(complaint, run.stderr)
            self.assertNotIn("Traceback", run.stderr)

    def test_an_interrupt_stops_a_server_and_removes_its_folder(self) -> None:
        with scratch_folder() as folder:
            server, note = folder / "nginx", folder / "note"
            server.write_text(f"#!{sys.executable}\nNOTE = {str(note)!r}\n{SILENT_NGINX}")
            server.chmod(0o755)
            path = f"PATH={folder}:{os.environ['PATH']}"
            with started(["env", path, *DRIVER, "1-key/nginx"]) as driver:
                while not note.exists():
                    self.assertIsNone(driver.poll())
                    time.sleep(0.05)
                driver.send_signal(signal.SIGINT)
                self.assertEqual(driver.wait(), 128 + signal.SIGINT)
            pid, prefix = note.read_text().split(maxsplit=1)
        self.assertFalse(Path("/proc", pid).exists())
        self.assertFalse(Path(prefix.strip()).exists())
