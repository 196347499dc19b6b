"""`ratemap top`, with and without a terminal."""

import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor

from harness import NASTY_KEY, RATEMAP, Case, wait_until

POLICIES = "[policy login]\nlimit = 1/d\nkeys = 4\n[policy trial]\nlimit = 0/s\ndry_run = true"


class Top(Case):
    def setUp(self):
        super().setUp()
        self.configure(POLICIES)
        for key in ["alice"] * 4 + ["bob"] * 2:
            self.ratemap("check", "login", key)

    def test_without_a_terminal_it_prints_once(self):
        rows = [line.split() for line in self.succeeds("top", "--interval", "0.05").splitlines()]
        self.assertEqual(rows[1], ["login", "2", "0", "4", "0", "2", "50%", "###.."])
        self.assertEqual(rows[2][:3], ["trial", "(dry", "run)"])
        self.assertEqual([(row[1], row[3]) for row in rows[5:]], [("3", "alice"), ("1", "bob")])
        self.fails_with("from 0.05 to 3600", "top", "--interval", "0")

    def test_a_long_key_is_truncated_between_characters(self):
        self.ratemap("check", "trial", "a" + "é" * 100)
        self.assertIn(f"  a{'é' * 55}...\n", self.succeeds("top", "--interval", "0.05"))

    def test_a_rate_counts_only_the_checks_during_the_interval(self):
        with ThreadPoolExecutor(1) as pool:
            top = pool.submit(self.json_of, "top")
            while not top.done():
                self.ratemap("check", "login", "alice")
        login = top.result()["policies"]["login"]
        self.assertEqual(login["allowed_per_second"], 0)
        self.assertTrue(0 < login["denied_per_second"] <= login["denied"] - 4)

    def start_on_terminal(self, **environment):
        self.terminal, self.device = pty.openpty()
        self.addCleanup(os.close, self.terminal)
        self.addCleanup(os.close, self.device)
        self.resize(24, 100)
        self.modes = termios.tcgetattr(self.device)
        self.drawn = b""
        self.top = subprocess.Popen(
            [RATEMAP, "top", "-c", self.config, "--interval", "0.05"],
            stdin=self.device,
            stdout=self.device,
            stderr=self.device,
            env=os.environ | {"TERM": "xterm", "LC_ALL": "C.UTF-8"} | environment,
        )
        self.addCleanup(self.top.wait)
        self.addCleanup(self.top.kill)

    def resize(self, rows, columns):
        fcntl.ioctl(self.terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def has_drawn(self, text):
        while select.select([self.terminal], [], [], 0)[0]:
            self.drawn += os.read(self.terminal, 65536)
        return text.encode() in self.drawn

    def ends_with(self, status):
        wait_until(lambda: self.has_drawn("") and self.top.poll() is not None)
        self.assertEqual(self.top.returncode, status)
        self.assertEqual(termios.tcgetattr(self.device), self.modes)

    def test_on_a_terminal_it_follows_traffic_and_changes_until_q(self):
        self.start_on_terminal()
        wait_until(lambda: self.has_drawn("alice"))
        self.ratemap("check", "trial", b"\x1b]0;title\x07" + NASTY_KEY)
        wait_until(lambda: self.has_drawn(r"\x1b]0;title\x07"))
        wait_until(lambda: self.has_drawn("▁") or self.has_drawn("█ "))
        self.assertNotIn(b"\x1b]", self.drawn)

        self.configure(f"{POLICIES}\n[policy ADDED]\nlimit = 1/s")
        self.succeeds("apply")
        wait_until(lambda: self.has_drawn("ADDED"))
        self.resize(3, 20)
        self.top.send_signal(signal.SIGWINCH)
        os.write(self.terminal, b"q")
        self.ends_with(0)

    def test_many_cluster_policies_leave_room_for_redis_and_the_denied_keys(self):
        shared = "".join(
            f"[policy p{number}]\nlimit = 1/s\nkeys = 4\nscope = cluster\n" for number in range(30)
        )
        self.configure(f"{POLICIES}\n{shared}[redis]\nurl = unix:///nonexistent")
        self.succeeds("apply")
        self.start_on_terminal()
        for text in ["more with less traffic", "NO SYNCER", "OVERDRAWN", "bob"]:
            wait_until(lambda text=text: self.has_drawn(text))

    def test_it_restores_the_terminal_when_interrupted(self):
        self.start_on_terminal(LC_ALL="C")
        wait_until(lambda: self.has_drawn("alice"))
        self.top.send_signal(signal.SIGINT)
        self.ends_with(0)
        self.assertTrue(self.drawn.isascii())

    def test_it_restores_the_terminal_when_the_region_is_destroyed(self):
        self.start_on_terminal()
        wait_until(lambda: self.has_drawn("alice"))
        self.succeeds("destroy")
        self.ends_with(2)
        self.assertTrue(self.has_drawn("the region was destroyed"))

    def test_on_a_dumb_terminal_it_prints_once(self):
        self.start_on_terminal(TERM="dumb")
        self.ends_with(0)
        self.assertTrue(self.has_drawn("alice"))
